//! The state machines' tasks.

use changeover_engine::Engine;
use changeover_engine::rollout::{Execution, ExecutionState, act, plan, wake};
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
        state: ExecutionState,
        execution: Execution,
    },
    Wait {
        state: ExecutionState,
        token: String,
    },
}

pub fn batch_step(engine: &Engine, event: Value) -> Handling<'_> {
    Box::pin(async move {
        Ok(json!(match serde_json::from_value(event)? {
            Task::Plan { state, execution } => match serde_json::from_value::<ExecutionState>(state) {
                Ok(state) if !state.group.trim().is_empty() => {
                    plan(engine, ExecutionState { group: state.group.trim().to_owned(), ..state }, &execution)
                        .await?
                }
                _ => ExecutionState::default()
                    .to("Refused", r#"the input must name a group, as in {"group": "web"}"#),
            },
            Task::Act { state, execution } => act(engine, state, &execution).await?,
            Task::Wait { state, token } => wake::wait(engine, &state, &token).await.map(|()| state)?,
        }))
    })
}
