//! A run's result in a few lines.

use std::fmt;

use jiff::SignedDuration;
use serde_json::Value;

pub struct Summary<'a>(pub &'a Value);

impl Summary<'_> {
    fn named(&self, key: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.0[key].as_object().into_iter().flatten()
    }

    fn listed(&self, key: &str) -> impl Iterator<Item = &Value> {
        self.0[key].as_array().into_iter().flatten()
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |label: &str, text: String| writeln!(f, "{label:<17}{text}");
        for rollout in self.listed("rollouts") {
            let (group, outcome) = (text(&rollout["group"]), text(&rollout["outcome"]));
            row(
                "Rollout",
                format!("{group}: {outcome} after {} of simulated time", span(&rollout["seconds"])),
            )?;
        }
        for (name, group) in self.named("groups") {
            let [lowest, desired, peak] =
                ["lowest_serving", "desired", "peak_instances"].map(|key| &group[key]);
            row(
                "Lowest capacity",
                format!("{name}: {lowest} serving ({desired} desired, {peak} at the peak)"),
            )?;
        }
        for (name, service) in self.named("services") {
            let [lowest, healthy, moves] = ["lowest_healthy", "healthy", "moves"].map(|key| &service[key]);
            row("Fewest tasks", format!("{name}: {lowest} healthy ({healthy} at the end, {moves} moved)"))?;
        }
        for (name, node) in self.named("nodes").filter(|(_, node)| node.is_object()) {
            let state = if node["serving"] == true { "serving" } else { "not serving" };
            row("Plain instance", format!("{name}: {}, {state}", text(&node["type"])))?;
        }
        row("Tasks killed", self.0["tasks"]["killed"].to_string())?;
        let drains = &self.0["drains"];
        let (released, timed_out) = (&drains["released"], &drains["timed_out"]);
        row("Drains", format!("{released} released, {timed_out} timed out"))?;
        let lists = [
            ("Alerts", "alerts"),
            ("Broken promises", "broken"),
            ("Denied by IAM", "denied"),
            ("Skipped events", "skipped"),
        ];
        for (label, key) in lists {
            if let count @ 1.. = self.listed(key).count() {
                row(label, count.to_string())?;
            }
        }
        let writes: Vec<_> = self.listed("outside_writes").map(text).collect();
        if !writes.is_empty() {
            row("Outside writes", writes.join(", "))?;
        }
        let usage = &self.0["usage"];
        let [calls, invocations, transitions] =
            ["api_calls", "invocations", "transitions"].map(|key| &usage[key]);
        let usd = usage["usd"].as_f64().unwrap_or_default();
        row("Cost", format!("${usd:.4}: {transitions} transitions, {invocations} invocations, {calls} calls"))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn span(seconds: &Value) -> String {
    format!("{:#}", SignedDuration::from_secs(seconds.as_i64().unwrap_or_default()))
}
