//! What the scenario makes happen, and events that a test hands straight to a function.

use std::time::Duration;

use serde_json::Value;

use super::{Cloud, Failure, Job, Order, Origin};
use crate::scenario::{Action, Scenario};
use crate::time::Moment;
use crate::timeline::Event;

/// One invocation with a given event. It is not tried again if it fails.
#[derive(Debug, Clone)]
pub struct Injection {
    pub at: Moment,
    /// The function's `Handler`, such as `lifecycle-hook`.
    pub function: String,
    pub event: Value,
}

/// What came of an [`Injection`].
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub outcome: Result<Value, Failure>,
    /// The writing calls that it made, such as `ecs:StopTask`.
    pub writes: Vec<String>,
}

impl Cloud {
    /// Ends the lead-in: from here on faults strike and usage counts.
    pub(crate) fn begin(
        &mut self,
        scenario: &Scenario,
        crash_after_call: Option<u64>,
        injections: &[Injection],
    ) {
        self.faults = scenario.faults;
        self.crash_after_call = crash_after_call;
        self.recorded.usage = Default::default();
        self.scripted_left = scenario.events.len() + injections.len();
        for event in &scenario.events {
            let delay = Duration::from_millis(event.at.draw(&mut self.rng));
            self.schedule(delay, Job::Scripted(event.action.clone()));
        }
        for (index, injection) in injections.iter().enumerate() {
            self.schedule(Duration::from_millis(injection.at.0), Job::Inject(index, injection.clone()));
        }
        self.start_schedules();
    }

    pub(super) fn act(&mut self, action: &Action) {
        self.scripted_left -= 1;
        self.last_activity = self.now;
        let done = match action {
            Action::StopExecution { group } => self.stop_from_console(group),
            Action::RedriveExecution { group } => self.redrive_from_console(group),
            Action::StartExecution { group, input } => self.start_from_console(group, input.as_deref()),
            Action::Run { command } => {
                let id = self.next_serial();
                self.orders.push_back(Order::Run { id, line: command.clone() });
                Ok(())
            }
            action => self.fleet.apply(action),
        };
        self.hear_fleet();
        if let Err(reason) = done {
            self.recorded.skipped.push(reason.clone());
            self.note(Event::Skipped(reason));
        }
    }

    pub(crate) fn end_command(&mut self, line: String, outcome: Result<String, String>) {
        self.recorded.commands.push(serde_json::json!({
            "line": line,
            "ok": outcome.is_ok(),
            "output": outcome.as_ref().unwrap_or_else(|error| error),
        }));
        self.last_activity = self.now;
        self.note(Event::Command { line, outcome });
    }

    pub(super) fn inject(&mut self, index: usize, injection: Injection) {
        self.scripted_left -= 1;
        self.last_activity = self.now;
        match self.stack.functions.iter().position(|function| function.handler == injection.function) {
            Some(function) => self.invoke(function, injection.event, Origin::Injection(index)),
            None => {
                let outcome = Err(Failure::new("ResourceNotFoundException", injection.function));
                self.recorded.replies.insert(index, Reply { outcome, writes: Vec::new() });
            }
        }
    }
}
