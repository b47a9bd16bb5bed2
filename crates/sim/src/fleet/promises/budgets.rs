//! P3 and P4: enough instances serve, and few enough drain.

use super::{GroupBefore, InvariantChecker, Promise};
use crate::fleet::counts::Counts;
use crate::fleet::instance::Instance;
use crate::fleet::stage::Stage;
use crate::fleet::{Fleet, GroupId, InstanceId};
use crate::scenario::HealthCheck;
use crate::time::{MINUTE, Moment};

/// A change for the worse that was no rollout's doing.
pub(super) struct Setback {
    /// When it could first be seen.
    at: Moment,
    units_lost: u32,
    drains_begun: u32,
}

impl Setback {
    pub fn between(old: Counts, new: Counts, at: Moment) -> Option<Self> {
        let units_lost = old.serving_units.saturating_sub(new.serving_units);
        let drains_begun = new.draining.saturating_sub(old.draining);
        (units_lost + drains_begun > 0).then_some(Self { at, units_lost, drains_begun })
    }

    /// Auto Scaling goes on calling a dead machine healthy for a minute.
    pub fn unnoticed_death(units_lost: u32, now: Moment) -> Self {
        Self { at: now + MINUTE, units_lost, drains_begun: 0 }
    }
}

impl InvariantChecker {
    pub(super) fn check_budgets(
        &mut self,
        fleet: &Fleet,
        before: &GroupBefore,
        counted: &[(InstanceId, Counts)],
    ) {
        let (group, now) = (&fleet.groups[before.id], fleet.now);
        let (mut took_serving, mut began_drain) = (false, false);
        for (id, old) in counted.iter().filter(|(id, _)| fleet.instances[*id].group == Some(before.id)) {
            let instance = &fleet.instances[*id];
            let Some(setback) = Setback::between(*old, instance.counted, now) else { continue };
            if self.is_drained_for_others(fleet, *id) {
                self.groups[before.id.0].setbacks.push(setback);
                continue;
            }
            let has_work = instance.host.is_some_and(|host| fleet.hosts[host].work > 0);
            took_serving |= setback.units_lost > 0 && self.was_seen_serving(fleet, before.id, *id);
            began_drain |= setback.drains_begun > 0 && !before.is_restoring && (old.serving > 0 || has_work);
        }
        let notes = &self.groups[before.id.0];
        let unseen = || notes.setbacks.iter().rev().filter(|setback| self.is_news(setback.at, now));
        let (least, most) = notes.baseline.desired_range(|at| self.is_news(at, now));
        let (floor, batch) = (notes.settings.floor(least), notes.settings.batch(most));
        let (serving, draining) = (group.counts.serving_units, group.counts.draining);
        let is_too_low = took_serving && {
            let hidden = fleet.members(before.id).filter(|(_, it)| self.fails_unseen(fleet, before.id, it));
            let hidden: u32 = hidden.map(|(_, instance)| instance.weight()).sum();
            serving + hidden + unseen().map(|setback| setback.units_lost).sum::<u32>() < floor
        };
        let is_too_many = began_drain
            && draining.saturating_sub(unseen().map(|setback| setback.drains_begun).sum()) > batch;
        if is_too_low {
            let text = format!("was taken down to {serving} serving, below its floor of {floor}");
            self.blame(fleet, Promise::P3, &group.spec.name, text);
        }
        if is_too_many {
            let text = format!("was taken up to {draining} draining, above its batch of {batch}");
            self.blame(fleet, Promise::P4, &group.spec.name, text);
        }
    }

    /// An instance that works may still fail a gate, or not have passed it yet. It then needs no spare.
    fn was_seen_serving(&self, fleet: &Fleet, group: GroupId, id: InstanceId) -> bool {
        let (instance, notes, settings) =
            (&fleet.instances[id], self.notes(id), &self.groups[group.0].settings);
        let is_recent = |at: Moment| self.is_news(at + settings.longest("warmup") + MINUTE, fleet.now);
        let has_agent = notes.agent_lost.is_none() || notes.agent_back.is_some_and(|at| !is_recent(at));
        let is_impaired = instance.host.is_some_and(|host| fleet.hosts[host].state.now().impaired);
        let may_need_repair =
            settings.has("repair-after") && (is_impaired || notes.recovered.is_some_and(is_recent));
        let is_judged_by_owner =
            ["check-document", "check-function", "check-reply"].iter().any(|it| settings.has(it));
        instance.healthy
            && instance.flaw.is_none()
            && has_agent
            && !may_need_repair
            && !is_judged_by_owner
            && !notes.arrived.is_some_and(is_recent)
    }

    /// Whether it does not serve, for a reason that none of the group's gates can show.
    fn fails_unseen(&self, fleet: &Fleet, group: GroupId, instance: &Instance) -> bool {
        let spec = &fleet.groups[group].spec;
        let is_balanced =
            spec.balancer.is_some() && (spec.cluster.is_none() || spec.health_check == HealthCheck::Elb);
        instance.stage == Stage::InService
            && instance.counted.serving + instance.counted.draining == 0
            && instance.is_powered()
            && (instance.host.is_some() || instance.cluster.is_none())
            && !is_balanced
            && !self.groups[group.0].settings.has_checks()
    }
}
