//! Whether a draining instance may go, and if not, what to do about it.

use jiff::{SignedDuration, Timestamp};

use super::{Claim, Document, Drain, DrainObservation, Hold, TaskKind, TaskRecord};
use crate::policy::{Policy, Standalone};
use crate::time::{BROKEN_AFTER, STALE, passed, seconds};

/// Of a Spot notice's two minutes, this leaves ECS's default stop timeout and a margin.
const STOP_AFTER_SPOT_NOTICE: SignedDuration = seconds(85);
/// The longest that a stopped task can need: an hour of deregistration, less a margin that keeps
/// the default drain timeout inside Auto Scaling's 48 hours.
const LONGEST_STOP: SignedDuration = SignedDuration::from_mins(55);
/// An instance of an ECS group that is younger than this, and in no cluster, is likely to be joining.
const BOOTS_WITHIN: SignedDuration = SignedDuration::from_mins(5);
/// An instance this old is not about to join a cluster.
const JOINS_WITHIN: SignedDuration = SignedDuration::from_mins(30);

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
    OthersStopped,
}

impl StopReason {
    /// What ECS shows as the task's stopped reason.
    pub fn text(self) -> &'static str {
        match self {
            StopReason::Forced => "changeover: an operator released the instance",
            StopReason::Deadline => "changeover: the instance cannot be held any longer",
            StopReason::NowhereToGo => {
                "changeover: the last instances that the service may use are terminating"
            }
            StopReason::StandalonePolicy => {
                "changeover: the instance is draining, and standalone-tasks says to stop"
            }
            StopReason::OthersStopped => "changeover: the instance's other tasks have stopped",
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
        let spot = self.spot_notice.map(|notice| notice + STOP_AFTER_SPOT_NOTICE);
        [hook, rollout, spot].into_iter().flatten().min()
    }

    fn disconnected(&self, record: &TaskRecord) -> Option<Timestamp> {
        self.registration_of(&record.task)?.disconnected
    }
}

pub fn verdict(drain: &Drain, seen: &DrainObservation, policy: &Policy, now: Timestamp) -> Verdict {
    if seen.dead {
        return Verdict::Release;
    }
    let case = Case { drain, seen, policy, now };
    case.not_draining()
        .or_else(|| case.work())
        .or_else(|| case.unconfirmed())
        .or_else(|| case.joining())
        .or_else(|| case.unlisted())
        .or_else(|| case.document())
        .or_else(|| case.daemons())
        .unwrap_or(Verdict::Release)
}

struct Case<'a> {
    drain: &'a Drain,
    seen: &'a DrainObservation,
    policy: &'a Policy,
    now: Timestamp,
}

