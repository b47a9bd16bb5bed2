//! Why an instance is not released yet.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Task;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// ECS has not accepted DRAINING yet.
    #[serde(rename = "still_open")]
    NotDraining,
    /// It looks empty, but a stale listing could be hiding a task.
    Confirming,
    /// It has just launched, and may join its cluster and get tasks before any read shows that.
    Joining,
    /// ECS counts more tasks on it than it lists.
    Unlisted,
    Task {
        task: Task,
        others: usize,
    },
    AgentGone {
        task: Task,
    },
    Document {
        name: String,
    },
    DocumentFailed {
        name: String,
        detail: String,
    },
    /// The tag that was to name its document cannot be read.
    BadTag {
        key: String,
    },
    #[serde(rename = "cannot_see")]
    CallFailed {
        error: String,
    },
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Hold::NotDraining => write!(f, "waiting for ECS to accept DRAINING"),
            Hold::Confirming => write!(f, "confirming that no task is left"),
            Hold::Joining => write!(f, "waiting to see whether it joins its cluster"),
            Hold::Unlisted => write!(f, "waiting for a task that ECS counts but does not list"),
            Hold::Task { task, others } => {
                let goal = if task.service().is_some() || task.asked_to_stop { "stop" } else { "finish" };
                write!(f, "waiting for {task} to {goal}")?;
                if *others > 0 { write!(f, ", and for {others} more") } else { Ok(()) }
            }
            Hold::AgentGone { task } => write!(f, "waiting for {task}, whose ECS agent is disconnected"),
            Hold::Document { name } => write!(f, "waiting for document {name} to finish"),
            Hold::DocumentFailed { name, detail } => {
                write!(f, "held because document {name} failed ({detail})")
            }
            Hold::BadTag { key } => {
                write!(f, "held because the tag {key:?} is refused, so its drain document is unknown")
            }
            Hold::CallFailed { error } => write!(f, "held because a call to AWS failed ({error})"),
        }
    }
}
