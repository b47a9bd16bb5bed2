//! The ECS service scheduler.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::host::HostStatus;
use super::task::{Reason, Status, Step, TaskState};
use super::{CORDON, ClusterId, DefinitionId, Due, ECS_REACTION, Fleet, HostId, ServiceId, TaskId};
use crate::scenario::{self, Flaw, Placement};

pub(super) struct Service {
    pub spec: scenario::Service,
    pub arn: String,
    pub deployment: String,
    pub cluster: ClusterId,
    pub definition: DefinitionId,
    /// Tasks whose desired status is RUNNING.
    pub wanted: BTreeSet<TaskId>,
    /// The wanted tasks that are on a DRAINING host.
    pub leaving: BTreeSet<TaskId>,
    pub live: u32,
    pub running: u32,
    pub pending: u32,
    pub healthy: u32,
    /// Tasks that found no host at the last try.
    pub unplaced: u32,
    pub scheduling_due: bool,
    pub lowest_healthy: u32,
    pub moves: u32,
}

impl Service {
    /// A service whose tasks take time to deregister is behind a target group.
    pub fn target_group_arn(&self) -> Option<String> {
        let name = format_args!("targetgroup/{}/{:016x}", self.spec.name, self.cluster.0 + 1);
        (self.spec.deregistration.longest() > 0).then(|| super::arn("elasticloadbalancing", name))
    }

    pub fn add(&mut self, task: TaskId) {
        self.wanted.insert(task);
        self.live += 1;
        self.pending += 1;
    }

    pub fn recount(&mut self, task: TaskId, old: &TaskState, new: &TaskState) {
        let follow = |count: &mut u32, test: fn(&TaskState) -> bool| {
            *count = *count + u32::from(test(new)) - u32::from(test(old));
        };
        follow(&mut self.live, |state| state.status != Status::Stopped);
        follow(&mut self.running, |state| state.is_wanted() && state.status == Status::Running);
        follow(&mut self.pending, |state| state.is_wanted() && state.status == Status::Pending);
        follow(&mut self.healthy, |state| state.healthy);
        self.lowest_healthy = self.lowest_healthy.min(self.healthy);
        if !new.is_wanted() {
            self.wanted.remove(&task);
            self.leaving.remove(&task);
        }
    }

    fn staying(&self) -> u32 {
        (self.wanted.len() - self.leaving.len()) as u32
    }
}

impl Fleet {
    pub(super) fn is_daemon(&self, service: Option<ServiceId>) -> bool {
        service.is_some_and(|service| self.services[service].spec.daemon)
    }

    pub(super) fn wake_service(&mut self, id: ServiceId) {
        let service = &mut self.services[id];
        if !service.spec.daemon && !std::mem::replace(&mut service.scheduling_due, true) {
            self.after(ECS_REACTION, Due::Schedule(id));
        }
    }

    pub(super) fn wake_starved(&mut self, cluster: ClusterId) {
        let replicas = self.clusters[cluster].replicas.iter().copied();
        let starved: Vec<ServiceId> = replicas.filter(|id| self.services[*id].unplaced > 0).collect();
        starved.into_iter().for_each(|service| self.wake_service(service));
    }

    pub(super) fn set_leaving(&mut self, id: TaskId, is_leaving: bool) {
        let task = &self.tasks[id];
        let Some(service) = task.service.filter(|_| task.state.now().is_wanted()) else { return };
        let leaving = &mut self.services[service].leaving;
        if is_leaving {
            leaving.insert(id)
        } else {
            leaving.remove(&id)
        };
        self.wake_service(service);
    }

    pub(super) fn schedule(&mut self, id: ServiceId) {
        let service = &mut self.services[id];
        service.scheduling_due = false;
        let count = service.spec.count.unwrap_or(0);
        let floor = (count * service.spec.min_healthy).div_ceil(100);
        let ceiling = count * service.spec.max_percent / 100;

        for task in service.leaving.clone() {
            let is_held = self.aws.protection_holds_drain && self.tasks[task].protected_until > self.now;
            if !is_held && self.can_spare(id, task, floor) {
                self.stop_task(task, Reason::Drained);
            }
        }
        self.stop_surplus(id, count, floor);

        let service = &self.services[id];
        let missing = count.saturating_sub(service.staying()).min(ceiling.saturating_sub(service.live));
        self.services[id].unplaced = missing - self.place(id, missing);
    }

    fn can_spare(&self, service: ServiceId, task: TaskId, floor: u32) -> bool {
        !self.tasks[task].state.now().healthy || self.services[service].healthy > floor
    }

    /// A host that is set ACTIVE again can leave a service with more tasks than it wants.
    fn stop_surplus(&mut self, id: ServiceId, count: u32, floor: u32) {
        let service = &self.services[id];
        let surplus = service.staying().saturating_sub(count) as usize;
        if surplus == 0 {
            return;
        }
        let staying = service.wanted.difference(&service.leaving).copied();
        let mut tasks: Vec<TaskId> =
            staying.filter(|task| self.tasks[*task].protected_until <= self.now).collect();
        tasks.sort_by_key(|task| (self.tasks[*task].state.now().healthy, Reverse(*task)));
        for task in tasks.into_iter().take(surplus) {
            if self.can_spare(id, task, floor) {
                self.stop_task(task, Reason::Surplus);
            }
        }
    }

