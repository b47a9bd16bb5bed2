//! One instance as the planner sees it: what it is doing, and what is to become of it.

use jiff::Timestamp;

use crate::drain::Drain;
use crate::gates::GateFailure;
use crate::policy::{Handling, Policy};
use crate::rollout::{Check, InstanceRecord, Reason, Role, Rollout, Taken};
use crate::time::{BROKEN_AFTER, LONGEST_STALE, passed};
use crate::{Fleet, Host, HostStatus, InstanceId, Lifecycle, Member};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Has never passed the gates.
    Booting,
    Serving,
    /// Not counted as serving, but it may be.
    Unready,
    Down,
    /// Taken out of service by this rollout, and not terminated.
    Taken,
    /// Drained by this rollout for its room, and not to be replaced.
    Emptying,
    /// Being drained by someone else, and not terminated.
    Drained,
    Standby,
    Leaving,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct InstanceView<'a> {
    pub member: &'a Member,
    pub record: &'a InstanceRecord,
    pub host: Option<&'a Host>,
    pub drain: Option<&'a Drain>,
    pub taken: Option<&'a Taken>,
    pub role: Role,
    pub state: State,
    /// What the policy says to do about its scale-in protection or standby, if it has either.
    pub handling: Option<Handling>,
    /// A container instance of a source that this rollout has since turned away from, perhaps because it is bad.
    pub is_superseded: bool,
}

pub fn ids<'a>(views: impl IntoIterator<Item = &'a InstanceView<'a>>) -> Vec<InstanceId> {
    views.into_iter().map(InstanceView::id).collect()
}

impl<'a> InstanceView<'a> {
    pub(super) fn new(
        member: &'a Member,
        fleet: &'a Fleet,
        rollout: &'a Rollout,
        policy: &Policy,
        now: Timestamp,
    ) -> Option<Self> {
        let (record, taken) = (rollout.instances.get(&member.id)?, rollout.restore.taken.get(&member.id));
        let host = fleet.cluster.as_ref().and_then(|cluster| cluster.hosts.get(&member.id));
        let drain = fleet.drains.get(&member.id).filter(|drain| drain.is_wanted());
        let role = rollout.role(member);
        let long_down = record.down_since.is_some_and(|since| passed(since, BROKEN_AFTER, now));
        // It has no tasks to lose, so only its being about to join is a reason to wait for it.
        let never_joined = matches!(member.gate, Some(GateFailure::NotJoined { .. }))
            && (role == Role::Replace(Reason::FailedSource)
                || record.launched.is_some_and(|at| passed(at, policy.ready_timeout.max(BROKEN_AFTER), now)));
        let shows_draining = host.is_some_and(|host| host.status == HostStatus::Draining);
        let has_put_back = rollout.progress.put_back.is_some_and(|at| !passed(at, LONGEST_STALE, now));
        let state = match (member.lifecycle, &member.gate) {
            (Lifecycle::Gone | Lifecycle::Warmed | Lifecycle::WarmedWait, _) => State::Gone,
            (lifecycle, _) if lifecycle.is_leaving() || record.terminated => State::Leaving,
            _ if taken.is_some_and(|it| it.for_room) => State::Emptying,
            _ if taken.is_some() => State::Taken,
            (Lifecycle::Standby, _) => State::Standby,
            // A read may still show the drain of one that has been put back.
            _ if drain.is_none() && shows_draining && has_put_back => State::Unready,
            _ if drain.is_some() || shows_draining => State::Drained,
            _ if record.booting => State::Booting,
            (_, None) if record.launched.is_some_and(|at| !passed(at, policy.warmup, now)) => State::Unready,
            (_, None) => State::Serving,
            (_, Some(gate))
                if long_down
                    || never_joined
                    || record.is_broken()
                    || (gate.is_certain() && !record.returning) =>
            {
                State::Down
            }
            _ => State::Unready,
        };
        let handling = match state {
            State::Taken | State::Emptying => None,
            // Protection that a group gives every instance at launch is no wish to keep a failed one.
            _ => fleet
                .group
                .handling_of(member, policy)
                .filter(|_| state == State::Standby || !rollout.is_rolling_back()),
        };
        let is_superseded =
            role == Role::Replace(Reason::Outdated) && host.is_some() && rollout.is_from_tried_target(member);
        Some(InstanceView { member, record, host, drain, taken, role, state, handling, is_superseded })
    }

    pub fn id(&self) -> InstanceId {
        self.member.id.clone()
    }

    /// Whether Auto Scaling counts it towards the desired capacity.
    pub fn is_capacity(&self) -> bool {
        self.member.lifecycle.is_capacity() && !self.record.terminated
    }

    pub fn is_present(&self) -> bool {
        !matches!(self.state, State::Leaving | State::Gone)
    }

    pub fn is_from_before(&self, rollout: &Rollout) -> bool {
        self.record.launched.is_some_and(|at| at < rollout.started)
    }

    pub fn is_old_and_leaving(&self) -> bool {
        self.is_old() && self.state == State::Leaving
    }

    /// Whether there is a reason to replace it.
    pub fn is_old(&self) -> bool {
        self.role.reason().is_some()
    }

    /// Still to be replaced, and nothing in the policy says to leave it.
    pub fn is_due(&self) -> bool {
        self.is_old() && self.is_present() && self.handling.is_none_or(|how| how == Handling::Replace)
    }

    pub fn is_queued(&self) -> bool {
        self.is_due() && self.taken.is_none()
    }

    pub fn is_left(&self, how: Handling) -> bool {
        self.is_old() && self.is_present() && self.handling == Some(how)
    }

    pub fn is_draining(&self) -> bool {
        matches!(self.state, State::Taken | State::Emptying | State::Drained | State::Leaving)
    }

    /// Not counted as serving yet, although it passes the gates and may be doing work.
    pub fn is_warming(&self) -> bool {
        self.state == State::Booting && self.member.gate.is_none()
    }

    pub fn is_sent_to_standby(&self) -> bool {
        self.state == State::Taken && self.taken.is_some_and(|taken| taken.standby)
    }

    pub fn tasks(&self) -> u32 {
        self.host.map_or(0, |host| host.counted_tasks)
    }

    /// What it is doing, in one word.
    pub fn activity(&self) -> &'static str {
        let holds_work = match self.drain {
            Some(drain) => drain.hold.is_some() && !drain.is_released(),
            None => self.tasks() > 0,
        };
        match self.state {
            State::Booting => "booting",
            State::Serving => "serving",
            State::Unready | State::Down => "unready",
            State::Taken | State::Emptying | State::Drained | State::Leaving if holds_work => "draining",
            State::Taken | State::Emptying | State::Drained => "drained",
            State::Standby => "standby",
            State::Leaving | State::Gone => "leaving",
        }
    }

    /// For those who run no checks, and have only the record's word for them.
    pub fn failing_gate(&self) -> Option<GateFailure> {
        let checked = match &self.record.check {
            Some(Check::Failed { setting, detail, .. }) => Some(GateFailure::check(setting, detail)),
            _ => None,
        };
        let trying = matches!(self.state, State::Booting | State::Unready | State::Down);
        self.member.gate.clone().or(checked).filter(|_| trying)
    }
}
