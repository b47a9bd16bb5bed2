//! Telling whether ECS's reads show an instance as it has been since it stopped taking tasks.
//!
//! A read can be minutes old, and says nothing of its age. The reply to a write is never old, and gives
//! a version and a count of tasks that later reads must live up to.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Drain, Freshness, Registration};
use crate::time::{LONGEST_STALE, passed, seconds};
use crate::{Ec2Instance, Group, Host, HostStatus, Stage, TaskDetails};

/// What is left to do for a registration that is being put back into service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnStep {
    SetActive,
    ReadAgain,
    Done,
}

impl Freshness {
    pub(super) fn is_empty(&self) -> bool {
        *self == Freshness::default()
    }

    /// While ECS's reads are known to lag, only a witness vouches for a listing.
    pub(super) fn lagged_at(&self) -> Option<Timestamp> {
        self.late_read.filter(|_| !self.is_witness_listed)
    }
}

impl Drain {
    /// Takes in the reply to setting a registration to DRAINING, a call that began at `sent`.
    pub fn note_set_draining(&mut self, index: usize, host: &Host, sent: Timestamp, now: Timestamp) {
        // ECS's clock is not ours.
        self.note_draining(index, host, sent - seconds(1), now);
    }

    pub(super) fn note_draining(&mut self, index: usize, host: &Host, since: Timestamp, now: Timestamp) {
        let registration = &mut self.registrations[index];
        (registration.draining_since, registration.version) = (Some(now), Some(host.version));
        if host.counted_tasks > 0 {
            let freshness = &mut self.freshness;
            freshness.counted_since =
                if freshness.counted > 0 { freshness.counted_since.min(since) } else { since };
            freshness.counted += host.counted_tasks;
        }
    }

    /// Returns whether this description is from before the registration was DRAINING.
    pub(super) fn note_if_late(&mut self, index: usize, host: &Host, now: Timestamp) -> bool {
        let Registration { draining_since: Some(since), version: Some(version), .. } =
            self.registrations[index]
        else {
            return false;
        };
        let is_earlier =
            host.version < version || (host.version == version && host.status == HostStatus::Active);
        let is_late = is_earlier && !passed(since, LONGEST_STALE, now);
        self.freshness.late_read = self.freshness.late_read.max(is_late.then_some(now));
        is_late
    }

    /// To be called before the same tasks are remembered.
    pub fn note_stop_times(&mut self, described: &[TaskDetails]) {
        let closed = self.registrations.iter().filter_map(|it| it.draining_since).max();
        for TaskDetails { task, stop, .. } in described {
            let Some(told) = stop.as_ref().map(|stop| stop.at).filter(|_| !self.has_stopped(&task.arn))
            else {
                continue;
            };
            let freshness = &mut self.freshness;
            let was_counted = freshness.counted > 0 && told >= freshness.counted_since;
            freshness.stopped += u32::from(was_counted && task.stage == Stage::Stopped);
            if closed.is_some_and(|closed| told >= closed) {
                freshness.witness.get_or_insert_with(|| task.arn.clone());
            }
        }
    }

    pub fn note_listed_as_stopped(&mut self, listed: &BTreeSet<String>) {
        let freshness = &mut self.freshness;
        freshness.is_witness_listed |= freshness.witness.as_ref().is_some_and(|arn| listed.contains(arn));
    }

    /// Whether EC2 may be showing the machine as it was in the warm pool, before it was started.
    pub fn may_have_restarted(&self, machine: &Ec2Instance, group: &Group, now: Timestamp) -> bool {
        let has_pool = group.auto_scaling().is_some_and(|it| it.warm_pool.is_some());
        has_pool
            && matches!(machine.state.as_str(), "stopping" | "stopped")
            && !passed(self.began, LONGEST_STALE, now)
    }

    fn may_be_listed_late(&self) -> bool {
        let is_recent = |at: Timestamp| self.last_listing.is_none_or(|last| !passed(at, LONGEST_STALE, last));
        self.registrations.iter().filter_map(|it| it.draining_since).any(is_recent)
    }

    /// Whether ECS counted a task that no listing has shown.
    pub fn lacks_counted_task(&self) -> bool {
        let Freshness { counted, stopped, .. } = self.freshness;
        counted as usize > stopped as usize + self.tasks.len() && self.may_be_listed_late()
    }

    /// Whether another listing would show more, or could prove that there is no more.
    pub fn needs_fresher_listing(&self) -> bool {
        let awaits_witness = self.freshness.witness.is_some() && !self.freshness.is_witness_listed;
        self.lacks_counted_task() || (awaits_witness && self.may_be_listed_late())
    }
}

impl Registration {
    /// `returned` is when it was last set to ACTIVE. A pass that began before that may have set it to DRAINING again.
    pub fn return_step(
        &self,
        host: Option<&Host>,
        returned: Option<Timestamp>,
        now: Timestamp,
    ) -> ReturnStep {
        let may_lag = returned.is_none_or(|at| !passed(at, LONGEST_STALE, now));
        match host.map(|host| (host.status, host.version)) {
            None if may_lag => ReturnStep::ReadAgain,
            None | Some((HostStatus::Inactive | HostStatus::Registering, _)) => ReturnStep::Done,
            _ if returned.is_none() => ReturnStep::SetActive,
            Some((_, version)) if may_lag && Some(version) < self.version => ReturnStep::ReadAgain,
            Some((HostStatus::Draining, _)) => ReturnStep::SetActive,
            Some((HostStatus::Active, _)) => ReturnStep::Done,
        }
    }
}
