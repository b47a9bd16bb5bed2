//! Finding an instance in ECS, closing it to new tasks, and reading those that are on it.

use aws_sdk_ecs::types::{ContainerInstanceStatus, DesiredStatus};
use changeover_core::cluster::HostStatus;
use changeover_core::drain::{Drain, Kind, Registration, Sight};
use changeover_core::time::{DOUBT, STALE, passed, seconds};
use changeover_core::watch::Watch;

use super::pass::Pass;
use crate::aws::ecs::{Located, TasksOf};
use crate::aws::services::Services;
use crate::{Engine, Error, Result};

impl Engine {
    /// Describes the remembered tasks again. It takes one call, and is enough to prove "hold".
    pub(super) async fn refresh_tasks(&self, drain: &mut Drain) -> Result<()> {
        for registration in drain.registrations.clone() {
            let here = drain.tasks.values().filter(|known| known.task.host == registration.arn);
            let arns: Vec<String> = here.map(|known| known.task.arn.clone()).collect();
            self.describe_into(drain, &registration, &arns).await?;
        }
        Ok(())
    }

    async fn describe_into(
        &self,
        drain: &mut Drain,
        registration: &Registration,
        arns: &[String],
    ) -> Result<()> {
        let described = self.describe_tasks(&registration.cluster, arns).await?;
        drain.remember(
            &registration.arn,
            arns,
            described.into_iter().map(|it| it.task).collect(),
            self.now(),
        );
        Ok(())
    }
}

