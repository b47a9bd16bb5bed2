//! The Lambda functions: each decodes its event and calls the engine.

mod events;
mod failure;
mod logs;
mod resources;
mod runtime;
mod tasks;

use std::pin::Pin;

use changeover_core::steering::Role;
use changeover_engine::rollout::orders;
use changeover_engine::{Engine, drain, groups, requests};
use serde_json::{Value, json};

pub use events::{Event, decode};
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
        "repoint" => repoint,
        "request" => |engine, payload| request(engine, Role::Ci, payload),
        "operator" => |engine, payload| request(engine, Role::Operator, payload),
        "custom-resource" => resources::custom_resource,
        "removal" => resources::removal,
        "start-check" => resources::start_check,
        _ => return None,
    })
}

/// Serves `lifecycle-hook` and `drain-events`, which differ only in what is subscribed to them.
fn drain(engine: &Engine, payload: Value) -> Handling<'_> {
    Box::pin(async move {
        let mut outcomes = Vec::new();
        for event in decode(&payload) {
            match &event {
                Event::Hook { group, hook, instance, is_from_bus: true } => {
                    drain::hook_fired_on_bus(engine, group, hook, instance).await?
                }
                Event::Hook { group, hook, instance, is_from_bus: false } => {
                    drain::hook_fired(engine, group, hook, instance).await?
                }
                Event::AgentDisconnected(instance) => drain::agent_disconnected(engine, instance).await?,
                Event::TaskStopped(task) => drain::task_stopped(engine, task).await?,
                Event::SpotNotice(instance) => drain::spot_notice(engine, instance).await?,
                Event::Timer(instance) => drain::timer_fired(engine, instance).await?,
                _ => {
                    outcomes.push(ignore(&event));
                    continue;
                }
            }
            outcomes.push(json!("handled"));
        }
        Ok(outcomes.into())
    })
}

fn trigger(engine: &Engine, payload: Value) -> Handling<'_> {
    Box::pin(async move {
        let mut outcomes = Vec::new();
        for event in decode(&payload) {
            match &event {
                Event::GroupChanged(group) => groups::changed(engine, group, None).await?,
                Event::ExecutionEnded(group, ended) => groups::changed(engine, group, Some(ended)).await?,
                Event::Resized(group, call) if orders::group_resized(engine, group, *call).await? => {}
                Event::LaunchSourceChanged => groups::launch_source_changed(engine).await?,
                _ => {
                    outcomes.push(ignore(&event));
                    continue;
                }
            }
            outcomes.push(json!("handled"));
        }
        Ok(outcomes.into())
    })
}

/// Whatever the schedule sends, the work is the same.
fn sweep(engine: &Engine, _payload: Value) -> Handling<'_> {
    Box::pin(async move {
        changeover_engine::sweep::sweep(engine).await?;
        Ok(json!("swept"))
    })
}

fn repoint(engine: &Engine, payload: Value) -> Handling<'_> {
    Box::pin(async move {
        Ok(json!(changeover_engine::repoint::serve(engine, &serde_json::from_value(payload)?).await?))
    })
}

fn request(engine: &Engine, role: Role, payload: Value) -> Handling<'_> {
    Box::pin(async move { Ok(json!(requests::serve(engine, role, serde_json::from_value(payload)?).await)) })
}

/// An event that asks for nothing is acknowledged. An error would only have it delivered again.
fn ignore(event: &Event) -> Value {
    let what = match event {
        Event::Nothing(what) => what,
        Event::Resized(..) => "a change of size that is no news to a rollout",
        _ => "an event for another function",
    };
    tracing::info!("ignored {what}");
    json!(format!("ignored {what}"))
}
