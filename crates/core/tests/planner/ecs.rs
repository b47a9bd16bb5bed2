//! A toy ECS cluster on the toy group. It starts a replacement before it stops a task, and its drains
//! go by the real verdict.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::drain::{Claim, Drain, DrainObservation, Registration, Verdict, verdict};
use changeover_core::planner::Observation;
use changeover_core::policy::Policy;
use changeover_core::rollout::Inspection;
use changeover_core::{
    Cluster, Fleet, Host, HostStatus, InstanceId, Needs, Room, Service, Stage, Task, TaskDetails, WayBack,
};

use crate::world::{Flaw, Instance, World};

/// Each task takes one.
pub const SLOTS: usize = 4;

#[derive(Default)]
pub struct Ecs {
    /// Each service's desired count.
    pub services: BTreeMap<String, usize>,
    pub tasks: Vec<TaskDetails>,
    pub drains: BTreeMap<InstanceId, Drain>,
    /// Services that have had a healthy task on an up-to-date instance.
    pub ran_on_new: BTreeSet<String>,
    started: usize,
}

impl Ecs {
    /// Each service has a task on every `period`th instance.
    pub fn new(world: &World, periods: &[usize]) -> Ecs {
        let mut ecs = Ecs::default();
        for (index, period) in periods.iter().enumerate() {
            let name = format!("service-{index}");
            world.instances.iter().step_by(*period).for_each(|it| ecs.start(&name, it, world));
            ecs.services.insert(name, world.instances.len().div_ceil(*period));
        }
        ecs.ran_on_new.clear();
        ecs
    }

    fn start(&mut self, service: &str, on: &Instance, world: &World) {
        self.started += 1;
        let (arn, host, group) =
            (format!("task-{}", self.started), on.member.id.0.clone(), format!("service:{service}"));
        let task = Task { arn, host, group, stage: Stage::Running, ..Task::default() };
        let healthy = on.flaw != Some(Flaw::CrashesTasks);
        self.ran_on_new.extend((healthy && !world.is_outdated(on)).then(|| service.to_owned()));
        self.tasks.push(TaskDetails { task, healthy: Some(healthy), ..TaskDetails::default() });
    }

    pub fn on<'a>(&'a self, id: &'a InstanceId) -> impl Iterator<Item = &'a TaskDetails> {
        self.tasks.iter().filter(|it| it.task.host == id.0)
    }

    pub fn is_active(&self, instance: &Instance) -> bool {
        instance.booted
            && !instance.member.lifecycle.is_leaving()
            && !self.drains.contains_key(&instance.member.id)
    }

    pub fn free_slots(&self, instance: &Instance) -> usize {
        SLOTS - self.on(&instance.member.id).count()
    }

    pub fn healthy(&self, service: &str) -> usize {
        self.tasks.iter().filter(|it| it.task.service() == Some(service) && it.healthy == Some(true)).count()
    }

    /// For each service, a crashing task dies, a missing one starts anywhere, and a spare one stops.
    pub fn schedule(&mut self, world: &World, pick: usize) {
        self.tasks.retain(|it| it.healthy == Some(true));
        for (name, desired) in self.services.clone() {
            let is_own = |it: &TaskDetails| it.task.service() == Some(&name);
            let stays = |it: &TaskDetails| {
                world.instances.iter().any(|on| on.member.id.0 == it.task.host && self.is_active(on))
            };
            if self.tasks.iter().filter(|it| is_own(it) && stays(it)).count() < desired
                && self.healthy(&name) == desired
            {
                let host = world.pick(pick, |it| self.is_active(it) && self.free_slots(it) > 0);
                host.into_iter().for_each(|at| self.start(&name, &world.instances[at], world));
            } else if self.healthy(&name) > desired {
                let own = self.tasks.iter().enumerate().filter(|(_, it)| is_own(it));
                let (at, _) = own.min_by_key(|(_, it)| stays(it)).unwrap();
                self.tasks.remove(at);
            }
        }
    }

