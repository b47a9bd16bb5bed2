//! Whether a draining instance may go, and if not, what to do about it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Claim, Document, Drain, Hold, Kind, Remembered};
use crate::cluster::Task;
use crate::policy::{Policy, Standalone};
use crate::time::{DOUBT, STALE, passed, seconds};

/// Of a Spot notice's two minutes, this leaves ECS's default stop timeout and a margin.
const SPOT_PATIENCE: SignedDuration = seconds(85);
/// The longest that a stopped task can need: an hour of deregistration, less a margin that keeps
/// the default drain timeout inside Auto Scaling's 48 hours.
const LONGEST_STOP: SignedDuration = SignedDuration::from_mins(55);
/// An instance this old is not about to join a cluster.
const GROWN: SignedDuration = SignedDuration::from_mins(30);

/// What a look found, beyond what the record keeps.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// EC2 says that the machine is stopped, terminated or on its way there.
    pub dead: bool,
    pub launched: Option<Timestamp>,
    /// The account has no ECS cluster.
    pub no_clusters: bool,
    /// The group's other instances are known to join one.
    pub group_uses_ecs: bool,
    /// ECS's count of the tasks behind its connected agents. It can prove a task, never the lack of one.
    pub counted: usize,
    /// Some of its CPU or memory is taken.
    pub in_use: bool,
    /// The group is going to zero, and the cluster has no other capacity, active or on its way.
    pub nowhere_to_go: bool,
    /// Behind a dead agent: the services that are whole without their tasks here.
    pub replaced: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// `again` is set where no event will announce the end of the wait.
    Hold {
        why: Hold,
        again: Option<Timestamp>,
    },
    StopTasks {
        tasks: Vec<String>,
        why: StopReason,
    },
    RunDocument(String),
    /// Nothing is left to wait for.
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Forced,
    Deadline,
    NowhereToGo,
    StandalonePolicy,
    LastToGo,
}

impl StopReason {
    /// What ECS shows as the task's stopped reason.
    pub fn text(self) -> &'static str {
        match self {
            StopReason::Forced => "changeover: an operator released the instance",
            StopReason::Deadline => "changeover: the instance cannot be held any longer",
            StopReason::NowhereToGo => "changeover: the cluster's last instances are terminating",
            StopReason::StandalonePolicy => {
                "changeover: the instance is draining, and standalone-tasks says to stop"
            }
            StopReason::LastToGo => "changeover: the instance's other tasks have stopped",
        }
    }
}

impl Drain {
    /// When the remaining tasks are stopped. A drain by hand has no such time: nothing is taking
    /// the instance away.
    pub fn deadline(&self, policy: &Policy) -> Option<Timestamp> {
        let hook = self.hook.as_ref().map(|hook| {
            let time_to_stop = (hook.longest / 4).min(SignedDuration::from_mins(30));
            hook.since + policy.drain_timeout.min(hook.longest - time_to_stop)
        });
        let rollout = self.rollout.map(|_| self.began + policy.drain_timeout);
        let spot = self.spot_notice.map(|notice| notice + SPOT_PATIENCE);
        [hook, rollout, spot].into_iter().flatten().min()
    }

    /// Whether ECS's figures for the instance point to a task that is not remembered.
    pub fn may_lack_a_task(&self, sight: &Sight) -> bool {
        sight.counted > self.tasks.len() || (sight.in_use && self.tasks.is_empty())
    }

    fn disconnected(&self, known: &Remembered) -> Option<Timestamp> {
        self.registration_of(&known.task)?.disconnected
    }
}

pub fn verdict(drain: &Drain, sight: &Sight, policy: &Policy, now: Timestamp) -> Verdict {
    if sight.dead {
        return Verdict::Release;
    }
    let case = Case { drain, sight, policy, now };
    case.still_open()
        .or_else(|| case.work())
        .or_else(|| case.unconfirmed())
        .or_else(|| case.unlisted())
        .or_else(|| case.document())
        .or_else(|| case.daemons())
        .unwrap_or(Verdict::Release)
}

struct Case<'a> {
    drain: &'a Drain,
    sight: &'a Sight,
    policy: &'a Policy,
    now: Timestamp,
}

