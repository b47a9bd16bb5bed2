//! What every binary's `main` does.

use std::sync::Arc;

use changeover_engine::{Engine, Stack, Tcp};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::Value;
use tracing_subscriber::EnvFilter;

use crate::Failure;

/// Builds the engine once, and hands it each event.
pub fn serve(handler: impl AsyncFn(&Engine, Value) -> Result<Value, Failure>) -> Result<(), Error> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,changeover=info"));
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_env_filter(filter)
        .init();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let config = aws_config::load_from_env().await;
        let engine = Engine::new(&config, Stack::from_env(|name| std::env::var(name).ok())?, Arc::new(Tcp));
        lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| Box::pin(handler(&engine, event.payload))))
            .await
    })
}
