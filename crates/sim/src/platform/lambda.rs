//! Lambda: invocations, their time limit, and what follows when one ends.

use std::time::Duration;

use serde_json::{Value, json};

use super::states::Resume;
use super::{Caller, Cloud, Failure, Job, Order, Origin, Reply};
use crate::time::{MINUTE, Moment, SECOND};
use crate::timeline::Event;

/// How long an idle environment is kept, and with it a warm start.
const KEPT_WARM: u64 = 10 * MINUTE;

pub struct Invocation {
    pub function: usize,
    pub writes: Vec<String>,
    origin: Origin,
    began: Moment,
    deadline: (Moment, u64),
}

impl Cloud {
    pub(super) fn enqueue(&mut self, function: usize, event: Value) {
        self.dequeue(function, event.clone(), Origin::Queue { event, queued: self.now, attempt: 1 }, 0);
    }

    /// The limit is the account's, and all functions share it.
    pub(super) fn is_out_of_concurrency(&mut self) -> bool {
        let is_out = self.invocations.len() >= self.aws.lambda_concurrency as usize;
        if is_out {
            self.recorded.usage.throttles += 1;
            self.checker.hear_trouble(self.now);
        }
        is_out
    }

    /// A throttled event comes back after one second, and then ever later up to five minutes, until it is too old.
    pub(super) fn dequeue(&mut self, function: usize, event: Value, origin: Origin, throttles: u32) {
        if !self.is_out_of_concurrency() {
            return self.invoke(function, event, origin);
        }
        let (delay, oldest) =
            ((SECOND << throttles.min(9)).min(5 * MINUTE), self.stack.functions[function].most_event_age);
        if matches!(origin, Origin::Queue { queued, .. } if Duration::from_millis(self.now.since(queued) + delay) <= oldest)
        {
            self.schedule(
                Duration::from_millis(delay),
                Job::Dequeue { function, event, origin, throttles: throttles + 1 },
            );
        }
    }

    pub(super) fn invoke(&mut self, function: usize, event: Value, origin: Origin) {
        let id = self.next_serial();
        let deadline = (self.now + self.stack.functions[function].timeout.as_millis() as u64, id);
        self.agenda.insert(deadline, Job::TimeOutInvocation(id));
        self.invocations
            .insert(id, Invocation { function, writes: Vec::new(), origin, began: self.now, deadline });
        let is_warm =
            self.idle.entry(function).or_default().pop().is_some_and(|at| self.now.since(at) < KEPT_WARM);
        // Before the run begins the clock stands still, so no delay would end.
        match self.draw(self.aws.cold_start) {
            delay if is_warm || delay.is_zero() || self.now == Moment(0) => self.start_invocation(id, event),
            delay => self.schedule(delay, Job::Start(id, event)),
        }
    }

    pub(super) fn start_invocation(&mut self, id: u64, event: Value) {
        if let Some(Invocation { function, .. }) = self.invocations.get(&id) {
            self.orders.push_back(Order::Invoke { id, function: *function, event });
        }
    }

    pub(super) fn time_out_invocation(&mut self, id: u64) {
        let seconds = self.now.since(self.invocations[&id].began) / 1000;
        self.kill(id, Failure::new("Sandbox.Timedout", format!("Task timed out after {seconds}.00 seconds")));
    }

    pub(super) fn kill(&mut self, id: u64, failure: Failure) {
        self.orders.push_back(Order::Kill(Caller::Invocation(id)));
        self.end_invocation(id, Err(failure));
    }

    pub(crate) fn end_invocation(&mut self, id: u64, outcome: Result<Value, Failure>) {
        let Some(invocation) = self.invocations.remove(&id) else { return };
        self.agenda.remove(&invocation.deadline);
        self.idle.entry(invocation.function).or_default().push(self.now);
        let function = &self.stack.functions[invocation.function];
        self.recorded.usage.count_invocation(self.now.since(invocation.began), function.memory_mb);
        if let Err(failure) = &outcome {
            self.recorded.usage.function_errors += 1;
            self.note(Event::FunctionError { function: function.handler.clone(), failure: failure.clone() });
        }
        match (invocation.origin, outcome) {
            (Origin::Queue { .. }, Ok(_)) => {}
            (Origin::Queue { event, queued, attempt }, Err(failure)) => {
                self.retry(invocation.function, event, queued, attempt, &failure);
            }
            (Origin::State(ticket), outcome) => {
                self.schedule(Duration::ZERO, Job::Resume(ticket, Resume::Returned(outcome)));
            }
            // The caller may have died meanwhile.
            (Origin::Call(caller), outcome) => _ = caller.send(outcome),
            (Origin::Injection(index), outcome) => {
                self.recorded.replies.insert(index, Reply { outcome, writes: invocation.writes });
            }
        }
    }

    /// Lambda waits one minute, then two, and then gives the event to the function's destination.
    fn retry(&mut self, index: usize, event: Value, queued: Moment, attempt: u64, failure: &Failure) {
        let function = &self.stack.clone().functions[index];
        let delay = Duration::from_millis(attempt * MINUTE);
        let age = Duration::from_millis(self.now.since(queued)) + delay;
        if attempt <= function.retries && age <= function.most_event_age {
            let origin = Origin::Queue { event: event.clone(), queued, attempt: attempt + 1 };
            return self.schedule(delay, Job::Dequeue { function: index, event, origin, throttles: 0 });
        }
        let Some(destination) = &function.on_failure else { return };
        let action = match destination.split(':').nth(2) {
            Some("sns") => "sns:Publish",
            Some("sqs") => "sqs:SendMessage",
            Some("lambda") => "lambda:InvokeFunction",
            _ => "events:PutEvents",
        };
        let record = json!({
            "version": "1.0",
            "timestamp": self.now.timestamp(),
            "requestContext": {
                "functionArn": format!("{}:$LATEST", function.arn),
                "condition": if attempt > function.retries { "RetriesExhausted" } else { "EventAgeExceeded" },
                "approximateInvokeCount": attempt,
            },
            "requestPayload": event,
            "responseContext": { "statusCode": 200, "executedVersion": "$LATEST", "functionError": "Unhandled" },
            "responsePayload": failure.payload(),
        });
        if self.authorize_plain(&function.role, action, destination).is_ok() {
            self.deliver(destination, record);
        }
    }
}
