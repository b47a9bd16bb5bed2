//! A group's instances, and the counts of capacity that follow from them.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{InstanceView, State, standstill};
use crate::policy::{Budgets, Policy};
use crate::rollout::{Action, Role, Rollout, SizeBaseline, StateName, Step, Wait};
use crate::time::seconds;
use crate::{Cluster, Fleet, InstanceId, Match, Member, Sizes, Units};

/// Everything that one decision is made from.
pub struct PlanContext<'a> {
    pub fleet: &'a Fleet,
    pub rollout: &'a Rollout,
    pub policy: &'a Policy,
    pub sizes: SizeBaseline,
    pub budgets: Budgets,
    pub instances: Vec<InstanceView<'a>>,
    pub now: Timestamp,
    pub heaviest: Units,
    /// Why no instance may be taken now.
    pub standstill: Option<Wait>,
    index: BTreeMap<&'a InstanceId, usize>,
}

impl<'a> PlanContext<'a> {
    pub fn new(fleet: &'a Fleet, rollout: &'a Rollout, policy: &'a Policy, now: Timestamp) -> Self {
        let view = |member| InstanceView::new(member, fleet, rollout, policy, now);
        let instances: Vec<_> = fleet.group.members.iter().filter_map(view).collect();
        let index = instances.iter().enumerate().map(|(at, it)| (&it.member.id, at)).collect();
        let heaviest = instances.iter().map(|it| it.member.weight).max().unwrap_or(Units(1));
        let sizes =
            rollout.restore.sizes.clone().unwrap_or_else(|| SizeBaseline::new(fleet.group.sizes, now));
        let budgets = policy.budgets(sizes.baseline.desired);
        let standstill = standstill::reason(fleet, rollout, policy, now);
        let mut cx = PlanContext {
            fleet,
            rollout,
            policy,
            sizes,
            budgets,
            instances,
            now,
            heaviest,
            standstill,
            index,
        };
        if cx.surges_by_one() {
            cx.budgets.surge = cx.budgets.surge.min(Units(1));
        }
        cx
    }

