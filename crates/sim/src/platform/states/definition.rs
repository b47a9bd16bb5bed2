//! The Amazon States Language, in its JSONPath form. A field that is not modelled is refused.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::Value;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Definition {
    pub start_at: String,
    pub states: BTreeMap<String, State>,
    pub timeout_seconds: Option<u64>,
    #[serde(default, rename = "Comment")]
    _comment: IgnoredAny,
    #[serde(default, rename = "QueryLanguage")]
    _language: Option<Language>,
}

#[derive(Debug, Clone, Deserialize)]
enum Language {
    #[serde(rename = "JSONPath")]
    JsonPath,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Kind {
    Task,
    Choice,
    Wait,
    Pass,
    Succeed,
    Fail,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Integration {
    #[serde(rename = "arn:aws:states:::lambda:invoke")]
    Invoke,
    #[serde(rename = "arn:aws:states:::lambda:invoke.waitForTaskToken")]
    InvokeAndWait,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct State {
    #[serde(rename = "Type")]
    pub kind: Kind,
    pub next: Option<String>,
    #[serde(default)]
    pub end: bool,
    pub resource: Option<Integration>,
    #[serde(default)]
    pub input_path: Path,
    pub parameters: Option<Value>,
    pub result: Option<Value>,
    pub result_selector: Option<Value>,
    #[serde(default)]
    pub result_path: Path,
    #[serde(default)]
    pub output_path: Path,
    pub timeout_seconds: Option<u64>,
    pub timeout_seconds_path: Option<String>,
    #[serde(default)]
    pub retry: Vec<Retrier>,
    #[serde(default)]
    pub catch: Vec<Catcher>,
    #[serde(default)]
    pub choices: Vec<Value>,
    pub default: Option<String>,
    pub seconds: Option<u64>,
    pub seconds_path: Option<String>,
    pub error: Option<String>,
    pub error_path: Option<String>,
    pub cause: Option<String>,
    pub cause_path: Option<String>,
    #[serde(default, rename = "Comment")]
    _comment: IgnoredAny,
}

/// A path field: `$` if it is left out, and None if it is null.
#[derive(Debug, Clone)]
pub struct Path(pub Option<String>);

impl Default for Path {
    fn default() -> Self {
        Self(Some("$".to_owned()))
    }
}

impl<'de> Deserialize<'de> for Path {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(Self)
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Retrier {
    pub error_equals: Vec<String>,
    pub interval_seconds: Option<u64>,
    pub max_attempts: Option<u32>,
    pub backoff_rate: Option<f64>,
    pub max_delay_seconds: Option<u64>,
    pub jitter_strategy: Option<Jitter>,
    #[serde(default, rename = "Comment")]
    _comment: IgnoredAny,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Jitter {
    Full,
    None,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Catcher {
    pub error_equals: Vec<String>,
    pub next: String,
    #[serde(default)]
    pub result_path: Path,
    #[serde(default, rename = "Comment")]
    _comment: IgnoredAny,
}

impl Definition {
    pub fn parse(json: &str) -> Result<Self, String> {
        let definition: Self =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
                .map_err(|error| error.to_string())?;
        let mut targets = vec![definition.start_at.as_str()];
        for (name, state) in &definition.states {
            let goes_on = matches!(state.kind, Kind::Task | Kind::Wait | Kind::Pass);
            if goes_on && state.next.is_some() == state.end {
                return Err(format!("the state {name} needs either Next or End"));
            }
            targets.extend(state.next.as_deref().into_iter().chain(state.default.as_deref()));
            targets.extend(state.catch.iter().map(|catcher| catcher.next.as_str()));
            targets.extend(state.choices.iter().map(|choice| choice["Next"].as_str().unwrap_or_default()));
        }
        match targets.into_iter().find(|name| !definition.states.contains_key(*name)) {
            Some(name) => Err(format!("no state is named {name:?}")),
            None => Ok(definition),
        }
    }
}

/// Whether an `ErrorEquals` list covers an error.
pub fn covers(names: &[String], error: &str) -> bool {
    error != "States.Runtime"
        && names.iter().any(|name| match name.as_str() {
            "States.ALL" => error != "States.DataLimitExceeded",
            "States.TaskFailed" => !matches!(error, "States.Timeout" | "States.DataLimitExceeded"),
            name => name == error,
        })
}
