//! Step Functions executions and task tokens.

use aws_sdk_sfn::types::ExecutionStatus as Status;
use changeover_core::rollout::ExecutionStatus;
use serde_json::Value;

use super::{Aws, During};
use crate::{Result, Unless};

pub fn execution_arn(machine: &str, name: &str) -> String {
    format!("{}:{name}", machine.replacen(":stateMachine:", ":execution:", 1))
}

impl Aws {
    /// A name is used once, so a second start does nothing.
    pub(crate) async fn start_execution(&self, machine: &str, name: &str, input: &Value) -> Result<()> {
        let request = self.clients.sfn().start_execution().state_machine_arn(machine).name(name);
        let reply = request.input(input.to_string()).send().await.during("StartExecution");
        reply.unless(|error| error.code() == "ExecutionAlreadyExists").map(drop)
    }

    pub(crate) async fn execution_status(
        &self,
        machine: &str,
        name: &str,
    ) -> Result<Option<ExecutionStatus>> {
        let reply =
            self.clients.sfn().describe_execution().execution_arn(execution_arn(machine, name)).send().await;
        let reply =
            reply.during("DescribeExecution").unless(|error| error.code() == "ExecutionDoesNotExist")?;
        Ok(reply.map(|reply| match reply.status {
            Status::Succeeded => ExecutionStatus::Succeeded,
            Status::Aborted => ExecutionStatus::Stopped,
            Status::Failed | Status::TimedOut => ExecutionStatus::Failed,
            _ => ExecutionStatus::Running,
        }))
    }

    /// A token whose wait is already over needs nothing.
    pub(crate) async fn end_wait(&self, token: &str) -> Result<()> {
        let reply = self.clients.sfn().send_task_success().task_token(token).output("{}").send().await;
        let over = ["TaskTimedOut", "TaskDoesNotExist", "InvalidToken"];
        reply.during("SendTaskSuccess").unless(|error| over.contains(&error.code())).map(drop)
    }
}
