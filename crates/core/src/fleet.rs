//! One observation of a group and its instances.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::Cluster;
use crate::drain::Drain;
use crate::launch::{Origin, Target};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct InstanceId(pub String);

impl From<&str> for InstanceId {
    fn from(id: &str) -> InstanceId {
        InstanceId(id.to_owned())
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A group's three sizes, in capacity units. Without weights a unit is an instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    pub min: u32,
    pub desired: u32,
    pub max: u32,
}

/// Auto Scaling's lifecycle states, by what they mean for capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Launching,
    InService,
    Standby,
    /// Terminating, and not yet in a hook: its load balancers are draining.
    Terminating,
    /// Held by a termination hook.
    Hooked,
    /// Still listed, but past every hook, detached or retained.
    Gone,
    Warm,
    /// In the warm pool and held by a hook, which may be a launch hook or a termination hook.
    WarmHooked,
}

impl Phase {
    /// Whether Auto Scaling counts the instance towards the desired capacity.
    pub fn is_capacity(self) -> bool {
        matches!(self, Phase::Launching | Phase::InService)
    }

    pub fn is_leaving(self) -> bool {
        matches!(self, Phase::Terminating | Phase::Hooked)
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: InstanceId,
    pub zone: String,
    pub weight: u32,
    pub phase: Phase,
    /// Auto Scaling's own health status.
    pub healthy: bool,
    pub protected: bool,
    pub origin: Origin,
    /// The first gate that it does not pass.
    pub gate: Option<Gate>,
}

impl Member {
    pub fn is_gone(&self) -> bool {
        self.phase == Phase::Gone
    }
}

/// Why an instance does not count as serving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    Launching,
    Unhealthy,
    NotJoined { cluster: String },
    AgentDisconnected,
    DaemonNotRunning { service: String },
    Balancer { name: String, state: String },
    Check { setting: String, detail: String },
    SignalledFailure,
    NotDescribed,
}

impl Gate {
    /// Whether this shows that the instance does no work, rather than leaving it in doubt.
    pub fn is_certain(&self) -> bool {
        match self {
            Gate::Launching | Gate::Unhealthy | Gate::SignalledFailure => true,
            Gate::Balancer { state, .. } => matches!(state.as_str(), "unhealthy" | "OutOfService"),
            _ => false,
        }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Gate::Launching => write!(f, "is still launching"),
            Gate::Unhealthy => write!(f, "is unhealthy in Auto Scaling"),
            Gate::NotJoined { cluster } => write!(f, "has not joined ECS cluster {cluster}"),
            Gate::AgentDisconnected => write!(f, "has a disconnected ECS agent"),
            Gate::DaemonNotRunning { service } => write!(f, "does not run ECS daemon {service}"),
            Gate::Balancer { name, state } => write!(f, "is {state} in load balancer target {name}"),
            Gate::Check { setting, detail } => write!(f, "has not passed {setting} ({detail})"),
            Gate::SignalledFailure => write!(f, "signalled that it failed"),
            Gate::NotDescribed => write!(f, "is not yet described by EC2"),
        }
    }
}

/// Someone else's operation on the group, to which a rollout yields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rival {
    InstanceRefresh,
    CloudFormation { stack: String },
}

/// An alarm of the policy that is not quiet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarm {
    pub name: String,
    /// False if no alarm has this name.
    pub exists: bool,
}

#[derive(Clone, Debug)]
pub struct FailedLaunch {
    pub at: Timestamp,
    pub message: String,
}

/// What only a set of plain instances has.
#[derive(Clone, Debug, Default)]
pub struct Set {
    pub power: BTreeMap<InstanceId, Power>,
    /// Why an instance must not be stopped and retyped, as the end of a sentence about it.
    pub refusals: BTreeMap<InstanceId, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    Running,
    /// Starting or stopping.
    Changing,
    Stopped,
}

/// All that the planner knows of the world.
#[derive(Clone, Debug)]
pub struct Fleet {
    pub sizes: Sizes,
    pub suspended: BTreeSet<String>,
    pub zones: Vec<String>,
    pub target: Target,
    pub members: Vec<Member>,
    /// Warm pool instances that the group would no longer launch.
    pub outdated_warm: Vec<InstanceId>,
    pub has_balancers: bool,
    /// An ECS capacity provider scales the group, and sets its scale-in protection.
    pub managed_by_ecs: bool,
    pub cluster: Option<Cluster>,
    pub set: Option<Set>,
    pub drains: BTreeMap<InstanceId, Drain>,
    pub rival: Option<Rival>,
    pub alarms: Vec<Alarm>,
    /// The group's latest launch, if that failed.
    pub failed_launch: Option<FailedLaunch>,
    /// Why a rollback could not work. Looked up only where one is wanted.
    pub no_way_back: Option<String>,
}

impl Fleet {
    pub fn new(sizes: Sizes, target: Target, members: Vec<Member>) -> Fleet {
        Fleet {
            sizes,
            suspended: BTreeSet::new(),
            zones: Vec::new(),
            target,
            members,
            outdated_warm: Vec::new(),
            has_balancers: false,
            managed_by_ecs: false,
            cluster: None,
            set: None,
            drains: BTreeMap::new(),
            rival: None,
            alarms: Vec::new(),
            failed_launch: None,
            no_way_back: None,
        }
    }
}
