//! What the fleet tells the rest of the simulator.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::scenario::{Elsewhere, Tags};
use crate::time::Moment;

/// A message that AWS sends.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Sns {
        topic_arn: String,
        subject: String,
        message: String,
    },
    Bus {
        source: String,
        detail_type: String,
        resources: Vec<String>,
        detail: Value,
    },
    /// A call that another account's or region's trail has logged.
    Forwarded {
        from: Elsewhere,
        source: String,
        detail: Value,
    },
}

/// Something that IAM checks a call against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub arn: String,
    pub tags: Tags,
}

/// What an open port says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub greeting: String,
    pub status: u16,
    pub body: String,
}

/// One line of the timeline.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Happening {
    pub at: Moment,
    pub group: Option<String>,
    /// The instance's name in the scenario, such as `web/3`.
    pub instance: Option<String>,
    pub instance_id: Option<String>,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    LaunchChanged,
    Resized { min: u32, desired: u32, max: u32 },
    GroupDeleted,
    ReplacementStarted { by: String },
    ReplacementEnded { by: String },
    LaunchFailed,
    Launched,
    Booted,
    Draining,
    Reactivated,
    Deregistered,
    Registered,
    EnteredStandby,
    LeftStandby,
    MarkedUnhealthy,
    SpotNotice,
    AgentDisconnected,
    AgentConnected,
    Impaired,
    RuntimeRecovered,
    Terminating { cause: String },
    HookStarted { hook: String },
    HookCompleted { hook: String },
    HookTimedOut { hook: String },
    PoweredOff { tasks_killed: u32 },
    Started,
    Retyped { to: String },
    Alarm { name: String, firing: bool },
    Outage { service: String },
    Deployed { service: String },
    CircuitBroken { service: String },
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LaunchChanged => f.write_str("now launches another image"),
            Self::Resized { min, desired, max } => write!(f, "has min {min}, desired {desired}, max {max}"),
            Self::GroupDeleted => f.write_str("is deleted"),
            Self::ReplacementStarted { by } => write!(f, "starts {by}"),
            Self::ReplacementEnded { by } => write!(f, "ends {by}"),
            Self::LaunchFailed => f.write_str("fails to launch an instance"),
            Self::Launched => f.write_str("is launched"),
            Self::Booted => f.write_str("has booted"),
            Self::Draining => f.write_str("is draining"),
            Self::Reactivated => f.write_str("takes tasks again"),
            Self::Deregistered => f.write_str("is taken out of its balancer"),
            Self::Registered => f.write_str("is put back in its balancer"),
            Self::EnteredStandby => f.write_str("enters standby"),
            Self::LeftStandby => f.write_str("leaves standby"),
            Self::MarkedUnhealthy => f.write_str("is marked unhealthy"),
            Self::SpotNotice => f.write_str("gets a Spot interruption notice"),
            Self::AgentDisconnected => f.write_str("loses its ECS agent"),
            Self::AgentConnected => f.write_str("has its ECS agent back"),
            Self::Impaired => f.write_str("has an impaired container runtime"),
            Self::RuntimeRecovered => f.write_str("has its container runtime back"),
            Self::Terminating { cause } => write!(f, "is terminating, for {cause}"),
            Self::HookStarted { hook } => write!(f, "is held by the hook {hook}"),
            Self::HookCompleted { hook } => write!(f, "is released by the hook {hook}"),
            Self::HookTimedOut { hook } => write!(f, "outlasts the hook {hook}"),
            Self::PoweredOff { tasks_killed: 0 } => f.write_str("powers off"),
            Self::PoweredOff { tasks_killed: 1 } => f.write_str("powers off and kills 1 task"),
            Self::PoweredOff { tasks_killed } => write!(f, "powers off and kills {tasks_killed} tasks"),
            Self::Started => f.write_str("is started"),
            Self::Retyped { to } => write!(f, "is now of type {to}"),
            Self::Outage { service } => write!(f, "service {service} has an outage"),
            Self::Deployed { service } => write!(f, "service {service} gets a new revision"),
            Self::CircuitBroken { service } => write!(f, "service {service} returns to its old revision"),
            Self::Alarm { name, firing: true } => write!(f, "alarm {name} fires"),
            Self::Alarm { name, firing: false } => write!(f, "alarm {name} is not firing"),
        }
    }
}

/// The line without its time, such as `web/3 (i-0a1b…) is draining`.
impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.instance.as_ref().zip(self.instance_id.as_ref()), &self.group) {
            (Some((name, id)), _) => write!(f, "{name} ({id}) {}", self.kind),
            (None, Some(group)) => write!(f, "{group} {}", self.kind),
            (None, None) => self.kind.fmt(f),
        }
    }
}

/// The fleet at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Snapshot {
    pub at: Moment,
    pub groups: Vec<GroupView>,
    /// Those that are powered on, oldest first.
    pub instances: Vec<InstanceView>,
    pub services: Vec<ServiceView>,
    pub tasks_killed: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupView {
    pub name: String,
    pub min: u32,
    pub desired: u32,
    pub max: u32,
    pub serving: u32,
    pub outdated: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InstanceView {
    pub id: String,
    pub name: String,
    pub group: Option<String>,
    pub zone: String,
    pub phase: Phase,
    pub outdated: bool,
    pub flawed: bool,
    /// Live tasks, by service or family.
    pub tasks: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Not serving yet. With a flawed image it never will.
    Booting,
    Serving,
    /// DRAINING in ECS, in standby, or taken out of its balancer.
    Draining,
    Terminating,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServiceView {
    pub name: String,
    /// `None` for a daemon.
    pub desired: Option<u32>,
    pub healthy: u32,
}
