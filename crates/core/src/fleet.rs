//! All that the planner knows of the world.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::deaths::FailedImage;
use crate::drain::Drain;
use crate::freeze::Freeze;
use crate::rollout::{Alarm, Check, ConflictingUpdate};
use crate::waves::GroupsAhead;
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
    pub freeze: Option<Freeze>,
    /// None until they have been read.
    pub groups_ahead: Option<GroupsAhead>,
    /// When the group's latest launch failed, if it did, and why.
    pub failed_launch: Option<(Timestamp, String)>,
    pub way_back: WayBack,
    /// What other groups of the cluster have found of their images.
    pub failed_images: Vec<FailedImage>,
    /// Those of the groups that have halted or are rolling back, and still have such an image in service.
    pub failed_groups: BTreeSet<String>,
    /// None until it has been read.
    pub has_scaling_policy: Option<bool>,
    /// Whether a launch has failed during the rollout. None until it has been read.
    pub has_failed_launches: Option<bool>,
    /// Why an instance of a set must not be retyped.
    pub retype_refusals: BTreeMap<InstanceId, String>,
    pub evidence: Evidence,
}

/// Whether the group could be pointed at its last good source.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum WayBack {
    #[default]
    Unread,
    Open,
    /// With the reason.
    Closed(String),
}

impl WayBack {
    pub fn why_closed(&self) -> Option<&String> {
        if let WayBack::Closed(why) = self { Some(why) } else { None }
    }
}

/// Nothing if an instance passed, or else the setting that it failed and why.
pub type PortFailure = Option<(String, String)>;

/// What was read for the gates, and for the health of tasks.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub balancers: BalancerHealth,
    pub tasks: Vec<TaskDetails>,
    pub instances: Ec2Instances,
    /// An error says why the probe function gave no answer.
    pub ports: BTreeMap<InstanceId, Result<PortFailure, String>>,
    pub checks: BTreeMap<InstanceId, Check>,
}
