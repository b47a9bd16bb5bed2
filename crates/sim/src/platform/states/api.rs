//! The calls of Step Functions, and the console's buttons.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Execution, MOST_PAYLOAD_BYTES, Resume, Status};
use crate::api::{ApiError, Input};
use crate::platform::{Cloud, Failure, Job};
use crate::time::Moment;

const ROLLOUT_MACHINE: &str = "RolloutMachine";
const FORBIDDEN_IN_NAMES: &str = "<>{}[]?*\"#%\\^|~`$&,;:/";

fn epoch_seconds(at: Moment) -> Value {
    (at.timestamp().as_millisecond() as f64 / 1000.0).into()
}

impl Cloud {
    pub(in crate::platform) fn step_functions(
        &mut self,
        operation: &str,
        input: &Input,
    ) -> Result<Value, ApiError> {
        match operation {
            "StartExecution" => {
                let (machine, name, data) = (self.machine(input)?, input.str("name"), input.str("input"));
                input.finish()?;
                let index = self.start(machine, name, data.unwrap_or("{}"))?;
                let execution = &self.executions[index];
                Ok(json!({ "executionArn": execution.arn, "startDate": epoch_seconds(execution.started) }))
            }
            "DescribeExecution" => {
                let index = self.execution(input)?;
                input.finish()?;
                Ok(self.describe_execution(index, epoch_seconds))
            }
            "StopExecution" => {
                let index = self.execution(input)?;
                let failure =
                    Failure::new(input.str("error").unwrap_or(""), input.str("cause").unwrap_or(""));
                input.finish()?;
                if self.executions[index].is_running() {
                    self.set_status(index, Status::Aborted(failure));
                }
                Ok(json!({ "stopDate": self.executions[index].stopped.map(epoch_seconds) }))
            }
            "RedriveExecution" => {
                let index = self.execution(input)?;
                input.ignore(&["clientToken"]);
                input.finish()?;
                self.redrive(index)?;
                Ok(json!({ "redriveDate": epoch_seconds(self.now) }))
            }
            "ListExecutions" => self.list_executions(input),
            "SendTaskSuccess" => self.send_task_success(input),
            _ => Err(ApiError::not_modelled(format_args!("states:{operation}"))),
        }
    }

    fn machine(&self, input: &Input) -> Result<usize, ApiError> {
        let arn = input.required_str("stateMachineArn")?;
        let missing =
            || ApiError::new("StateMachineDoesNotExist", format!("State Machine Does Not Exist: '{arn}'"));
        self.stack.machines.iter().position(|machine| machine.arn == arn).ok_or_else(missing)
    }

    fn execution(&self, input: &Input) -> Result<usize, ApiError> {
        let arn = input.required_str("executionArn")?;
        let missing = || ApiError::new("ExecutionDoesNotExist", format!("Execution Does Not Exist: '{arn}'"));
        self.executions.iter().position(|execution| execution.arn == arn).ok_or_else(missing)
    }

    fn start(&mut self, machine: usize, name: Option<&str>, input: &str) -> Result<usize, ApiError> {
        let name = name.map_or_else(|| self.new_id(), str::to_owned);
        let forbidden = |c: char| c.is_whitespace() || c.is_control() || FORBIDDEN_IN_NAMES.contains(c);
        if !(1..=80).contains(&name.chars().count()) || name.contains(forbidden) {
            return Err(ApiError::new("InvalidName", format!("Invalid Name: '{name}'")));
        }
        let data = payload(input, "InvalidExecutionInput")?;
        let stack = self.stack.clone();
        let definition = &stack.machines[machine].definition;
        let arn = format!("{}:{name}", stack.machines[machine].arn.replace(":stateMachine:", ":execution:"));
        if let Some(index) = self.executions.iter().position(|execution| execution.arn == arn) {
            let repeated = self.executions[index].is_running() && self.executions[index].input == input;
            let exists =
                ApiError::new("ExecutionAlreadyExists", format!("Execution Already Exists: '{arn}'"));
            return if repeated { Ok(index) } else { Err(exists) };
        }
        let mut execution = Execution {
            machine,
            name,
            arn,
            input: input.to_owned(),
            status: Status::Running,
            started: self.now,
            stopped: None,
            redrives: 0,
            history_events: 0,
            state: definition.start_at.clone(),
            entered: self.now,
            data: Value::Null,
            retries: Vec::new(),
            epoch: 0,
            token: None,
            group: String::new(),
            rollout: None,
            sentence: String::new(),
        };
        execution.set_data(data);
        let index = self.executions.len();
        self.executions.push(execution);
        self.set_going(index);
        if let Some(seconds) = definition.timeout_seconds {
            self.schedule(Duration::from_secs(seconds), Job::TimeOutExecution(index));
        }
        Ok(index)
    }

