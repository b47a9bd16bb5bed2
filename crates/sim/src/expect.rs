//! Judges a result against a scenario's `[expect]` table.

use std::fmt;

use serde_json::Value;

use crate::scenario::Scenario;

/// An expectation that does not hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    pub path: String,
    pub wanted: Value,
    /// `None` if the result has no such path.
    pub actual: Option<Value>,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.actual {
            Some(actual) => write!(f, "{} is {actual}, wanted {}", self.path, self.wanted),
            None => write!(f, "{} is not in the result, wanted {}", self.path, self.wanted),
        }
    }
}

pub fn judge(scenario: &Scenario, result: &Value) -> Vec<Miss> {
    let judged = scenario.expect.iter().map(|(path, wanted)| Miss {
        path: path.clone(),
        wanted: wanted.clone(),
        actual: look_up(result, path),
    });
    judged.filter(|miss| !miss.actual.as_ref().is_some_and(|actual| holds(actual, &miss.wanted))).collect()
}

fn look_up(value: &Value, path: &str) -> Option<Value> {
    // A group's name may hold dots, so each dot is tried as the end of the first step.
    let mut splits = path.match_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]));
    match value {
        Value::Array(items) if path == "count" => Some(items.len().into()),
        _ => step(value, path)
            .cloned()
            .or_else(|| splits.find_map(|(first, rest)| look_up(step(value, first)?, rest))),
    }
}

fn step<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
    }
}

fn holds(actual: &Value, wanted: &Value) -> bool {
    if let Some(text) = wanted.as_str() {
        if let Some(needle) = text.strip_prefix("contains ") {
            return contains(actual, &needle.to_lowercase());
        }
        if let Some((compare, bound)) = comparison(text) {
            return actual.as_f64().is_some_and(|number| compare(&number, &bound));
        }
    }
    match (actual.as_f64(), wanted.as_f64()) {
        (Some(actual), Some(wanted)) => actual == wanted,
        _ => actual == wanted,
    }
}

fn contains(actual: &Value, needle: &str) -> bool {
    match actual {
        Value::Array(items) => items.iter().any(|item| contains(item, needle)),
        Value::String(text) => text.to_lowercase().contains(needle),
        other => other.to_string().to_lowercase().contains(needle),
    }
}

type Compare = fn(&f64, &f64) -> bool;

pub(crate) fn comparison(text: &str) -> Option<(Compare, f64)> {
    let operators: [(&str, Compare); 4] = [("<=", f64::le), (">=", f64::ge), ("<", f64::lt), (">", f64::gt)];
    operators
        .into_iter()
        .find_map(|(sign, compare)| Some((compare, text.trim().strip_prefix(sign)?.trim().parse().ok()?)))
}