impl Case<'_> {
    fn still_open(&self) -> Option<Verdict> {
        (!self.drain.is_closed() && !self.is_hurried()).then(|| self.hold_for(Hold::StillOpen, seconds(5)))
    }

    /// Service tasks and standalone tasks.
    fn work(&self) -> Option<Verdict> {
        let everything: &[Kind] = &[Kind::Replica, Kind::Standalone];
        let standalone_until = match self.policy.standalone_tasks {
            Standalone::Wait => None,
            Standalone::Stop => Some(self.drain.began),
            Standalone::StopAfter(patience) => Some(self.drain.began + patience),
        };
        let stops: [(bool, &[Kind], StopReason); 4] = [
            (self.drain.forced, everything, StopReason::Forced),
            (self.overdue(), everything, StopReason::Deadline),
            (self.sight.nowhere_to_go, &[Kind::Replica], StopReason::NowhereToGo),
            (
                standalone_until.is_some_and(|at| at <= self.now),
                &[Kind::Standalone],
                StopReason::StandalonePolicy,
            ),
        ];
        let mut due = stops.into_iter().filter(|(due, ..)| *due);
        due.find_map(|(_, kinds, why)| self.stop(kinds, why))
            .or_else(|| self.wait_for(everything, standalone_until))
    }

    fn unconfirmed(&self) -> Option<Verdict> {
        let drain = self.drain;
        let grown = self.sight.launched.is_some_and(|at| passed(at, GROWN, self.now));
        let never_joins = self.sight.no_clusters || (grown && !self.sight.group_uses_ecs);
        let outside_ecs = drain.registrations.is_empty() && drain.last_look.is_some() && never_joins;
        let listed_twice = drain.first_look.zip(drain.last_look).is_some_and(|(a, b)| passed(a, STALE, b));
        if drain.is_settled() || outside_ecs || (!drain.is_closed() && listed_twice) {
            return None;
        }
        Some(Verdict::Hold { why: Hold::Confirming, again: Some(self.settles()) })
    }

    fn unlisted(&self) -> Option<Verdict> {
        if self.sight.counted > self.drain.tasks.len() && !self.is_hurried() {
            return Some(self.hold_for(Hold::Unlisted, seconds(2)));
        }
        let doubt =
            self.drain.may_lack_a_task(self.sight) && self.drain.is_closed() && !self.drain.is_certain();
        doubt.then(|| self.hold_for(Hold::Confirming, seconds(2)))
    }

    fn document(&self) -> Option<Verdict> {
        let name = self.policy.drain_document.clone()?;
        let going = self.is_going() || self.drain.rollout == Some(Claim::Retire);
        let unhurried = !self.drain.forced && !self.overdue_by(DOUBT);
        match &self.drain.document {
            _ if !going || !unhurried => None,
            Some(Document::Succeeded) => None,
            // An instance that Systems Manager cannot reach never will run it, and must not block
            // its group for two days. A rollout can still spare it, so there the failure stands.
            Some(Document::Undeliverable(_)) if self.is_going() => None,
            Some(Document::Failed(detail) | Document::Undeliverable(detail)) => Some(Verdict::Hold {
                why: Hold::DocumentFailed { name, detail: detail.clone() },
                again: None,
            }),
            None | Some(Document::Sent { .. } | Document::Running) => Some(Verdict::RunDocument(name)),
        }
    }

    /// Daemons serve the other tasks, so they go last, and only when the instance really goes.
    fn daemons(&self) -> Option<Verdict> {
        if !self.is_going() {
            return None;
        }
        self.stop(&[Kind::Daemon, Kind::Ignored], StopReason::LastToGo)
            .or_else(|| self.wait_for(&[Kind::Daemon], None))
    }

    fn stop(&self, kinds: &[Kind], why: StopReason) -> Option<Verdict> {
        // A task counts as standalone while its service is not described, but is never stopped as one.
        let in_doubt = |known: &Remembered| known.task.service().is_some() || known.missing.is_some();
        let running = |known: &&Remembered| {
            !(known.is_told_to_stop() || (why == StopReason::StandalonePolicy && in_doubt(known)))
        };
        let tasks: Vec<String> = self
            .drain
            .tasks_of(kinds, self.policy)
            .filter(running)
            .map(|known| known.task.arn.clone())
            .collect();
        (!tasks.is_empty()).then_some(Verdict::StopTasks { tasks, why })
    }

    fn wait_for(&self, kinds: &[Kind], next_stop: Option<Timestamp>) -> Option<Verdict> {
        let alive: Vec<&Remembered> =
            self.drain.tasks_of(kinds, self.policy).filter(|known| !self.is_written_off(known)).collect();
        let slowest =
            *alive.iter().min_by_key(|known| (known.task.asked_to_stop, known.task.service().is_some()))?;
        let task = Task { asked_to_stop: slowest.is_told_to_stop(), ..slowest.task.clone() };
        let why = match self.drain.disconnected(slowest) {
            Some(_) => Hold::AgentGone { task },
            None => Hold::Task { task, others: alive.len() - 1 },
        };
        // ECS announces a task's resources coming free, which can be before it reports STOPPED.
        // It does not announce that a missing task can now be described.
        if !alive.iter().any(|known| known.is_live()) || alive.iter().any(|known| known.missing.is_some()) {
            return Some(self.hold_for(why, seconds(2)));
        }
        let deadlines = [next_stop, self.drain.deadline(self.policy)];
        Some(Verdict::Hold { why, again: deadlines.into_iter().flatten().filter(|at| *at > self.now).min() })
    }

    /// Whether ECS will never report this task as stopped, and waiting protects nothing.
    fn is_written_off(&self, known: &Remembered) -> bool {
        if self.is_hurried() && known.stop_sent.is_some_and(|at| passed(at, LONGEST_STOP, self.now)) {
            return true;
        }
        let Some(disconnected) = self.drain.disconnected(known) else { return false };
        let replaced = known.task.service().is_some_and(|service| self.sight.replaced.contains(service));
        let daemon = self.drain.kind(&known.task, self.policy) == Kind::Daemon;
        let believed = self.drain.forced || passed(disconnected, DOUBT, self.now);
        believed && (known.is_told_to_stop() || replaced || daemon)
    }

    fn is_going(&self) -> bool {
        self.drain.hook.is_some() || self.drain.spot_notice.is_some()
    }

    fn is_hurried(&self) -> bool {
        self.drain.forced || self.overdue()
    }

    fn overdue(&self) -> bool {
        self.overdue_by(SignedDuration::ZERO)
    }

    fn overdue_by(&self, span: SignedDuration) -> bool {
        self.drain.deadline(self.policy).is_some_and(|deadline| passed(deadline, span, self.now))
    }

    fn settles(&self) -> Timestamp {
        let closings = self.drain.registrations.iter().filter_map(|registration| registration.closed);
        closings.chain(self.drain.first_look).max().unwrap_or(self.now) + STALE
    }

    fn hold_for(&self, why: Hold, span: SignedDuration) -> Verdict {
        Verdict::Hold { why, again: Some(self.now + span) }
    }
}
