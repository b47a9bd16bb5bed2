//! What every binary's `main` does.

use std::sync::Arc;

use changeover_engine::{Engine, Stack, Tcp};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::Value;
use tracing::Instrument;

use crate::{Failure, log_to};

/// Builds the engine once, and hands it each event.
pub fn serve(handler: impl AsyncFn(&Engine, Value) -> Result<Value, Failure>) -> Result<(), Error> {
    run(Stack::from_env(|name| std::env::var(name).ok())?, handler)
}

/// For a function that uses no other part of the stack, and so can be deployed by itself.
pub fn serve_alone(handler: impl AsyncFn(&Engine, Value) -> Result<Value, Failure>) -> Result<(), Error> {
    run(Stack::default(), handler)
}

fn run(stack: Stack, handler: impl AsyncFn(&Engine, Value) -> Result<Value, Failure>) -> Result<(), Error> {
    let _logging = log_to(std::io::stdout);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let engine = Engine::new(&aws_config::load_from_env().await, stack, Arc::new(Tcp));
        let invoke = |LambdaEvent { payload, context }: LambdaEvent<Value>| {
            let function = &context.env_config.function_name;
            let span = tracing::info_span!("invocation", function, request = context.request_id);
            Box::pin(handler(&engine, payload).instrument(span))
        };
        lambda_runtime::run(service_fn(invoke)).await
    })
}
