//! Stopped instances that a group starts instead of launching new ones.

use super::group::Life;
use super::instance::Power;
use super::stage::Stage;
use super::{Fleet, GroupId, InstanceId};
use crate::scenario::Process;

impl Fleet {
    pub(super) fn tend_warm_pool(&mut self, id: GroupId) {
        let group = &self.groups[id];
        let Some(pool) = group.spec.warm_pool else { return };
        let size = if group.life == Life::Live { pool.size } else { 0 };
        let (warm, may_launch) = (group.counts.warm, group.allows(Process::Launch));
        if warm > size && group.allows(Process::Terminate) {
            let parked = self.members_where(id, |instance| instance.stage == Stage::Warm);
            // Instances that are still on their way back do not push out parked ones yet.
            let surplus = parked.len().saturating_sub(size as usize);
            parked.into_iter().take(surplus).for_each(|instance| self.discard_from_warm_pool(instance));
        }
        for _ in (warm..size).filter(|_| may_launch) {
            let Some(instance) = self.launch_machine(id, self.groups[id].zone_in_turn()) else { return };
            self.set_stage(instance, Stage::Warming);
            self.power_on(instance);
        }
    }

    /// The instance keeps the image that it was launched with, however old.
    pub(super) fn take_from_warm_pool(&self, id: GroupId) -> Option<InstanceId> {
        let group = Some(&self.groups[id]).filter(|group| group.counts.warm > 0)?;
        self.members(id)
            .filter(|(_, instance)| instance.stage == Stage::Warm && instance.power() == Power::Stopped)
            .min_by_key(|(_, instance)| group.zone_capacity[instance.zone])
            .map(|(member, _)| member)
    }

    pub(super) fn park(&mut self, id: InstanceId) {
        self.stop_machine(id);
        self.set_stage(id, Stage::Warm);
        let Some(group) = self.instances[id].group else { return };
        if let Some(activity) = self.instances[id].activity.take() {
            self.end_activity(group, activity, None);
        }
        self.wake_group(group);
    }

    pub(super) fn discard_from_warm_pool(&mut self, id: InstanceId) {
        self.hold(id, Stage::WarmTerminatingWait);
    }
}
