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
pub use runtime::serve;

/// A handler's work. It is boxed here, or else each caller would compile the engine's futures again.
pub type Handling<'a> = Pin<Box<dyn Future<Output = Result<Value, Failure>> + 'a>>;
pub type Handler = fn(&Engine, Value) -> Handling<'_>;

/// By a function's `Handler` in the template. The probe has a binary of its own.
pub fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "lifecycle-hook" | "drain-events" => drain,
        "batch-step" => tasks::batch_step,
        "trigger" => trigger,
        "sweeper" => sweep,
        "custom-resource" => resources::custom_resource,
        "removal" => resources::removal,
        "start-check" => resources::start_check,
        _ => return None,
    })
}

/// Serves `lifecycle-hook` and `drain-events`, which differ only in what is subscribed to them.
fn drain(engine: &Engine, event: Value) -> Handling<'_> {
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

fn trigger(engine: &Engine, event: Value) -> Handling<'_> {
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
fn sweep(engine: &Engine, _event: Value) -> Handling<'_> {
    Box::pin(async move {
        engine.sweep().await?;
        Ok(json!("swept"))
    })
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
