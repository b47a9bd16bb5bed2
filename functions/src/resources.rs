//! The custom resources' events: a request from CloudFormation, or the same one back from its wait.

use changeover_engine::Engine;
use changeover_engine::custom_resource::{Kind, confirm_start, receive, try_to_answer};
use serde_json::{Value, from_value, json};

use crate::{Failure, Handling};

pub fn custom_resource(engine: &Engine, event: Value) -> Handling<'_> {
    Box::pin(handle(Kind::Rollout, engine, event))
}

/// A function of its own, so that the right to wait for a rollout is no right to remove the hooks.
pub fn removal(engine: &Engine, event: Value) -> Handling<'_> {
    Box::pin(handle(Kind::Removal, engine, event))
}

pub fn start_check(engine: &Engine, event: Value) -> Handling<'_> {
    Box::pin(async move {
        confirm_start(engine, &from_value(event)?).await?;
        Ok(json!("handled"))
    })
}

async fn handle(kind: Kind, engine: &Engine, mut event: Value) -> Result<Value, Failure> {
    if let Some(pending) = event.get_mut("pending") {
        return Ok(json!(try_to_answer(engine, kind, from_value(pending.take())?).await?));
    }
    receive(engine, kind, from_value(event)?).await?;
    Ok(json!("handled"))
}
