//! The state machines' tasks.

use changeover_engine::Engine;
use changeover_engine::rollout::{Baton, Execution};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Handling;

#[derive(Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
enum Task {
    /// The first state is whatever a person typed in the console.
    Plan {
        state: Value,
        execution: Execution,
    },
    Act {
        state: Baton,
        execution: Execution,
    },
    Wait {
        state: Baton,
        token: String,
    },
}

pub fn batch_step(engine: &Engine, event: Value) -> Handling<'_> {
    Box::pin(async move {
        let baton = match serde_json::from_value(event)? {
            Task::Plan { state, execution } => match serde_json::from_value::<Baton>(state) {
                Ok(baton) if !baton.group.trim().is_empty() => {
                    engine.plan(Baton { group: baton.group.trim().to_owned(), ..baton }, &execution).await?
                }
                _ => Baton {
                    step: "Refused".into(),
                    status: r#"the input must name a group, as in {"group": "web"}"#.into(),
                    ..Baton::default()
                },
            },
            Task::Act { state, execution } => engine.act(state, &execution).await?,
            Task::Wait { state, token } => {
                engine.wait_to_be_woken(&state, &token).await?;
                state
            }
        };
        Ok(json!(baton))
    })
}
