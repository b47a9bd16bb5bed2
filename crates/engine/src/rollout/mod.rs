//! Rollouts: the state machine's tasks, the lock, and the operator's controls.

mod act;
mod checks;
mod control;
mod gates;
mod limits;
mod lock;
mod observe;
mod plan;
mod report;
mod retype;
mod rollback;
mod trials;
mod wake;

use changeover_core::rollout::{Order, Resize, Rollout};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use observe::{Look, Observation};
pub use wake::Token;

use crate::store::Record;

/// What passes from state to state. It stays small: everything else is in the table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baton {
    pub group: String,
    /// The plain sentence that the console shows.
    #[serde(default)]
    pub status: String,
    /// The name of the next state.
    #[serde(default)]
    pub step: String,
    /// Absent in an execution that a person started, until it has taken the lock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    #[serde(default)]
    pub seconds: u64,
    /// How many times this execution has planned.
    #[serde(default)]
    pub turns: u32,
    /// The token record's write id from before the plan, by which a wait knows that it missed a wake-up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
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

/// What operators have asked of a rollout. They write only this, and the rollout only reads it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Intent {
    pub rollout: String,
    pub orders: Vec<Order>,
    /// The latest changes that they made to the group's sizes, as the trail reports them.
    pub resizes: Vec<Resize>,
}

impl Record for Intent {
    const KIND: &'static str = "intent";
}

/// A rollout that has ended. Its name is the group's, a colon and the rollout's id.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Past(pub Rollout);

impl Record for Past {
    const KIND: &'static str = "past";
    const KEPT: Option<SignedDuration> = Some(SignedDuration::from_hours(400 * 24));
}

/// The group that last started drains in a cluster. Others wait until those drains are visible.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub group: String,
    pub until: Timestamp,
}

impl Record for Turn {
    const KIND: &'static str = "turn";
    const KEPT: Option<SignedDuration> = Some(SignedDuration::from_hours(24));
}
