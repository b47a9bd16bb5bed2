//! Reads a scenario file, and finds the line of whatever is wrong with it.

use std::fmt;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{MAX_BYTES, Scenario};
use crate::fleet::Fleet;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ScenarioError {
    pub line: Option<usize>,
    pub cause: String,
    /// Where in the file, such as `group.0.min`.
    key: String,
}

impl ScenarioError {
    pub(crate) fn at(key: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into(), key: key.into() }
    }
}

impl fmt::Display for ScenarioError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl Scenario {
    pub fn parse(text: &str) -> Result<Scenario, ScenarioError> {
        if text.len() > MAX_BYTES {
            return Err(ScenarioError::at("", "the file is larger than the limit of 1 MB"));
        }
        let line = |offset: usize| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        let unreadable = |error: toml::de::Error| ScenarioError {
            line: error.span().map(|span| line(span.start)),
            ..ScenarioError::at("", error.message())
        };
        let written = DeTable::parse(text).map_err(unreadable)?;
        let mut nested = written.clone();
        nest_actions(nested.get_mut());
        let scenario = Scenario::deserialize(Deserializer::from(nested)).map_err(unreadable)?;
        // Only building the fleet shows whether the starting tasks fit.
        match Fleet::new(&scenario, scenario.seed) {
            Ok(_) => Ok(scenario),
            Err(error) => {
                Err(ScenarioError { line: offset(written.get_ref(), &error.key).map(line), ..error })
            }
        }
    }
}

/// Turns `do = "resize"` and the keys beside it into `do = { resize = { .. } }`. Serde could read
/// the flat form, but only through a buffer that forgets on which line each key was.
fn nest_actions(file: &mut DeTable<'_>) {
    let Some(DeValue::Array(events)) = file.get_mut("event").map(Spanned::get_mut) else { return };
    for event in events.iter_mut() {
        let whole = event.span();
        let DeValue::Table(event) = event.get_mut() else { continue };
        let Some((key, action)) = event.get_key_value("do") else { continue };
        let DeValue::String(name) = action.get_ref() else { continue };
        let (key, name) = (key.clone(), Spanned::new(action.span(), name.clone()));
        let (kept, settings): (Vec<_>, Vec<_>) =
            std::mem::take(event).into_iter().partition(|(key, _)| matches!(&**key.get_ref(), "at" | "do"));
        let settings = Spanned::new(whole.clone(), DeValue::Table(settings.into_iter().collect()));
        event.extend(kept);
        event.insert(key, Spanned::new(whole, DeValue::Table([(name, settings)].into_iter().collect())));
    }
}

/// The start of the value at `key`, or of the nearest table around it.
fn offset(file: &DeTable<'_>, key: &str) -> Option<usize> {
    let (first, mut rest) = key.split_once('.').unwrap_or((key, ""));
    let mut value = file.get(first)?;
    loop {
        // The keys of `[expect]` hold dots themselves.
        let (step, after) = match value.get_ref().get(rest) {
            Some(_) => (rest, ""),
            None => rest.split_once('.').unwrap_or((rest, "")),
        };
        let inner = value.get_ref().get(step).or_else(|| value.get_ref().get(step.parse::<usize>().ok()?));
        match inner {
            Some(inner) => (value, rest) = (inner, after),
            None => return Some(value.span().start),
        }
    }
}
