//! One rollout per group, and one execution per rollout.
//!
//! The record is the group's lock, and names the execution that may act. The name derives from the
//! rollout's id and a generation, so anyone may start it, and starting it twice does nothing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Outcome, Rollout};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    pub execution: String,
    /// How many executions have held it.
    pub generation: u32,
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionStatus {
    Running,
    Succeeded,
    Stopped,
    Failed,
}

impl Lock {
    /// An execution's name has at most 80 characters, from a limited set.
    pub(super) fn new(group: &str, id: &str, generation: u32) -> Lock {
        let safe = group.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' });
        let execution = format!("{}-{id}-{generation}", safe.take(48).collect::<String>());
        Lock { execution, generation, ended: None }
    }
}

impl Rollout {
    /// For an execution that a person started, under a name of their own.
    pub fn held_by(mut self, execution: &str) -> Rollout {
        execution.clone_into(&mut self.0.lock.execution);
        self
    }

    /// Passes the rollout to a fresh execution, which shuts out the present one. One that was stopped
    /// or failed ran no clean-up state, so its successor only restores the group.
    pub fn hand_over(&mut self, status: ExecutionStatus) {
        match status {
            ExecutionStatus::Stopped => self.halt(Outcome::Aborted, "its execution was stopped".into()),
            ExecutionStatus::Failed => {
                self.halt(Outcome::Failed, format!("its execution {} failed", self.lock.execution));
            }
            ExecutionStatus::Running | ExecutionStatus::Succeeded => {}
        }
        self.0.lock = Lock::new(&self.group, &self.id, self.lock.generation + 1);
    }

    /// This record, still holding the lock, but bound to end as `ended` did. The pass that ended it may also have
    /// been the first to see the group's target.
    pub fn ending_as(&self, ended: &Rollout) -> Rollout {
        let mut locked = self.clone();
        (locked.0.direction, locked.0.targets) = (ended.direction.clone(), ended.targets.clone());
        (locked.0.recent, locked.0.skipped) = (ended.recent.clone(), ended.skipped);
        locked
    }
}
