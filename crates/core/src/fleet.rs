//! All that the planner knows of the world.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;

use crate::drain::Drain;
use crate::rollout::{Alarm, Check, ConflictingUpdate};
use crate::{BalancerHealth, Cluster, Ec2Instances, Group, InstanceId, Target, TaskDetails};

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    pub group: Group,
    pub target: Target,
    /// Warm pool instances that the group would no longer launch.
    pub outdated_warm: Vec<InstanceId>,
    pub cluster: Option<Cluster>,
    /// Those of the group's members, and of its cluster's other hosts.
    pub drains: BTreeMap<InstanceId, Drain>,
    pub conflicting_update: Option<ConflictingUpdate>,
    pub alarms: Vec<Alarm>,
    /// When the group's latest launch failed, if it did, and why.
    pub failed_launch: Option<(Timestamp, String)>,
    /// Why a rollback could not work. Read only where one is wanted.
    pub no_way_back: Option<String>,
    /// Why an instance of a set must not be retyped.
    pub retype_refusals: BTreeMap<InstanceId, String>,
    pub evidence: Evidence,
}

/// What was read for the gates, and for the health of tasks.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub balancers: BalancerHealth,
    pub tasks: Vec<TaskDetails>,
    pub instances: Ec2Instances,
    /// For each address: nothing if it passed, or else the setting that it failed and why.
    pub ports: BTreeMap<IpAddr, Option<(String, String)>>,
    /// Why the probe function gave no answer.
    pub probe_error: Option<String>,
    pub checks: BTreeMap<InstanceId, Check>,
}
