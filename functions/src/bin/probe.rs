//! Checks instances' ports from inside their VPC.
//!
//! It uses nothing of this package's library, which would link the AWS SDK.

use changeover_net::custom_resource::{Https, confirm_start};
use changeover_net::probe::{Tcp, probe};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, from_value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let is_start_check = std::env::var("_HANDLER").is_ok_and(|name| name == "start-check");
    let invoke = |LambdaEvent { payload, .. }: LambdaEvent<Value>| async move {
        if is_start_check {
            confirm_start(&Https, &from_value(payload)?).await?;
            return Ok::<Value, Error>(json!("handled"));
        }
        Ok(json!(probe(&Tcp, &from_value(payload)?).await))
    };
    lambda_runtime::run(service_fn(invoke)).await
}
