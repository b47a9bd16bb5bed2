//! What is asked of a rollout, and how it can end.

use std::collections::BTreeMap;
use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Resize;
use crate::{Group, InstanceId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub by: String,
    /// Drawn by whoever asks, so that a request which is sent again is carried out once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    pub scope: Scope,
    /// Settings that win over the group's tags.
    pub overrides: BTreeMap<String, String>,
    /// It waits for the groups that `after` names.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub follows_waves: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Outdated,
    All,
    Instances(Vec<InstanceId>),
    /// Those that are too old or broken.
    Upkeep,
}

impl Request {
    pub fn for_change() -> Request {
        Request { by: "a change to the group".into(), follows_waves: true, ..Request::default() }
    }

    /// Names an instance that is asked for and is not in the group.
    pub fn unknown_instance(&self, group: &Group) -> Option<String> {
        let Scope::Instances(ids) = &self.scope else { return None };
        ids.iter().find(|id| !group.has_member(id)).map(|id| format!("{id} is not in group {}", group.name))
    }

    /// The same again, less the instances that have gone.
    pub fn repeated(mut self, asked: &Request, group: &Group) -> Request {
        if let Scope::Instances(ids) = &mut self.scope {
            ids.retain(|id| group.has_member(id));
        }
        Request { by: asked.by.clone(), id: asked.id, ..self }
    }
}

/// What operators have asked of a running rollout. The rollout only reads it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    pub rollout: String,
    pub orders: Vec<Order>,
    /// The latest changes that they made to the group's sizes, as CloudTrail reports them.
    pub resizes: Vec<Resize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub verb: Verb,
    pub by: String,
    pub at: Timestamp,
    /// The request for approval that was open when the order was given.
    pub answers: Option<Timestamp>,
    /// That of the request that gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Pause,
    Resume,
    Approve,
    Abort,
    Rollback,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Forward,
    /// Failed, and waiting for a person to resume, abort or roll back.
    Stalled { failure: String },
    /// `changed` says what was done to the group's launch source, once that is settled.
    Back { cause: String, changed: Option<String> },
    #[serde(rename = "giving_back")]
    Restoring(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Succeeded,
    Failed,
    Aborted,
    RolledBack,
}
