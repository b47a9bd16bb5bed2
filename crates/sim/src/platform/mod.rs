//! The services that a stack runs on, joined to the fleet.
//!
//! All of it is synchronous. Whatever takes time is a [`Job`] on the agenda, and whatever needs the
//! product's code is an [`Order`] for the run loop.

mod account;
mod calls;
mod dynamo;
mod events;
mod iam;
mod invariants;
mod lambda;
mod recorded;
mod script;
pub mod states;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;

pub(crate) use self::calls::{Fate, invoke_output};
use self::lambda::Invocation;
pub use self::script::{Injection, Reply};
use self::states::{Execution, Resume, Ticket};
use crate::Failure;
use crate::fleet::{Fleet, InvariantChecker, Notice, TRAIL_EVENT};
use crate::scenario::{Action, Aws, Elsewhere, Faults, Period};
use crate::stack::Stack;
use crate::time::{MINUTE, Moment};
use crate::timeline::{Entry, Event};

pub(crate) const CALL_TIME: Duration = Duration::from_millis(50);
const SETTLING_TIME: u64 = 10 * MINUTE;

/// Who is waiting for an invocation.
pub(crate) enum Origin {
    /// Nobody: Lambda itself tries again if it fails.
    Queue {
        event: Value,
        queued: Moment,
        attempt: u64,
    },
    State(Ticket),
    Call(oneshot::Sender<Result<Value, Failure>>),
    Injection(usize),
}

/// One running piece of code that makes calls. Only an invocation is held to a role.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Caller {
    Invocation(u64),
    Command(u64),
    Outside(u64),
}

pub(crate) enum Order {
    Invoke { id: u64, function: usize, event: Value },
    Run { id: u64, line: String },
    Kill(Caller),
}

enum Job {
    Scripted(Action),
    EndFaults,
    Inject(usize, Injection),
    Tick {
        rule: usize,
        period: Duration,
    },
    Deliver {
        target: String,
        event: Value,
    },
    Forward(Value),
    /// An event that nobody waits for has its turn. `throttles` counts those that it has missed.
    Dequeue {
        function: usize,
        event: Value,
        origin: Origin,
        throttles: u32,
    },
    Start(u64, Value),
    SwitchRule {
        arn: String,
        is_enabled: bool,
    },
    TimeOutInvocation(u64),
    Resume(Ticket, Resume),
    TimeOutExecution(usize),
}

pub(crate) struct Cloud {
    pub now: Moment,
    pub fleet: Fleet,
    pub stack: Arc<Stack>,
    /// Whose code is being polled.
    pub caller: Caller,
    pub orders: VecDeque<Order>,
    pub timeline: Vec<Entry>,
    /// The fleet's messages, if someone outside is listening for them.
    pub outbox: Option<Vec<Value>>,
    pub recorded: recorded::Recorded,
    checker: InvariantChecker,
    next_check: Moment,
    aws: Aws,
    /// Whether each rule is enabled that a call has switched.
    switched: BTreeMap<String, bool>,
    /// For each function, when each of its idle environments was last used.
    idle: BTreeMap<usize, Vec<Moment>>,
    faults: Faults,
    faults_end: Option<Moment>,
    successes: usize,
    last_reader: Option<u64>,
    crash_after_call: Option<u64>,
    rng: fastrand::Rng,
    serial: u64,
    agenda: BTreeMap<(Moment, u64), Job>,
    scripted_left: usize,
    last_activity: Moment,
    invocations: BTreeMap<u64, Invocation>,
    executions: Vec<Execution>,
    tables: BTreeMap<String, dynamo::Rows>,
}

impl Cloud {
    pub fn new(fleet: Fleet, stack: Arc<Stack>, aws: Aws, seed: u64) -> Self {
        Self {
            now: Moment(0),
            checker: InvariantChecker::new(&fleet),
            next_check: Moment(0),
            fleet,
            stack,
            caller: Caller::Outside(0),
            orders: VecDeque::new(),
            timeline: Vec::new(),
            outbox: None,
            recorded: recorded::Recorded::default(),
            aws,
            switched: BTreeMap::new(),
            idle: BTreeMap::new(),
            faults: Faults::default(),
            faults_end: None,
            successes: 0,
            last_reader: None,
            crash_after_call: None,
            // The fleet has the plain seed, and the two must not draw the same numbers.
            rng: fastrand::Rng::with_seed(seed).fork(),
            serial: 0,
            agenda: BTreeMap::new(),
            scripted_left: 0,
            last_activity: Moment(0),
            invocations: BTreeMap::new(),
            executions: Vec::new(),
            tables: BTreeMap::new(),
        }
    }

