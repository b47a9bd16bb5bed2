//! Everything that the planner needs to know, read once.

use std::collections::BTreeMap;

use changeover_core::cluster::{Cluster, Task};
use changeover_core::drain::Drain;
use changeover_core::fleet::{Fleet, InstanceId, Phase};
use changeover_core::launch::Match;
use changeover_core::policy::{OnFailure, Policy};
use changeover_core::rollout::{Course, Rest, Rollout, Step, Wait, decide, track};
use changeover_core::time::seconds;

use super::Turn;
use crate::aws::ecs::TasksOf;
use crate::aws::groups::Group;
use crate::aws::services::Services;
use crate::store::Slot;
use crate::{Engine, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// Runs the group's checks too.
    Thorough,
    /// Makes no call that writes or runs anything, and takes those checks as passed.
    ReadOnly,
}

pub struct Observation {
    pub fleet: Fleet,
    pub policy: Policy,
    pub(super) services: Services,
    pub(super) turn: Option<Slot<Turn>>,
}

impl Engine {
    /// Reads the group's world, and enrols its members in `rollout`, which is not stored.
    pub async fn observe(&self, group: &Group, rollout: &mut Rollout, look: Look) -> Result<Observation> {
        let policy = group.policy_with(&rollout.request.overrides);
        // Giving back must work even when a template or an alarm can no longer be read.
        let ending = rollout.ending().is_some();
        let target = match &rollout.target {
            Some(target) if ending => target.clone(),
            _ => self.target(group).await?,
        };
        let mut fleet = Fleet::new(group.sizes, target, group.members.clone());
        fleet.suspended.clone_from(&group.suspended);
        fleet.zones = group.described.availability_zones().to_vec();
        fleet.managed_by_ecs = group.tags.contains_key("AmazonECSManaged");
        if rollout.ledger.is_none() {
            let hinted =
                Policy { cluster: policy.cluster.clone().or(rollout.cluster.clone()), ..policy.clone() };
            rollout.cluster = self.cluster_of(group, &hinted).await?;
        }
        let strangers = self.machines(&rollout.strangers(&fleet, &policy)).await?;
        let facts = strangers.into_iter().map(|(id, machine)| (id, machine.facts)).collect();
        rollout.enrol(&fleet, &facts, &policy, self.now());

        if group.is_set() {
            fleet.set = Some(Box::pin(self.observe_set(group, rollout)).await?);
        }
        let drains = self.load_all::<Drain>("").await?.into_iter().filter_map(|slot| slot.value);
        fleet.drains = drains.map(|drain| (drain.instance.clone(), drain)).collect();
        let mut observation = Observation { fleet, policy, services: Services::new(), turn: None };
        if !ending {
            Box::pin(self.observe_surroundings(group, rollout, &mut observation)).await?;
        }
        Box::pin(self.observe_cluster(rollout, &mut observation)).await?;
        Box::pin(self.observe_gates(group, rollout, &mut observation, look)).await?;
        Ok(observation)
    }

    async fn observe_surroundings(
        &self,
        group: &Group,
        rollout: &Rollout,
        observation: &mut Observation,
    ) -> Result<()> {
        let Observation { fleet, policy, .. } = observation;
        let capacity: u32 =
            fleet.members.iter().filter(|it| it.phase.is_capacity()).map(|it| it.weight).sum();
        let alarms = if rollout.is_going_back() { &[][..] } else { &policy.alarms };
        let failed_launch = async {
            if capacity < fleet.sizes.desired { self.failed_launch(&group.name).await } else { Ok(None) }
        };
        let found = futures_util::try_join!(self.rival(group), self.troubled_alarms(alarms), failed_launch)?;
        (fleet.rival, fleet.alarms, fleet.failed_launch) = found;

        let mut warm = self.warm_pool(group).await?;
        warm.retain(|member| member.phase != Phase::Gone);
        let outdated = self.outdated_among(warm, &fleet.target, Match::Outdated).await?;
        fleet.outdated_warm = outdated.into_iter().map(|member| member.id).collect();

        if policy.on_failure == OnFailure::Rollback && rollout.underway.is_none()
            || matches!(rollout.course, Course::Back { changed: None, .. })
        {
            fleet.no_way_back = self.no_way_back(rollout.previous.as_ref()).await?;
        }
        Ok(())
    }

    async fn observe_cluster(&self, rollout: &mut Rollout, observation: &mut Observation) -> Result<()> {
        let Some(name) = rollout.cluster.clone() else { return Ok(()) };
        let (hosts, service_names, turn) =
            futures_util::try_join!(self.hosts(&name), self.service_names(&name), self.load::<Turn>(&name))?;
        let others =
            turn.value.as_ref().filter(|turn| turn.group != rollout.group && turn.until > self.now());
        let turn_of = others.map(|turn| turn.group.clone());
        let mut cluster = Cluster { name, hosts, service_names, turn_of, ..Cluster::default() };
        observation.turn = Some(turn);

        let drains =
            observation.fleet.drains.values().filter(|drain| cluster.hosts.contains_key(&drain.instance));
        let seen = drains.flat_map(|drain| drain.services.keys()).chain(rollout.daemons.iter().flatten());
        self.add_services(&cluster.name, &mut observation.services, seen.map(String::as_str)).await?;
        self.learn_daemons(&cluster, rollout, observation).await?;
        cluster.trials = self.trials(&cluster, rollout, observation).await?;
        cluster.services =
            observation.services.iter().map(|(name, it)| (name.clone(), it.service.clone())).collect();
        observation.fleet.cluster = Some(cluster);
        Ok(())
    }

    /// Reads the tasks of some instances, and what it takes to place those elsewhere.
    pub async fn inspect(&self, observation: &mut Observation, instances: &[InstanceId]) -> Result<()> {
        let Some(cluster) = &mut observation.fleet.cluster else { return Ok(()) };
        let hosts = || instances.iter().filter_map(|id| cluster.hosts.get(id));
        let found = self.running_tasks(&cluster.name, hosts().map(|host| TasksOf::Host(&host.arn))).await?;
        let mut by_host: BTreeMap<String, Vec<Task>> = BTreeMap::new();
        for described in found {
            by_host.entry(described.task.host.clone()).or_default().push(described.task);
        }
        let names = by_host.values().flatten().filter_map(Task::service);
        self.add_services(&cluster.name, &mut observation.services, names).await?;
        for id in instances {
            let tasks = cluster.hosts.get(id).and_then(|host| by_host.remove(&host.arn));
            cluster.tasks.insert(id.clone(), tasks.unwrap_or_default());
        }
        self.add_placement(cluster, &observation.services).await
    }

    /// Tracks and decides, reading whatever more the planner asks for. The step is not committed.
    pub async fn next_step(&self, rollout: &mut Rollout, observation: &mut Observation) -> Result<Step> {
        if !track(rollout, &observation.fleet, &observation.policy, self.now()) {
            return Ok(Step::Wait(Wait::Settling, Rest::Poll(seconds(4))));
        }
        loop {
            match decide(rollout, &observation.fleet, &observation.policy, self.now()) {
                Step::Inspect(instances) => Box::pin(self.inspect(observation, &instances)).await?,
                step => return Ok(step),
            }
        }
    }
}
