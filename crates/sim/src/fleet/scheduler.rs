//! The ECS service scheduler.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use jiff::Timestamp;

use super::group::MAX_ZONES;
use super::history::History;
use super::host::HostStatus;
use super::task::{Reason, Status, TaskState};
use super::{CORDON, ClusterId, DefinitionId, Due, ECS_REACTION, Fleet, GroupId, HostId, ServiceId, TaskId};
use crate::scenario::{self, Placement};
use crate::time::Moment;

pub(super) struct Service {
    pub spec: scenario::Service,
    pub arn: String,
    pub deployment: String,
    pub deployed: Timestamp,
    pub cluster: ClusterId,
    pub definition: DefinitionId,
    /// The revision that the circuit breaker will return to.
    pub rolling_back_to: Option<DefinitionId>,
    pub outage_ends: Moment,
    /// In that outage its tasks never reach RUNNING.
    pub fails_at_start: bool,
    /// Tasks in a row that have not reached RUNNING, and when ECS will try again.
    pub failed_starts: u32,
    pub next_start: Moment,
    /// The only group whose instances may run it.
    pub provider: Option<GroupId>,
    /// Tasks whose desired status is RUNNING.
    pub wanted: BTreeSet<TaskId>,
    /// The wanted tasks that are on a DRAINING host, or of another revision.
    pub leaving: BTreeSet<TaskId>,
    pub live: u32,
    pub running: u32,
    pub pending: u32,
    pub healthy: u32,
    /// Tasks that found no host at the last try.
    pub unplaced: u32,
    pub scheduling_due: bool,
    pub lowest_healthy: u32,
    pub healthy_before: History<u32>,
    /// Its running and pending tasks.
    pub counts_before: History<(u32, u32)>,
    /// Healthy tasks short of the count, times milliseconds, up to a moment.
    pub lost: (u64, Moment),
    /// When it was last short of them.
    pub short_until: Moment,
    pub moves: u32,
}

impl Service {
    /// A service whose tasks take time to deregister is behind a target group, or a blue/green pair.
    pub fn target_group_arns(&self) -> Vec<String> {
        let arn = |suffix: &str| {
            let name = format_args!("targetgroup/{}{suffix}/{:016x}", self.spec.name, self.cluster.0 + 1);
            super::arn("elasticloadbalancing", name)
        };
        match self.spec.deregistration.longest() {
            0 => Vec::new(),
            _ if self.spec.alternate_target_group => vec![arn(""), arn("-alternate")],
            _ => vec![arn("")],
        }
    }

    /// The one that holds its tasks.
    pub fn target_group_arn(&self) -> Option<String> {
        self.target_group_arns().pop()
    }

    pub fn add(&mut self, task: TaskId, now: Moment) {
        self.wanted.insert(task);
        self.live += 1;
        self.pending += 1;
        self.counts_before.set(now, (self.running, self.pending));
    }

    pub fn lost_until(&self, now: Moment) -> u64 {
        let (short, (lost, until)) = (self.spec.count.unwrap_or(0).saturating_sub(self.healthy), self.lost);
        lost + u64::from(short) * now.since(until)
    }

    /// None while it is short of healthy tasks.
    pub fn last_short(&self) -> Option<Moment> {
        (self.healthy >= self.spec.count.unwrap_or(0)).then_some(self.short_until)
    }

