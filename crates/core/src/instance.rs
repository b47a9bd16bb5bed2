//! An instance as EC2 and Systems Manager describe it.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::policy;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// Leaves out those that EC2 does not know yet.
pub type Ec2Instances = BTreeMap<InstanceId, Ec2Instance>;

#[derive(Clone, Debug, Default)]
pub struct Ec2Instance {
    pub id: InstanceId,
    /// EC2's word, such as `running`.
    pub state: String,
    pub instance_type: String,
    pub zone: String,
    pub vpc: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub launched: Option<Timestamp>,
    pub image: Option<String>,
    pub address: Option<IpAddr>,
    pub architecture: String,
    pub has_ena: bool,
    pub is_spot: bool,
    pub has_instance_store_root: bool,
    pub can_hibernate: bool,
    /// It has a public address that is not an Elastic IP address.
    pub has_dynamic_address: bool,
}

impl Ec2Instance {
    /// The value of `changeover:<name>`.
    pub fn tag(&self, name: &str) -> Option<&str> {
        policy::tag(self.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())), name)
    }

    pub fn order(&self) -> Option<i64> {
        self.tag("order")?.parse().ok()
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.state.as_str(), "shutting-down" | "terminated" | "stopping" | "stopped")
    }
}

#[derive(Clone, Debug, Default)]
pub struct InstanceType {
    pub architectures: Vec<String>,
    pub needs_ena: bool,
    pub has_instance_store: bool,
    pub most_interfaces: Option<u32>,
    pub vcpus: u32,
    /// In MiB.
    pub memory: u32,
    pub gpus: u32,
}

/// A command that has not started by now never will.
pub const COMMAND_STARTS_WITHIN: SignedDuration = SignedDuration::from_mins(10);

/// How far a document has run on an instance.
#[derive(Clone, Debug)]
pub enum CommandState {
    NotFound,
    Running,
    Succeeded {
        output: String,
    },
    Failed {
        status: String,
    },
    /// Systems Manager has accepted it, and the agent has not taken it up.
    Pending {
        sent: Timestamp,
    },
    /// It never reached the agent.
    Undelivered {
        status: String,
    },
}
