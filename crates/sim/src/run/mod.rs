//! The run loop: it moves the clock, and gives the product's code its turns.

mod clock;
mod connection;
mod server;
mod tasks;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::clock::Pace;
pub use self::connection::Connection;
pub use self::server::{Server, Timing};
use self::tasks::Tasks;
use crate::api::{ApiError, Service};
use crate::expect::{Miss, judge};
use crate::fleet::{Fleet, Snapshot};
use crate::platform::{Caller, Cloud, Order};
use crate::time::Moment;
use crate::timeline::Entry;
use crate::wire::{Call, Protocol};
use crate::{Failure, Injection, Progress, Reply, Scenario, ScenarioError, Stack};

/// The code under test. Its futures may wait on nothing but the [`Connection`].
pub trait Code {
    /// Runs the function at this index of [`Stack::functions`].
    fn invoke(&self, function: usize, event: Value) -> LocalBoxFuture<'static, Result<Value, Failure>>;

    /// Runs a scenario's command line, with every right.
    fn run(&self, line: &str) -> LocalBoxFuture<'static, Result<String, String>>;
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// In place of the scenario's own.
    pub seed: Option<u64>,
    /// Kills the handler that makes this call, counted from 1 as in `usage.api_calls`.
    pub crash_after_call: Option<u64>,
    pub injections: Vec<Injection>,
    /// Keeps at most one [`Frame`] for each such stretch of time, if it differs from the last.
    pub frame_every: Option<Duration>,
    /// Keeps the fleet's messages and events for [`Simulation::take_outbox`].
    pub outbox: bool,
}

/// The fleet and the running executions at one moment.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Frame {
    pub fleet: Snapshot,
    pub executions: Vec<Progress>,
}

#[derive(Debug, Clone)]
pub struct Outcome {
    pub seed: u64,
    pub result: Value,
    pub misses: Vec<Miss>,
    /// Whatever [`Simulation::take_timeline`] has not taken.
    pub timeline: Vec<Entry>,
    pub frames: Vec<Frame>,
    /// Each role's logical id with each action that IAM allowed it.
    pub rights_used: BTreeSet<(String, String)>,
    /// In the order of [`Options::injections`]. None if the run ended first.
    pub replies: Vec<Option<Reply>>,
}

/// One run of one scenario. A thread runs one at a time, since the SDK draws from the thread's
/// random numbers.
pub struct Simulation {
    scenario: Scenario,
    options: Options,
    seed: u64,
    until: Moment,
    connection: Connection,
    code: Option<Box<dyn Code>>,
    tasks: Tasks,
    frames: Vec<Frame>,
    begun: bool,
}

impl Simulation {
    pub fn new(scenario: &Scenario, stack: Arc<Stack>, options: Options) -> Result<Self, ScenarioError> {
        let seed = options.seed.unwrap_or(scenario.seed);
        fastrand::seed(seed);
        let mut cloud = Cloud::new(Fleet::new(scenario, seed)?, stack, scenario.aws, seed);
        cloud.outbox = options.outbox.then(Vec::new);
        Ok(Self {
            scenario: scenario.clone(),
            options,
            seed,
            until: Moment(scenario.until.longest()),
            connection: Connection::new(cloud),
            code: None,
            tasks: Tasks::default(),
            frames: Vec::new(),
            begun: false,
        })
    }

    pub fn connection(&self) -> Connection {
        self.connection.clone()
    }

    /// Gives the stack's functions their code. Without it, they and every command fail.
    pub fn deploy(&mut self, code: impl Code + 'static) {
        self.code = Some(Box::new(code));
    }

    pub fn now(&self) -> Moment {
        self.connection.moment()
    }

    pub fn is_over(&self) -> bool {
        self.now() >= self.until || (self.connection.cloud().is_settled() && !self.tasks.has_command())
    }

    /// Runs up to a moment, or until it is over if that comes first.
    pub fn run_until(&mut self, moment: Moment) {
        self.begin();
        while self.now() < moment && !self.is_over() {
            self.step(moment);
        }
    }

    pub fn run(mut self) -> Outcome {
        self.run_until(self.until);
        self.finish()
    }

    pub fn frame(&self) -> Frame {
        let cloud = self.connection.cloud();
        Frame { fleet: cloud.fleet.snapshot(), executions: cloud.progress() }
    }

    /// The result as it stands.
    pub fn result(&self) -> Value {
        self.connection.cloud().result()
    }

    /// Makes a call from outside the stack. It takes no time, and is neither throttled nor lost.
    pub fn call(&mut self, service: Service, operation: &str, input: Value) -> Result<Value, ApiError> {
        let call = Call { service, operation: operation.to_owned(), input, protocol: Protocol::Json };
        self.connection.cloud().call_from_outside(&call)
    }

