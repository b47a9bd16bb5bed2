//! Whether tasks that leave a host can be placed on the others.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Cluster, Host, HostStatus, InstanceId, Port, Room, Service};

/// Why a service's task cannot move.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    NoRoom { service: String, short_of: Shortage },
    Pinned { service: String, min_healthy_percent: u32, max_percent: u32 },
}

/// In the order in which ECS rules hosts out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    Hosts,
    CapacityProvider,
    Constraint,
    DistinctHost,
    Port(u16),
    Interface,
    Gpus { most_free: u32, needed: u32 },
    Cpu { most_free: u32, needed: u32 },
    Memory { most_free: u32, needed: u32 },
}

#[derive(Clone, Debug)]
struct OpenHost<'a> {
    host: &'a Host,
    room: Room,
    placed: BTreeSet<&'a str>,
}

/// The room in a cluster, less what is reserved for tasks that are moving.
#[derive(Clone, Debug)]
pub struct FreeCapacity<'a> {
    cluster: &'a Cluster,
    hosts: Vec<OpenHost<'a>>,
}

impl<'a> FreeCapacity<'a> {
    /// The hosts that take tasks, other than those that are `leaving`.
    pub fn of(cluster: &'a Cluster, leaving: impl Fn(&InstanceId) -> bool) -> FreeCapacity<'a> {
        let takes_tasks =
            |host: &&Host| host.status == HostStatus::Active && host.connected && !leaving(&host.instance);
        let open = |host: &'a Host| OpenHost { host, room: host.room.clone(), placed: BTreeSet::new() };
        FreeCapacity { cluster, hosts: cluster.hosts.values().filter(takes_tasks).map(open).collect() }
    }

    /// Sets room aside for tasks that are already moving. Those that fit nowhere take none.
    pub fn reserve(&mut self, services: impl IntoIterator<Item = &'a str>) {
        for (name, service) in self.largest_first(services) {
            let _ = self.place(name, service);
        }
    }

    /// Takes a host away and places its tasks on the rest. On an error nothing has changed.
    pub fn remove_host(
        &mut self,
        instance: &InstanceId,
        services: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Obstacle> {
        let mut after = self.clone();
        let mut moving: Vec<&str> = services.into_iter().collect();
        if let Some(index) = after.hosts.iter().position(|open| open.host.instance == *instance) {
            moving.extend(after.hosts.swap_remove(index).placed);
        }
        for (name, service) in self.largest_first(moving) {
            if !service.can_move() {
                return Err(Obstacle::pinned(name, service));
            }
            after
                .place(name, service)
                .map_err(|short_of| Obstacle::NoRoom { service: name.into(), short_of })?;
        }
        *self = after;
        Ok(())
    }

    /// Why not even one more task of a service could start.
    pub fn obstacle_to(mut self, name: &'a str) -> Option<Obstacle> {
        let short_of = self.place(name, self.cluster.services.get(name)?).err()?;
        Some(Obstacle::NoRoom { service: name.into(), short_of })
    }

    fn largest_first(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<(&'a str, &'a Service)> {
        let services = &self.cluster.services;
        let mut found: Vec<_> =
            names.into_iter().filter_map(|name| Some((name, services.get(name)?))).collect();
        found.sort_by_key(|(_, service)| std::cmp::Reverse((service.needs.memory, service.needs.cpu)));
        found
    }

    /// Uses the emptiest host, as ECS's spread does. That is the new one, which is not leaving next.
    fn place(&mut self, name: &'a str, service: &Service) -> Result<(), Shortage> {
        let fitting = self.hosts.iter_mut().filter(|open| open.lacks(name, service).is_none());
        let Some(open) = fitting.max_by_key(|open| open.room.memory) else {
            let nearest = self.hosts.iter().filter_map(|open| open.lacks(name, service)).max();
            return Err(nearest.unwrap_or(Shortage::Hosts));
        };
        let needs = &service.needs;
        open.room.cpu -= needs.cpu;
        open.room.memory -= needs.memory;
        open.room.gpus -= needs.gpus;
        open.room.interfaces = open.room.interfaces.map(|free| free - u32::from(needs.interface));
        open.room.ports_taken.extend(&needs.ports);
        open.placed.insert(name);
        Ok(())
    }
}

impl OpenHost<'_> {
    fn lacks(&self, name: &str, service: &Service) -> Option<Shortage> {
        let (room, needs, arn) = (&self.room, &service.needs, &self.host.arn);
        if !service.may_use(self.host) {
            Some(Shortage::CapacityProvider)
        } else if service.eligible.as_ref().is_some_and(|hosts| !hosts.contains(arn)) {
            Some(Shortage::Constraint)
        } else if service
            .occupied
            .as_ref()
            .is_some_and(|hosts| hosts.contains(arn) || self.placed.contains(name))
        {
            Some(Shortage::DistinctHost)
        } else if let Some(port) = needs.ports.iter().find(|port| room.ports_taken.contains(port)) {
            let (Port::Tcp(number) | Port::Udp(number)) = *port;
            Some(Shortage::Port(number))
        } else if needs.interface && room.interfaces == Some(0) {
            Some(Shortage::Interface)
        } else if needs.gpus > room.gpus {
            Some(Shortage::Gpus { most_free: room.gpus, needed: needs.gpus })
        } else if needs.cpu > room.cpu {
            Some(Shortage::Cpu { most_free: room.cpu, needed: needs.cpu })
        } else if needs.memory > room.memory {
            Some(Shortage::Memory { most_free: room.memory, needed: needs.memory })
        } else {
            None
        }
    }
}

impl Obstacle {
    pub fn pinned(name: &str, &Service { min_healthy_percent, max_percent, .. }: &Service) -> Obstacle {
        Obstacle::Pinned { service: name.into(), min_healthy_percent, max_percent }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Obstacle::NoRoom { short_of: Shortage::Constraint, .. } => {
                "Add an instance that meets the service's placement constraints."
            }
            Obstacle::NoRoom { short_of: Shortage::CapacityProvider, .. } => {
                "Add an instance to one of the service's capacity providers."
            }
            Obstacle::NoRoom { .. } => "Add an instance to the cluster, or use a larger instance type.",
            Obstacle::Pinned { .. } => {
                "Raise the service's maximumPercent, or lower its minimumHealthyPercent."
            }
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (service, short_of) = match self {
            Obstacle::NoRoom { service, short_of } => (service, short_of),
            Obstacle::Pinned { service, min_healthy_percent, max_percent } => {
                return write!(
                    f,
                    "the deployment configuration of service {service} (minimum healthy \
                     {min_healthy_percent}%, maximum {max_percent}%) lets no task move"
                );
            }
        };
        write!(f, "there is no room for service {service}: ")?;
        let mut amount = |needed: &u32, most_free: &u32, unit: &str| {
            write!(f, "it needs {needed} {unit}, and the most free on any other instance is {most_free}")
        };
        match short_of {
            Shortage::Gpus { most_free, needed } => amount(needed, most_free, "GPUs"),
            Shortage::Cpu { most_free, needed } => amount(needed, most_free, "CPU units"),
            Shortage::Memory { most_free, needed } => amount(needed, most_free, "MiB of memory"),
            Shortage::Hosts => write!(f, "the cluster has no other active instance"),
            Shortage::CapacityProvider => write!(f, "no other instance belongs to its capacity providers"),
            Shortage::Constraint => write!(f, "no other instance meets its placement constraints"),
            Shortage::DistinctHost => write!(f, "it needs a distinct instance, and all the others run it"),
            Shortage::Port(port) => write!(f, "port {port} is taken on every other instance"),
            Shortage::Interface => write!(f, "no other instance has a free network interface"),
        }
    }
}
