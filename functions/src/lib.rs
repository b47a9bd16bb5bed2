//! The Lambda functions: each decodes its event and calls the engine.

mod events;
mod failure;
mod logs;
mod resources;
mod runtime;
mod tasks;

use std::str::FromStr;

use changeover_engine::Engine;
use serde_json::{Value, json};

pub use events::{Cue, cues};
pub use failure::Failure;
pub use logs::log_to;
pub use resources::{custom_resource, removal};
pub use runtime::{serve, serve_alone, serve_answering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    LifecycleHook,
    DrainEvents,
    BatchStep,
    Trigger,
    Sweeper,
    Probe,
    CustomResource,
    Removal,
}

impl FromStr for Function {
    type Err = String;

    /// From the name of its binary.
    fn from_str(name: &str) -> Result<Function, String> {
        Ok(match name {
            "lifecycle-hook" => Function::LifecycleHook,
            "drain-events" => Function::DrainEvents,
            "batch-step" => Function::BatchStep,
            "trigger" => Function::Trigger,
            "sweeper" => Function::Sweeper,
            "probe" => Function::Probe,
            "custom-resource" => Function::CustomResource,
            "removal" => Function::Removal,
            _ => return Err(format!("no function is named {name}")),
        })
    }
}

/// For a caller that holds every function. A binary names its one handler, and links only that.
pub async fn handle(function: Function, engine: &Engine, event: Value) -> Result<Value, Failure> {
    match function {
        Function::LifecycleHook | Function::DrainEvents => Box::pin(drain(engine, event)).await,
        Function::BatchStep => Box::pin(batch_step(engine, event)).await,
        Function::Trigger => Box::pin(trigger(engine, event)).await,
        Function::Sweeper => Box::pin(sweep(engine, event)).await,
        Function::Probe => Box::pin(probe(engine, event)).await,
        Function::CustomResource => Box::pin(custom_resource(engine, event)).await,
        Function::Removal => Box::pin(removal(engine, event)).await,
    }
}

pub use tasks::batch_step;

/// Serves `lifecycle-hook` and `drain-events`, which differ only in what is subscribed to them.
pub async fn drain(engine: &Engine, event: Value) -> Result<Value, Failure> {
    let mut outcomes = Vec::new();
    for cue in cues(&event) {
        match &cue {
            Cue::Hook { group, hook, instance } => engine.hook_fired(group, hook, instance).await?,
            Cue::HostChanged(instance) => engine.host_changed(instance).await?,
            Cue::SpotNotice(instance) => engine.spot_notice(instance).await?,
            Cue::LookAgain(instance) => engine.look_again(instance).await?,
            _ => {
                outcomes.push(ignore(&cue));
                continue;
            }
        }
        outcomes.push(json!("handled"));
    }
    Ok(outcomes.into())
}

pub async fn trigger(engine: &Engine, event: Value) -> Result<Value, Failure> {
    let mut outcomes = Vec::new();
    for cue in cues(&event) {
        match &cue {
            Cue::GroupChanged(group) => engine.group_changed(group).await?,
            Cue::Resized(group, call) if engine.group_resized(group, *call).await? => {}
            Cue::LaunchSourceChanged => engine.launch_source_changed().await?,
            _ => {
                outcomes.push(ignore(&cue));
                continue;
            }
        }
        outcomes.push(json!("handled"));
    }
    Ok(outcomes.into())
}

/// Whatever the schedule sends, the work is the same.
pub async fn sweep(engine: &Engine, _event: Value) -> Result<Value, Failure> {
    engine.sweep().await?;
    Ok(json!("swept"))
}

pub async fn probe(engine: &Engine, event: Value) -> Result<Value, Failure> {
    Ok(json!(engine.probe(&serde_json::from_value(event)?).await))
}

/// An event that asks for nothing is acknowledged. An error would only have it delivered again.
fn ignore(cue: &Cue) -> Value {
    let what = match cue {
        Cue::Nothing(what) => what,
        Cue::Resized(..) => "a change of size that is no news to a rollout",
        _ => "an event for another function",
    };
    tracing::info!("ignored {what}");
    json!(format!("ignored {what}"))
}
