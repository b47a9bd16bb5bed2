//! Why a task cannot move, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Service;
use crate::text::argument;

/// Why a service's task cannot move.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    NoRoom {
        service: String,
        short_of: Shortage,
    },
    Pinned {
        service: String,
        min_healthy_percent: u32,
        max_percent: u32,
    },
    /// Another group's rollout has failed, and has instances in service on which it dies.
    FailedGroup {
        service: String,
        group: String,
    },
}

/// In the order in which ECS rules hosts out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    Hosts,
    FailedImage,
    CapacityProvider,
    Constraint,
    DistinctHost,
    Port(u16),
    Interface,
    Gpus { most_free: u32, needed: u32 },
    Cpu { most_free: u32, needed: u32 },
    Memory { most_free: u32, needed: u32 },
}

impl Obstacle {
    pub fn pinned(name: &str, &Service { min_healthy_percent, max_percent, .. }: &Service) -> Obstacle {
        Obstacle::Pinned { service: name.into(), min_healthy_percent, max_percent }
    }

    pub fn remedy_in_rollout(&self) -> String {
        match self {
            Obstacle::NoRoom { .. } => format!(
                "Set changeover:max-surge above the extra capacity that the group has now, or set changeover:max-unavailable if the service's minimum allows a gap. {}",
                self.remedy()
            ),
            Obstacle::Pinned { .. } => self.remedy().into(),
            Obstacle::FailedGroup { group, .. } => format!(
                "Fix that group's image or retry its rollout, or go back: changeover rollback {}.",
                argument(group)
            ),
        }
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
            Obstacle::FailedGroup { .. } => "Roll that group back.",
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
            Obstacle::FailedGroup { service, group } => {
                return write!(
                    f,
                    "ECS may move service {service} to an instance of group {group}, where it keeps dying"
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
            Shortage::FailedImage => write!(f, "ECS may put it on an instance of the image that failed"),
            Shortage::CapacityProvider => write!(f, "no other instance belongs to its capacity providers"),
            Shortage::Constraint => write!(f, "no other instance meets its placement constraints"),
            Shortage::DistinctHost => write!(f, "it needs a distinct instance, and all the others run it"),
            Shortage::Port(port) => write!(f, "port {port} is taken on every other instance"),
            Shortage::Interface => write!(f, "no other instance has a free network interface"),
        }
    }
}
