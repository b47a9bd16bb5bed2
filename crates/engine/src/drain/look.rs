//! Finding an instance in ECS, closing it to new tasks, and reading those that are on it.
//!
//! All drains share ECS's 20 reads a second, so a look reads only as much as could change the verdict.
//! One call proves "hold". Only a recent listing can prove "release".

use std::collections::BTreeSet;

use aws_sdk_ecs::types::{ContainerInstanceStatus, DesiredStatus};
use changeover_core::cluster::{HostStatus, Task};
use changeover_core::drain::{Drain, Registration, Sight};
use changeover_core::time::{STALE, passed, seconds};
use changeover_core::watch::Watch;
use jiff::{SignedDuration, Timestamp};

use super::pass::{Occasion, Pass};
use crate::aws::ecs::{Located, TasksOf};
use crate::aws::services::Services;
use crate::{Engine, Error, Result};

/// How long a listing serves while a known task holds the instance anyway.
const LISTING_WHILE_HELD: SignedDuration = seconds(170);
/// How long it serves otherwise. This spares a further one once the daemons have stopped.
const LISTING_FOR_RELEASE: SignedDuration = seconds(30);

/// What ECS said of some tasks on one host.
#[derive(Clone)]
pub(super) struct Reading {
    host: String,
    asked: Vec<String>,
    pub described: Vec<Task>,
}

impl Reading {
    pub fn enter(self, drain: &mut Drain, now: Timestamp) {
        drain.remember(&self.host, &self.asked, self.described, now);
    }
}

impl Engine {
    /// Describes the remembered tasks again.
    pub(super) async fn read_tasks(&self, drain: &Drain) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        for registration in &drain.registrations {
            let here = drain.tasks.values().filter(|known| known.task.host == registration.arn);
            readings.push(self.read(registration, here.map(|known| known.task.arn.clone()).collect()).await?);
        }
        Ok(readings)
    }

    async fn read(&self, registration: &Registration, asked: Vec<String>) -> Result<Reading> {
        let described = self.describe_tasks(&registration.cluster, &asked).await?;
        let described = described.into_iter().map(|it| it.task).collect();
        Ok(Reading { host: registration.arn.clone(), asked, described })
    }
}

