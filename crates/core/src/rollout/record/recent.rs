//! What the group has lately ceased to be, so that a read which still shows it is not taken for a change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Rollout;
use crate::rollout::{Action, ReadAge, SizeBaseline};
use crate::time::{LONGEST_STALE, STALE, passed};
use crate::{Ec2Instance, Ec2Instances, Fleet, InstanceId, Target, set};

/// Each entry has the time by which the change had happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recent {
    targets: Vec<(Target, Timestamp)>,
    /// Whether the rollout suspended or resumed it.
    processes: BTreeMap<String, (bool, Timestamp)>,
    /// Instances that have been seen leaving, or gone.
    left: BTreeMap<InstanceId, Timestamp>,
    /// Those of the rollout before, until this one has observed the group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sizes: Option<SizeBaseline>,
}

impl Recent {
    pub(super) fn is_empty(&self) -> bool {
        *self == Recent::default()
    }

    pub(super) fn handed_on(last: &Rollout, now: Timestamp) -> Recent {
        let sizes = last.restore.sizes.clone().or(last.recent.sizes.clone());
        let is_recent = last.lock.ended.is_some_and(|at| !passed(at, LONGEST_STALE, now));
        if is_recent { Recent { sizes, ..last.recent.clone() } } else { Recent::default() }
    }

    pub(super) fn forget_old(&mut self, now: Timestamp) {
        let is_recent = |at: &Timestamp| !passed(*at, LONGEST_STALE, now);
        self.targets.retain(|(_, at)| is_recent(at));
        self.processes.retain(|_, (_, at)| is_recent(at));
        self.left.retain(|_, at| is_recent(at));
    }

    /// For a target that the group launches again, or is about to.
    pub(super) fn expect(&mut self, target: &Target) {
        self.targets.retain(|(replaced, _)| replaced != target);
    }

    pub(super) fn note_done(&mut self, action: &Action, now: Timestamp) {
        if let Action::Suspend(processes) | Action::Resume(processes) = action {
            let state = (matches!(action, Action::Suspend(_)), now);
            self.processes.extend(processes.iter().map(|process| (process.clone(), state)));
        }
    }

    pub(super) fn note_left(&mut self, id: &InstanceId, now: Timestamp) {
        self.left.entry(id.clone()).or_insert(now);
    }

    pub(super) fn has_left(&self, id: &InstanceId) -> bool {
        self.left.contains_key(id)
    }
}

impl Rollout {
    pub fn note_replaced(&mut self, target: Target, now: Timestamp) {
        self.0.recent.targets.push((target, now));
    }

    /// Whether a read that shows this target may be from before the group ceased to launch it.
    pub fn may_have_replaced(&self, target: &Target, age: ReadAge) -> bool {
        self.recent.targets.iter().any(|(replaced, at)| replaced == target && age.may_be_before(*at))
    }

    pub(super) fn age_of(&self, fleet: &Fleet, described: &Ec2Instances, now: Timestamp) -> ReadAge {
        let launched = |id: &InstanceId| {
            described.get(id).and_then(|it| it.launched).or_else(|| self.instances.get(id)?.launched)
        };
        let members = fleet.group.members.iter().filter(|_| !fleet.group.is_set());
        ReadAge { newest_launch: members.filter_map(|member| launched(&member.id)).max(), now }
    }

    /// Whether this read of the group may be older than what is known already. Nothing is concluded from one.
    pub fn may_be_stale(&self, fleet: &Fleet, described: &Ec2Instances, now: Timestamp) -> bool {
        let (group, recent, age) = (&fleet.group, &self.recent, self.age_of(fleet, described, now));
        // An alias is resolved by a read of its own, of whose age the group's instances say nothing.
        let named = group.auto_scaling().and_then(|it| it.launch.as_ref());
        let is_aliased = named.is_some_and(|it| it.alias(&fleet.target).is_some());
        let is_undone = |(process, (is_suspended, at)): (&String, &(bool, Timestamp))| {
            group.suspended.contains(process) != *is_suspended && age.may_be_before(*at)
        };
        let mut staying = group.members.iter().filter(|member| member.lifecycle.is_staying());
        self.may_have_replaced(&fleet.target, if is_aliased { ReadAge::undated(now) } else { age })
            || recent.sizes.as_ref().is_some_and(|sizes| sizes.may_be_stale(group.sizes, age))
            || recent.processes.iter().any(is_undone)
            || staying.any(|member| recent.left.get(&member.id).is_some_and(|at| age.may_be_before(*at)))
            || self.lacks_young_instance(fleet, age)
            || set::instances(group).iter().any(|instance| self.is_before_restart(instance, age))
    }

    fn lacks_young_instance(&self, fleet: &Fleet, age: ReadAge) -> bool {
        let listed: BTreeSet<&InstanceId> = fleet.group.members.iter().map(|member| &member.id).collect();
        let mut absent =
            self.instances.iter().filter(|(id, _)| !listed.contains(id) && !self.recent.has_left(id));
        absent.any(|(_, record)| age.may_be_before(record.launched.unwrap_or(self.observed)))
    }

    /// EC2 gives an instance's latest start as its launch time.
    fn is_before_restart(&self, instance: &Ec2Instance, age: ReadAge) -> bool {
        let is_changing = self.restore.retyping.as_ref().is_some_and(|change| change.instance == instance.id);
        let started = self.instances.get(&instance.id).and_then(|record| record.launched);
        !is_changing
            && started.is_some_and(|at| age.may_be_before(at) && instance.launched < Some(at - STALE))
    }
}
