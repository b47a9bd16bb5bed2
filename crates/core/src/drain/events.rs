//! What ECS's events mean for a drain.
//!
//! ECS may announce a host only when a task is told to stop. The end of a task has an event of its own,
//! whose rule is enabled only while an instance drains, since it matches every task of the account.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Drain, Hold};
use crate::InstanceId;
use crate::time::{STALE, passed};

/// Stored under a container instance's ARN, which is all that a task's event says of its host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainedHost {
    pub instance: InstanceId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterEvent {
    Nothing,
    Pass,
    PassAt(Timestamp),
}

impl Drain {
    pub fn needs_task_events(&self) -> bool {
        self.is_under_way() && !self.registrations.is_empty()
    }

    /// The rule takes a moment to start matching, in which a task that is stopping already may end.
    pub fn note_listening(&mut self, now: Timestamp) {
        self.listening = Some(now);
        if self.tasks.values().any(|record| record.task.asked_to_stop) {
            self.recheck = self.recheck.max(Some(now + STALE));
        }
    }

    pub fn after_host_event(&self, version: Option<i64>, is_connected: bool, now: Timestamp) -> AfterEvent {
        let is_unsure =
            self.decided.is_none() || matches!(self.hold, Some(Hold::Unlisted | Hold::NotDraining));
        let is_own = version.is_some() && self.registrations.iter().any(|it| it.version == version);
        match self.listening {
            _ if self.tasks.is_empty() && is_unsure => AfterEvent::Pass,
            _ if self.tasks.is_empty() => AfterEvent::Nothing,
            None => AfterEvent::Pass,
            _ if !is_connected => AfterEvent::PassAt(now + STALE),
            Some(since) if !is_own && !passed(since, STALE, now) => AfterEvent::PassAt(since + STALE),
            Some(_) => AfterEvent::Nothing,
        }
    }
}