    pub fn get(&self, id: &InstanceId) -> Option<&InstanceView<'a>> {
        self.index.get(id).map(|at| &self.instances[*at])
    }

    /// What an instance was launched from, in words that tell it from the target if it differs.
    pub fn origin_of(&self, member: &Member) -> String {
        match self.rollout.match_of(&self.fleet.target, member) {
            Match::Outdated => self.fleet.target.outdated_origin(&member.origin),
            Match::Current | Match::Unknown => member.origin.to_string(),
        }
    }

    pub fn all(&self, test: impl Fn(&InstanceView) -> bool) -> Vec<InstanceView<'a>> {
        self.instances.iter().filter(|it| test(it)).copied().collect()
    }

    pub fn any(&self, test: impl Fn(&InstanceView) -> bool) -> bool {
        self.instances.iter().any(test)
    }

    pub fn count(&self, test: impl Fn(&InstanceView) -> bool) -> u32 {
        self.instances.iter().filter(|it| test(it)).count() as u32
    }

    pub fn units(&self, test: impl Fn(&InstanceView) -> bool) -> Units {
        self.instances.iter().filter(|it| test(it)).map(|it| it.member.weight).sum()
    }

    pub fn taken(&self) -> Vec<InstanceView<'a>> {
        self.all(|it| it.state == State::Taken)
    }

    /// New instances, and those that could be, which do not pass the gates.
    pub fn unready(&self) -> Vec<InstanceView<'a>> {
        // What ails an instance from before the rollout matters to a rollback only while that needs a spare. To upkeep it
        // matters only if the instance is still booting.
        let spares_earlier =
            self.rollout.is_rolling_back() && !self.any(|it| it.is_due() && it.state == State::Serving);
        let is_spared = |it: &InstanceView| {
            (spares_earlier || (self.rollout.is_upkeep() && !it.record.booting))
                && it.is_from_before(self.rollout)
        };
        let is_new = |it: &InstanceView| matches!(it.role, Role::New | Role::Unknown) && !is_spared(it);
        self.all(|it| is_new(it) && matches!(it.state, State::Booting | State::Unready | State::Down))
    }

    /// The service of each task that must move before an instance is empty, if its tasks have been read.
    pub fn to_move(&self, cluster: &'a Cluster, id: &InstanceId) -> Vec<&'a str> {
        let tasks = cluster.tasks.get(id).into_iter().flatten();
        cluster.to_move(tasks.filter(|task| !self.policy.ignores(&task.family, &task.group))).collect()
    }

    /// Whether its tasks were dying too soon for proof on the old instances already.
    pub fn cannot_prove(&self, service: &str) -> bool {
        let needed = self.policy.prove_for + seconds(120);
        self.rollout.service(service).is_some_and(|record| record.usual.dies_within(needed))
    }

    /// A rollback needs no proof, since it returns to what has run before.
    pub fn lacks_proof(&self, service: &str) -> bool {
        !self.rollout.is_rolling_back()
            && !self.rollout.progress.proved.contains(service)
            && !self.cannot_prove(service)
    }

    /// Whether it was sent to the new instances, and gave no proof.
    pub fn may_die(&self, service: &str) -> bool {
        self.lacks_proof(service) && self.rollout.service(service).is_some_and(|it| it.moved)
    }

    /// The new instances, if the rollout is halting for a failure.
    pub fn failed_instances(&self) -> Vec<InstanceView<'a>> {
        self.all(|it| self.rollout.is_halted() && it.role == Role::New && it.is_capacity())
    }

    /// How many tasks a host runs when it has no other work.
    pub fn daemons(&self) -> u32 {
        self.fleet.cluster.as_ref().map_or(0, |cluster| cluster.daemons.len() as u32)
    }

    pub fn capacity(&self) -> Units {
        self.units(|it| it.is_capacity())
    }

    /// Capacity that is wanted and has not launched.
    pub fn unlaunched(&self) -> Units {
        self.sizes.held.desired - self.capacity()
    }

    pub fn is_launching(&self) -> bool {
        self.unlaunched() > Units::ZERO
    }

    pub fn expects_instances(&self) -> bool {
        self.is_launching() || !self.unready().is_empty()
    }

    /// Less what Auto Scaling is about to scale in. Weights may overshoot the desired capacity by less
    /// than one instance without that happening.
    pub fn serving(&self) -> Units {
        let excess = self.capacity() - (self.sizes.held.desired + self.heaviest - Units(1));
        self.units(|it| it.state == State::Serving) - excess
    }

    /// Capacity that is still to be replaced.
    pub fn outdated(&self) -> Units {
        self.units(|it| it.is_due() && it.is_capacity())
    }

    /// How far serving capacity may fall below desired.
    pub fn may_be_unavailable(&self) -> Units {
        self.sizes.baseline.desired - self.budgets.floor
    }

    pub fn is_weighted(&self) -> bool {
        let mut weights =
            self.fleet.target.overrides.iter().flatten().filter_map(|line| line.weight.as_deref());
        self.heaviest > Units(1) || weights.any(|weight| weight != "1")
    }

    /// So many units as a number of the heaviest instances.
    pub fn as_instances(&self, units: Units) -> u32 {
        units.instances(self.heaviest)
    }

    /// Whether a new instance serves that runs nothing but daemons.
    pub fn has_empty_host(&self) -> bool {
        self.any(|it| it.role == Role::New && it.state == State::Serving && it.tasks() <= self.daemons())
    }

    /// The step that sets the sizes to hold `extra`.
    pub fn resize(&self, state: StateName, extra: Units) -> Step {
        let (from, to) = (self.sizes.held, self.sizes.with_extra(extra));
        Step::Act { state, actions: vec![Action::Resize { from, to }], sizes: Some(to) }
    }

    /// The step for an action that itself moves the desired capacity, and leaves `extra`.
    ///
    /// The bounds are first set to exactly where it should end, so that AWS refuses a repeat.
    pub fn shift(&self, state: StateName, action: Action, extra: Units) -> Step {
        let (from, to) = (self.sizes.held, self.sizes.with_extra(extra));
        let before =
            Sizes { min: from.min.min(to.desired), desired: from.desired, max: from.max.max(to.desired) };
        let after = Sizes { desired: to.desired, ..before };
        // The minimum goes back to its baseline in a later step, so that this one writes it once.
        let to = Sizes { min: before.min, max: to.max.max(before.min), ..to };
        let resize = |from: Sizes, to: Sizes| (from != to).then_some(Action::Resize { from, to });
        let actions = [resize(from, before), Some(action), resize(after, to)].into_iter().flatten().collect();
        Step::Act { state, actions, sizes: Some(to) }
    }
}
