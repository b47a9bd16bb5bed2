//! One observation of an ECS cluster: its hosts, its services, and the tasks that have been read.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::{Balancer, BalancerHealth, InstanceId, InstanceType, TargetHealth, Targets, Task, TaskDetails};

/// The attribute that marks a host as about to be replaced.
pub const CORDON: &str = "changeover.cordoned";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostStatus {
    /// Deregistered, or never registered successfully.
    #[default]
    Inactive,
    Registering,
    Draining,
    Active,
}

/// A container instance.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub arn: String,
    pub instance: InstanceId,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub image: Option<String>,
    pub registered_at: Option<Timestamp>,
    pub status: HostStatus,
    /// It rises with each change, so it tells an earlier description from a later one.
    pub version: i64,
    pub capacity_provider: Option<String>,
    pub connected: bool,
    /// One of its agent's health checks has failed, such as that of the container runtime.
    pub impaired: bool,
    /// ECS's counters. They leave out tasks that are shutting down, so they never prove emptiness.
    pub counted_tasks: u32,
    /// Some of its CPU or memory is taken. That too may leave out tasks that have been told to stop.
    pub in_use: bool,
    pub registered: Resources,
    pub room: Room,
    /// With a trunk interface, network interfaces are not what limits its tasks.
    pub trunked: bool,
    /// How many tasks in awsvpc mode it can run in all, where that has been read.
    pub interfaces: Option<u32>,
    pub cordoned: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resources {
    pub cpu: u32,
    pub memory: u32,
    pub gpus: u32,
}

/// What a host has left for more tasks.
#[derive(Clone, Debug, Default)]
pub struct Room {
    pub cpu: u32,
    pub memory: u32,
    pub gpus: u32,
    /// None where no limit is known.
    pub interfaces: Option<u32>,
    pub ports_taken: BTreeSet<Port>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Tcp(u16),
    Udp(u16),
}

/// What one task of a service takes from a host.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub cpu: u32,
    pub memory: u32,
    pub gpus: u32,
    pub interface: bool,
    pub ports: Vec<Port>,
}

/// A task definition, less everything that could be a secret.
#[derive(Clone, Debug, Default)]
pub struct TaskDefinition {
    pub family: String,
    pub needs: Needs,
    pub has_health_check: bool,
    pub member_of: Vec<String>,
    pub stop_timeout: Option<SignedDuration>,
}

/// One part of a service's placement strategy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Zones,
    Instances,
    BinpackCpu,
    BinpackMemory,
}

#[derive(Clone, Debug, Default)]
pub struct Service {
    pub daemon: bool,
    pub desired: u32,
    pub running: u32,
    pub min_healthy_percent: u32,
    pub max_percent: u32,
    pub definition: Option<String>,
    pub member_of: Vec<String>,
    pub distinct_instance: bool,
    /// Up to the first part that cannot be predicted. Each decides between the hosts that those before it rank equal.
    pub placement: Vec<Placement>,
    /// It runs only on their hosts, if it names any.
    pub capacity_providers: Vec<String>,
    pub balancers: Vec<Balancer>,
    /// Pairs of one of those and a target group that blue/green deployments use in its place.
    pub alternates: Vec<(Balancer, Balancer)>,
    /// When the deployment began that is under way.
    pub deploying_since: Option<Timestamp>,

    // These three are read only to see whether its tasks fit elsewhere.
    pub needs: Needs,
    /// The hosts that meet its `memberOf` constraints. None if it has none.
    pub eligible: Option<BTreeSet<String>>,
    /// With `distinctInstance`, the hosts that already run it.
    pub occupied: Option<BTreeSet<String>>,
}

impl Service {
    /// Whether ECS may either start an extra task or stop one first. It rounds the maximum down and
    /// the minimum up.
    pub fn can_move(&self) -> bool {
        let desired = self.desired as usize;
        desired == 0 || self.most_tasks() > desired || self.fewest_healthy() < desired
    }

    pub fn may_use(&self, host: &Host) -> bool {
        let is_own = |name: &String| self.capacity_providers.contains(name);
        self.capacity_providers.is_empty() || host.capacity_provider.as_ref().is_some_and(is_own)
    }

    /// The balancer, and those in which its tasks may be instead.
    pub fn with_alternates<'a>(&'a self, balancer: &'a Balancer) -> impl Iterator<Item = &'a Balancer> {
        let alternates = self.alternates.iter().filter(move |(first, _)| first == balancer);
        [balancer].into_iter().chain(alternates.map(|(_, other)| other))
    }

    pub fn most_tasks(&self) -> usize {
        self.desired as usize * self.max_percent as usize / 100
    }

    pub fn fewest_healthy(&self) -> usize {
        (self.desired as usize * self.min_healthy_percent as usize).div_ceil(100)
    }

