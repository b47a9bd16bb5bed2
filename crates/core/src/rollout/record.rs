//! What is stored about a rollout. The record is also the group's lock.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Action, Change, Known, Ledger, Waiting};
use crate::fleet::InstanceId;
use crate::launch::Target;
use crate::policy::{Mode, Policy};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub id: String,
    pub group: String,
    pub request: Request,
    pub started: Timestamp,
    /// The one execution that may act, and how many have held that right.
    pub execution: String,
    pub generation: u32,
    pub course: Course,
    /// When the checks before the start were passed.
    pub underway: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// The operators' orders that have been taken in.
    pub orders: Vec<Order>,
    pub paused: bool,

    /// What the group launches, and since when that is known. None before the first look.
    pub target: Option<Target>,
    pub target_since: Timestamp,
    /// Every target that this rollout has worked towards, apart from a rollback's.
    pub tried: Vec<Target>,
    /// The last good target, which a rollback returns to.
    pub previous: Option<Target>,
    pub cluster: Option<String>,
    /// The daemon services that a new instance must run. None until an old one has been looked at.
    pub daemons: Option<BTreeSet<String>>,
    pub known: BTreeMap<InstanceId, Known>,
    /// Whether the zones were even at the start.
    pub was_even: bool,

    // What is borrowed. Each entry is stored before the borrowing, and removed after the return.
    pub ledger: Option<Ledger>,
    pub suspended: BTreeSet<String>,
    pub taken: BTreeMap<InstanceId, Taken>,
    pub change: Option<Change>,

    pub progress: Progress,
    pub doing: Option<Doing>,
    /// Since when AWS has refused our steps, and its latest word.
    pub refused: Option<(Timestamp, String)>,
    pub waiting: Option<Waiting>,
    /// The policy's value as last read, for when the group cannot be read.
    pub alert_after: SignedDuration,
    /// The latest plain sentence.
    pub status: String,
    pub looked: Timestamp,
    /// The greatest age at which every new instance so far was still booting.
    pub shortest_boot: Option<SignedDuration>,
    /// Instances terminated, over all targets.
    pub replaced: u32,
    /// Outdated instances that the policy said to leave.
    pub skipped: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub by: String,
    pub scope: Scope,
    /// Settings that win over the group's tags.
    pub overrides: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Outdated,
    All,
    Instances(Vec<InstanceId>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Course {
    Forward,
    /// Failed, and waiting for a person to resume, abort or roll back.
    Stalled {
        failure: String,
    },
    /// `changed` says what was done to the group's launch source, once that is settled.
    Back {
        cause: String,
        changed: Option<String>,
    },
    GivingBack(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Succeeded,
    Failed,
    Aborted,
    RolledBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub verb: Verb,
    pub by: String,
    pub at: Timestamp,
    /// The request for approval that was open when the order was given.
    pub answers: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Pause,
    Resume,
    Approve,
    Abort,
    Rollback,
}

/// An instance that the rollout has taken out of service and can still put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    pub at: Timestamp,
    /// Put in standby, which takes it out of its load balancers.
    pub standby: bool,
}

/// How far the rollout has come towards its present target. A new target starts this afresh.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Instances to replace when work on this target began, and how many have been terminated.
    pub total: u32,
    pub terminated: u32,
    /// The counts at which the latest checkpoint and the latest pause were passed.
    pub checkpoint: u32,
    pub pause: u32,
    pub resting_since: Option<Timestamp>,
    /// Since when it has waited for approval, and whether that has come.
    pub asked: Option<Timestamp>,
    pub approved: bool,
    /// Services that have run healthy on a new instance for long enough.
    pub proved: BTreeSet<String>,
    /// For the others: the task that is on trial, and since when it has been healthy.
    pub trials: BTreeMap<String, (String, Timestamp)>,
    /// New instances that failed and were replaced.
    pub failures: u32,
    /// Since when new instances have failed to launch, or have vanished before they served.
    pub barren_since: Option<Timestamp>,
    /// When an instance last came into service or left it.
    pub last_change: Option<Timestamp>,
    /// The warm pool instances that were last marked for replacement.
    pub discarded: Vec<InstanceId>,
    /// Up-to-date instances that were replaced to even the zones out.
    pub corrections: u32,
    /// A try at cordoning was cut short.
    pub recordon: bool,
    /// When instances were last put back into service.
    pub put_back: Option<Timestamp>,
}

