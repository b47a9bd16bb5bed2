//! The Lambda functions: each decodes its event and calls the engine.

mod events;
mod failure;
mod logs;
mod resources;
mod runtime;
mod tasks;

use std::pin::Pin;

use changeover_engine::Engine;
use serde_json::{Value, json};

pub use events::{Cue, cues};
pub use failure::Failure;
pub use logs::log_to;
pub use resources::{custom_resource, removal};
pub use runtime::{serve, serve_alone, serve_answering};
pub use tasks::batch_step;

/// A handler's work. It is boxed here, or else each binary would compile the engine's futures again.
pub type Handling<'a> = Pin<Box<dyn Future<Output = Result<Value, Failure>> + 'a>>;
pub type Handler = fn(&Engine, Value) -> Handling<'_>;

/// By the name of its binary, for a caller that holds every function. A binary names its one handler,
/// and links only that.
pub fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "lifecycle-hook" | "drain-events" => drain,
        "batch-step" => batch_step,
        "trigger" => trigger,
        "sweeper" => sweep,
        "probe" => probe,
        "custom-resource" => custom_resource,
        "removal" => removal,
        _ => return None,
    })
}

/// Serves `lifecycle-hook` and `drain-events`, which differ only in what is subscribed to them.
pub fn drain(engine: &Engine, event: Value) -> Handling<'_> {
    Box::pin(async move {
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
    })
}

pub fn trigger(engine: &Engine, event: Value) -> Handling<'_> {
    Box::pin(async move {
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
    })
}

/// Whatever the schedule sends, the work is the same.
pub fn sweep(engine: &Engine, _event: Value) -> Handling<'_> {
    Box::pin(async move {
        engine.sweep().await?;
        Ok(json!("swept"))
    })
}

pub fn probe(engine: &Engine, event: Value) -> Handling<'_> {
    Box::pin(async move { Ok(json!(engine.probe(&serde_json::from_value(event)?).await)) })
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
