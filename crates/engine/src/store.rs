//! Records in the DynamoDB table.
//!
//! An item has the keys `kind` and `name`, a `format` version, a JSON `body`, and the id of the
//! `write` that made it. Every write is conditional on the write that was read.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_dynamodb::types::AttributeValue;
use changeover_core::drain::Drain;
use changeover_core::rollout::Rollout;
use changeover_core::watch::Watch;
use jiff::SignedDuration;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{During, Engine, Error, Result};

/// The format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

type Item = HashMap<String, AttributeValue>;

pub trait Record: Serialize + DeserializeOwned {
    const KIND: &'static str;
    /// How long after its last write DynamoDB may delete it.
    const KEPT: Option<SignedDuration> = None;
}

impl Record for Drain {
    const KIND: &'static str = "drain";
}

impl Record for Rollout {
    const KIND: &'static str = "rollout";
}

impl Record for Watch {
    const KIND: &'static str = "watch";
}

/// A record's place in the table, and what was there when it was read.
#[derive(Clone, Debug)]
pub struct Slot<T> {
    pub name: String,
    pub value: Option<T>,
    write: Option<String>,
}

impl<T: Record> Slot<T> {
    pub fn empty(name: &str) -> Slot<T> {
        Slot { name: name.to_owned(), value: None, write: None }
    }

    /// A slot that may be written only if `write` is still its latest write.
    pub(crate) fn as_of(name: &str, write: Option<String>) -> Slot<T> {
        Slot { name: name.to_owned(), value: None, write }
    }

    pub(crate) fn write_id(&self) -> Option<String> {
        self.write.clone()
    }

    fn key(&self) -> String {
        format!("{} {}", T::KIND, self.name)
    }

    fn open(item: &Item) -> Result<Slot<T>> {
        let text = |name: &str| item.get(name).and_then(|value| value.as_s().ok()).cloned();
        let slot = Slot { name: text("name").unwrap_or_default(), value: None, write: text("write") };
        let format = item.get("format").and_then(|value| value.as_n().ok()?.parse().ok());
        let value = decode(&slot.key(), format, &text("body").unwrap_or_default())?;
        Ok(Slot { value: Some(value), ..slot })
    }
}

/// Reads a record's body.
pub fn decode<T: Record>(key: &str, format: Option<u32>, body: &str) -> Result<T> {
    let bad = |cause: String| Error::BadRecord { key: key.to_owned(), cause };
    match format {
        None => Err(bad("it has no format".into())),
        Some(format) if format > FORMAT => Err(Error::NewerRecord { key: key.to_owned(), format }),
        Some(_) => serde_json::from_str(body).map_err(|cause| bad(cause.to_string())),
    }
}

fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

impl Engine {
    pub async fn load<T: Record>(&self, name: &str) -> Result<Slot<T>> {
        match self.get_item(T::KIND, name).await? {
            Some(item) => Slot::open(&item),
            None => Ok(Slot::empty(name)),
        }
    }

    /// Every record of a kind whose name starts with `prefix`. One that cannot be read is an error,
    /// since leaving it out would say that there is no such record.
    pub async fn load_all<T: Record>(&self, prefix: &str) -> Result<Vec<Slot<T>>> {
        self.load_each(prefix).await?.into_values().collect()
    }

    /// The same by name, for a caller that can hold only what an unreadable record concerns.
    pub async fn load_each<T: Record>(&self, prefix: &str) -> Result<BTreeMap<String, Result<Slot<T>>>> {
        let name = |item: &Item| item.get("name").and_then(|name| name.as_s().ok()).cloned();
        let items = self.query(T::KIND, prefix).await?;
        Ok(items.iter().map(|item| (name(item).unwrap_or_default(), Slot::open(item))).collect())
    }

