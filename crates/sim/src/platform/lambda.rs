//! Lambda: invocations, their time limit, and what follows when one ends.

use std::time::Duration;

use serde_json::{Value, json};

use super::states::Resume;
use super::{Caller, Cloud, Failure, Job, Order, Origin, Reply};
use crate::time::{MINUTE, Moment};
use crate::timeline::Event;

pub struct Invocation {
    pub function: usize,
    pub writes: Vec<String>,
    origin: Origin,
    began: Moment,
    deadline: (Moment, u64),
}

impl Cloud {
    pub(super) fn enqueue(&mut self, function: usize, event: Value) {
        self.invoke(function, event.clone(), Origin::Queue { event, queued: self.now, attempt: 1 });
    }

    pub(super) fn invoke(&mut self, function: usize, event: Value, origin: Origin) {
        let id = self.next_serial();
        let deadline = (self.now + self.stack.functions[function].timeout.as_millis() as u64, id);
        self.agenda.insert(deadline, Job::TimeOutInvocation(id));
        self.invocations
            .insert(id, Invocation { function, writes: Vec::new(), origin, began: self.now, deadline });
        self.orders.push_back(Order::Invoke { id, function, event });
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
            return self.schedule(delay, Job::Invoke { function: index, event, origin });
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