    fn set_going(&mut self, index: usize) {
        self.set_status(index, Status::Running);
        self.resume_after(Duration::ZERO, index, Resume::Enter);
    }

    fn redrive(&mut self, index: usize) -> Result<(), ApiError> {
        let execution = &mut self.executions[index];
        if matches!(execution.status, Status::Running | Status::Succeeded) {
            let message = format!("Execution is {} and cannot be redriven", execution.status.name());
            return Err(ApiError::new("ExecutionNotRedrivable", message));
        }
        execution.redrives += 1;
        self.set_going(index);
        Ok(())
    }

    fn list_executions(&self, input: &Input) -> Result<Value, ApiError> {
        let (machine, status) = (self.machine(input)?, input.str("statusFilter"));
        let size = match input.int("maxResults")?.unwrap_or(0) {
            0 => 100,
            size @ 1..=1000 => size as usize,
            _ => return Err(input.invalid("maxResults must be at most 1000")),
        };
        let before = input.int("nextToken")?.map_or(usize::MAX, |index| index as usize);
        input.finish()?;
        let newest_first = self.executions.iter().enumerate().take(before).rev();
        let mut listed = newest_first
            .filter(|(_, it)| it.machine == machine && status.is_none_or(|status| status == it.status.name()))
            .map(|(index, _)| index);
        let summary = |index| -> Value {
            let whole = self.describe_execution(index, epoch_seconds);
            let keys = [
                "executionArn",
                "stateMachineArn",
                "name",
                "status",
                "startDate",
                "stopDate",
                "redriveCount",
            ];
            keys.into_iter().map(|key| (key, whole[key].clone())).collect()
        };
        let page: Value = listed.by_ref().take(size).map(summary).collect();
        Ok(json!({ "executions": page, "nextToken": listed.next().map(|index| (index + 1).to_string()) }))
    }

    fn send_task_success(&mut self, input: &Input) -> Result<Value, ApiError> {
        let token = input.required_str("taskToken")?;
        let output = payload(input.required_str("output")?, "InvalidOutput")?;
        input.finish()?;
        let index = self.issuer(token).ok_or_else(|| ApiError::new("InvalidToken", "Invalid Token"))?;
        if self.executions[index].token.as_deref() != Some(token) {
            return Err(ApiError::new(
                "TaskTimedOut",
                "Task Timed Out: 'Provided task does not exist anymore'",
            ));
        }
        self.resume(self.ticket(index), Resume::Woken(output));
        Ok(json!({}))
    }

    fn issuer(&self, token: &str) -> Option<usize> {
        let index = token.strip_prefix("token-")?.split_once('-')?.0.parse().ok()?;
        (index < self.executions.len()).then_some(index)
    }

    pub(in crate::platform) fn machine_of_token(&self, token: &str) -> Option<&str> {
        Some(&self.stack.machines[self.executions[self.issuer(token)?].machine].arn)
    }

    pub(in crate::platform) fn stop_from_console(&mut self, group: &str) -> Result<(), String> {
        let running = self.executions.iter().rposition(|it| it.group == group && it.is_running());
        let index = running.ok_or_else(|| format!("{group} has no running execution to stop"))?;
        self.set_status(index, Status::Aborted(Failure::new("", "")));
        Ok(())
    }

    pub(in crate::platform) fn redrive_from_console(&mut self, group: &str) -> Result<(), String> {
        let unfinished = |it: &Execution| !matches!(it.status, Status::Running | Status::Succeeded);
        let of_group = || self.executions.iter().enumerate().rev().filter(|(_, it)| it.group == group);
        // A stopped execution is usually followed by one that restores the group and fails: the first is the one meant.
        let stopped = of_group().find(|(_, it)| matches!(it.status, Status::Aborted(_)));
        let found = stopped.or_else(|| of_group().find(|(_, it)| unfinished(it)));
        let (index, _) = found.ok_or_else(|| format!("{group} has no execution to redrive"))?;
        self.redrive(index).map_err(|error| error.to_string())
    }

    pub(in crate::platform) fn start_from_console(
        &mut self,
        group: &str,
        input: Option<&str>,
    ) -> Result<(), String> {
        let machine = self.stack.machines.iter().position(|machine| machine.id == ROLLOUT_MACHINE);
        let machine = machine.ok_or("no rollout state machine is deployed")?;
        let plain = json!({ "group": group }).to_string();
        self.start(machine, None, input.unwrap_or(&plain)).map(drop).map_err(|error| error.to_string())
    }
}

fn payload(text: &str, code: &str) -> Result<Value, ApiError> {
    if text.len() > MOST_PAYLOAD_BYTES {
        return Err(ApiError::new("ValidationException", "The payload is larger than 262144 bytes"));
    }
    serde_json::from_str(text).map_err(|error| ApiError::new(code, error.to_string()))
}
