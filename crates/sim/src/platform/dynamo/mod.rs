//! DynamoDB tables whose keys are strings.

mod expression;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use serde_json::{Value, json};

use self::expression::{Condition, Placeholders};
use super::{Caller, Cloud};
use crate::api::{ApiError, Input};
use crate::stack::Table;
use crate::time::{MINUTE, Moment};

const MOST_ITEM_BYTES: usize = 400 * 1024;
const MOST_PAGE_BYTES: usize = 1024 * 1024;

type Key = (String, String);

#[derive(Default)]
pub struct Rows {
    items: BTreeMap<Key, Value>,
    /// Recent writes with what each replaced, oldest first, from which a stale read is rebuilt.
    undo: VecDeque<(Moment, Key, Option<Value>)>,
}

impl Rows {
    fn write(&mut self, now: Moment, key: Key, item: Option<Value>) {
        let old = match item {
            Some(item) => self.items.insert(key.clone(), item),
            None => self.items.remove(&key),
        };
        while self.undo.front().is_some_and(|(at, ..)| now.since(*at) > MINUTE) {
            self.undo.pop_front();
        }
        self.undo.push_back((now, key, old));
    }

    fn as_of(&self, then: Moment) -> BTreeMap<Key, Value> {
        let mut items = self.items.clone();
        for (_, key, old) in self.undo.iter().rev().take_while(|(at, ..)| *at > then) {
            match old {
                Some(old) => items.insert(key.clone(), old.clone()),
                None => items.remove(key),
            };
        }
        items
    }
}

/// One call on one table.
struct Request<'a> {
    table: &'a Table,
    input: &'a Input<'a>,
    placeholders: Placeholders,
    bytes: usize,
}

impl Cloud {
    pub(super) fn dynamo(
        &mut self,
        operation: &str,
        input: &Input,
        staleness: u64,
    ) -> Result<Value, ApiError> {
        let name = input.required_str("TableName")?;
        let table = self.stack.tables.iter().find(|table| table.name == name || table.arn == name);
        let table = table
            .ok_or_else(|| ApiError::new("ResourceNotFoundException", "Requested resource not found"))?;
        let rows = self.tables.entry(table.name.clone()).or_default();
        let placeholders = Placeholders::new(
            input.value("ExpressionAttributeNames"),
            input.value("ExpressionAttributeValues"),
        );
        let mut request = Request { table, input, placeholders, bytes: 0 };
        let usage = &mut self.recorded.usage;
        let (output, units, unit_bytes, share) = match operation {
            "PutItem" => (request.write(rows, "Item", self.now), &mut usage.write_units, 1024, 1.0),
            "DeleteItem" => (request.write(rows, "Key", self.now), &mut usage.write_units, 1024, 1.0),
            "UpdateItem" => (request.update(rows, self.now), &mut usage.write_units, 1024, 1.0),
            "GetItem" | "Query" | "Scan" => {
                let consistent = input.bool("ConsistentRead")?.unwrap_or(false);
                let then = Moment(self.now.0.saturating_sub(staleness));
                let stale = (!consistent && staleness > 0).then(|| rows.as_of(then));
                let items = stale.as_ref().unwrap_or(&rows.items);
                let output = match operation {
                    "GetItem" => request.get(items),
                    _ => request.list(items, operation == "Query"),
                };
                (output, &mut usage.read_units, 4096, if consistent { 1.0 } else { 0.5 })
            }
            _ => return Err(ApiError::not_modelled(format_args!("dynamodb:{operation}"))),
        };
        if matches!(self.caller, Caller::Invocation(_)) {
            *units += request.bytes.div_ceil(unit_bytes).max(1) as f64 * share;
        }
        output
    }
}

