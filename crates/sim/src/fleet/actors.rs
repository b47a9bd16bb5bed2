//! Others who act on a group over time: scaling policies, an ECS capacity provider, zone rebalancing,
//! the maximum lifetime, an instance refresh and a CloudFormation rolling update.

use serde_json::json;

use super::group::{Life, Sizes};
use super::launch::Source;
use super::replacement::{Refresh, Replacement, Replacer};
use super::scaling::Cause;
use super::stage::Stage;
use super::{Due, Fleet, GroupId, InstanceId, Kind};
use crate::scenario::Process;
use crate::time::{MINUTE, SECOND};

pub(super) const UPKEEP_INTERVAL: u64 = 30 * SECOND;
/// A capacity provider scales in after 15 low readings, a minute apart.
const TIME_TO_SCALE_IN: u64 = 15 * MINUTE;
/// A capacity provider scales out no further while an instance is younger than this.
const INSTANCE_WARMUP: u64 = 5 * MINUTE;

impl Fleet {
    pub(super) fn upkeep(&mut self) {
        for id in (0..self.groups.len()).map(GroupId) {
            if self.groups[id].life == Life::Live {
                self.follow_policy(id);
                self.provide_capacity(id);
                self.replace_next_batch(id);
                self.replace_expired(id);
                self.rebalance(id);
            }
        }
        self.after(UPKEEP_INTERVAL, Due::Upkeep);
    }

    pub(super) fn scale_by_policy(&mut self, id: GroupId, wanted: u32) {
        let group = &self.groups[id];
        if group.allows(Process::AlarmNotification) {
            self.resize(id, Sizes { desired: wanted.clamp(group.sizes.min, group.sizes.max), ..group.sizes });
        }
    }

    /// Managed scaling at a target of 100%, with managed termination protection.
    fn provide_capacity(&mut self, id: GroupId) {
        let group = &self.groups[id];
        let Some(cluster) = group.cluster.filter(|_| group.spec.capacity_provider) else { return };
        let (desired, cpu, memory) = (group.sizes.desired, group.spec.cpu, group.spec.memory);
        let (mut busy, mut is_warming) = (0, false);
        for member in self.members_where(id, |instance| instance.stage.is_capacity()) {
            let has_work = self.instances[member].host.is_some_and(|host| self.hosts[host].work > 0);
            let instance = &mut self.instances[member];
            let is_new =
                !instance.original && self.now.since(instance.machine.now().power_since) < INSTANCE_WARMUP;
            busy += u32::from(has_work);
            is_warming |= is_new;
            if instance.protected != (has_work || is_new) {
                self.protect(member, has_work || is_new);
            }
        }
        let short = self.instances_short(id, cluster, cpu, memory);
        let since = &mut self.groups[id].overprovisioned_since;
        if short > 0 || busy >= desired {
            *since = None;
            if short > 0 && !is_warming {
                self.scale_by_policy(id, desired.max(self.groups[id].counts.capacity + short));
            }
        } else if self.now.since(*since.get_or_insert(self.now)) >= TIME_TO_SCALE_IN {
            self.scale_by_policy(id, busy.max(desired / 2));
        }
    }

    pub(super) fn start_replacement(
        &mut self,
        id: GroupId,
        by: Replacer,
        source: Option<Source>,
        batch: u32,
        pause: u64,
    ) {
        // CloudFormation ignores scale-in protection. A refresh is taken to skip such instances,
        // unless a capacity provider set the protection.
        let takes_protected = by == Replacer::Stack || self.groups[id].spec.capacity_provider;
        let remaining = self.members_where(id, |instance| {
            instance.stage.is_capacity() && (takes_protected || !instance.protected)
        });
        let (remaining, batch, next_batch) = (remaining.into(), batch as usize, Some(self.now));
        self.groups[id].replacement = Some(Replacement { by, source, remaining, batch, pause, next_batch });
        if by == Replacer::Refresh {
            self.groups[id].refreshes.push(Refresh {
                id: self.random.uuid(),
                started: self.now,
                ended: None,
            });
            self.announce_refresh(id, "Started");
        }
        self.note(Some(id), None, Kind::ReplacementStarted { by: by.text() });
        self.resolve_source(id);
    }

