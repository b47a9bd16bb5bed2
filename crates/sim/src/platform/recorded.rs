//! What the stack did and what it cost.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Cloud, Reply};
use crate::time::seconds;

// List prices in us-east-1, in US dollars, without free tiers. Lambda is priced as arm64.
const PER_TRANSITION: f64 = 0.000_025;
const PER_GB_SECOND: f64 = 0.000_013_333_4;
const PER_INVOCATION: f64 = 0.000_000_2;
const PER_WRITE_UNIT: f64 = 0.000_000_625;
const PER_READ_UNIT: f64 = 0.000_000_125;
const PER_PUBLISH: f64 = 0.000_000_5;
const PER_CUSTOM_EVENT: f64 = 0.000_001;

#[derive(Default)]
pub struct Recorded {
    pub usage: Usage,
    pub alerts: Vec<String>,
    /// Those that a function published, each with its subject and attributes.
    pub messages: Vec<Value>,
    pub events: Vec<String>,
    pub denied: BTreeSet<String>,
    pub rights_used: BTreeSet<(String, String)>,
    pub outside_writes: Vec<String>,
    pub outside_calls: BTreeMap<String, u64>,
    pub commands: Vec<Value>,
    pub skipped: Vec<String>,
    pub replies: BTreeMap<usize, Reply>,
}

#[derive(Default)]
pub struct Usage {
    pub transitions: u64,
    pub function_errors: u64,
    pub throttles: u64,
    pub publishes: u64,
    pub read_units: f64,
    pub write_units: f64,
    api_calls: u64,
    calls: BTreeMap<String, u64>,
    invocations: u64,
    megabyte_millis: u64,
    longest_invocation: u64,
}

impl Usage {
    /// Returns how many calls have now been made.
    pub fn count_call(&mut self, action: String) -> u64 {
        *self.calls.entry(action).or_default() += 1;
        self.api_calls += 1;
        self.api_calls
    }

    pub fn count_invocation(&mut self, millis: u64, memory_mb: u64) {
        self.invocations += 1;
        self.megabyte_millis += millis.max(1) * memory_mb;
        self.longest_invocation = self.longest_invocation.max(millis);
    }
}

impl Cloud {
    pub(crate) fn result(&self) -> Value {
        let Recorded {
            usage, alerts, events, denied, outside_writes, outside_calls, commands, skipped, ..
        } = &self.recorded;
        let gb_seconds = seconds(usage.megabyte_millis) / 1024.0;
        let usd = usage.transitions as f64 * PER_TRANSITION
            + gb_seconds * PER_GB_SECOND
            + usage.invocations as f64 * PER_INVOCATION
            + usage.write_units * PER_WRITE_UNIT
            + usage.read_units * PER_READ_UNIT
            + usage.publishes as f64 * PER_PUBLISH
            + events.len() as f64 * PER_CUSTOM_EVENT;
        let history = self.executions.iter().map(|execution| execution.history_events);
        let usage = json!({
            "api_calls": usage.api_calls,
            "calls": usage.calls,
            "invocations": usage.invocations,
            "function_errors": usage.function_errors,
            "throttles": usage.throttles,
            "longest_invocation_seconds": seconds(usage.longest_invocation),
            "gb_seconds": gb_seconds,
            "transitions": usage.transitions,
            "executions": self.executions.len(),
            "most_history_events": history.max().unwrap_or(0),
            "read_units": usage.read_units,
            "write_units": usage.write_units,
            "usd": (usd * 1e9).round() / 1e9,
        });
        let mut result = Value::from(self.fleet.result());
        result["seconds"] = seconds(self.now.0).into();
        result["rollouts"] = self.rollouts().into();
        result["usage"] = usage;
        result["broken"] = json!(self.broken());
        result["settled"] = self.is_settled().into();
        result["alerts"] = json!(alerts);
        result["messages"] = json!(self.recorded.messages);
        result["events"] = json!(events);
        result["denied"] = json!(denied);
        result["outside_writes"] = json!(outside_writes);
        result["outside_calls"] = json!(outside_calls);
        result["commands"] = json!(commands);
        result["skipped"] = json!(skipped);
        result
    }
}