impl Request<'_> {
    fn key(&self, item: &Value) -> Result<Key, ApiError> {
        let part = |name: &String| {
            let text = item[name]["S"].as_str().filter(|text| !text.is_empty());
            text.map(str::to_owned).ok_or_else(|| self.mismatch())
        };
        Ok((part(&self.table.partition_key)?, self.table.sort_key.as_ref().map_or(Ok(String::new()), part)?))
    }

    fn key_attributes(&self, item: &Value) -> Value {
        let names = std::iter::once(&self.table.partition_key).chain(&self.table.sort_key);
        names.map(|name| (name, item[name].clone())).collect()
    }

    /// A parameter that holds the key's attributes and no others.
    fn bare_key(&self, parameter: &str) -> Result<Option<Key>, ApiError> {
        match self.input.value(parameter) {
            Some(key) if *key != self.key_attributes(key) => Err(self.mismatch()),
            key => key.map(|key| self.key(key)).transpose(),
        }
    }

    fn mismatch(&self) -> ApiError {
        self.input.invalid("The provided key element does not match the schema")
    }

    fn condition(&mut self, parameter: &str) -> Result<Option<Condition>, ApiError> {
        let parsed = self.input.str(parameter).map(|text| self.placeholders.parse(text)).transpose();
        parsed.map_err(|cause| self.input.invalid(format!("Invalid {parameter}: {cause}")))
    }

    fn finish(&self) -> Result<(), ApiError> {
        self.input.finish()?;
        self.placeholders.finish().map_err(|cause| self.input.invalid(cause))
    }

    fn get(&mut self, items: &BTreeMap<Key, Value>) -> Result<Value, ApiError> {
        let item = items.get(&self.bare_key("Key")?.ok_or_else(|| self.input.missing("Key"))?);
        self.finish()?;
        self.bytes = item.map_or(0, size);
        Ok(json!({ "Item": item }))
    }

    /// Puts the `Item`, or deletes the `Key`.
    fn write(&mut self, rows: &mut Rows, parameter: &str, now: Moment) -> Result<Value, ApiError> {
        let given = self.input.value(parameter).ok_or_else(|| self.input.missing(parameter))?;
        self.bare_key("Key")?;
        let key = self.key(given)?;
        let condition = self.condition("ConditionExpression")?;
        let wants_old = self.input.str("ReturnValues") == Some("ALL_OLD");
        self.finish()?;
        let old = rows.items.get(&key).cloned();
        self.admit(old.as_ref(), given, condition)?;
        rows.write(now, key, (parameter == "Item").then(|| given.clone()));
        Ok(json!({ "Attributes": old.filter(|_| wants_old) }))
    }

    /// Makes the item if there is none.
    fn update(&mut self, rows: &mut Rows, now: Moment) -> Result<Value, ApiError> {
        let key = self.bare_key("Key")?.ok_or_else(|| self.input.missing("Key"))?;
        let changes = self.placeholders.parse_update(self.input.required_str("UpdateExpression")?);
        let changes =
            changes.map_err(|cause| self.input.invalid(format!("Invalid UpdateExpression: {cause}")))?;
        let condition = self.condition("ConditionExpression")?;
        let wants_new = match self.input.str("ReturnValues") {
            None | Some("NONE") => false,
            Some("ALL_NEW") => true,
            Some(other) => return Err(ApiError::not_modelled(format_args!("ReturnValues {other}"))),
        };
        self.finish()?;
        let old = rows.items.get(&key);
        let mut new = old.or(self.input.value("Key")).cloned().unwrap_or_default();
        changes.iter().try_for_each(|it| it.apply(&mut new)).map_err(|cause| self.input.invalid(cause))?;
        self.admit(old, &new, condition)?;
        let reply = json!({ "Attributes": wants_new.then_some(&new) });
        rows.write(now, key, Some(new));
        Ok(reply)
    }

    /// A write is billed by the larger of the two items.
    fn admit(
        &mut self,
        old: Option<&Value>,
        new: &Value,
        condition: Option<Condition>,
    ) -> Result<(), ApiError> {
        self.bytes = size(new).max(old.map_or(0, size));
        if self.bytes > MOST_ITEM_BYTES {
            return Err(self.input.invalid("Item size has exceeded the maximum allowed size"));
        }
        if condition.is_some_and(|condition| !condition.holds(old.unwrap_or(&Value::Null))) {
            return Err(ApiError::new("ConditionalCheckFailedException", "The conditional request failed"));
        }
        Ok(())
    }

    fn list(&mut self, items: &BTreeMap<Key, Value>, is_query: bool) -> Result<Value, ApiError> {
        let keys = if is_query { self.condition("KeyConditionExpression")? } else { None };
        let filter = self.condition("FilterExpression")?;
        let forward = !is_query || self.input.bool("ScanIndexForward")?.unwrap_or(true);
        let limit = self.input.int("Limit")?.unwrap_or(i64::MAX);
        let start = self.bare_key("ExclusiveStartKey")?.map_or(Bound::Unbounded, Bound::Excluded);
        self.finish()?;
        if is_query && keys.as_ref().and_then(|keys| keys.pins(&self.table.partition_key)).is_none() {
            return Err(self.input.invalid("Query condition missed key schema element"));
        }
        let in_order: Box<dyn Iterator<Item = (&Key, &Value)>> = match forward {
            true => Box::new(items.range((start, Bound::Unbounded))),
            false => Box::new(items.range((Bound::Unbounded, start)).rev()),
        };
        let (mut found, mut scanned, mut last) = (Vec::new(), 0, None);
        for (_, item) in in_order.filter(|(_, item)| keys.as_ref().is_none_or(|keys| keys.holds(item))) {
            scanned += 1;
            self.bytes += size(item);
            found.extend(filter.as_ref().is_none_or(|filter| filter.holds(item)).then_some(item));
            // DynamoDB does not look ahead: a full page has a key even if nothing follows it.
            if scanned >= limit || self.bytes >= MOST_PAGE_BYTES {
                last = Some(self.key_attributes(item));
                break;
            }
        }
        Ok(json!({ "Items": found, "Count": found.len(), "ScannedCount": scanned, "LastEvaluatedKey": last }))
    }
}

/// The bytes of an item's names and values.
fn size(item: &Value) -> usize {
    item.as_object().into_iter().flatten().map(|(name, value)| name.len() + value_size(value)).sum()
}

fn value_size(typed: &Value) -> usize {
    match typed.as_object().and_then(|typed| typed.values().next()).unwrap_or(typed) {
        Value::String(text) => text.len(),
        Value::Array(list) => 3 + list.iter().map(|value| 1 + value_size(value)).sum::<usize>(),
        map @ Value::Object(members) => 3 + members.len() + size(map),
        _ => 1,
    }
}
