//! Reads rollouts off executions, as a person at the console would.
//!
//! The data between states holds `group`, `rollout`, `step` and `status`, a plain sentence.

use serde_json::{Value, json};

use super::{Execution, Status};
use crate::platform::Cloud;
use crate::timeline::{Event, Progress};

impl Execution {
    pub(super) fn set_data(&mut self, data: Value) {
        if let Some(group) = data["group"].as_str() {
            group.clone_into(&mut self.group);
        }
        if !data["rollout"].is_null() {
            self.rollout = Some(data["rollout"].to_string());
        }
        self.data = data;
    }

    fn latest_sentence(&self) -> &str {
        self.data["status"].as_str().unwrap_or(&self.sentence)
    }

    /// None if the execution is not about a group, or found nothing to do.
    fn outcome(&self) -> Option<&'static str> {
        Some(match &self.status {
            _ if self.group.is_empty() => return None,
            Status::Succeeded if self.data["step"] == "Idle" => return None,
            Status::Succeeded if self.data["step"] == "HandedOver" => "running",
            Status::Succeeded => "succeeded",
            Status::Running => "running",
            Status::Aborted(_) => "aborted",
            Status::Failed(failure) if failure.name == "RolloutAborted" => "aborted",
            Status::Failed(failure) if failure.name == "RolledBack" => "rolled-back",
            Status::Failed(_) | Status::TimedOut => "failed",
        })
    }

    fn reason(&self) -> &str {
        let cause = self.status.failure().map(|failure| failure.message.as_str());
        cause.filter(|cause| !cause.is_empty()).unwrap_or_else(|| self.latest_sentence())
    }
}

impl Cloud {
    /// Puts the state just entered on the timeline, if it has something new to say.
    pub(super) fn note_state(&mut self, index: usize) {
        let execution = &mut self.executions[index];
        if execution.latest_sentence() != execution.sentence {
            execution.sentence = execution.latest_sentence().to_owned();
            let progress = progress(execution);
            self.note(Event::State(progress));
        }
    }

    pub(super) fn note_status(&mut self, index: usize) {
        let execution = &self.executions[index];
        if execution.group.is_empty() && execution.status.failure().is_none() {
            return;
        }
        self.note(Event::Execution {
            group: execution.group.clone(),
            name: execution.name.clone(),
            status: execution.status.name(),
            failure: execution.status.failure().filter(|failure| !failure.name.is_empty()).cloned(),
        });
    }

    pub(crate) fn progress(&self) -> Vec<Progress> {
        let running = self.executions.iter().filter(|execution| execution.is_running());
        running.filter(|execution| !execution.group.is_empty()).map(progress).collect()
    }

    pub(crate) fn rollouts(&self) -> Vec<Value> {
        let mut rollouts: Vec<(&Execution, &Execution)> = Vec::new();
        for execution in self.executions.iter().filter(|execution| execution.outcome().is_some()) {
            let same = rollouts.iter_mut().find(|(first, _)| {
                first.rollout.is_some()
                    && (&first.group, &first.rollout) == (&execution.group, &execution.rollout)
            });
            match same {
                Some((_, last)) => *last = execution,
                None => rollouts.push((execution, execution)),
            }
        }
        let describe = |(first, last): (&Execution, &Execution)| {
            json!({
                "group": last.group,
                "outcome": last.outcome(),
                "reason": last.reason(),
                "seconds": (last.stopped.unwrap_or(self.now).0 - first.started.0).div_ceil(1000),
            })
        };
        rollouts.into_iter().map(describe).collect()
    }
}

fn progress(execution: &Execution) -> Progress {
    Progress {
        group: execution.group.clone(),
        state: execution.state.clone(),
        sentence: execution.sentence.clone(),
    }
}
