//! JSON and YAML as one tree, and the plain values in it.

use changeover_core::policy::parse_duration;
use jiff::SignedDuration;
use json_comments::StripComments;
use serde::Deserialize;
use serde_norway::Value;

use crate::Error;

/// The documents of a file. YAML may hold several.
pub(crate) fn parse(text: &str) -> Result<Vec<Value>, Error> {
    // Settings pasted from a web page bring no-break spaces, which neither format counts as spaces.
    let documents = json_or_yaml(&text.replace('\u{a0}', " "))?;
    // `aws cloudformation get-template` wraps the template, and gives a YAML one as a text.
    match documents.first().and_then(|first| get(first, "TemplateBody")) {
        Some(Value::String(body)) => json_or_yaml(body),
        Some(body) => Ok(vec![body.clone()]),
        None => Ok(documents),
    }
}

fn json_or_yaml(text: &str) -> Result<Vec<Value>, Error> {
    // YAML reads most JSON, but not its comments or its surrogate pairs.
    match serde_json::from_reader(StripComments::new(text.as_bytes())) {
        Ok(document) => Ok(vec![document]),
        Err(json) if starts_as_json(text) => Err(Error::Json(json.to_string())),
        Err(_) => yaml(text).map_err(|error| Error::Yaml(explain(&error, text))),
    }
}

/// The parser does not say which character it stumbled on, and a tab cannot be seen.
fn explain(error: &serde_norway::Error, text: &str) -> String {
    let at = error.location().and_then(|at| text.lines().nth(at.line() - 1)?.chars().nth(at.column() - 1));
    match at {
        Some('\t') => format!("{error}. Indent with spaces, not tabs"),
        Some('`') => format!("{error}. Remove the Markdown fence, or quote the value"),
        _ => error.to_string(),
    }
}

/// YAML's flow style also opens with a bracket, but seldom goes on with a quote or another bracket.
fn starts_as_json(text: &str) -> bool {
    let mut marks = text.chars().filter(|c| !c.is_whitespace());
    matches!((marks.next(), marks.next()), (Some('/'), _) | (Some('{' | '['), Some('"' | '[' | '/')))
}

fn yaml(text: &str) -> Result<Vec<Value>, serde_norway::Error> {
    serde_norway::Deserializer::from_str(text)
        .map(|document| {
            let mut value = Value::deserialize(document)?;
            merge(&mut value);
            Ok(value)
        })
        .collect()
}

/// Applies `<<` keys from the inside out. `Value::apply_merge` works from the outside in, and so
/// loses what an anchor itself merged from another.
fn merge(value: &mut Value) {
    match value {
        Value::Sequence(items) => items.iter_mut().for_each(merge),
        Value::Tagged(tagged) => merge(&mut tagged.value),
        Value::Mapping(map) => {
            map.values_mut().for_each(merge);
            let bases = map.shift_remove("<<").into_iter().flat_map(|bases| match bases {
                Value::Sequence(bases) => bases,
                base => vec![base],
            });
            for base in bases {
                for (key, value) in base.as_mapping().into_iter().flatten() {
                    map.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
        }
        _ => {}
    }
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
