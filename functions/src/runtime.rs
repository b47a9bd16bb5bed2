//! The `main` of the `handlers` binary.

use std::sync::Arc;

use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_types::sdk_config::SharedCredentialsProvider;
use aws_types::service_config::{LoadServiceConfig, ServiceConfigKey};
use changeover_engine::aws::Aws;
use changeover_engine::{Engine, Stack};
use changeover_net::custom_resource::Https;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::Value;
use tracing::Instrument;

use crate::{handler, log_to};

/// Builds the engine once, and hands each event to the function's handler.
pub fn serve() -> Result<(), Error> {
    let name = variable("_HANDLER").unwrap_or_default();
    let handler = handler(&name).ok_or_else(|| format!("changeover has no handler named {name:?}"))?;
    let engine = Engine::new(Arc::new(Aws::new(&config())), Stack::from_env(variable)?, Arc::new(Https));
    let _logging = log_to(std::io::stdout);
    let invoke = |LambdaEvent { payload, context }: LambdaEvent<Value>| {
        let function = &context.env_config.function_name;
        let span = tracing::info_span!("invocation", function, request = context.request_id);
        handler(&engine, payload).instrument(span)
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(lambda_runtime::run(service_fn(invoke)))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Lambda puts the region and the credentials in the environment. The SDK's loader would also link
/// profiles, STS and the instance metadata client.
fn config() -> SdkConfig {
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(variable("AWS_REGION").map(Region::new))
        .credentials_provider(SharedCredentialsProvider::new(EnvironmentVariableCredentialsProvider::new()))
        .service_config(Variables)
        .build()
}

/// Settings such as `AWS_ENDPOINT_URL`, and their forms for one service: `AWS_ENDPOINT_URL_AUTO_SCALING`.
#[derive(Debug)]
struct Variables;

impl LoadServiceConfig for Variables {
    fn load_config(&self, key: ServiceConfigKey<'_>) -> Option<String> {
        let service = key.service_id().to_uppercase().replace([' ', '-'], "_");
        variable(&format!("{}_{service}", key.env())).or_else(|| variable(key.env()))
    }
}