impl Pass<'_> {
    pub async fn look(&mut self) -> Result<Sight> {
        let (engine, began) = (self.engine, self.engine.now());
        let mut sight = Sight::default();
        if self.drain.hook.is_some() {
            let machine =
                engine.machines(std::slice::from_ref(&self.drain.instance)).await?.into_values().next();
            sight.launched = machine.as_ref().and_then(|machine| machine.facts.launched);
            sight.dead = machine.is_some_and(|machine| machine.is_dead());
            if sight.dead {
                return Ok(sight);
            }
        }
        let known: Vec<String> = self.drain.tasks.keys().cloned().collect();
        if !self.refreshed {
            engine.refresh_tasks(&mut self.drain).await?;
        }
        // While a young drain is held by a task that we know, listing could only say the same.
        let held = self.drain.tasks_of(&[Kind::Replica], &self.policy).next().is_some();
        let routine = self.drain.hook.is_some() && self.drain.spot_notice.is_none() && !self.drain.forced;
        let brief = held
            && routine
            && self.drain.last_look.is_some()
            && !passed(self.drain.began, seconds(300), began);
        if !brief {
            sight.no_clusters = self.discover().await?;
        }
        self.close().await?;
        if !brief {
            self.list_tasks(&known).await?;
            self.drain.first_look.get_or_insert(began);
            self.drain.last_look = Some(began);
        }
        self.sort_services(&mut sight).await?;
        sight.nowhere_to_go = Box::pin(self.nowhere_to_go()).await?;
        Ok(sight)
    }

    /// Adds the machine's registrations to the record. Returns true if the account has no cluster.
    pub async fn discover(&mut self) -> Result<bool> {
        let engine = self.engine;
        let hint = match (self.drain.registrations.first(), &self.policy.cluster) {
            (Some(known), _) => Some(known.cluster.clone()),
            (None, Some(named)) => Some(named.clone()),
            (None, None) => {
                engine.load::<Watch>(&self.group.name).await?.value.and_then(|watch| watch.cluster)
            }
        };
        let Located::In(found) =
            engine.locate(std::slice::from_ref(&self.drain.instance), hint.as_deref()).await?
        else {
            return Ok(true);
        };
        for (cluster, arns) in found {
            for arn in arns {
                if self.drain.registrations.iter().all(|known| known.arn != arn) {
                    let cluster = cluster.clone();
                    self.drain.registrations.push(Registration {
                        cluster,
                        arn,
                        ours: false,
                        closed: None,
                        disconnected: None,
                    });
                }
            }
        }
        Ok(false)
    }

    /// Sets each registration to DRAINING, and notes whether its agent is connected.
    async fn close(&mut self) -> Result<()> {
        let engine = self.engine;
        for index in 0..self.drain.registrations.len() {
            let Registration { cluster, arn, closed, .. } = self.drain.registrations[index].clone();
            let arns = std::slice::from_ref(&arn);
            let host = engine.describe_hosts(&cluster, arns).await?.pop();
            let now = engine.now();
            if host.is_none()
                && !engine
                    .host_arns_of(&cluster, std::slice::from_ref(&self.drain.instance))
                    .await?
                    .is_empty()
            {
                // Listed but not described: the read is stale, or it has been replaced by another.
                if closed.is_none() && !passed(self.drain.began, DOUBT, now) {
                    return Err(Error::reply("DescribeContainerInstances", format!("{arn} is missing")));
                }
            }
            let registration = &mut self.drain.registrations[index];
            let connected = host.as_ref().is_some_and(|host| host.connected);
            registration.disconnected =
                if connected { None } else { registration.disconnected.or(Some(now)) };
            match host.map_or(HostStatus::Inactive, |host| host.status) {
                HostStatus::Registering => registration.closed = None,
                HostStatus::Draining | HostStatus::Inactive => registration.closed = closed.or(Some(now)),
                HostStatus::Active if closed.is_some_and(|at| !passed(at, STALE, now)) => {}
                HostStatus::Active if closed.is_some() && self.drain.is_only_by_hand() => {
                    // Whoever set it ACTIVE again has ended the maintenance.
                    engine.forget(&mut self.slot).await?;
                    return Err(Error::Conflict(format!("drain {}", self.drain.instance)));
                }
                HostStatus::Active => {
                    let registration = &mut self.drain.registrations[index];
                    (registration.ours, registration.closed) = (true, None);
                    self.save().await?;
                    engine.set_host_state(&cluster, arns, ContainerInstanceStatus::Draining).await?;
                    self.drain.registrations[index].closed = Some(engine.now());
                    tracing::info!(cluster, "set to DRAINING");
                }
            }
        }
        Ok(())
    }

    /// Adds the tasks other than those `known`, which have just been described.
    async fn list_tasks(&mut self, known: &[String]) -> Result<()> {
        for registration in self.drain.registrations.clone() {
            let mut arns = Vec::new();
            // A task that was asked to stop is listed only under STOPPED, although it may still be
            // serving. In this order, one that changes in between is not missed.
            for desired in [DesiredStatus::Running, DesiredStatus::Stopped] {
                arns.extend(
                    self.engine
                        .task_arns(&registration.cluster, TasksOf::Host(&registration.arn), desired)
                        .await?,
                );
            }
            arns.sort();
            arns.dedup();
            arns.retain(|arn| !known.contains(arn) && !self.drain.has_stopped(arn));
            self.engine.describe_into(&mut self.drain, &registration, &arns).await?;
        }
        Ok(())
    }

    /// Learns which services are daemons and, behind a dead agent, which are whole again.
    async fn sort_services(&mut self, sight: &mut Sight) -> Result<()> {
        for registration in self.drain.registrations.clone() {
            let tasks = self
                .drain
                .tasks
                .values()
                .map(|known| &known.task)
                .filter(|task| task.host == registration.arn);
            let here: Vec<String> = tasks.filter_map(|task| task.service()).map(str::to_owned).collect();
            let wanted = here.iter().filter(|name| {
                registration.disconnected.is_some() || !self.drain.services.contains_key(*name)
            });
            let mut services = Services::new();
            self.engine
                .add_services(&registration.cluster, &mut services, wanted.map(String::as_str))
                .await?;
            for (name, described) in services {
                self.drain.services.insert(name.clone(), described.service.daemon);
                if described.service.is_whole_without(here.iter().filter(|it| **it == name).count()) {
                    sight.replaced.insert(name);
                }
            }
        }
        Ok(())
    }
}
