//! What a SAM template deploys, as far as it bears on behaviour.

mod load;
mod parameters;
mod pattern;
mod policy;
mod resolve;
mod triggers;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

pub(crate) use self::pattern::Pattern;
pub(crate) use self::policy::Context;
pub use self::policy::Role;
use crate::api::{ACCOUNT, REGION};
use crate::platform::states::Definition;

pub const STACK_NAME: &str = "changeover";

#[derive(Debug, thiserror::Error)]
#[error("the template cannot be simulated: {place}: {cause}")]
pub struct StackError {
    place: String,
    cause: String,
}

/// A deployed template. The default is an empty one.
#[derive(Debug, Clone, Default)]
pub struct Stack {
    pub functions: Vec<Function>,
    /// By logical id.
    pub roles: BTreeMap<String, Role>,
    pub outputs: BTreeMap<String, String>,
    /// The status of each other CloudFormation stack in the account, by its id.
    pub neighbours: BTreeMap<String, String>,
    pub(crate) machines: Vec<Machine>,
    pub(crate) tables: Vec<Table>,
    /// ARNs by logical id.
    pub(crate) topics: BTreeMap<String, String>,
    pub(crate) rules: Vec<Rule>,
}

#[derive(Debug, Clone)]
pub struct Function {
    /// Its `Handler`, or else its logical id.
    pub handler: String,
    pub environment: BTreeMap<String, String>,
    pub(crate) name: String,
    pub(crate) arn: String,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) role: String,
    pub(crate) timeout: Duration,
    pub(crate) memory_mb: u64,
    pub(crate) retries: u64,
    pub(crate) most_event_age: Duration,
    pub(crate) on_failure: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Machine {
    pub id: String,
    pub name: String,
    pub arn: String,
    pub role: String,
    pub definition: Definition,
}

#[derive(Debug, Clone)]
pub(crate) struct Table {
    pub name: String,
    pub arn: String,
    pub partition_key: String,
    pub sort_key: Option<String>,
}

/// One way from a source of events to one function or topic.
#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub arn: String,
    pub source: Source,
    pub is_enabled: bool,
    pub target: String,
    /// Sent in place of the event.
    pub input: Option<Value>,
}

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Bus(Pattern),
    Schedule(Duration),
    Topic(String),
}

impl Stack {
    /// Finds a function by its name or its ARN.
    pub(crate) fn function(&self, name: &str) -> Option<usize> {
        let name = name.trim_end_matches(":$LATEST");
        self.functions.iter().position(|function| function.arn == name || function.name == name)
    }
}

pub(crate) fn stack_id() -> String {
    format!(
        "arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{STACK_NAME}/5d1c0a70-0000-4000-8000-000000000000"
    )
}

/// Templates and policies let one value stand for a list of it.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// Templates let any scalar stand for its text.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