impl Case<'_> {
    fn not_draining(&self) -> Option<Verdict> {
        (!self.drain.is_draining() && !self.must_go_now())
            .then(|| self.hold_for(Hold::NotDraining, seconds(5)))
    }

    /// Service tasks and standalone tasks.
    fn work(&self) -> Option<Verdict> {
        let everything: &[TaskKind] = &[TaskKind::Replica, TaskKind::Standalone];
        let standalone_until = match self.policy.standalone_tasks {
            Standalone::Wait => None,
            Standalone::Stop => Some(self.drain.began),
            Standalone::StopAfter(patience) => Some(self.drain.began + patience),
        };
        let stops: [(bool, &[TaskKind], StopReason); 4] = [
            (self.drain.forced, everything, StopReason::Forced),
            (self.overdue(), everything, StopReason::Deadline),
            (!self.seen.nowhere_to_go.is_empty(), &[TaskKind::Replica], StopReason::NowhereToGo),
            (
                standalone_until.is_some_and(|at| at <= self.now),
                &[TaskKind::Standalone],
                StopReason::StandalonePolicy,
            ),
        ];
        let mut due = stops.into_iter().filter(|(due, ..)| *due);
        due.find_map(|(_, kinds, why)| self.stop(kinds, why))
            .or_else(|| self.wait_for(everything, standalone_until))
    }

    fn unconfirmed(&self) -> Option<Verdict> {
        let drain = self.drain;
        let old = self.seen.launched.is_some_and(|at| passed(at, JOINS_WITHIN, self.now));
        let never_joins = self.seen.no_clusters || (old && !self.seen.group_uses_ecs);
        let outside_ecs = drain.registrations.is_empty() && drain.last_listing.is_some() && never_joins;
        let listed_twice =
            drain.first_listing.zip(drain.last_listing).is_some_and(|(a, b)| passed(a, STALE, b));
        if drain.is_settled() || outside_ecs || (!drain.is_draining() && listed_twice) {
            return None;
        }
        Some(Verdict::Hold { why: Hold::Confirming, again: Some(self.settles()) })
    }

    fn joining(&self) -> Option<Verdict> {
        let is_young = !passed(self.seen.launched.unwrap_or(self.drain.began), BOOTS_WITHIN, self.now);
        let is_outside = self.drain.registrations.is_empty() && self.seen.group_uses_ecs;
        (is_outside && is_young && self.drain.hook.is_some() && !self.must_go_now())
            .then(|| self.hold_for(Hold::Joining, seconds(10)))
    }

    fn unlisted(&self) -> Option<Verdict> {
        if self.seen.counted > self.drain.tasks.len() && !self.must_go_now() {
            return Some(self.hold_for(Hold::Unlisted, seconds(2)));
        }
        let doubt =
            self.drain.may_lack_a_task(self.seen) && self.drain.is_draining() && !self.drain.is_certain();
        let is_stale = self.drain.needs_fresher_listing() && !self.must_go_now();
        (doubt || is_stale).then(|| self.hold_for(Hold::Confirming, seconds(2)))
    }

    fn document(&self) -> Option<Verdict> {
        let going = self.is_going() || self.drain.rollout == Some(Claim::Terminate);
        let has_time = !self.drain.forced && !self.overdue_by(BROKEN_AFTER);
        let bad_tag =
            self.policy.problem_with("drain-document").filter(|_| self.policy.drain_document.is_none());
        if let Some(problem) =
            bad_tag.filter(|_| going && has_time && self.drain.document != Some(Document::Succeeded))
        {
            return Some(Verdict::Hold { why: Hold::BadTag { key: problem.key.clone() }, again: None });
        }
        let name = self.policy.drain_document.clone()?;
        match &self.drain.document {
            _ if !going || !has_time => None,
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
        self.stop(&[TaskKind::Daemon, TaskKind::Ignored], StopReason::OthersStopped)
            .or_else(|| self.wait_for(&[TaskKind::Daemon], None))
    }

    fn stop(&self, kinds: &[TaskKind], why: StopReason) -> Option<Verdict> {
        // A task counts as standalone while its service is not described, but is never stopped as one.
        let in_doubt = |record: &TaskRecord| record.task.service().is_some() || record.missing.is_some();
        let has_no_place = |record: &TaskRecord| {
            record.task.service().is_some_and(|it| self.seen.nowhere_to_go.contains(it))
        };
        let running = |record: &&TaskRecord| match why {
            _ if record.is_told_to_stop() => false,
            StopReason::StandalonePolicy => !in_doubt(record),
            StopReason::NowhereToGo => has_no_place(record),
            _ => true,
        };
        let tasks: Vec<String> = self
            .drain
            .tasks_of(kinds, self.policy)
            .filter(running)
            .map(|record| record.task.arn.clone())
            .collect();
        (!tasks.is_empty()).then_some(Verdict::StopTasks { tasks, why })
    }

    fn wait_for(&self, kinds: &[TaskKind], next_stop: Option<Timestamp>) -> Option<Verdict> {
        let alive: Vec<&TaskRecord> =
            self.drain.tasks_of(kinds, self.policy).filter(|record| !self.is_given_up(record)).collect();
        let slowest = TaskRecord::slowest(&alive)?;
        let task = slowest.as_awaited();
        let why = match self.drain.disconnected(slowest) {
            Some(_) => Hold::AgentGone { task },
            None => Hold::Task { task, others: alive.len() - 1 },
        };
        // ECS does not announce that a missing task can now be described, and the last of a task's
        // stages is too short to be worth an event.
        if !alive.iter().any(|record| record.is_live()) || alive.iter().any(|record| record.missing.is_some())
        {
            return Some(self.hold_for(why, seconds(2)));
        }
        let deadlines = [next_stop, self.drain.deadline(self.policy)];
        Some(Verdict::Hold { why, again: deadlines.into_iter().flatten().filter(|at| *at > self.now).min() })
    }

    /// Whether ECS will never report this task as stopped, and waiting protects nothing.
    fn is_given_up(&self, record: &TaskRecord) -> bool {
        if self.must_go_now() && record.stop_sent.is_some_and(|at| passed(at, LONGEST_STOP, self.now)) {
            return true;
        }
        let Some(disconnected) = self.drain.disconnected(record) else { return false };
        let replaced = record.task.service().is_some_and(|service| self.seen.replaced.contains(service));
        let daemon = self.drain.kind(&record.task, self.policy) == TaskKind::Daemon;
        let believed = self.drain.forced || passed(disconnected, BROKEN_AFTER, self.now);
        believed && (record.is_told_to_stop() || replaced || daemon)
    }

    fn is_going(&self) -> bool {
        self.drain.hook.is_some() || self.drain.spot_notice.is_some()
    }

    fn must_go_now(&self) -> bool {
        self.drain.forced || self.overdue()
    }

    fn overdue(&self) -> bool {
        self.overdue_by(SignedDuration::ZERO)
    }

    fn overdue_by(&self, span: SignedDuration) -> bool {
        self.drain.deadline(self.policy).is_some_and(|deadline| passed(deadline, span, self.now))
    }

    fn settles(&self) -> Timestamp {
        let drain_starts =
            self.drain.registrations.iter().filter_map(|registration| registration.draining_since);
        drain_starts
            .chain(self.drain.first_listing)
            .chain(self.drain.freshness.lagged_at())
            .max()
            .unwrap_or(self.now)
            + STALE
    }

    fn hold_for(&self, why: Hold, span: SignedDuration) -> Verdict {
        Verdict::Hold { why, again: Some(self.now + span) }
    }
}
