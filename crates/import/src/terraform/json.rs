//! Turns Terraform's JSON syntax into its native one.

use hcl_edit::Ident;
use hcl_edit::expr::{Expression, Object, ObjectKey};
use hcl_edit::parser::{parse_expr, parse_template};
use hcl_edit::structure::{Attribute, Block, Body, Structure};
use hcl_edit::template::StringTemplate;
use serde_norway::Value;

use crate::document::entries;

/// JSON does not tell a block from an object. These are the blocks that matter in each, with their labels.
fn labels(within: &str, name: &str) -> Option<usize> {
    match (within, name) {
        ("", "resource") => Some(2),
        ("", "variable" | "module") => Some(1),
        ("", "locals") => Some(0),
        ("" | "variable" | "module" | "locals", _) => None,
        (_, "dynamic") => Some(1),
        (_, "content" | "lifecycle" | "instance_refresh" | "instance_maintenance_policy") => Some(0),
        (_, "preferences" | "alarm_specification" | "launch_template") => Some(0),
        _ => None,
    }
}

pub(super) fn body(document: &Value) -> Body {
    contents("", document)
}

fn contents(within: &str, object: &Value) -> Body {
    let mut body = Body::new();
    for (name, value) in entries(object) {
        // This also drops comments, whose key is `//`.
        let Ok(ident) = Ident::try_new(&name) else { continue };
        match labels(within, &name) {
            Some(labels) => add_blocks(&mut body, &Block::new(ident), labels, value),
            None if within.is_empty() => {}
            None => {
                let expression = match (within, name.as_str(), value.as_str().map(parse_expr)) {
                    ("variable", "type", Some(Ok(bare))) | ("dynamic", "iterator", Some(Ok(bare))) => bare,
                    _ => expression(value, within != "variable"),
                };
                body.push(Attribute::new(ident, expression));
            }
        }
    }
    body
}

fn add_blocks(body: &mut Body, head: &Block, labels: usize, value: &Value) {
    match value {
        Value::Null => {}
        Value::Sequence(items) => items.iter().for_each(|item| add_blocks(body, head, labels, item)),
        Value::Mapping(_) if labels == 0 => {
            let mut block = head.clone();
            block.body = contents(head.ident.as_str(), value);
            body.push(Structure::Block(block));
        }
        Value::Mapping(_) => {
            // A label is copied into each block under it, and no real one comes near this length.
            for (label, inner) in entries(value).filter(|(label, _)| label.len() < 256) {
                let mut head = head.clone();
                head.labels.push(label.into());
                add_blocks(body, &head, labels - 1, inner);
            }
        }
        other => body.push(Attribute::new(head.ident.clone(), expression(other, true))),
    }
}

/// A text is a template, except in a variable's declaration. One that does not parse keeps its `${`, for
/// which it is named as unread.
fn expression(value: &Value, templates: bool) -> Expression {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_f64().map_or_else(Expression::null, Expression::from),
        Value::String(text) => match (templates && text.contains('{')).then(|| parse_template(text)) {
            Some(Ok(template)) => StringTemplate::from_iter(template).into(),
            _ => text.as_str().into(),
        },
        Value::Sequence(items) => items.iter().map(|item| expression(item, templates)).collect(),
        Value::Mapping(map) => {
            let pair =
                |(key, value)| (ObjectKey::from(expression(key, templates)), expression(value, templates));
            Object::from_iter(map.iter().map(pair)).into()
        }
        _ => Expression::null(),
    }
}