    fn replace_next_batch(&mut self, id: GroupId) {
        let group = &mut self.groups[id];
        let (is_settled, leaving) = (group.is_settled(), group.counts.leaving);
        let may_refresh = group.allows(Process::InstanceRefresh) && group.allows(Process::Terminate);
        let Some(replacement) = &mut group.replacement else { return };
        let by = replacement.by;
        // CloudFormation starts its next batch while the last one still waits in a hook.
        let is_held = by == Replacer::Refresh && (leaving > 0 || !may_refresh);
        if !is_settled
            || is_held
            || self.now < *replacement.next_batch.get_or_insert(self.now + replacement.pause)
        {
            return;
        }
        replacement.next_batch = None;
        replacement.remaining.retain(|instance| self.instances[*instance].stage.is_capacity());
        let size = replacement.batch.min(replacement.remaining.len());
        let batch: Vec<InstanceId> = replacement.remaining.drain(..size).collect();
        if batch.is_empty() {
            return self.end_replacement(id);
        }
        let cause =
            if by == Replacer::Refresh { Cause::Refresh } else { Cause::Request { decrement: false } };
        batch.into_iter().for_each(|instance| self.terminate(instance, cause));
    }

    fn end_replacement(&mut self, id: GroupId) {
        let group = &mut self.groups[id];
        let Some(replacement) = group.replacement.take() else { return };
        if let Some(source) = replacement.source {
            group.source = source;
        }
        if let Some(refresh) = group.refreshes.last_mut().filter(|_| replacement.by == Replacer::Refresh) {
            refresh.ended = Some(self.now);
            self.announce_refresh(id, "Succeeded");
        }
        self.list_group(id);
        self.note(Some(id), None, Kind::ReplacementEnded { by: replacement.by.text() });
    }

    fn announce_refresh(&mut self, id: GroupId, what: &str) {
        let group = &self.groups[id];
        let refresh = group.refreshes.last().map(|refresh| &refresh.id);
        let detail = json!({ "InstanceRefreshId": refresh, "AutoScalingGroupName": group.spec.name });
        let detail_type = format!("EC2 Auto Scaling Instance Refresh {what}");
        self.announce("aws.autoscaling", &detail_type, vec![group.arn.clone()], detail);
    }

    pub(super) fn expire(&mut self, id: InstanceId) {
        if let Some(group) = self.instances[id].group {
            self.groups[group].expired.push_back(id);
        }
    }

    /// Instances past their lifetime go one at a time.
    fn replace_expired(&mut self, id: GroupId) {
        let group = &mut self.groups[id];
        group.expired.retain(|instance| self.instances[*instance].stage.is_capacity());
        if !group.is_settled() || group.counts.leaving > 0 || !group.allows(Process::Terminate) {
            return;
        }
        if let Some(instance) = group.expired.iter().copied().find(|id| !self.instances[*id].protected) {
            self.terminate(instance, Cause::Lifetime);
        }
    }

    /// Launches an extra instance in the emptiest zone. Once that is in service, ordinary scale-in takes
    /// one from the fullest.
    fn rebalance(&mut self, id: GroupId) {
        let group = &self.groups[id];
        if let Some(extra) = group.rebalancing {
            if self.instances[extra].counted.pending == 0 {
                self.groups[id].rebalancing = None;
                self.wake_group(id);
            }
            return;
        }
        // A zone with no capacity can take no instance, so it evens nothing out.
        let open = group.zones().iter().zip(self.zone_outages).filter(|(_, ends)| *ends <= self.now);
        let Some(emptiest) = open.map(|(units, _)| *units).min() else { return };
        let fullest = group.zones().iter().copied().max().unwrap_or(0);
        let heaviest = group.origins.iter().filter_map(|origin| origin.weight).max().unwrap_or(1);
        let may =
            [Process::AZRebalance, Process::Launch, Process::Terminate].map(|process| group.allows(process));
        if fullest - emptiest <= heaviest
            || group.zones() == group.starting_zones
            || may.contains(&false)
            || !group.is_settled()
            || group.counts.capacity >= group.sizes.desired + heaviest
        {
            return;
        }
        let can_go = |instance: &super::instance::Instance| {
            instance.stage == Stage::InService
                && !instance.protected
                && group.zone_capacity[instance.zone] == fullest
        };
        if self.members(id).any(|(_, instance)| can_go(instance)) {
            self.groups[id].rebalancing = self.launch(id);
        }
    }
}
