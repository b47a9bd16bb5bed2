//! Terraform's values and conversions, in the tree that the other formats are read into.

use serde_norway::Value;

use crate::document::{tagged, unsettled, why_unsettled};

const SET: &str = "toset";

/// Why an expression has no value.
#[derive(Clone)]
pub(super) enum Fault {
    /// Terraform would know it, and the files do not.
    Unknown(String),
    /// Terraform would fail too, which is what `try` and `can` catch.
    Invalid(String),
}

pub(super) type Outcome<T = Value> = Result<T, Fault>;

pub(super) fn invalid<T>(reason: impl Into<String>) -> Outcome<T> {
    Err(Fault::Invalid(reason.into()))
}

/// An item that is unknown must not hide the others of its list or object.
pub(super) fn item(outcome: Outcome) -> Outcome {
    match outcome {
        Err(Fault::Unknown(reason)) => Ok(unsettled(reason)),
        other => other,
    }
}

/// A setting keeps either fault, to be named if it is read.
pub(super) fn setting(outcome: Outcome) -> Value {
    match outcome {
        Ok(Value::Tagged(set)) if set.tag == SET => set.value,
        Ok(value) => value,
        Err(Fault::Unknown(reason) | Fault::Invalid(reason)) => unsettled(reason),
    }
}

pub(super) fn known(value: &Value) -> Outcome<&Value> {
    why_unsettled(value).map_or(Ok(value), |reason| Err(Fault::Unknown(reason.to_owned())))
}

pub(super) fn wholly_known(value: &Value) -> Outcome<&Value> {
    let items = value.as_sequence().into_iter().flatten();
    for inner in items.chain(value.as_mapping().into_iter().flat_map(|map| map.values())) {
        wholly_known(inner)?;
    }
    known(value)
}

pub(super) fn is_deeper(value: &Value, levels: usize) -> bool {
    let items = value.as_sequence().into_iter().flatten();
    let mut inner = items.chain(value.as_mapping().into_iter().flat_map(|map| map.values()));
    inner.any(|inner| levels == 0 || is_deeper(inner, levels - 1))
}

pub(super) fn from_number(number: f64) -> Outcome {
    match number {
        _ if !number.is_finite() => invalid("its arithmetic gives no number"),
        _ if number == number as i64 as f64 => Ok((number as i64).into()),
        _ => Ok(number.into()),
    }
}

pub(super) fn number(value: &Value) -> Outcome<f64> {
    let text = text(value)?;
    text.parse().or_else(|_| invalid(format!("{text:?} is not a number")))
}

pub(super) fn flag(value: &Value) -> Outcome<bool> {
    let text = text(value)?;
    text.parse().or_else(|_| invalid(format!("{text:?} is neither true nor false")))
}

pub(super) fn text(value: &Value) -> Outcome<String> {
    match known(value)? {
        Value::String(text) => Ok(text.clone()),
        other => crate::document::text(other).or_else(invalid),
    }
}

pub(super) fn set(list: Value) -> Outcome {
    wholly_known(&list)?;
    let mut items: Vec<Value> = members(list)?.into_iter().map(|(_, item)| item).collect();
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items.sort_by(|a, b| a.as_str().cmp(&b.as_str()).then(a.as_i64().cmp(&b.as_i64())));
    Ok(tagged(SET, items.into()))
}

/// The keys and values of a collection, in the order in which Terraform visits them.
pub(super) fn members(collection: Value) -> Outcome<Vec<(Value, Value)>> {
    known(&collection)?;
    match collection {
        Value::Sequence(items) => Ok((0..).map(Value::from).zip(items).collect()),
        Value::Tagged(set) => {
            Ok(members(set.value)?.into_iter().map(|(_, item)| (item.clone(), item)).collect())
        }
        Value::Mapping(map) => {
            let mut members = Vec::from_iter(map);
            members.sort_by(|a, b| a.0.as_str().cmp(&b.0.as_str()));
            Ok(members)
        }
        _ => invalid("it needs a list or a map"),
    }
}

pub(super) fn member<'a>(collection: &'a Value, key: &Value) -> Outcome<&'a Value> {
    let key = text(key)?;
    let found = match known(collection)? {
        Value::Sequence(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
        other => other.get(&key),
    };
    found.map_or_else(|| invalid(format!("it asks for {key:?} of a value that has none")), Ok)
}
