//! What becomes of an API call: faults, IAM, and the service that answers.

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Origin;
use super::{Caller, Cloud, Failure};
use crate::api::{ApiError, Input, Service};

use crate::wire::Call;

const RATE_EXCEEDED: &str = "Rate exceeded";

pub enum Fate {
    Answered(Result<Value, ApiError>),
    /// One of the stack's functions has the call, and will answer.
    Invoked(oneshot::Receiver<Result<Value, Failure>>),
    /// The call was made, and its reply never arrives.
    Lost,
    CallerDied,
}

impl Cloud {
    pub(crate) fn call(&mut self, call: &Call) -> Fate {
        // A handler may have several calls under way when it dies.
        if matches!(self.caller, Caller::Invocation(id) if !self.invocations.contains_key(&id)) {
            return Fate::CallerDied;
        }
        let action = call.action();
        let fate = if self.strikes(self.faults.throttle) {
            Fate::Answered(Err(throttled(call.service)))
        } else {
            self.admit(call, &action).and_then(|()| self.dispatch_watched(call)).unwrap_or_else(|error| {
                tracing::info!("{action} is refused: {error}");
                Fate::Answered(Err(error))
            })
        };
        tracing::debug!(input = %call.input, "{action}");
        self.hear_fleet();
        if matches!(&fate, Fate::Answered(Err(error)) if error.message == RATE_EXCEEDED) {
            self.checker.hear_trouble(self.now);
        }
        if let Caller::Invocation(id) = self.caller {
            let made = self.recorded.usage.count_call(action);
            if self.crash_after_call == Some(made) || self.strikes(self.faults.crash) {
                self.kill(
                    id,
                    Failure::new("Lambda.Unknown", format!("the handler died after {}", call.operation)),
                );
                self.checker.hear_trouble(self.now);
                return Fate::CallerDied;
            }
        }
        if self.strikes(self.faults.lost_reply) {
            self.checker.hear_trouble(self.now);
            if matches!(fate, Fate::Answered(Err(_))) {
                self.checker.hear_lost_refusal(&self.fleet, call);
            }
            return Fate::Lost;
        }
        fate
    }

    pub(crate) fn call_from_outside(&mut self, call: &Call) -> Result<Value, ApiError> {
        self.caller = Caller::Outside(self.next_serial());
        let fate = self.dispatch_watched(call);
        self.hear_fleet();
        match fate? {
            Fate::Answered(outcome) => outcome,
            _ => Err(ApiError::not_modelled("a call that takes time, made at once")),
        }
    }

    fn admit(&mut self, call: &Call, action: &str) -> Result<(), ApiError> {
        let Caller::Invocation(id) = self.caller else {
            *self.recorded.outside_calls.entry(action.to_owned()).or_default() += 1;
            self.recorded.outside_writes.extend(call.writes().then(|| action.to_owned()));
            return Ok(());
        };
        let invocation = self.invocations.get_mut(&id).expect("only a running invocation is polled");
        invocation.writes.extend(call.writes().then(|| action.to_owned()));
        let stack = self.stack.clone();
        let role = &stack.functions[invocation.function].role;
        self.authorize(role, call, action)
    }

    pub(super) fn dispatch(&mut self, call: &Call) -> Result<Fate, ApiError> {
        self.fleet.refuse_if_failing(&call.operation)?;
        let stale = !call.writes() && self.strikes(self.faults.stale_read);
        let staleness = if stale { self.rng.u64(1..=self.aws.staleness.longest()) } else { 0 };
        self.note_read(call, staleness);
        let input = &Input::new(call.service, &call.input);
        let output = match (call.service, call.operation.as_str()) {
            (Service::Lambda, _) => return self.invoke_by_name(input),
            (Service::DynamoDb, operation) => self.dynamo(operation, input, staleness),
            (Service::StepFunctions, operation) => self.step_functions(operation, input),
            (Service::Sns, "Publish") => self.publish_call(input),
            (Service::EventBridge, "PutEvents") => self.put_events(input),
            (Service::EventBridge, "EnableRule") => self.switch_rule(input, true),
            (Service::EventBridge, "DisableRule") => self.switch_rule(input, false),
            (Service::Sts, "GetCallerIdentity") => self.caller_identity(input),
            (Service::CloudFormation, "DescribeStacks") => self.describe_stacks(input),
            (Service::Sns | Service::EventBridge | Service::Sts, _) => {
                Err(ApiError::not_modelled(call.action()))
            }
            (service, operation) => self.fleet.call(service, operation, &call.input, staleness),
        };
        output.map(|output| Fate::Answered(Ok(output)))
    }

    fn invoke_by_name(&mut self, input: &Input) -> Result<Fate, ApiError> {
        let name = input.required_str("FunctionName")?;
        let payload = input.value("Payload").cloned().unwrap_or_default();
        if let Some(function) = self.stack.function(name) {
            if self.is_out_of_concurrency() {
                return Err(throttled(Service::Lambda));
            }
            let (sender, receiver) = oneshot::channel();
            self.invoke(function, payload, Origin::Call(sender));
            return Ok(Fate::Invoked(receiver));
        }
        let short_name = name.split_once(":function:").map_or(name, |(_, name)| name);
        let outcome = self.fleet.check_function(short_name, &payload).ok_or_else(|| ApiError {
            status: 404,
            ..ApiError::new("ResourceNotFoundException", format!("Function not found: {name}"))
        })?;
        Ok(Fate::Answered(Ok(invoke_output(outcome.map_err(|message| Failure::new("Error", message))))))
    }
}

/// A function's error is a successful Invoke.
pub fn invoke_output(outcome: Result<Value, Failure>) -> Value {
    match outcome {
        Ok(payload) => json!({ "Payload": payload }),
        Err(failure) => json!({ "Payload": failure.payload(), "FunctionError": "Unhandled" }),
    }
}

fn throttled(service: Service) -> ApiError {
    let (status, code) = match service {
        Service::Ec2 => (503, "RequestLimitExceeded"),
        Service::Lambda => (429, "TooManyRequestsException"),
        Service::Ecs
        | Service::Ssm
        | Service::CloudTrail
        | Service::DynamoDb
        | Service::StepFunctions
        | Service::EventBridge => (400, "ThrottlingException"),
        _ => (400, "Throttling"),
    };
    ApiError { status, ..ApiError::new(code, RATE_EXCEEDED) }
}