    pub fn recount(&mut self, task: TaskId, old: &TaskState, new: &TaskState, now: Moment) {
        self.short_until = self.last_short().unwrap_or(now);
        self.lost = (self.lost_until(now), now);
        let follow = |count: &mut u32, test: fn(&TaskState) -> bool| {
            *count = *count + u32::from(test(new)) - u32::from(test(old));
        };
        follow(&mut self.live, |state| state.status != Status::Stopped);
        follow(&mut self.running, |state| state.is_wanted() && state.status == Status::Running);
        follow(&mut self.pending, |state| state.is_wanted() && state.status == Status::Pending);
        follow(&mut self.healthy, |state| state.healthy);
        self.lowest_healthy = self.lowest_healthy.min(self.healthy);
        self.counts_before.set(now, (self.running, self.pending));
        if old.healthy != new.healthy {
            *self.healthy_before.change(now) = self.healthy;
        }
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

    pub(super) fn set_leaving(&mut self, id: TaskId, is_draining: bool) {
        let task = &self.tasks[id];
        let Some(service) = task.service.filter(|_| task.state.now().is_wanted()) else { return };
        let is_leaving = is_draining || task.definition != self.services[service].definition;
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
        // ECS drains a task set by the default percentages, whatever its service says.
        let spec = &service.spec;
        let (least, most) = if spec.code_deploy { (100, 200) } else { (spec.min_healthy, spec.max_percent) };
        let (floor, ceiling) = ((count * least).div_ceil(100), count * most / 100);

        for task in service.leaving.clone() {
            let is_held = self.aws.protection_holds_drain && self.tasks[task].protected_until > self.now;
            if !is_held && self.can_spare(id, task, floor) {
                let is_drained = self.hosts[self.tasks[task].host].state.now().status == HostStatus::Draining;
                self.stop_task(task, if is_drained { Reason::Drained } else { Reason::Superseded });
            }
        }
        self.stop_surplus(id, count, floor);

        let service = &self.services[id];
        if service.next_start > self.now {
            return;
        }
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
        if self.services[id].spec.placement == Placement::Zone {
            return (0..wanted).take_while(|_| self.place_by_zone(id)).count() as u32;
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

    /// ECS's default: the zone with the fewest of the service's tasks, and any host there.
    fn place_by_zone(&mut self, id: ServiceId) -> bool {
        let (service, mut tasks) = (&self.services[id], [0; MAX_ZONES]);
        let zone = |host: &HostId| self.instances[self.hosts[*host].instance].zone;
        service
            .wanted
            .difference(&service.leaving)
            .for_each(|task| tasks[zone(&self.tasks[*task].host)] += 1);
        let mut hosts = Vec::from_iter(self.clusters[service.cluster].open_hosts.iter().copied());
        hosts.retain(|host| self.accepts(*host, id));
        let fewest = hosts.iter().map(|host| tasks[zone(host)]).min();
        hosts.retain(|host| Some(tasks[zone(host)]) == fewest);
        self.random.0.choice(hosts).map(|host| self.start_task(id, host)).is_some()
    }

    /// How well a host suits the service's next task, if the task fits there at all.
    fn rank(&self, service: ServiceId, id: HostId) -> Option<Reverse<(u32, u32, HostId)>> {
        let host = &self.hosts[id];
        self.accepts(id, service).then(|| match self.services[service].spec.placement {
            Placement::Binpack => Reverse((host.state.now().free.memory, 0, id)),
            _ => Reverse((self.tasks_of(service, id), host.live.len() as u32, id)),
        })
    }

    fn tasks_of(&self, service: ServiceId, host: HostId) -> u32 {
        self.hosts[host].live_by_service.get(&service).copied().unwrap_or(0)
    }

    pub(super) fn accepts(&self, host: HostId, id: ServiceId) -> bool {
        let service = &self.services[id];
        let is_alone = service.spec.daemon || service.spec.distinct_instance;
        self.has_room(host, service.definition)
            && service
                .provider
                .is_none_or(|group| self.instances[self.hosts[host].instance].group == Some(group))
            && !(is_alone && self.tasks_of(id, host) > 0)
            && !(service.spec.avoids_cordon && self.hosts[host].state.now().attributes.contains_key(CORDON))
    }

    pub(super) fn has_room(&self, host: HostId, definition: DefinitionId) -> bool {
        let (state, definition) = (self.hosts[host].state.now(), &self.definitions[definition]);
        state.free.holds(definition.needs) && !definition.port.is_some_and(|port| state.ports.contains(&port))
    }

    fn start_task(&mut self, id: ServiceId, host: HostId) {
        let task = self.add_task(host, self.services[id].definition, Some(id));
        self.plan_life(id, task);
    }

    pub(super) fn start_daemons(&mut self, host: HostId) {
        let cluster = &self.clusters[self.hosts[host].cluster];
        if !cluster.open_hosts.contains(&host) || self.hosts[host].daemons_from > self.now {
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

    /// How many more of a group's instances the unplaced tasks need that may run on them.
    pub(super) fn instances_short(&self, group: GroupId, cluster: ClusterId, cpu: u32, memory: u32) -> u32 {
        let needed = |id: &ServiceId| {
            let Service { spec, unplaced, provider, .. } = &self.services[*id];
            let fitting =
                (cpu / spec.cpu.max(1)).min(memory / spec.memory_reservation.unwrap_or(spec.memory).max(1));
            let most = if spec.distinct_instance || spec.host_port.is_some() { 1 } else { u32::MAX };
            if fitting == 0 || provider.is_some_and(|own| own != group) {
                0
            } else {
                unplaced.div_ceil(fitting.min(most))
            }
        };
        self.clusters[cluster].replicas.iter().map(needed).max().unwrap_or(0)
    }
}
