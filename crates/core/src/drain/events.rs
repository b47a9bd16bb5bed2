//! What ECS's events mean for a drain.
//!
//! ECS may announce a host only when a task is told to stop. The end of a task has an event of its own,
//! whose rule is enabled only while an instance drains, since it matches every task of the account.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Drain, Hold, TaskRecord};
use crate::time::{STALE, passed};
use crate::{InstanceId, Stage, Stop, Task, TaskDetails};

/// Stored under a container instance's ARN, which is all that a task's event says of its host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainedHost {
    pub instance: InstanceId,
}

/// A task that ECS has announced as STOPPED. That is final, so the event is as good as any read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndedTask {
    pub arn: String,
    /// Its container instance's ARN.
    pub host: String,
    pub told_to_stop: Option<Timestamp>,
}

/// What an event adds to a drain's record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskEnd {
    pub task: EndedTask,
    pub heard: Timestamp,
}

impl Drain {
    pub fn needs_task_events(&self) -> bool {
        self.is_under_way() && !self.registrations.is_empty()
    }

    /// A task may end unannounced if it is stopping already, or before a rule that was `enabled` just now matches.
    pub fn note_listening(&mut self, enabled: Timestamp, now: Timestamp) {
        self.listening = Some(now);
        if !passed(enabled, STALE, now) || self.tasks.values().any(|record| record.task.asked_to_stop) {
            self.recheck = self.recheck.max(Some(now + STALE));
        }
    }

    pub fn note_ends(&mut self, mut ends: Vec<TaskEnd>) {
        if !self.is_under_way() {
            return;
        }
        ends.sort_by_key(|end| end.heard);
        for TaskEnd { task: EndedTask { arn, host, told_to_stop }, heard } in ends {
            let awaited = self.awaited();
            let task = Task { arn, host: host.clone(), stage: Stage::Stopped, ..Task::default() };
            let stop = told_to_stop.map(|at| Stop { at, ..Stop::default() });
            self.note_stop_times(&[TaskDetails { task: task.clone(), stop, ..TaskDetails::default() }]);
            self.remember(&host, &[], vec![task], heard);
            let left: Vec<&TaskRecord> = awaited.iter().filter_map(|arn| self.tasks.get(arn)).collect();
            if let Some(slowest) = TaskRecord::slowest(&left) {
                self.hold = Some(Hold::Task { task: slowest.as_awaited(), others: left.len() - 1 });
            }
        }
    }

    /// All the tasks that the latest verdict waits for, where that can be told without the group's settings, and
    /// only the last one's end can change the verdict. Without a hook, any may matter to a rollout.
    fn awaited(&self) -> Vec<String> {
        let (Some(Hold::Task { task, others }), Some(_)) = (&self.hold, &self.hook) else {
            return Vec::new();
        };
        let is_daemon = |task| self.is_daemon(task) == Some(true);
        let alike = self.tasks.values().filter(|it| is_daemon(&it.task) == is_daemon(task));
        let alike: Vec<String> = alike.map(|it| it.task.arn.clone()).collect();
        if alike.len() == others + 1 && alike.contains(&task.arn) { alike } else { Vec::new() }
    }
}