    pub fn drain(&mut self, id: &InstanceId, claim: Claim, world: &World) {
        let drain = self.drains.entry(id.clone()).or_insert_with(|| Drain::new("web", id, world.now));
        let registration =
            Registration { arn: id.0.clone(), draining_since: Some(world.now), ..Registration::default() };
        (drain.rollout, drain.registrations) = (Some(claim), vec![registration]);
    }

    /// Makes a pass over each drain.
    pub fn follow_drains(&mut self, world: &World, policy: &Policy) {
        self.drains.retain(|id, _| world.instances.iter().any(|it| it.member.id == *id));
        for (id, drain) in &mut self.drains {
            let stopped = drain.tasks.values().map(|it| Task { stage: Stage::Stopped, ..it.task.clone() });
            let mut tasks: BTreeMap<_, _> = stopped.map(|task| (task.arn.clone(), task)).collect();
            let here = self.tasks.iter().map(|it| it.task.clone()).filter(|task| task.host == id.0);
            tasks.extend(here.map(|task| (task.arn.clone(), task)));
            drain
                .services
                .extend(tasks.values().filter_map(Task::service).map(|name| (name.to_owned(), false)));
            drain.remember(&id.0, &[], tasks.into_values().collect(), world.now);
            drain.note_listing(&BTreeSet::new(), world.now);
            match verdict(drain, &DrainObservation::default(), policy, world.now) {
                Verdict::Hold { why, .. } => drain.note_verdict(Some(why), world.now),
                other => {
                    drain.note_verdict((other != Verdict::Release).then(|| panic!("{other:?}")), world.now)
                }
            }
        }
    }

    pub fn observe(&self, world: &World, seen: &mut Observation) {
        let mut cluster =
            Cluster { service_names: self.services.keys().cloned().collect(), ..Cluster::default() };
        for instance in world.instances.iter().filter(|it| it.booted) {
            let id = &instance.member.id;
            let host = Host {
                arn: id.0.clone(),
                instance: id.clone(),
                status: if self.is_active(instance) { HostStatus::Active } else { HostStatus::Draining },
                connected: true,
                counted_tasks: self.on(id).count() as u32,
                room: Room { memory: self.free_slots(instance) as u32, ..Room::default() },
                ..Host::default()
            };
            cluster.hosts.insert(id.clone(), host);
        }
        for (name, desired) in &self.services {
            let own = || self.tasks.iter().filter(|it| it.task.service() == Some(name));
            let (desired, running, needs) =
                (*desired as u32, own().count() as u32, Needs { memory: 1, ..Needs::default() });
            cluster.services.insert(
                name.clone(),
                Service {
                    desired,
                    running,
                    min_healthy_percent: 100,
                    max_percent: 200,
                    needs,
                    ..Service::default()
                },
            );
        }
        seen.fleet.drains = self.drains.clone();
        seen.fleet.cluster = Some(cluster);
        self.inspect(&Inspection::Health(seen.awaited_services()), &mut seen.fleet);
    }

    /// It shows no stopped task, so only proof can find a flaw.
    pub fn inspect(&self, what: &Inspection, fleet: &mut Fleet) {
        if *what == Inspection::WayBack {
            return fleet.way_back = WayBack::Closed("the toy group has none".into());
        }
        if *what == Inspection::FailedLaunches {
            return fleet.has_failed_launches = Some(false);
        }
        let cluster = fleet.cluster.as_mut().unwrap();
        match what {
            Inspection::Hosts(ids) => {
                cluster.tasks.extend(
                    ids.iter().map(|id| (id.clone(), self.on(id).map(|it| it.task.clone()).collect())),
                );
            }
            Inspection::Tasks(names) | Inspection::Lives(names) | Inspection::Health(names) => {
                for name in names {
                    let own = self.tasks.iter().filter(|it| it.task.service() == Some(name));
                    let own = own.map(|it| (it.task.host.as_str().into(), it.clone()));
                    cluster.service_tasks.insert(name.clone(), own.collect());
                    cluster.lives_read.insert(name.clone());
                    cluster.health_read.insert(name.clone());
                }
            }
            Inspection::Needs(names) => cluster.needs_read.extend(names.clone()),
            Inspection::Stopped => cluster.stopped = Some(Vec::new()),
            other => panic!("{other:?}"),
        }
    }
}
