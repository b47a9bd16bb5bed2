//! Auto Scaling groups and plain instances, as a scenario describes them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Period, Tags, is_default, number, period};
use crate::fleet::InstanceType;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Group {
    pub name: String,
    pub desired: u32,
    pub min: Option<u32>,
    pub max: Option<u32>,
    #[serde(default = "number::<3>")]
    pub zones: u32,
    #[serde(default)]
    pub launch: Launch,
    #[serde(rename = "type")]
    pub instance_type: Option<String>,
    pub cluster: Option<String>,
    #[serde(default = "number::<2048>")]
    pub cpu: u32,
    #[serde(default = "number::<4096>")]
    pub memory: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub trunking: bool,
    #[serde(default = "period::<90>")]
    pub boot: Period,
    pub balancer: Option<Balancer>,
    #[serde(default = "period::<30>")]
    pub deregistration: Period,
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_check: HealthCheck,
    #[serde(default = "period::<300>")]
    pub grace: Period,
    pub port: Option<u16>,
    pub reply: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signals: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub termination_policy: TerminationPolicy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub capacity_provider: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub standby: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outdated: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: Vec<Process>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub weights: Vec<u32>,
    pub max_lifetime: Option<Period>,
    pub stack: Option<String>,
    pub warm_pool: Option<WarmPool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Tags,
    #[serde(default, rename = "hook", skip_serializing_if = "is_default")]
    pub hooks: Vec<Hook>,
    /// The first starting instances, one by one.
    #[serde(default, rename = "instance", skip_serializing_if = "is_default")]
    pub instances: Vec<StartingInstance>,
}

impl Group {
    /// A group with every default.
    pub fn new(name: impl Into<String>, desired: u32) -> Self {
        super::with_defaults(serde_json::json!({ "name": name.into(), "desired": desired }))
    }

    /// Starting instance `index`, counted from zero, with the group's settings filled in.
    pub(crate) fn starting_instance(&self, index: u32) -> StartingInstance {
        let mut instance = self.instances.get(index as usize).cloned().unwrap_or_default();
        instance.protected |= index < self.protected;
        instance.standby |= index < self.standby;
        instance.outdated |= index < self.outdated;
        instance
    }

    /// The capacity units of the instance that is launched after `index` others.
    pub fn weight_of(&self, index: usize) -> u32 {
        let in_turn = self.weights.get(index % self.weights.len().max(1)).copied();
        self.instances.get(index).and_then(|instance| instance.weight).or(in_turn).unwrap_or(1)
    }

    /// How many tasks in the awsvpc network mode fit on the smallest of its instances.
    pub fn awsvpc_tasks(&self) -> u32 {
        let named = self.instance_type.as_deref().filter(|_| self.weights.is_empty());
        InstanceType::or_usual(named.unwrap_or_default()).awsvpc_tasks(self.trunking)
    }

    /// Whether the simulator knows this instance type, and so its network interfaces.
    pub fn knows_type(name: &str) -> bool {
        InstanceType::named(name).is_some()
    }

    /// Enough instances to fill the desired capacity, beside those in standby.
    pub(crate) fn starting_count(&self) -> u32 {
        let (mut count, mut units) = (0, 0);
        while units < self.desired || count < self.standby || (count as usize) < self.instances.len() {
            if !self.starting_instance(count).standby {
                units += self.weight_of(count as usize);
            }
            count += 1;
        }
        count
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct StartingInstance {
    /// Counted from 1.
    pub zone: Option<u32>,
    /// One of the group's weights.
    pub weight: Option<u32>,
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub outdated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub protected: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub standby: bool,
    /// How many tasks of each replica service.
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Tags,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Launch {
    #[default]
    Template,
    Latest,
    Default,
    SsmAlias,
    PublicAlias,
    Mixed,
    Configuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Balancer {
    TargetGroup,
    Classic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum HealthCheck {
    #[default]
    #[serde(alias = "ec2")]
    Ec2,
    #[serde(alias = "elb")]
    Elb,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum TerminationPolicy {
    #[default]
    Default,
    AllocationStrategy,
    OldestLaunchTemplate,
    OldestLaunchConfiguration,
    ClosestToNextInstanceHour,
    NewestInstance,
    OldestInstance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Process {
    AddToLoadBalancer,
    AlarmNotification,
    AZRebalance,
    HealthCheck,
    InstanceRefresh,
    Launch,
    ReplaceUnhealthy,
    ScheduledActions,
    Terminate,
}

impl Process {
    pub const ALL: [Self; 9] = [
        Self::AddToLoadBalancer,
        Self::AlarmNotification,
        Self::AZRebalance,
        Self::HealthCheck,
        Self::InstanceRefresh,
        Self::Launch,
        Self::ReplaceUnhealthy,
        Self::ScheduledActions,
        Self::Terminate,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct WarmPool {
    pub size: u32,
    #[serde(default)]
    pub reuse: bool,
}

/// A lifecycle hook of the group's owner or of another tool. It reports through EventBridge alone.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Hook {
    pub name: String,
    #[serde(default)]
    pub on: Transition,
    #[serde(default = "period::<3600>")]
    pub timeout: Period,
    #[serde(default)]
    pub default_result: HookResult,
    pub completes_after: Option<Period>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transition {
    Launch,
    #[default]
    Terminate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum HookResult {
    #[serde(alias = "continue")]
    Continue,
    #[default]
    #[serde(alias = "abandon")]
    Abandon,
}

/// A plain instance, in no group.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Node {
    pub name: String,
    #[serde(rename = "type")]
    pub instance_type: String,
    pub port: Option<u16>,
    pub reply: Option<String>,
    #[serde(default = "period::<90>")]
    pub boot: Period,
    #[serde(default = "number::<1>")]
    pub zone: u32,
    /// Groups and the stack's probe are in the first.
    #[serde(default = "number::<1>")]
    pub vpc: u32,
    pub cluster: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traits: Vec<Trait>,
    /// Types that its zone does not offer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_offered: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cannot_start: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_serves: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Tags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trait {
    Spot,
    InstanceStoreRoot,
    Hibernation,
    StopProtection,
    NoEna,
    PublicAddress,
    ElasticAddress,
}
