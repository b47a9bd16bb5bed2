//! An ECS task.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::time::{passed, seconds};

/// ECS counts a task that nothing checks as healthy once it has been RUNNING for this long.
const UNCHECKED_IS_HEALTHY: SignedDuration = seconds(40);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Starting,
    Running,
    ShuttingDown,
    /// Its containers have exited, and ECS is tidying up.
    Deprovisioning,
    Stopped,
    /// Listed, but ECS has not described it.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub arn: String,
    pub host: String,
    pub family: String,
    pub group: String,
    pub stage: Stage,
    /// Its desired status is STOPPED. It may still be serving.
    pub asked_to_stop: bool,
}

impl Task {
    pub fn service(&self) -> Option<&str> {
        self.group.strip_prefix("service:")
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id: String = self.arn.rsplit('/').next().unwrap_or(&self.arn).chars().take(8).collect();
        match self.service() {
            Some(service) => write!(f, "task {id} of service {service}"),
            None if self.stage == Stage::Unknown => write!(f, "task {id}"),
            None => write!(f, "standalone task {id} of family {}", self.family),
        }
    }
}

/// A task, with what is not stored of it.
#[derive(Clone, Debug, Default)]
pub struct TaskDetails {
    pub task: Task,
    pub definition: String,
    /// None where it has no health check, or that has not answered yet.
    pub healthy: Option<bool>,
    pub addresses: Vec<String>,
    pub host_ports: Vec<i32>,
    /// Its own sizes, which a run's overrides may have changed.
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
    pub created: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub stop: Option<Stop>,
}

impl TaskDetails {
    pub fn revision(&self) -> u32 {
        self.definition.rsplit(':').next().and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    pub fn is_running(&self) -> bool {
        self.task.stage == Stage::Running && !self.task.asked_to_stop
    }

    pub(crate) fn has_lasted(&self, now: Timestamp) -> bool {
        self.started.is_some_and(|at| passed(at, UNCHECKED_IS_HEALTHY, now))
    }

    /// As far as the task alone can say, without its definition or its load balancers.
    pub fn looks_healthy(&self, now: Timestamp) -> bool {
        self.is_running() && self.healthy.unwrap_or(self.has_lasted(now))
    }
}

/// When and why a task began to stop.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    pub at: Timestamp,
    /// ECS's stop code and stopped reason.
    pub code: String,
    pub reason: String,
    /// Of the container that failed, if one did.
    pub exit_code: Option<i32>,
    pub container_reason: Option<String>,
}

impl Stop {
    pub fn is_failed_start(&self) -> bool {
        self.code == "TaskFailedToStart"
    }

    /// Whether the task itself failed. A drain, a deployment, a person or the loss of its host is no death.
    pub fn is_death(&self) -> bool {
        let reason = self.reason.to_lowercase();
        match self.code.as_str() {
            _ if reason.starts_with("host ec2") => false,
            "EssentialContainerExited" | "TaskFailedToStart" => true,
            "ServiceSchedulerInitiated" => reason.contains("failed") && reason.contains("health check"),
            _ => false,
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.200}", self.reason.trim_end_matches('.'))?;
        self.exit_code.iter().try_for_each(|code| write!(f, ", exit code {code}"))?;
        self.container_reason.iter().try_for_each(|reason| write!(f, ", {reason:.200}"))
    }
}
