//! Step Functions: standard workflows.

mod api;
mod definition;
mod interpreter;
mod paths;
mod rollouts;

use serde_json::{Value, json};

pub(crate) use self::definition::Definition;
pub(crate) use self::interpreter::Resume;
use super::{Cloud, Failure};
use crate::time::Moment;

const MOST_PAYLOAD_BYTES: usize = 262_144;

#[derive(Debug)]
pub(crate) struct Execution {
    machine: usize,
    name: String,
    arn: String,
    input: String,
    status: Status,
    started: Moment,
    stopped: Option<Moment>,
    redrives: u32,
    pub history_events: u32,
    state: String,
    entered: Moment,
    /// The current state's input.
    data: Value,
    /// Retries made so far under each of the current state's retriers.
    retries: Vec<u32>,
    /// Rises whenever the execution moves on, so that what it was waiting for finds it gone.
    epoch: u64,
    token: Option<String>,
    group: String,
    rollout: Option<String>,
    sentence: String,
}

#[derive(Debug, Clone, PartialEq)]
enum Status {
    Running,
    Succeeded,
    Failed(Failure),
    TimedOut,
    Aborted(Failure),
}

/// Names one wait of one execution.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket {
    execution: usize,
    epoch: u64,
}

impl Status {
    fn name(&self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed(_) => "FAILED",
            Self::TimedOut => "TIMED_OUT",
            Self::Aborted(_) => "ABORTED",
        }
    }

    fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) | Self::Aborted(failure) => Some(failure),
            _ => None,
        }
    }
}

impl Execution {
    pub fn is_running(&self) -> bool {
        self.status == Status::Running
    }
}

impl Cloud {
    /// The execution as DescribeExecution and its status events give it. They differ in their unit of time.
    fn describe_execution(&self, index: usize, date: impl Fn(Moment) -> Value) -> Value {
        let execution = &self.executions[index];
        let failure = execution.status.failure();
        json!({
            "executionArn": execution.arn,
            "stateMachineArn": self.stack.machines[execution.machine].arn,
            "name": execution.name,
            "status": execution.status.name(),
            "startDate": date(execution.started),
            "stopDate": execution.stopped.map(date),
            "input": execution.input,
            "inputDetails": { "included": true },
            "output": (execution.status == Status::Succeeded).then(|| execution.data.to_string()),
            "error": failure.map(|failure| &failure.name).filter(|name| !name.is_empty()),
            "cause": failure.map(|failure| &failure.message).filter(|cause| !cause.is_empty()),
            "redriveCount": execution.redrives,
        })
    }

    fn set_status(&mut self, index: usize, status: Status) {
        let execution = &mut self.executions[index];
        execution.stopped = (status != Status::Running).then_some(self.now);
        execution.status = status;
        execution.epoch += 1;
        execution.token = None;
        execution.history_events += 1;
        let arn = execution.arn.clone();
        // The console's Start and End count as transitions.
        self.recorded.usage.transitions += 1;
        self.last_activity = self.now;
        self.note_status(index);
        let detail = self.describe_execution(index, |at| at.timestamp().as_millisecond().into());
        self.emit("aws.states", "Step Functions Execution Status Change", vec![arn], detail);
    }
}
