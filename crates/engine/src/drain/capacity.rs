//! Whether the tasks of a group that is going away have anywhere else to run.

use changeover_core::drain::Kind;
use changeover_core::fleet::{InstanceId, Phase};
use changeover_core::time::passed;
use changeover_core::watch::Watch;

use super::pass::Pass;
use crate::Result;
use crate::aws::groups::Group;

impl Group {
    pub(super) fn is_emptying(&self) -> bool {
        self.deleting || self.sizes.desired == 0
    }
}

impl Pass<'_> {
    /// The group is going to zero, and its cluster has no other capacity, active or on its way.
    pub async fn nowhere_to_go(&self) -> Result<bool> {
        let going = self.drain.hook.is_some() && self.group.is_emptying();
        let mut replicas = self.drain.tasks_of(&[Kind::Replica], &self.policy);
        let waiting = replicas.find(|known| !known.is_told_to_stop()).filter(|_| going);
        let Some(registration) = waiting.and_then(|known| self.drain.registration_of(&known.task)) else {
            return Ok(false);
        };

        let groups = self.engine.groups().await?;
        let members = groups.iter().filter(|group| group.is_emptying()).flat_map(|group| &group.members);
        let doomed = members.filter(|member| member.phase != Phase::Standby).map(|member| &member.id);
        Ok(!self.engine.has_active_host(&registration.cluster, &doomed.collect()).await?
            && !self.capacity_is_coming(&registration.cluster, &groups).await?)
    }

    /// A group that replaces this one shows its cluster only once an instance has joined. So for as
    /// long as a boot may take, any group that is launching could be it.
    async fn capacity_is_coming(&self, cluster: &str, groups: &[Group]) -> Result<bool> {
        let watches = self.engine.load_all::<Watch>("").await?;
        let cluster_of = |group: &Group| {
            let watch =
                watches.iter().find(|slot| slot.name == group.name).and_then(|slot| slot.value.as_ref());
            watch.and_then(|watch| watch.cluster.clone()).or(group.policy().cluster)
        };
        let open = || groups.iter().filter(|group| !group.is_emptying());
        if open().any(|group| cluster_of(group).as_deref() == Some(cluster)) {
            return Ok(true);
        }
        let (now, boot) = (self.engine.now(), self.policy.ready_timeout);
        if passed(self.drain.began, boot, now) {
            return Ok(false);
        }
        // A capacity provider scales its group up from zero once tasks are waiting.
        let scaled_by_ecs = |group: &Group| {
            let here = cluster_of(group).is_none_or(|name| name == cluster);
            here && group.tags.contains_key("AmazonECSManaged") && !group.deleting && group.sizes.max > 0
        };
        if groups.iter().any(scaled_by_ecs) {
            return Ok(true);
        }
        let mut in_service = Vec::new();
        for group in open().filter(|group| cluster_of(group).is_none()) {
            let members = || group.members.iter().filter(|member| member.phase == Phase::InService);
            if members().map(|member| member.weight).sum::<u32>() < group.sizes.desired {
                return Ok(true);
            }
            in_service.extend(members().map(|member| member.id.clone()));
        }
        let machines = self.engine.machines(&in_service).await?;
        let young = |id: &InstanceId| {
            machines.get(id).and_then(|it| it.facts.launched).is_none_or(|at| !passed(at, boot, now))
        };
        Ok(in_service.iter().any(young))
    }
}
