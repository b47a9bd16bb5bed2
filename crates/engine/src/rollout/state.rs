//! What passes between the state machine and its function.

use changeover_core::rollout::{Outcome, Rollout, WaitMode};
use changeover_core::set::is_set;
use serde::{Deserialize, Serialize};

/// An execution fails at 25,000 history events. A turn makes 14 at most, which leaves room for retries.
const MOST_TURNS: u32 = 1_200;

/// It goes from state to state, and stays small: everything else is in the table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExecutionState {
    pub group: String,
    /// The plain sentence that the console shows.
    pub status: String,
    /// The name of the next state.
    pub step: String,
    /// Absent in an execution that a person started, until it has taken the lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    pub seconds: u64,
    /// How many times this execution has planned.
    pub turns: u32,
    /// The token record's write id from before the plan, by which a wait knows that it missed a wake-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
}

/// The part of Step Functions' context object that says who is calling.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Execution {
    pub name: String,
    #[serde(default)]
    pub redrive_count: u32,
}

impl ExecutionState {
    pub fn to(self, step: &str, status: impl Into<String>) -> ExecutionState {
        ExecutionState { step: step.into(), status: status.into(), ..self }
    }

    pub(super) fn is_past_last_turn(&self) -> bool {
        self.turns > MOST_TURNS
    }

    pub(super) fn waiting(self, mode: WaitMode, status: &str) -> ExecutionState {
        let (step, span) = match mode {
            WaitMode::Poll(span) => (if is_set(&self.group) { "Settle" } else { "Replace" }, span),
            WaitMode::Bake(span) => ("Bake", span),
            WaitMode::UntilWoken(span) => ("Wait", span),
        };
        ExecutionState { seconds: span.as_secs_f64().ceil().max(1.0) as u64, ..self.to(step, status) }
    }

    /// Each outcome has a final state of its name.
    pub(super) fn ended(self, rollout: &Rollout) -> ExecutionState {
        self.to(&format!("{:?}", rollout.outcome().unwrap_or(Outcome::Failed)), &rollout.status)
    }
}
