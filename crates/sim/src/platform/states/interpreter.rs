//! Moves an execution from state to state.

use std::time::Duration;

use serde_json::{Value, json};

use super::definition::{Integration, Jitter, Kind, State, covers};
use super::paths::{Scope, place, runtime};
use super::{MOST_PAYLOAD_BYTES, Status, Ticket};
use crate::platform::{CALL_TIME, Cloud, Failure, Job, Origin};

const MOST_HISTORY_EVENTS: u32 = 25_000;

/// Why a waiting execution goes on.
#[derive(Debug)]
pub enum Resume {
    Enter,
    Retry,
    Invoke { function: usize, payload: Value },
    Returned(Result<Value, Failure>),
    Woken(Value),
    WaitOver,
    TimedOut,
}

impl Cloud {
    pub(super) fn ticket(&self, execution: usize) -> Ticket {
        Ticket { execution, epoch: self.executions[execution].epoch }
    }

    pub(super) fn resume_after(&mut self, delay: Duration, execution: usize, resume: Resume) {
        self.schedule(delay, Job::Resume(self.ticket(execution), resume));
    }

    pub(in crate::platform) fn resume(&mut self, ticket: Ticket, resume: Resume) {
        let index = ticket.execution;
        if self.ticket(index) != ticket {
            return;
        }
        let stack = self.stack.clone();
        let execution = &self.executions[index];
        if execution.history_events >= MOST_HISTORY_EVENTS {
            let cause = format!(
                "The execution reached the maximum number of history events ({MOST_HISTORY_EVENTS})."
            );
            return self.set_status(index, Status::Failed(runtime(cause)));
        }
        let state = &stack.machines[execution.machine].definition.states[&execution.state];
        if let Err(failure) = self.proceed(index, state, resume) {
            self.recover(index, state, failure);
        }
    }

    pub(in crate::platform) fn time_out_execution(&mut self, index: usize) {
        if self.executions[index].is_running() {
            self.set_status(index, Status::TimedOut);
        }
    }

    fn proceed(&mut self, index: usize, state: &State, resume: Resume) -> Result<(), Failure> {
        match resume {
            Resume::Enter => {
                let execution = &mut self.executions[index];
                execution.entered = self.now;
                execution.retries = vec![0; state.retry.len()];
                execution.history_events += 1;
                if state.kind != Kind::Choice {
                    self.note_state(index);
                }
                self.attempt(index, state)
            }
            Resume::Retry => self.attempt(index, state),
            Resume::Invoke { function, payload } => {
                if self.strikes(self.faults.throttle) || self.is_out_of_concurrency() {
                    return Err(Failure::new("Lambda.TooManyRequestsException", "Rate Exceeded."));
                }
                self.invoke(function, payload, Origin::State(self.ticket(index)));
                Ok(())
            }
            Resume::Returned(Ok(_)) if state.resource == Some(Integration::InvokeAndWait) => {
                self.executions[index].history_events += 1;
                Ok(())
            }
            Resume::Returned(Ok(payload)) => {
                let result = json!({ "ExecutedVersion": "$LATEST", "Payload": payload, "StatusCode": 200 });
                self.finish_task(index, state, &result)
            }
            Resume::Returned(Err(failure)) => Err(Failure::new(&failure.name, failure.payload().to_string())),
            Resume::Woken(output) => self.finish_task(index, state, &output),
            Resume::WaitOver => {
                let (input, context) = self.input_of(index, state)?;
                self.leave(index, state, Scope { data: &input, context: &context }, state.next.as_deref())
            }
            Resume::TimedOut => Err(Failure::new("States.Timeout", "")),
        }
    }

    /// The state's input after `InputPath`, and the context object.
    fn input_of(&self, index: usize, state: &State) -> Result<(Value, Value), Failure> {
        let execution = &self.executions[index];
        let machine = &self.stack.machines[execution.machine];
        let mut context = json!({
            "Execution": {
                "Id": execution.arn,
                "Name": execution.name,
                "Input": serde_json::from_str::<Value>(&execution.input).ok(),
                "StartTime": execution.started.timestamp(),
                "RedriveCount": execution.redrives,
            },
            "State": {
                "Name": execution.state,
                "EnteredTime": execution.entered.timestamp(),
                "RetryCount": execution.retries.iter().sum::<u32>(),
            },
            "StateMachine": { "Id": machine.arn, "Name": machine.name },
        });
        if let Some(token) = &execution.token {
            context["Task"] = json!({ "Token": token });
        }
        let input = Scope { data: &execution.data, context: &context }.select(&state.input_path)?;
        Ok((input, context))
    }

