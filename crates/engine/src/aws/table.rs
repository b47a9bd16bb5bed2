//! DynamoDB items, with the keys `kind` and `name`.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue::{self, N, S, Ss};
use aws_sdk_dynamodb::types::ReturnValue;
use jiff::Timestamp;

use super::{Aws, During};
use crate::{Error, Result, Unless};

pub struct Item {
    pub name: String,
    pub format: Option<u32>,
    /// The id of the write that made it.
    pub write: String,
    pub body: String,
    /// What has been added since the body was written, in no order.
    pub notes: Vec<String>,
    pub expires: Option<Timestamp>,
}

fn item(mut attributes: HashMap<String, AttributeValue>) -> Item {
    let notes = attributes.get("notes").and_then(|it| it.as_ss().ok()).cloned().unwrap_or_default();
    let mut text = |name: &str| match attributes.remove(name) {
        Some(S(text) | N(text)) => text,
        _ => String::new(),
    };
    Item {
        name: text("name"),
        format: text("format").parse().ok(),
        write: text("write"),
        body: text("body"),
        notes,
        expires: None,
    }
}

fn failed_its_condition(error: &Error) -> bool {
    error.code() == "ConditionalCheckFailedException"
}

fn conflict(error: Error, kind: &str, name: &str) -> Error {
    if failed_its_condition(&error) { Error::Conflict(format!("{kind} {name}")) } else { error }
}

impl Aws {
    pub(crate) async fn get_item(&self, table: &str, kind: &str, name: &str) -> Result<Option<Item>> {
        let request = self.clients.dynamodb().get_item().table_name(table).consistent_read(true);
        let reply = request.key("kind", S(kind.into())).key("name", S(name.into())).send().await;
        Ok(reply.during("GetItem")?.item.map(item))
    }

    pub(crate) async fn query(&self, table: &str, kind: &str, prefix: &str) -> Result<Vec<Item>> {
        let request = self.clients.dynamodb().query().table_name(table).consistent_read(true);
        let request = request.expression_attribute_names("#kind", "kind");
        let request = match prefix {
            "" => request.key_condition_expression("#kind = :kind"),
            _ => request
                .key_condition_expression("#kind = :kind AND begins_with(#name, :prefix)")
                .expression_attribute_names("#name", "name")
                .expression_attribute_values(":prefix", S(prefix.into())),
        };
        let pages =
            request.expression_attribute_values(":kind", S(kind.into())).into_paginator().items().send();
        Ok(pages.try_collect().await.during("Query")?.into_iter().map(item).collect())
    }

    /// Only if `read` is still the latest write. The condition also accepts the new write, so that a
    /// retry does not fail against itself.
    pub(crate) async fn put_item(
        &self,
        table: &str,
        kind: &str,
        item: Item,
        read: Option<&str>,
    ) -> Result<()> {
        let texts = [
            ("kind", kind.into()),
            ("name", item.name.clone()),
            ("write", item.write.clone()),
            ("body", item.body),
        ];
        let numbers =
            [("format", item.format.map(i64::from)), ("expires", item.expires.map(|at| at.as_second()))];
        let numbers =
            numbers.into_iter().filter_map(|(key, number)| Some((key.into(), N(number?.to_string()))));
        let attributes = texts.into_iter().map(|(key, text)| (key.into(), S(text))).chain(numbers).collect();
        let request = self.clients.dynamodb().put_item().table_name(table).set_item(Some(attributes));
        let request = match read {
            None => request.condition_expression("attribute_not_exists(#write) OR #write = :new"),
            Some(read) => request
                .condition_expression("#write = :read OR #write = :new")
                .expression_attribute_values(":read", S(read.into())),
        };
        let request = request.expression_attribute_names("#write", "write");
        let reply = request.expression_attribute_values(":new", S(item.write)).send().await;
        reply.during("PutItem").map(drop).map_err(|error| conflict(error, kind, &item.name))
    }

    /// Makes `write` the item's latest write, whatever that was, and returns the item. None if there is none of a
    /// format up to `newest`.
    pub(crate) async fn update_item(
        &self,
        (table, kind, name): (&str, &str, &str),
        newest: u32,
        write: String,
        note: Option<String>,
    ) -> Result<Option<Item>> {
        let request = (self.clients.dynamodb().update_item().table_name(table))
            .key("kind", S(kind.into()))
            .key("name", S(name.into()))
            .condition_expression("#format <= :newest")
            .expression_attribute_names("#format", "format")
            .expression_attribute_names("#write", "write")
            .expression_attribute_values(":newest", N(newest.to_string()))
            .expression_attribute_values(":new", S(write))
            .return_values(ReturnValue::AllNew);
        let request = match note {
            None => request.update_expression("SET #write = :new"),
            Some(note) => request
                .update_expression("SET #write = :new ADD #notes :note")
                .expression_attribute_names("#notes", "notes")
                .expression_attribute_values(":note", Ss(vec![note])),
        };
        let reply = request.send().await.during("UpdateItem").unless(failed_its_condition)?;
        Ok(reply.and_then(|it| it.attributes).map(item))
    }

    pub(crate) async fn delete_item(&self, table: &str, kind: &str, name: &str, read: &str) -> Result<()> {
        let request = (self.clients.dynamodb().delete_item().table_name(table))
            .key("kind", S(kind.into()))
            .key("name", S(name.into()))
            .condition_expression("attribute_not_exists(#write) OR #write = :read")
            .expression_attribute_names("#write", "write")
            .expression_attribute_values(":read", S(read.into()));
        request.send().await.during("DeleteItem").map(drop).map_err(|error| conflict(error, kind, name))
    }
}
