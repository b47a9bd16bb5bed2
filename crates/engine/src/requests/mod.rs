//! Requests from people and pipelines: the functions that check and carry them out, and how they are sent.

mod send;
mod serve;

use changeover_core::drain::Hold;
use changeover_core::rollout::Rollout;
use serde::{Deserialize, Serialize};

pub use self::send::{retype, send};
pub use self::serve::serve;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// The one that was started, or given an order.
    Rollout(Box<Rollout>),
    /// What an instance still waits for.
    Hold(Option<Hold>),
    /// What a pause or its end has done.
    Said(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done(Answer),
    NeedsOperator(String),
    NoSuchGroup(String),
    Refused(String),
    TryAgain(String),
}