    pub fn take_timeline(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.connection.cloud().timeline)
    }

    /// What the fleet has sent since the last time: each is `{"sns": {TopicArn, Subject, Message}}`
    /// or `{"event": EVENT}`.
    pub fn take_outbox(&mut self) -> Vec<Value> {
        self.connection.cloud().outbox.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn finish(mut self) -> Outcome {
        if self.options.frame_every.is_some() {
            self.frames.push(self.frame());
        }
        self.connection.cloud().finish();
        let (result, timeline) = (self.result(), self.take_timeline());
        let mut recorded = std::mem::take(&mut self.connection.cloud().recorded);
        // A scenario that says which promises it expects to see broken is judged by that.
        let is_expected = self.scenario.expect.keys().any(|path| path.split('.').next() == Some("broken"));
        let broken = (result["broken"] != json!([]) && !is_expected).then(|| Miss {
            path: "broken".to_owned(),
            wanted: json!([]),
            actual: Some(result["broken"].clone()),
        });
        Outcome {
            seed: self.seed,
            misses: judge(&self.scenario, &result).into_iter().chain(broken).collect(),
            result,
            timeline,
            frames: self.frames,
            rights_used: recorded.rights_used,
            replies: (0..self.options.injections.len())
                .map(|index| recorded.replies.remove(&index))
                .collect(),
        }
    }

    /// Lets each scheduled function run once while the fleet stands still, as if deployed a while ago.
    fn begin(&mut self) {
        if std::mem::replace(&mut self.begun, true) {
            return;
        }
        self.connection.cloud().fire_schedules();
        self.give_turns();
        while let Some(alarm) = self.connection.clock.next_alarm().filter(|alarm| *alarm < 0) {
            self.connection.clock.advance(alarm);
            // They refill by the fleet's clock, which has not started.
            self.connection.cloud().fleet.refill_rate_limits();
            self.give_turns();
        }
        self.connection.cloud().begin(
            &self.scenario,
            self.options.crash_after_call,
            &self.options.injections,
        );
        self.connection.cloud().plan_end_of_faults();
        self.connection.clock.advance(0);
        self.give_turns();
        if self.options.frame_every.is_some() {
            self.frames.push(self.frame());
        }
    }

    fn next_due(&self) -> Moment {
        let alarm = self.connection.clock.next_alarm().map(|at| Moment(at.unsigned_abs()));
        alarm.into_iter().chain(self.connection.cloud().next_due()).fold(self.until, Moment::min)
    }

    /// Goes to the next moment at which something is due, or to `limit` if that is sooner.
    fn step(&mut self, limit: Moment) {
        let next = self.next_due().min(limit).max(self.now());
        self.keep_frame(next);
        self.connection.clock.advance(next.0.cast_signed());
        self.connection.cloud().advance(next);
        self.give_turns();
    }

    fn keep_frame(&mut self, next: Moment) {
        let Some(every) = self.options.frame_every.map(|every| every.as_millis().max(1) as u64) else {
            return;
        };
        if self.now().0 / every == next.0 / every {
            return;
        }
        let frame = self.frame();
        let same = |last: &Frame| {
            let (old, new) = (&last.fleet, &frame.fleet);
            (&last.executions, &old.groups, &old.instances, &old.services)
                == (&frame.executions, &new.groups, &new.instances, &new.services)
        };
        if !self.frames.last().is_some_and(same) {
            self.frames.push(frame);
        }
    }

    /// Polls until all code is waiting for time to pass.
    fn give_turns(&mut self) {
        loop {
            let order = self.connection.cloud().orders.pop_front();
            if let Some(order) = order {
                self.obey(order);
            } else if let Some(caller) = self.tasks.next_woken() {
                self.connection.cloud().caller = caller;
                self.tasks.poll(caller);
            } else {
                return;
            }
        }
    }

    fn obey(&mut self, order: Order) {
        const NO_CODE: &str = "no code is deployed";
        let connection = self.connection();
        match order {
            Order::Kill(caller) => self.tasks.kill(caller),
            Order::Invoke { id, function, event } => {
                let handler = self.code.as_ref().map(|code| code.invoke(function, event));
                self.tasks.spawn(Caller::Invocation(id), async move {
                    let outcome = match handler {
                        Some(handler) => handler.await,
                        None => Err(Failure::new("Runtime.InvalidEntrypoint", NO_CODE)),
                    };
                    connection.cloud().end_invocation(id, outcome);
                });
            }
            Order::Run { id, line } => {
                let command = self.code.as_ref().map(|code| code.run(&line));
                self.tasks.spawn(Caller::Command(id), async move {
                    let outcome = match command {
                        Some(command) => command.await,
                        None => Err(NO_CODE.to_owned()),
                    };
                    connection.cloud().end_command(line, outcome);
                });
            }
        }
    }
}
