//! One observation of an ECS cluster: its hosts, services and tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Balancer, BalancerHealth, InstanceId, InstanceType, TargetHealth, Targets};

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
    pub status: HostStatus,
    pub connected: bool,
    /// ECS's counters. They leave out tasks that are shutting down, so they never prove emptiness.
    pub counted_tasks: u32,
    /// Some of its CPU or memory is taken. Unlike the counters, that includes tasks that are stopping.
    pub in_use: bool,
    pub registered: Resources,
    pub room: Room,
    /// With a trunk interface, network interfaces are not what limits its tasks.
    pub trunked: bool,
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
    pub binpacks: bool,
    pub balancers: Vec<Balancer>,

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
        let desired = u64::from(self.desired);
        desired == 0
            || desired * u64::from(self.max_percent) / 100 > desired
            || (desired * u64::from(self.min_healthy_percent)).div_ceil(100) < desired
    }

    /// Whether it has all its tasks without counting `left_behind` of them.
    pub fn is_whole_without(&self, left_behind: usize) -> bool {
        self.running as usize >= self.desired as usize + left_behind
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Starting,
    Running,
    ShuttingDown,
    /// Its containers have exited, and ECS is tidying up.
    Deprovisioning,
    Stopped,
    /// Listed, but ECS has not described it.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub arn: String,
    pub host: String,
    pub family: String,
    pub group: String,
    pub stage: Stage,
    /// Its desired status is STOPPED. It may still be serving.
    pub asked_to_stop: bool,
}

impl Task {
    pub fn service(&self) -> Option<&str> {
        self.group.strip_prefix("service:")
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id: String = self.arn.rsplit('/').next().unwrap_or(&self.arn).chars().take(8).collect();
        match self.service() {
            Some(service) => write!(f, "task {id} of service {service}"),
            None if self.stage == Stage::Unknown => write!(f, "task {id}"),
            None => write!(f, "standalone task {id} of family {}", self.family),
        }
    }
}

/// A task, with what is not stored of it.
#[derive(Clone, Debug, Default)]
pub struct TaskDetails {
    pub task: Task,
    pub definition: String,
    /// None where it has no health check, or that has not answered yet.
    pub healthy: Option<bool>,
    pub addresses: Vec<String>,
    pub host_ports: Vec<i32>,
    /// Its own sizes, which a run's overrides may have changed.
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
    pub created: Option<Timestamp>,
    pub started: Option<Timestamp>,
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
    /// For each service that awaits proof: its tasks on new instances.
    pub new_tasks: BTreeMap<String, Vec<(InstanceId, TaskDetails)>>,
    /// The definitions of those tasks, by ARN.
    pub definitions: BTreeMap<String, TaskDefinition>,
    /// Another group that has just started drains here, which may not be visible yet.
    pub turn_of: Option<String>,
}

impl Cluster {
    /// The names of the replica services among `tasks`, once for each task that has yet to move.
    pub fn to_move<'a>(&'a self, tasks: impl IntoIterator<Item = &'a Task>) -> impl Iterator<Item = &'a str> {
        let names = tasks.into_iter().filter(|task| !task.asked_to_stop).filter_map(Task::service);
        names.filter(|name| self.services.get(*name).is_some_and(|service| !service.daemon))
    }

    /// Whether a replica's task is running, passes its own health check if it has one, and is healthy
    /// in each of its service's balancers. Whatever could not be read counts against it.
    pub fn is_healthy(&self, instance: &InstanceId, details: &TaskDetails, health: &BalancerHealth) -> bool {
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
        !service.daemon
            && task.stage == Stage::Running
            && !task.asked_to_stop
            && healthy.unwrap_or(unchecked)
            && service
                .balancers
                .iter()
                .all(|it| health.get(it).is_some_and(|it| it.as_ref().is_ok_and(passes)))
    }

    /// ECS does not report free network interfaces. They are the type's limit, less the host's own
    /// and one for each task in awsvpc mode.
    pub fn note_interfaces(&mut self, types: &BTreeMap<String, InstanceType>, used: &BTreeMap<String, u32>) {
        for host in self.hosts.values_mut().filter(|host| !host.trunked && host.room.interfaces.is_none()) {
            let limit = host.instance_type.as_ref().and_then(|name| types.get(name)?.most_interfaces);
            host.room.interfaces = limit.map(|it| it.saturating_sub(1 + used.get(&host.arn).unwrap_or(&0)));
        }
    }
}
