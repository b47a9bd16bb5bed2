//! Watching services run on new instances, which is their proof.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::cluster::{Cluster, Host, Stage};
use changeover_core::rollout::{Role, Rollout};

use super::Observation;
use crate::aws::balancers::TargetState;
use crate::aws::ecs::{DescribedTask, TasksOf};
use crate::{Engine, Result, Unless, each};

impl Engine {
    /// For each service that a drained instance waits for, its tasks on new instances and their health.
    /// Other services that are found there start their trials too.
    pub(super) async fn trials(
        &self,
        cluster: &Cluster,
        rollout: &Rollout,
        observation: &mut Observation,
    ) -> Result<BTreeMap<String, BTreeMap<String, bool>>> {
        let Observation { fleet, services, .. } = observation;
        let unproved = |name: &&str| !rollout.progress.proved.contains(*name);
        let drains = rollout.taken.keys().filter_map(|id| fleet.drains.get(id));
        let awaited: BTreeSet<&str> = drains.flat_map(|drain| drain.replicas()).filter(unproved).collect();
        if awaited.is_empty() || rollout.is_going_back() || rollout.ending().is_some() {
            return Ok(BTreeMap::new());
        }
        let new = fleet.members.iter().filter(|member| rollout.role(member) == Role::New);
        let hosts =
            new.filter_map(|member| cluster.hosts.get(&member.id)).filter(|host| host.counted_tasks > 0);
        let hosts: BTreeMap<&str, &Host> = hosts.map(|host| (host.arn.as_str(), host)).collect();

        // Whichever takes fewer calls: by service, two for each hundred tasks, or one for each host.
        let pages = awaited
            .iter()
            .filter_map(|name| services.get(*name))
            .map(|it| 2 * (it.service.desired / 100 + 1));
        let tasks = if (pages.sum::<u32>() as usize) < hosts.len() {
            self.running_tasks(&cluster.name, awaited.iter().map(|name| TasksOf::Service(name))).await?
        } else {
            self.running_tasks(&cluster.name, hosts.keys().map(|arn| TasksOf::Host(arn))).await?
        };
        let on_trial = tasks.iter().filter_map(|it| {
            Some((it.task.service().filter(unproved)?, *hosts.get(it.task.host.as_str())?, it))
        });
        let on_trial: Vec<(&str, &Host, &DescribedTask)> = on_trial.collect();
        self.add_services(&cluster.name, services, on_trial.iter().map(|(name, ..)| *name)).await?;

        let mut trials: BTreeMap<_, _> =
            awaited.iter().map(|name| (name.to_string(), BTreeMap::new())).collect();
        for (name, service) in services.iter().filter(|(_, it)| !it.service.daemon) {
            let tasks: Vec<_> = on_trial.iter().filter(|(of, ..)| of == name).collect();
            if tasks.is_empty() {
                continue;
            }
            // In a balancer that can never be read, no task is known to be healthy.
            let read = |targets: Result<Vec<TargetState>>| {
                Ok(targets.unless(|it| !it.is_transient())?.unwrap_or_default())
            };
            let mut balancers =
                each(service.target_groups.iter().map(async |arn| read(self.target_health(arn).await)))
                    .await?;
            balancers.extend(
                each(
                    service.classic_balancers.iter().map(async |name| read(self.classic_health(name).await)),
                )
                .await?,
            );
            for (_, host, task) in tasks {
                let checked = self.definition(&task.definition).await?.has_health_check;
                let healthy = task.is_healthy(checked, &host.instance.0, &balancers);
                trials.entry(name.clone()).or_default().insert(task.task.arn.clone(), healthy);
            }
        }
        Ok(trials)
    }

    /// The daemons that an old instance runs are those that a new one must. A daemon that is placed
    /// only on another group's instances is thus not waited for.
    pub(super) async fn learn_daemons(
        &self,
        cluster: &Cluster,
        rollout: &mut Rollout,
        observation: &mut Observation,
    ) -> Result<()> {
        if rollout.daemons.is_some() {
            return Ok(());
        }
        let old = observation.fleet.members.iter().filter(|member| rollout.role(member) == Role::Replace);
        let hosts = old
            .filter_map(|member| cluster.hosts.get(&member.id))
            .filter(|host| host.connected && host.counted_tasks > 0);
        let tasks =
            self.running_tasks(&cluster.name, hosts.take(3).map(|host| TasksOf::Host(&host.arn))).await?;
        let running =
            || tasks.iter().filter(|it| it.task.stage == Stage::Running).filter_map(|it| it.task.service());
        self.add_services(&cluster.name, &mut observation.services, running()).await?;
        let daemons =
            running().filter(|name| observation.services.get(*name).is_some_and(|it| it.service.daemon));
        rollout.daemons = Some(daemons.map(str::to_owned).collect());
        Ok(())
    }
}