    fn attempt(&mut self, index: usize, state: &State) -> Result<(), Failure> {
        self.recorded.usage.transitions += 1;
        if state.resource == Some(Integration::InvokeAndWait) {
            let execution = &mut self.executions[index];
            execution.token = Some(format!("token-{index}-{}", execution.epoch));
        }
        let (input, context) = self.input_of(index, state)?;
        let scope = Scope { data: &input, context: &context };
        match state.kind {
            Kind::Task => self.start_task(index, state, scope),
            Kind::Wait => {
                let seconds = scope.seconds(state.seconds, state.seconds_path.as_deref())?;
                self.resume_after(Duration::from_secs(seconds.unwrap_or(0)), index, Resume::WaitOver);
                Ok(())
            }
            Kind::Choice => {
                let mut next = state.default.as_deref();
                for choice in &state.choices {
                    if scope.chooses(choice)? {
                        next = choice["Next"].as_str();
                        break;
                    }
                }
                let next = next.ok_or_else(|| Failure::new("States.NoChoiceMatched", input.to_string()))?;
                self.leave(index, state, scope, Some(next))
            }
            Kind::Pass => {
                let result =
                    state.result.clone().map_or_else(|| scope.shape(state.parameters.as_ref()), Ok)?;
                let data = place(self.executions[index].data.clone(), &state.result_path, result)?;
                self.leave(index, state, Scope { data: &data, ..scope }, state.next.as_deref())
            }
            Kind::Succeed => self.leave(index, state, scope, None),
            Kind::Fail => Err(Failure {
                name: scope.text(state.error.as_deref(), state.error_path.as_deref())?,
                message: scope.text(state.cause.as_deref(), state.cause_path.as_deref())?,
            }),
        }
    }

    fn start_task(&mut self, index: usize, state: &State, scope: Scope) -> Result<(), Failure> {
        let mut parameters = scope.shape(state.parameters.as_ref())?;
        match scope.seconds(state.timeout_seconds, state.timeout_seconds_path.as_deref())? {
            Some(0) => return Err(runtime("TimeoutSeconds must be positive".to_owned())),
            Some(seconds) => self.resume_after(Duration::from_secs(seconds), index, Resume::TimedOut),
            None => {}
        }
        self.executions[index].history_events += 2;
        let stack = self.stack.clone();
        let name = parameters["FunctionName"].as_str().unwrap_or_default();
        let missing =
            || Failure::new("Lambda.ResourceNotFoundException", format!("Function not found: {name}"));
        let function = stack.function(name).ok_or_else(missing)?;
        let role = &stack.machines[self.executions[index].machine].role;
        self.authorize_plain(role, "lambda:InvokeFunction", &stack.functions[function].arn)
            .map_err(|denial| Failure::new("Lambda.AWSLambdaException", denial))?;
        self.resume_after(
            CALL_TIME,
            index,
            Resume::Invoke { function, payload: parameters["Payload"].take() },
        );
        Ok(())
    }

    fn finish_task(&mut self, index: usize, state: &State, result: &Value) -> Result<(), Failure> {
        let (_, context) = self.input_of(index, state)?;
        let result = Scope { data: result, context: &context }.shape(state.result_selector.as_ref())?;
        let data = place(self.executions[index].data.clone(), &state.result_path, result)?;
        self.executions[index].history_events += 1;
        self.leave(index, state, Scope { data: &data, context: &context }, state.next.as_deref())
    }

    fn leave(
        &mut self,
        index: usize,
        state: &State,
        scope: Scope,
        next: Option<&str>,
    ) -> Result<(), Failure> {
        let output = scope.select(&state.output_path)?;
        if output.to_string().len() > MOST_PAYLOAD_BYTES {
            let cause = "The state returned a result with a size exceeding the maximum number of bytes.";
            return Err(Failure::new("States.DataLimitExceeded", cause));
        }
        self.go_to(index, output, next);
        Ok(())
    }

    fn go_to(&mut self, index: usize, data: Value, next: Option<&str>) {
        let execution = &mut self.executions[index];
        execution.history_events += 1;
        execution.epoch += 1;
        execution.token = None;
        execution.set_data(data);
        match next {
            Some(next) => {
                next.clone_into(&mut execution.state);
                self.resume_after(Duration::ZERO, index, Resume::Enter);
            }
            None => self.set_status(index, Status::Succeeded),
        }
    }

    /// Retries, catches or fails.
    fn recover(&mut self, index: usize, state: &State, failure: Failure) {
        let execution = &mut self.executions[index];
        execution.history_events += u32::from(state.kind == Kind::Task);
        let mut retriers = state.retry.iter().zip(&mut execution.retries);
        if let Some((retrier, made)) =
            retriers.find(|(retrier, _)| covers(&retrier.error_equals, &failure.name))
            && *made < retrier.max_attempts.unwrap_or(3)
        {
            let growth = retrier.backoff_rate.unwrap_or(2.0).powf(f64::from(*made));
            let longest = retrier.max_delay_seconds.unwrap_or(31_622_400) as f64;
            let seconds = (retrier.interval_seconds.unwrap_or(1) as f64 * growth).min(longest);
            let share = if retrier.jitter_strategy == Some(Jitter::Full) { self.rng.f64() } else { 1.0 };
            *made += 1;
            execution.epoch += 1;
            execution.token = None;
            return self.resume_after(Duration::from_secs_f64(seconds * share), index, Resume::Retry);
        }
        let Some(catcher) = state.catch.iter().find(|catcher| covers(&catcher.error_equals, &failure.name))
        else {
            return self.set_status(index, Status::Failed(failure));
        };
        let caught = json!({ "Error": failure.name, "Cause": failure.message });
        match place(execution.data.clone(), &catcher.result_path, caught) {
            Ok(data) => self.go_to(index, data, Some(&catcher.next)),
            Err(failure) => self.set_status(index, Status::Failed(failure)),
        }
    }
}
