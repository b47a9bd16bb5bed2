//! One observation of an ECS cluster: its hosts, services and tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::InstanceId;

/// The attribute that marks a host as about to be replaced.
pub const CORDON: &str = "changeover.cordoned";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostStatus {
    /// Deregistered, or never registered successfully.
    Inactive,
    Registering,
    Draining,
    Active,
}

/// A container instance.
#[derive(Clone, Debug)]
pub struct Host {
    pub arn: String,
    pub instance: InstanceId,
    pub instance_type: Option<String>,
    pub status: HostStatus,
    pub connected: bool,
    /// ECS's counters. They leave out tasks that are shutting down, so they never prove emptiness.
    pub counted_tasks: u32,
    pub room: Room,
    /// With a trunk interface, network interfaces are not what limits its tasks.
    pub trunked: bool,
    pub cordoned: bool,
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

#[derive(Clone, Debug, Default)]
pub struct Service {
    pub daemon: bool,
    pub desired: u32,
    pub running: u32,
    pub min_healthy_percent: u32,
    pub max_percent: u32,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Starting,
    Running,
    ShuttingDown,
    /// Its containers have exited, and ECS is tidying up.
    Deprovisioning,
    Stopped,
    /// Listed, but ECS has not described it.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// For each service that awaits proof: its tasks on new instances, and whether each is healthy.
    pub trials: BTreeMap<String, BTreeMap<String, bool>>,
    /// Another group that has just started drains here, which may not be visible yet.
    pub turn_of: Option<String>,
}

impl Cluster {
    /// The names of the replica services among `tasks`, once for each task that has yet to move.
    pub fn movers<'a>(&'a self, tasks: impl IntoIterator<Item = &'a Task>) -> impl Iterator<Item = &'a str> {
        let names = tasks.into_iter().filter(|task| !task.asked_to_stop).filter_map(Task::service);
        names.filter(|name| self.services.get(*name).is_some_and(|service| !service.daemon))
    }
}
