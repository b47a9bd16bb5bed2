//! The scenario file: a fleet, what happens to it, and what must hold at the end.

/// Lets serde read and write a type through its `FromStr` and `Display`.
macro_rules! written_as_text {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> String {
                value.to_string()
            }
        }
    };
}

mod aws;
mod check;
mod event;
mod group;
mod load;
mod period;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use aws::{Aws, Faults, TrailEvents};
pub use event::{Action, Elsewhere, Event, Flaw};
pub use group::{
    Balancer, Group, HealthCheck, Hook, HookResult, Launch, Node, Process, StartingInstance,
    TerminationPolicy, Trait, Transition, WarmPool,
};
pub use load::ScenarioError;
pub use period::{Period, Runs};

pub const MAX_BYTES: usize = 1_000_000;
pub const MAX_INSTANCES: u32 = 10_000;
pub const MAX_TASKS: u32 = 100_000;

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default = "first_seed")]
    pub seed: u64,
    #[serde(default = "period::<{ 72 * 3600 }>")]
    pub until: Period,
    #[serde(default, rename = "group", skip_serializing_if = "is_default")]
    pub groups: Vec<Group>,
    #[serde(default, rename = "service", skip_serializing_if = "is_default")]
    pub services: Vec<Service>,
    #[serde(default, rename = "task", skip_serializing_if = "is_default")]
    pub tasks: Vec<Task>,
    #[serde(default, rename = "node", skip_serializing_if = "is_default")]
    pub nodes: Vec<Node>,
    #[serde(default, rename = "document", skip_serializing_if = "is_default")]
    pub documents: Vec<Script>,
    #[serde(default, rename = "function", skip_serializing_if = "is_default")]
    pub functions: Vec<Script>,
    #[serde(default, rename = "alarm", skip_serializing_if = "is_default")]
    pub alarms: Vec<Alarm>,
    #[serde(default, rename = "event", skip_serializing_if = "is_default")]
    pub events: Vec<Event>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub faults: Faults,
    #[serde(default, skip_serializing_if = "is_default")]
    pub aws: Aws,
    /// Parameters of changeover's template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stack: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expect: BTreeMap<String, Value>,
}

impl Default for Scenario {
    fn default() -> Self {
        with_defaults(json!({}))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Service {
    pub name: String,
    pub cluster: String,
    pub count: Option<u32>,
    #[serde(default = "number::<256>")]
    pub cpu: u32,
    #[serde(default = "number::<512>")]
    pub memory: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub awsvpc: bool,
    pub host_port: Option<u16>,
    /// Its `host_port` is the container's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_network: bool,
    /// What a task takes from its host, where `memory` is only its limit.
    pub memory_reservation: Option<u32>,
    /// The group whose instances alone may run it.
    pub capacity_provider: Option<String>,
    /// Its tasks are in the second target group of a blue/green pair.
    #[serde(default, skip_serializing_if = "is_default")]
    pub alternate_target_group: bool,
    /// CodeDeploy deploys it, so its tasks belong to a task set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code_deploy: bool,
    #[serde(default = "period::<20>")]
    pub start: Period,
    /// Whether a replica has a container health check.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub health_check: bool,
    /// How long each task lives, on any host.
    pub dies_after: Option<Period>,
    /// The part of `start` that is spent in PENDING.
    pub pending: Option<Period>,
    #[serde(default)]
    pub deregistration: Period,
    #[serde(default = "period::<10>")]
    pub stop: Period,
    #[serde(default = "number::<100>")]
    pub min_healthy: u32,
    #[serde(default = "number::<200>")]
    pub max_percent: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    #[serde(default, skip_serializing_if = "is_default")]
    pub daemon: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub distinct_instance: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub avoids_cordon: bool,
    /// How long its starting tasks have task protection.
    pub protected: Option<Period>,
}

impl Service {
    /// A service with every default. It still needs `count` or `daemon`.
    pub fn new(name: impl Into<String>, cluster: impl Into<String>) -> Self {
        with_defaults(json!({ "name": name.into(), "cluster": cluster.into() }))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    #[default]
    Spread,
    Binpack,
    Zone,
}

/// A standalone task.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Task {
    pub family: String,
    pub on: String,
    pub runs: Runs,
    #[serde(default = "number::<1>")]
    pub count: u32,
    #[serde(default = "number::<256>")]
    pub cpu: u32,
    #[serde(default = "number::<512>")]
    pub memory: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub awsvpc: bool,
    pub pending: Option<Period>,
    #[serde(default = "period::<10>")]
    pub stop: Period,
}

impl Task {
    /// A task with every default.
    pub fn new(family: impl Into<String>, on: impl Into<String>, runs: Runs) -> Self {
        with_defaults(json!({ "family": family.into(), "on": on.into(), "runs": runs }))
    }
}

/// An SSM document or a Lambda function of the fleet's owner. Each list holds instances by name,
/// or `all`, `new` or `unready`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Script {
    pub name: String,
    #[serde(default = "period::<2>")]
    pub runs: Period,
    #[serde(default = "unready")]
    pub fails_on: Vec<String>,
    #[serde(default)]
    pub errors_on: Vec<String>,
    #[serde(default)]
    pub last_on: Vec<String>,
}

impl Script {
    /// One that passes on every instance that is ready.
    pub fn new(name: impl Into<String>) -> Self {
        with_defaults(json!({ "name": name.into() }))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Alarm {
    pub name: String,
    #[serde(default)]
    pub state: AlarmState,
    /// Makes it a composite alarm, which fires while any of these does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub any_of: Vec<String>,
    /// It watches a query of logs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AlarmState {
    #[default]
    #[serde(alias = "ok")]
    Ok,
    #[serde(alias = "alarm")]
    Alarm,
    #[serde(alias = "insufficient_data")]
    InsufficientData,
}

fn first_seed() -> u64 {
    1
}

fn yes() -> bool {
    true
}

fn unready() -> Vec<String> {
    vec!["unready".to_owned()]
}

fn number<const N: u32>() -> u32 {
    N
}

fn period<const SECONDS: u64>() -> Period {
    Period::seconds(SECONDS)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn with_defaults<T: DeserializeOwned>(required: Value) -> T {
    serde_json::from_value(required).expect("every other key has a default")
}
