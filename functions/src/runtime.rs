//! What every binary's `main` does.

use std::sync::Arc;

use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_types::sdk_config::SharedCredentialsProvider;
use aws_types::service_config::{LoadServiceConfig, ServiceConfigKey};
use changeover_engine::deployment::Https;
use changeover_engine::{Engine, Offline, Stack, Tcp};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::Value;
use tracing::Instrument;

use crate::{Handler, log_to};

/// Builds the engine once, and hands it each event.
pub fn serve(handler: Handler) -> Result<(), Error> {
    run(engine_of_stack()?, handler)
}

/// For a function that sends CloudFormation a custom resource's answer.
pub fn serve_answering(handler: Handler) -> Result<(), Error> {
    run(engine_of_stack()?.with_courier(Arc::new(Https)), handler)
}

/// For the probe, which uses no other part of the stack, and so can be deployed by itself.
pub fn serve_alone(handler: Handler) -> Result<(), Error> {
    run(Engine::new(&config(), Stack::default(), Arc::new(Tcp)), handler)
}

fn engine_of_stack() -> Result<Engine, Error> {
    Ok(Engine::new(&config(), Stack::from_env(variable)?, Arc::new(Offline)))
}

fn run(engine: Engine, handler: Handler) -> Result<(), Error> {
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
/// profiles, STS and the instance metadata client into every function.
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