    /// Starts up to `wanted` tasks, and returns how many found a host.
    fn place(&mut self, id: ServiceId, wanted: u32) -> u32 {
        if wanted == 0 {
            return 0;
        }
        let open = &self.clusters[self.services[id].cluster].open_hosts;
        let mut best: BinaryHeap<_> = open.iter().filter_map(|host| self.rank(id, *host)).collect();
        for placed in 0..wanted {
            let Some(Reverse((_, _, host))) = best.pop() else { return placed };
            self.start_task(id, host);
            best.extend(self.rank(id, host));
        }
        wanted
    }

    /// How well a host suits the service's next task, if the task fits there at all.
    fn rank(&self, service: ServiceId, id: HostId) -> Option<Reverse<(u32, u32, HostId)>> {
        let host = &self.hosts[id];
        self.accepts(id, service).then(|| match self.services[service].spec.placement {
            Placement::Spread => Reverse((self.tasks_of(service, id), host.live.len() as u32, id)),
            Placement::Binpack => Reverse((host.state.now().free.memory, 0, id)),
        })
    }

    fn tasks_of(&self, service: ServiceId, host: HostId) -> u32 {
        self.hosts[host].live_by_service.get(&service).copied().unwrap_or(0)
    }

    pub(super) fn accepts(&self, host: HostId, id: ServiceId) -> bool {
        let service = &self.services[id];
        let is_alone = service.spec.daemon || service.spec.distinct_instance;
        self.has_room(host, service.definition)
            && !(is_alone && self.tasks_of(id, host) > 0)
            && !(service.spec.avoids_cordon && self.hosts[host].state.now().attributes.contains_key(CORDON))
    }

    pub(super) fn has_room(&self, host: HostId, definition: DefinitionId) -> bool {
        let (state, definition) = (self.hosts[host].state.now(), &self.definitions[definition]);
        state.free.holds(definition.needs) && !definition.port.is_some_and(|port| state.ports.contains(&port))
    }

    fn start_task(&mut self, id: ServiceId, host: HostId) {
        let task = self.add_task(host, self.services[id].definition, Some(id));
        let spec = &self.services[id].spec;
        let flaw = &self.instances[self.hosts[host].instance].flaw;
        let will_crash = matches!(flaw, Some(Flaw::Crashes(name)) if *name == spec.name);
        let start = self.random.draw(spec.start);
        // A daemon has no health check, so RUNNING is all that ECS can say of it.
        let usual = if spec.daemon { start } else { start / 4 };
        let pending = spec.pending.map_or(usual, |pending| self.random.draw(pending));
        self.tasks[task].will_crash = will_crash;
        self.after(pending, Due::Task(task, Step::Run));
        self.after(
            start.max(pending),
            Due::Task(task, if will_crash { Step::Crash } else { Step::PassHealthCheck }),
        );
    }

    pub(super) fn start_daemons(&mut self, host: HostId) {
        let cluster = &self.clusters[self.hosts[host].cluster];
        if !cluster.open_hosts.contains(&host) {
            return;
        }
        for daemon in cluster.daemons.clone() {
            if self.accepts(host, daemon) {
                self.start_task(daemon, host);
            }
        }
    }

    /// A drain stops daemons after the replica tasks. It takes no notice of standalone tasks.
    pub(super) fn stop_daemons(&mut self, id: HostId) {
        let host = &self.hosts[id];
        if host.state.now().status != HostStatus::Draining {
            return;
        }
        let of_services = host.live.iter().copied().filter(|task| self.tasks[*task].service.is_some());
        let (daemons, replicas): (Vec<_>, Vec<_>) =
            of_services.partition(|task| self.is_daemon(self.tasks[*task].service));
        let gone = if self.aws.daemons_stop_early { Status::Deactivating } else { Status::Stopped };
        if replicas.iter().all(|task| self.tasks[*task].state.now().status >= gone) {
            daemons.into_iter().for_each(|task| self.stop_task(task, Reason::Drained));
        }
    }

    /// How many more instances of this size the cluster's unplaced tasks need.
    pub(super) fn instances_short(&self, cluster: ClusterId, cpu: u32, memory: u32) -> u32 {
        let needed = |id: &ServiceId| {
            let Service { spec, unplaced, .. } = &self.services[*id];
            let fitting = (cpu / spec.cpu.max(1)).min(memory / spec.memory.max(1));
            let most = if spec.distinct_instance || spec.host_port.is_some() { 1 } else { u32::MAX };
            if fitting == 0 { 0 } else { unplaced.div_ceil(fitting.min(most)) }
        };
        self.clusters[cluster].replicas.iter().map(needed).max().unwrap_or(0)
    }
}
