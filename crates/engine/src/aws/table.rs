//! DynamoDB items, with the keys `kind` and `name`.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue::{self, N, S};
use jiff::Timestamp;

use super::{Aws, During};
use crate::{Error, Result};

pub struct Item {
    pub name: String,
    pub format: Option<u32>,
    /// The id of the write that made it.
    pub write: String,
    pub body: String,
    pub expires: Option<Timestamp>,
}

fn item(mut attributes: HashMap<String, AttributeValue>) -> Item {
    let mut text = |name: &str| match attributes.remove(name) {
        Some(S(text) | N(text)) => text,
        _ => String::new(),
    };
    Item {
        name: text("name"),
        format: text("format").parse().ok(),
        write: text("write"),
        body: text("body"),
        expires: None,
    }
}

fn conflict(error: Error, kind: &str, name: &str) -> Error {
    if error.code() == "ConditionalCheckFailedException" {
        Error::Conflict(format!("{kind} {name}"))
    } else {
        error
    }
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