    /// Whether it has all its tasks without counting `left_behind` of them.
    pub fn is_whole_without(&self, left_behind: usize) -> bool {
        self.running as usize >= self.desired as usize + left_behind
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub name: String,
    /// Every host of the cluster, in this group or not. A machine that is registered twice is here
    /// as its liveliest registration.
    pub hosts: BTreeMap<InstanceId, Host>,
    /// The name of every service.
    pub service_names: BTreeSet<String>,
    /// The services that matter to this decision.
    pub services: BTreeMap<String, Service>,
    /// The tasks meant to run on those hosts that have been inspected.
    pub tasks: BTreeMap<InstanceId, Vec<Task>>,
    /// The daemon services that old instances run, and new ones therefore must.
    pub daemons: BTreeSet<String>,
    /// For each service whose tasks have been read: those that are meant to run, and where.
    pub service_tasks: BTreeMap<String, Vec<(InstanceId, TaskDetails)>>,
    /// Those of them whose definitions and load balancers have been read too.
    pub health_read: BTreeSet<String>,
    /// By ARN.
    pub definitions: BTreeMap<String, TaskDefinition>,
    /// The services whose needs have been read.
    pub needs_read: BTreeSet<String>,
    /// Once read: the services' tasks that have stopped lately. ECS shows them for an hour at least.
    pub stopped: Option<Vec<TaskDetails>>,
    /// How many stopped tasks were listed to find those.
    pub stopped_listed: usize,
    /// The services whose running tasks have been read, and the hosts of their stopped ones.
    pub lives_read: BTreeSet<String>,
    /// Those of the hosts that have left the cluster.
    pub departed: Vec<Host>,
    /// Another group that has just started drains here, which may not be visible yet.
    pub turn_of: Option<String>,
    /// Another group that found the cluster full, and is still replacing its instances.
    pub reserved_by: Option<String>,
}

impl Cluster {
    /// Whether the hosts that have work are three quarters full, with less than ten hosts' room between them.
    pub fn is_full(&self) -> bool {
        let used = |free: u32, size: u32| 100 - u64::from(free.min(size)) * 100 / u64::from(size.max(1));
        let has_work = |host: &&Host| {
            host.status == HostStatus::Active && host.counted_tasks as usize > self.daemons.len()
        };
        let percent_used =
            |it: &Host| used(it.room.cpu, it.registered.cpu).max(used(it.room.memory, it.registered.memory));
        let (all, free) = self
            .hosts
            .values()
            .filter(has_work)
            .fold((0, 0), |(all, free), it| (all + 100, free + 100 - percent_used(it)));
        free * 4 < all && free < 1000
    }

    /// Whether it is full, and has less than one host's CPU or memory free in all.
    pub fn has_no_host_to_spare(&self) -> bool {
        let active = || self.hosts.values().filter(|host| host.status == HostStatus::Active);
        let is_short = |free: fn(&Host) -> u32, size: fn(&Host) -> u32| {
            active().map(|it| u64::from(free(it))).sum::<u64>() < active().map(size).max().unwrap_or(0).into()
        };
        self.is_full()
            && (is_short(|it| it.room.cpu, |it| it.registered.cpu)
                || is_short(|it| it.room.memory, |it| it.registered.memory))
    }

    /// Whether it has no host to spare, and tasks of several sizes, as far as the services' needs have been read.
    pub fn is_packed(&self) -> bool {
        let replicas = self.services.values().filter(|it| !it.daemon && it.desired > 0);
        self.has_no_host_to_spare()
            && replicas.map(|it| (it.needs.cpu, it.needs.memory)).collect::<BTreeSet<_>>().len() > 1
    }

    /// The names of the replica services among `tasks`, once for each task that has yet to move.
    pub fn to_move<'a>(&'a self, tasks: impl IntoIterator<Item = &'a Task>) -> impl Iterator<Item = &'a str> {
        let names = tasks.into_iter().filter(|task| !task.asked_to_stop).filter_map(Task::service);
        names.filter(|name| self.services.get(*name).is_some_and(|service| !service.daemon))
    }

    /// Whether a replica's task is running, passes its own health check if it has one, and is healthy
    /// in each of its service's balancers. Whatever could not be read counts against it.
    pub fn is_healthy(
        &self,
        instance: &InstanceId,
        details: &TaskDetails,
        health: &BalancerHealth,
        now: Timestamp,
    ) -> bool {
        let TaskDetails { task, definition, healthy, addresses, host_ports, .. } = details;
        let Some(service) = task.service().and_then(|name| self.services.get(name)) else { return false };
        let unchecked = self.definitions.get(definition).is_some_and(|it| !it.has_health_check);
        let on_its_port = |it: &&TargetHealth| {
            host_ports.is_empty() || it.port.is_none_or(|port| host_ports.contains(&port))
        };
        let passes = |targets: &Targets| {
            let by_address = addresses.iter().filter_map(|address| targets.get(address)).flatten();
            let by_port = targets.get(&instance.0).into_iter().flatten().filter(on_its_port);
            by_address.chain(by_port).any(TargetHealth::is_healthy)
        };
        let is_healthy_in = |it: &Balancer| health.get(it).is_some_and(|it| it.as_ref().is_ok_and(passes));
        !service.daemon
            && details.is_running()
            && healthy.unwrap_or(unchecked && (!service.balancers.is_empty() || details.has_lasted(now)))
            && service.balancers.iter().all(|it| service.with_alternates(it).any(is_healthy_in))
    }

    pub fn tasks_of(&self, service: &str) -> &[(InstanceId, TaskDetails)] {
        self.service_tasks.get(service).map_or(&[], Vec::as_slice)
    }

    /// The instance of each healthy task of a service whose health has been read.
    pub fn healthy_on(&self, service: &str, health: &BalancerHealth, now: Timestamp) -> Vec<&InstanceId> {
        let healthy =
            self.tasks_of(service).iter().filter(|(id, task)| self.is_healthy(id, task, health, now));
        healthy.map(|(id, _)| id).collect()
    }

    /// ECS does not report free network interfaces. They are the type's limit, less the host's own
    /// and one for each task in awsvpc mode.
    pub fn note_interfaces(&mut self, types: &BTreeMap<String, InstanceType>, used: &BTreeMap<String, u32>) {
        for host in self.hosts.values_mut().filter(|host| !host.trunked && host.room.interfaces.is_none()) {
            let limit = host.instance_type.as_ref().and_then(|name| types.get(name)?.most_interfaces);
            host.interfaces = limit.map(|limit| limit.saturating_sub(1));
            host.room.interfaces =
                host.interfaces.map(|it| it.saturating_sub(*used.get(&host.arn).unwrap_or(&0)));
        }
    }
}
