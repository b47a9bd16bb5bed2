//! The tree that every format is read into, and the plain values in it.

use changeover_core::policy::parse_duration;
use jiff::SignedDuration;
use serde_norway::Value;
use serde_norway::value::{Tag, TaggedValue};

const UNSETTLED: &str = "not settled";

pub(crate) fn tagged(tag: &str, value: Value) -> Value {
    Value::Tagged(Box::new(TaggedValue { tag: Tag::new(tag), value }))
}

/// Stands in for a value that the file does not settle.
pub(crate) fn unsettled(reason: String) -> Value {
    tagged(UNSETTLED, reason.into())
}

pub(crate) fn why_unsettled(value: &Value) -> Option<&str> {
    matches!(value, Value::Tagged(tagged) if tagged.tag == UNSETTLED).then(|| value.as_str())?
}

/// The tools spell the same words as `MaxBatchSize`, `maxBatchSize` and `max_batch_size`.
pub(crate) fn same_word(a: &str, b: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = char> {
        word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    value.as_mapping().into_iter().flatten().filter_map(|(key, value)| Some((text(key).ok()?, value)))
}

pub(crate) fn get<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    entries(value).find(|(key, _)| same_word(key, name)).map(|(_, value)| value)
}

pub(crate) fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Number(number) => Ok(number.to_string()),
        Value::Bool(flag) => Ok(flag.to_string()),
        _ => Err("it should be a single value".to_owned()),
    }
}

pub(crate) fn number(value: &Value) -> Result<u32, String> {
    let text = text(value)?;
    text.strip_suffix(".0")
        .unwrap_or(&text)
        .parse()
        .map_err(|_| format!("{text:?} is not a whole number from 0 up"))
}

pub(crate) fn percent(value: &Value) -> Result<u32, String> {
    within(value, 0, 100)
}

pub(crate) fn within(value: &Value, least: u32, most: u32) -> Result<u32, String> {
    let number = number(value)?;
    if (least..=most).contains(&number) {
        Ok(number)
    } else {
        Err(format!("{number} is not from {least} to {most}"))
    }
}

/// Ansible and CloudFormation read YAML 1.1, in which `yes` and `on` are true.
pub(crate) fn flag(value: &Value) -> Result<bool, String> {
    let text = text(value)?;
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "t" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "f" | "0" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

/// Heat allows a fraction of a second, which rounds up.
pub(crate) fn seconds(value: &Value) -> Result<SignedDuration, String> {
    let text = text(value)?;
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0);
    seconds
        .and_then(|seconds| SignedDuration::try_from_secs_f64(seconds.ceil()).ok())
        .ok_or_else(|| format!("{text:?} is not a number of seconds"))
}

pub(crate) fn duration(value: &Value) -> Result<SignedDuration, String> {
    let text = text(value)?;
    parse_duration(&text).map_err(|_| format!("{text:?} is not a duration such as PT5M"))
}
