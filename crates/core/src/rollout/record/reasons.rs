//! Which instances a rollout replaces, and why.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Rollout;
use crate::policy::Policy;
use crate::rollout::{Reason, Role, Scope};
use crate::upkeep::{age, repair};
use crate::{Fleet, InstanceId, Lifecycle, Match, Member};

/// The record has little room to spare in the largest groups.
const MOST_NAMED: usize = 100;

/// The instances that have been terminated for one reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    pub count: u32,
    /// The first hundred.
    pub instances: Vec<InstanceId>,
}

impl Rollout {
    pub fn role(&self, member: &Member) -> Role {
        let Some(target) = &self.targets.current else { return Role::Unknown };
        if let Some(asked) = self.instances.get(&member.id).filter(|record| record.asked) {
            let for_zones = self.progress.corrections > 0 && asked.launched > Some(self.started);
            return Role::Replace(asked.why.unwrap_or(if for_zones {
                Reason::UnevenZones
            } else {
                Reason::Requested
            }));
        }
        let only_named = matches!(self.request.scope, Scope::Instances(_) | Scope::Upkeep);
        match self.match_of(target, member) {
            Match::Current => Role::New,
            Match::Unknown => Role::Unknown,
            Match::Outdated => match (self.is_rolling_back(), self.is_from_tried_target(member)) {
                (true, true) => Role::Replace(Reason::FailedSource),
                (true, false) => Role::Keep,
                (false, false) if only_named => Role::Keep,
                (false, _) => Role::Replace(Reason::Outdated),
            },
        }
    }

    /// Why it replaces instances, or last did.
    pub fn reasons(&self) -> Vec<Reason> {
        let main = match self.request.scope {
            _ if self.has_turned_back() => Some(Reason::FailedSource),
            Scope::Outdated => Some(Reason::Outdated),
            Scope::All | Scope::Instances(_) => Some(Reason::Requested),
            Scope::Upkeep => None,
        };
        let mut others: Vec<Reason> = self.upkeep_for.iter().copied().collect();
        others.extend((self.progress.corrections > 0).then_some(Reason::UnevenZones));
        main.into_iter().chain(others).collect()
    }

    /// Before the first observation.
    pub fn set_broken(&mut self, broken: BTreeMap<InstanceId, Reason>) {
        self.0.broken = broken;
    }

    /// Marks the instances that go whether or not they are outdated.
    pub(super) fn note_asked(&mut self, fleet: &Fleet, policy: &Policy, now: Timestamp) {
        let (scope, broken) = (self.request.scope.clone(), std::mem::take(&mut self.0.broken));
        let members = || fleet.group.members.iter().filter(|member| member.lifecycle.is_staying());
        let launched = |member: &Member| self.instances.get(&member.id)?.launched;
        let expired_before =
            policy.max_age.and_then(|most| age::cutoff(members().filter_map(launched).min()?, most, now));
        let is_outdated = |member: &Member| self.match_of(&fleet.target, member) == Match::Outdated;
        let why = |member: &Member| {
            let is_expired = launched(member).is_some_and(|at| Some(at) <= expired_before);
            let for_age = is_expired && (scope == Scope::Upkeep || !is_outdated(member));
            broken.get(&member.id).copied().or(for_age.then_some(Reason::MaxAge))
        };
        let does_upkeep = matches!(scope, Scope::Outdated | Scope::Upkeep) && !self.is_rolling_back();
        let due: BTreeMap<&InstanceId, Reason> =
            members().filter(|_| does_upkeep).filter_map(|member| Some((&member.id, why(member)?))).collect();
        if !due.is_empty() && !members().any(is_outdated) {
            self.0.request.scope = Scope::Upkeep;
        }
        self.0.upkeep_for = due.values().copied().collect();
        for (id, record) in &mut self.0.instances {
            record.why = due.get(id).copied();
            record.asked = match &scope {
                Scope::All => true,
                Scope::Instances(ids) => ids.contains(id),
                Scope::Outdated | Scope::Upkeep => record.why.is_some(),
            };
        }
    }

    /// Spares a broken instance that has recovered before its drain, and every one once too many look broken.
    pub(super) fn track_repairs(&mut self, fleet: &Fleet, policy: &Policy) {
        let (Some(cluster), Some(sizes)) = (&fleet.cluster, &self.restore.sizes) else { return };
        if !self.upkeep_for.iter().any(|reason| reason.is_repair()) {
            return;
        }
        let has_booted =
            |it: &Member| self.instances.get(&it.id).is_some_and(|it| !it.booting && !it.terminated);
        let members =
            fleet.group.members.iter().filter(|it| it.lifecycle == Lifecycle::InService && has_booted(it));
        let broken: Vec<&Member> =
            members.filter(|it| repair::fault(cluster.hosts.get(&it.id)).is_some()).collect();
        let are_too_many = repair::are_too_many(&broken, sizes.baseline.desired, policy);
        let fields = &mut self.0;
        let untaken = fields
            .instances
            .iter_mut()
            .filter(|(id, it)| it.is_broken() && !it.terminated && !fields.restore.taken.contains_key(id));
        for (_, record) in untaken.filter(|(id, _)| are_too_many || broken.iter().all(|it| it.id != **id)) {
            (record.asked, record.why) = (false, None);
        }
    }

    /// Or takes that back, if `is_done` is false.
    pub(super) fn note_replacement(&mut self, id: &InstanceId, reason: Reason, is_done: bool) {
        let replaced = self.0.replacements.entry(reason).or_default();
        replaced.count = replaced.count.saturating_add_signed(if is_done { 1 } else { -1 });
        replaced.instances.retain(|other| other != id);
        replaced.instances.extend((is_done && replaced.instances.len() < MOST_NAMED).then(|| id.clone()));
        self.0.replacements.retain(|_, replaced| replaced.count > 0);
    }
}