/// The step that has been decided and is not yet accounted for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doing {
    pub actions: Vec<Action>,
    /// When a function took it on. Only one ever does. None again if that one tried nothing.
    pub claimed: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// How many of the actions are known to have been done.
    pub done: usize,
    pub error: Option<String>,
}

impl Rollout {
    pub fn new(id: String, group: &str, execution: String, request: Request, now: Timestamp) -> Rollout {
        Rollout {
            id,
            group: group.to_owned(),
            request,
            started: now,
            execution,
            generation: 1,
            course: Course::Forward,
            underway: None,
            ended: None,
            orders: Vec::new(),
            paused: false,
            target: None,
            target_since: now,
            tried: Vec::new(),
            previous: None,
            cluster: None,
            daemons: None,
            known: BTreeMap::new(),
            was_even: false,
            ledger: None,
            suspended: BTreeSet::new(),
            taken: BTreeMap::new(),
            change: None,
            progress: Progress::default(),
            doing: None,
            refused: None,
            waiting: None,
            alert_after: Policy::default().alert_after,
            status: "starting".into(),
            looked: now,
            shortest_boot: None,
            replaced: 0,
            skipped: 0,
        }
    }

    pub fn is_active(&self) -> bool {
        self.ended.is_none()
    }

    /// How it ended, once it has.
    pub fn outcome(&self) -> Option<Outcome> {
        self.ended.and(self.ending()).map(|ending| ending.outcome)
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.course {
            Course::GivingBack(ending) => Some(ending),
            _ => None,
        }
    }

    pub fn is_going_back(&self) -> bool {
        matches!(self.course, Course::Back { .. })
    }

    /// Stops replacing and starts giving back. The first reason given stands.
    pub fn halt(&mut self, outcome: Outcome, reason: impl Into<String>) {
        if self.ending().is_none() {
            self.course = Course::GivingBack(Ending { outcome, reason: reason.into() });
            self.refused = None;
        }
    }

    /// Aborts if the group is no longer changeover's to roll.
    pub fn heed(&mut self, policy: &Policy) {
        match policy.mode {
            Some(Mode::Roll | Mode::Drain) => {}
            Some(Mode::Off) => self.halt(Outcome::Aborted, "changeover:mode was set to off"),
            None => self.halt(Outcome::Aborted, "the group has no changeover:mode tag"),
        }
    }

    pub fn turn_back(&mut self, cause: String) {
        self.course = Course::Back { cause, changed: None };
        self.paused = false;
        self.refused = None;
        self.progress = Progress::default();
        self.known.values_mut().for_each(|known| known.asked = false);
    }

    /// Takes in the orders that are new since the last pass.
    pub fn obey(&mut self, orders: &[Order], now: Timestamp) {
        for order in orders.iter().skip(self.orders.len()) {
            match order.verb {
                Verb::Pause => self.paused = true,
                Verb::Resume => self.resume(now),
                Verb::Approve => {
                    // An approval is for the checkpoint that was waiting, not for one reached later.
                    self.progress.approved |= order.answers.is_some() && order.answers == self.progress.asked;
                }
                Verb::Abort => self.halt(Outcome::Aborted, format!("{} aborted it", order.by)),
                Verb::Rollback if self.is_going_back() => {}
                Verb::Rollback => self.turn_back(format!("{} asked for a rollback", order.by)),
            }
            self.orders.push(order.clone());
        }
    }

    fn resume(&mut self, now: Timestamp) {
        self.paused = false;
        if matches!(self.course, Course::Stalled { .. }) {
            self.course = Course::Forward;
            self.progress.barren_since = None;
            self.refused = None;
            for known in self.known.values_mut() {
                known.down_since = known.down_since.map(|_| now);
            }
        }
    }
}
