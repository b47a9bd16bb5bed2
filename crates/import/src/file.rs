//! Reads a file as text, and JSON or YAML as a tree.

use std::io::Read;

use json_comments::StripComments;
use serde_norway::Value;

use crate::document::get;
use crate::error::{Error, LARGEST_MIB, MOST_VALUES};
use crate::yaml;

pub(crate) fn read(file: impl Read) -> Result<String, Error> {
    let limit = LARGEST_MIB << 20;
    let mut bytes = Vec::new();
    if file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(Error::TooLarge);
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    // Settings pasted from a web page bring no-break spaces, which no format counts as spaces.
    Ok(text.replace('\u{a0}', " "))
}

/// The documents of a file. YAML may hold several.
pub(crate) fn documents(text: &str) -> Result<Vec<Value>, Error> {
    let documents = json_or_yaml(text)?;
    // `aws cloudformation get-template` wraps the template, and gives a YAML one as a text.
    match documents.first().and_then(|first| get(first, "TemplateBody")) {
        Some(Value::String(body)) => json_or_yaml(body),
        Some(body) => Ok(vec![body.clone()]),
        None => Ok(documents),
    }
}

pub(crate) fn json(text: &str) -> Result<Value, Error> {
    // One of these comes before each key and value.
    if text.trim_start().starts_with(['{', '[', '/'])
        && text.matches(['{', '[', ',', ':']).count() > MOST_VALUES
    {
        return Err(Error::TooManyValues);
    }
    serde_json::from_reader(StripComments::new(text.as_bytes())).map_err(|error| match error.to_string() {
        message if message.starts_with("recursion limit") => Error::TooDeep,
        message => Error::Json(message),
    })
}

fn json_or_yaml(text: &str) -> Result<Vec<Value>, Error> {
    // YAML reads most JSON, but not its comments or its surrogate pairs.
    match json(text) {
        Err(Error::Json(_)) if !starts_as_json(text) => yaml::parse(text),
        document => Ok(vec![document?]),
    }
}

/// YAML's flow style also opens with a bracket, but seldom goes on with a quote or another bracket.
fn starts_as_json(text: &str) -> bool {
    let mut marks = text.chars().filter(|c| !c.is_whitespace());
    matches!((marks.next(), marks.next()), (Some('/'), _) | (Some('{' | '['), Some('"' | '[' | '/')))
}