    pub fn next_due(&self) -> Option<Moment> {
        let job = self.agenda.first_key_value().map(|((at, _), _)| *at);
        job.into_iter().chain(self.fleet.next_due()).min()
    }

    /// Moves to a moment no later than [`Self::next_due`], and does what falls due then.
    pub fn advance(&mut self, to: Moment) {
        self.now = to;
        self.fleet.advance(to);
        self.hear_fleet();
        while let Some(job) = self.agenda.first_entry().filter(|job| job.key().0 <= to) {
            match job.remove() {
                Job::Scripted(action) => {
                    self.checker.hear_script(&self.fleet, &action);
                    self.act(&action);
                    self.checker.read_tags(&self.fleet);
                }
                Job::EndFaults => self.faults = Faults::default(),
                Job::Inject(index, injection) => self.inject(index, injection),
                Job::Tick { rule, period } => self.tick(rule, period),
                Job::Deliver { target, event } => self.deliver(&target, event),
                Job::Forward(message) => self.outbox.get_or_insert_default().push(message),
                Job::Dequeue { function, event, origin, throttles } => {
                    self.dequeue(function, event, origin, throttles)
                }
                Job::Start(id, event) => self.start_invocation(id, event),
                Job::SwitchRule { arn, is_enabled } => _ = self.switched.insert(arn, is_enabled),
                Job::TimeOutInvocation(id) => self.time_out_invocation(id),
                Job::Resume(ticket, resume) => self.resume(ticket, resume),
                Job::TimeOutExecution(index) => self.time_out_execution(index),
            }
        }
        if to >= self.next_check {
            self.next_check = to + InvariantChecker::CHECKS_EVERY;
            self.checker.check_now(&self.fleet, &self.progress());
        }
    }

    /// Whether the scenario has played out, and nothing has changed for a while.
    pub fn is_settled(&self) -> bool {
        self.scripted_left == 0
            && self.now.since(self.last_activity.max(self.fleet.last_change())) >= SETTLING_TIME
            && self.faults_end.is_none_or(|end| self.now.since(end) >= SETTLING_TIME)
            && !self.executions.iter().any(Execution::is_running)
            && self.fleet.is_quiet()
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn schedule(&mut self, delay: Duration, job: Job) {
        let key = (self.now + delay.as_millis() as u64, self.next_serial());
        self.agenda.insert(key, job);
    }

    /// A fixed delay uses no random number.
    fn draw(&mut self, delay: Period) -> Duration {
        let is_fixed = delay.shortest() == delay.longest();
        Duration::from_millis(if is_fixed { delay.longest() } else { delay.draw(&mut self.rng) })
    }

    fn strikes(&mut self, probability: f64) -> bool {
        let strikes = probability > 0.0 && self.rng.f64() < probability;
        if strikes {
            self.checker.hear_fault();
        }
        strikes
    }

    fn note(&mut self, event: Event) {
        self.tell_checker(&event);
        self.timeline.push(Entry { at: self.now, event });
    }

    fn new_id(&mut self) -> String {
        format!("5d1c0a70-0000-4000-8000-{:012x}", self.next_serial())
    }

    fn hear_fleet(&mut self) {
        let happenings = self.fleet.take_timeline();
        self.checker.hear(&self.fleet, &happenings);
        let happenings = happenings.into_iter();
        self.timeline
            .extend(happenings.map(|happening| Entry { at: happening.at, event: Event::Fleet(happening) }));
        for notice in self.fleet.take_notices() {
            match notice {
                Notice::Sns { topic_arn, subject, message } => {
                    self.forward(
                        "sns",
                        || json!({ "TopicArn": topic_arn, "Subject": subject, "Message": message }),
                    );
                    self.publish(&topic_arn, Some(&subject), &message);
                }
                Notice::Forwarded { from, source, detail } => {
                    let mut event = self.envelope(&source, TRAIL_EVENT, Vec::new(), detail);
                    match from {
                        Elsewhere::AnotherAccount => event["account"] = json!("210987654321"),
                        Elsewhere::AnotherRegion => event["region"] = json!("eu-west-1"),
                    }
                    self.route(&event);
                }
                Notice::Bus { source, detail_type, resources, detail } => {
                    let event = self.envelope(&source, &detail_type, resources, detail);
                    self.forward("event", || event.clone());
                    self.route(&event);
                }
            }
        }
    }
}
