//! Smithy's RPC v2 CBOR protocol, which the Rust SDK speaks to CloudWatch.

use ciborium::Value as Cbor;
use serde_json::{Value, json};

const EPOCH_SECONDS: u64 = 1;

pub fn decode(body: &[u8]) -> Result<Value, String> {
    if body.is_empty() {
        return Ok(json!({}));
    }
    let unreadable = |error: &dyn std::fmt::Display| format!("The body is not CBOR: {error}");
    let tree = ciborium::from_reader(body).map_err(|error| unreadable(&error))?;
    without_time_tags(tree).deserialized().map_err(|error| unreadable(&error))
}

/// A time becomes its seconds, as in the JSON protocols.
fn without_time_tags(value: Cbor) -> Cbor {
    match value {
        Cbor::Tag(EPOCH_SECONDS, seconds) => *seconds,
        Cbor::Map(members) => {
            Cbor::Map(members.into_iter().map(|(name, it)| (name, without_time_tags(it))).collect())
        }
        other => other,
    }
}

pub fn encode(output: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(&convert("", output), &mut bytes).expect("writing to memory cannot fail");
    bytes
}

fn convert(name: &str, value: &Value) -> Cbor {
    match value {
        Value::Null => Cbor::Map(Vec::new()),
        Value::Bool(flag) => Cbor::Bool(*flag),
        Value::String(text) => Cbor::Text(text.clone()),
        Value::Number(number) => {
            let plain = match number.as_i64() {
                Some(whole) => Cbor::Integer(whole.into()),
                None => Cbor::Float(number.as_f64().unwrap_or_default()),
            };
            // The tree has no types, and CloudWatch ends the name of every time in this word.
            if name.ends_with("Timestamp") { Cbor::Tag(EPOCH_SECONDS, Box::new(plain)) } else { plain }
        }
        Value::Array(items) => Cbor::Array(items.iter().map(|item| convert("", item)).collect()),
        Value::Object(members) => Cbor::Map(
            members
                .iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| (Cbor::Text(name.clone()), convert(name, value)))
                .collect(),
        ),
    }
}