impl Pass<'_> {
    pub async fn look(&mut self) -> Result<Sight> {
        let (engine, began) = (self.engine, self.engine.now());
        let mut sight = Sight::default();
        if self.occasion != Occasion::TaskStopped {
            self.look_at_machine(&mut sight).await;
            if sight.dead {
                return Ok(sight);
            }
            for reading in engine.read_tasks(&self.drain).await? {
                reading.enter(&mut self.drain, engine.now());
            }
        }
        let drain = &self.drain;
        let listed_within = |span| drain.last_look.is_some_and(|at| !passed(at, span, began));
        // Without a hook, a rollout may be waiting for the list to settle.
        let held = drain.has_live_work(&self.policy)
            && listed_within(LISTING_WHILE_HELD)
            && (drain.hook.is_some() || drain.is_settled());
        // A machine that was in no cluster may have joined one since, and is open to tasks.
        let joined = !drain.registrations.is_empty();
        let listed = held || (joined && drain.is_settled() && listed_within(LISTING_FOR_RELEASE));
        let quiet = drain.is_closed() && drain.registrations.iter().all(|it| it.disconnected.is_none());
        if !(held && quiet && self.occasion != Occasion::Timer) {
            if !listed {
                self.discover(&mut sight).await?;
            }
            let present = self.close(&mut sight).await?;
            let reopened = self.drain.settled.is_none() && !held;
            let missing = self.drain.tasks.values().any(|known| known.missing.is_some());
            if !listed || reopened || missing || self.drain.may_lack_a_task(&sight) {
                let arns = self.list_tasks(&present).await?;
                self.drain.note_listing(&arns, began);
            }
        }
        self.sort_services(&mut sight).await?;
        sight.nowhere_to_go = Box::pin(self.nowhere_to_go()).await?;
        Ok(sight)
    }

    /// A machine that EC2 cannot describe is taken to be running, so its drain goes on.
    async fn look_at_machine(&self, sight: &mut Sight) {
        if self.drain.hook.is_none() {
            return;
        }
        let found = self.engine.machines(std::slice::from_ref(&self.drain.instance)).await;
        let machines = found.inspect_err(|error| tracing::warn!(%error)).unwrap_or_default();
        if let Some(machine) = machines.values().next() {
            (sight.launched, sight.dead) = (machine.facts.launched, machine.is_dead());
        }
    }

    /// Adds the machine's registrations to the record.
    pub async fn discover(&mut self, sight: &mut Sight) -> Result<()> {
        let (engine, known) = (self.engine, &self.drain.registrations);
        let hint = match &self.policy.cluster {
            // An agent that is away from one cluster may have joined another, so then all are searched.
            _ if !known.is_empty() => {
                known.iter().find(|it| it.disconnected.is_none()).map(|it| it.cluster.clone())
            }
            Some(named) => Some(named.clone()),
            None => engine.load::<Watch>(&self.group.name).await?.value.and_then(|watch| watch.cluster),
        };
        let located = engine.locate(std::slice::from_ref(&self.drain.instance), hint.as_deref()).await?;
        (sight.group_uses_ecs, sight.no_clusters) = (hint.is_some(), matches!(located, Located::NoClusters));
        for (cluster, arns) in located.registrations() {
            for arn in arns {
                if self.drain.registrations.iter().all(|known| known.arn != arn) {
                    self.drain.registrations.push(Registration {
                        cluster: cluster.clone(),
                        arn,
                        ours: false,
                        closed: None,
                        disconnected: None,
                    });
                }
            }
        }
        Ok(())
    }

    /// Sets each registration to DRAINING, and notes whether its agent is connected. Returns those
    /// that ECS still knows.
    async fn close(&mut self, sight: &mut Sight) -> Result<Vec<Registration>> {
        let engine = self.engine;
        let mut present = Vec::new();
        for index in 0..self.drain.registrations.len() {
            let before = self.drain.registrations[index].clone();
            let Registration { cluster, arn, closed, ours, .. } = &before;
            let found = engine.describe_host(cluster, arn).await?;
            match &found {
                Some(_) => present.push(before.clone()),
                None => self.confirm_gone(&before).await?,
            }
            let (now, registration) = (engine.now(), &mut self.drain.registrations[index]);
            registration.disconnected = match found.as_ref().filter(|found| found.host.connected) {
                Some(found) => {
                    sight.counted += found.host.counted_tasks as usize;
                    sight.in_use |= found.in_use;
                    None
                }
                None => registration.disconnected.or(Some(now)),
            };
            match found.map_or(HostStatus::Inactive, |found| found.host.status) {
                HostStatus::Registering => (registration.closed, self.drain.settled) = (None, None),
                // If we have just put it back, this read may be from before that.
                HostStatus::Draining if *ours && closed.is_none() => self.set_draining(index).await?,
                HostStatus::Draining | HostStatus::Inactive => registration.closed = closed.or(Some(now)),
                HostStatus::Active if closed.is_some_and(|at| !passed(at, STALE, now)) => {}
                HostStatus::Active if closed.is_some() && self.drain.is_only_by_hand() => {
                    // Whoever set it ACTIVE again has ended the maintenance.
                    engine.forget(&mut self.slot).await?;
                    return Err(Error::Conflict(format!("drain {}", self.drain.instance)));
                }
                HostStatus::Active => self.set_draining(index).await?,
            }
        }
        Ok(present)
    }

    async fn set_draining(&mut self, index: usize) -> Result<()> {
        let registration = &mut self.drain.registrations[index];
        (registration.ours, registration.closed, self.drain.settled) = (true, None, None);
        let (cluster, arns) = (registration.cluster.clone(), [registration.arn.clone()]);
        self.save().await?;
        self.engine.set_host_state(&cluster, &arns, ContainerInstanceStatus::Draining).await?;
        self.drain.registrations[index].closed = Some(self.engine.now());
        tracing::info!(cluster, "set to DRAINING");
        Ok(())
    }

    /// A registration that is not described is gone only if it is not listed either, and is not new.
    async fn confirm_gone(&self, registration: &Registration) -> Result<()> {
        let Registration { cluster, arn, closed, .. } = registration;
        let new = closed.is_none() && !passed(self.drain.began, seconds(60), self.engine.now());
        let instance = std::slice::from_ref(&self.drain.instance);
        if new || self.engine.host_arns_of(cluster, instance).await?.contains(arn) {
            return Err(Error::reply("DescribeContainerInstances", format!("{arn} is missing")));
        }
        Ok(())
    }

    /// Returns every task listed, and describes those that are new to the record.
    async fn list_tasks(&mut self, registrations: &[Registration]) -> Result<BTreeSet<String>> {
        // A task that was asked to stop is listed only under STOPPED, although it may still be serving.
        // In this order, one that changes in between is not missed. The first listing can do without
        // them, since nothing is released before a second.
        let lists = [DesiredStatus::Running, DesiredStatus::Stopped];
        let lists = if self.drain.first_look.is_none() { &lists[..1] } else { &lists[..] };
        let mut listed = BTreeSet::new();
        for registration in registrations {
            let mut arns = BTreeSet::new();
            for desired in lists {
                let host = TasksOf::Host(&registration.arn);
                arns.extend(self.engine.task_arns(&registration.cluster, host, desired.clone()).await?);
            }
            let new = arns
                .iter()
                .filter(|arn| !self.drain.tasks.contains_key(*arn) && !self.drain.has_stopped(arn));
            let reading = self.engine.read(registration, new.cloned().collect()).await?;
            reading.enter(&mut self.drain, self.engine.now());
            listed.append(&mut arns);
        }
        Ok(listed)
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