    /// Stores `value`, unless the record has changed since `slot` was read.
    pub async fn save<T: Record + Clone>(&self, slot: &mut Slot<T>, value: &T) -> Result<()> {
        let bad = |cause: serde_json::Error| Error::BadRecord { key: slot.key(), cause: cause.to_string() };
        let write = format!("{:016x}", fastrand::u64(..));
        let mut item = Item::from([
            ("kind".into(), text(T::KIND)),
            ("name".into(), text(&slot.name)),
            ("format".into(), AttributeValue::N(FORMAT.to_string())),
            ("write".into(), text(&write)),
            ("body".into(), text(serde_json::to_string(value).map_err(bad)?)),
        ]);
        if let Some(kept) = T::KEPT {
            item.insert("expires".into(), AttributeValue::N((self.now() + kept).as_second().to_string()));
        }
        self.put_item(item, slot.write.as_deref(), &write)
            .await
            .map_err(|error| conflict(error, slot.key()))?;
        (slot.value, slot.write) = (Some(value.clone()), Some(write));
        Ok(())
    }

    /// Deletes the record, unless it has changed since `slot` was read.
    pub async fn forget<T: Record>(&self, slot: &mut Slot<T>) -> Result<()> {
        let Some(write) = &slot.write else { return Ok(()) };
        self.delete_item(T::KIND, &slot.name, write).await.map_err(|error| conflict(error, slot.key()))?;
        (slot.value, slot.write) = (None, None);
        Ok(())
    }

    async fn get_item(&self, kind: &str, name: &str) -> Result<Option<Item>> {
        let request = self.clients.dynamodb().get_item().table_name(&self.stack.table).consistent_read(true);
        Ok(request.key("kind", text(kind)).key("name", text(name)).send().await.during("GetItem")?.item)
    }

    async fn query(&self, kind: &str, prefix: &str) -> Result<Vec<Item>> {
        let request = self.clients.dynamodb().query().table_name(&self.stack.table).consistent_read(true);
        let request = request
            .expression_attribute_names("#kind", "kind")
            .expression_attribute_values(":kind", text(kind));
        let request = match prefix {
            "" => request.key_condition_expression("#kind = :kind"),
            _ => request
                .key_condition_expression("#kind = :kind AND begins_with(#name, :prefix)")
                .expression_attribute_names("#name", "name")
                .expression_attribute_values(":prefix", text(prefix)),
        };
        request.into_paginator().items().send().try_collect().await.during("Query")
    }

    /// The condition also accepts the new write id, so that a retry does not fail against itself.
    async fn put_item(&self, item: Item, read: Option<&str>, write: &str) -> Result<()> {
        let request = self.clients.dynamodb().put_item().table_name(&self.stack.table).set_item(Some(item));
        let request = request
            .expression_attribute_names("#write", "write")
            .expression_attribute_values(":new", text(write));
        let request = match read {
            None => request.condition_expression("attribute_not_exists(#write) OR #write = :new"),
            Some(read) => request
                .condition_expression("#write = :read OR #write = :new")
                .expression_attribute_values(":read", text(read)),
        };
        request.send().await.during("PutItem").map(drop)
    }

    async fn delete_item(&self, kind: &str, name: &str, read: &str) -> Result<()> {
        let request = self.clients.dynamodb().delete_item().table_name(&self.stack.table);
        let request = request
            .key("kind", text(kind))
            .key("name", text(name))
            .condition_expression("attribute_not_exists(#write) OR #write = :read")
            .expression_attribute_names("#write", "write")
            .expression_attribute_values(":read", text(read));
        request.send().await.during("DeleteItem").map(drop)
    }
}

fn conflict(error: Error, key: String) -> Error {
    if error.code() == "ConditionalCheckFailedException" { Error::Conflict(key) } else { error }
}

/// Runs a pass again, from a fresh read, each time that it loses a race for a record.
pub(crate) async fn until_no_conflict<T>(mut pass: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    for _ in 0..7 {
        match Box::pin(pass()).await {
            Err(Error::Conflict(_)) => {}
            result => return result,
        }
    }
    Box::pin(pass()).await
}
