//! Parses YAML within limits, and keeps tags such as `!Ref`.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_norway::{Mapping, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{NonFiniteFloatPolicy, Tagged, UserMessageFormatter};

use crate::document::{tagged, text};
use crate::error::{DEEPEST, Error, MOST_TEXT_MIB, MOST_VALUES};

/// The parser's budget does not count the tags that an alias repeats.
const LONGEST_TAG: usize = 100;

pub(crate) fn parse(text: &str) -> Result<Vec<Value>, Error> {
    let options = serde_saphyr::options! {
        // The limits on values and on text bound aliases too, so that an anchor may be used any number of times.
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: MOST_VALUES,
            max_total_scalar_bytes: MOST_TEXT_MIB << 20,
            max_recorded_anchor_bytes: MOST_TEXT_MIB << 20,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        // Names such as `no`, `007` and `1e999` stay as they were written.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        with_snippet: false,
    };
    let documents: Vec<Node> =
        serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| explain(&error, text))?;
    Ok(documents.into_iter().map(|node| node.0).collect())
}

fn explain(error: &serde_saphyr::Error, text: &str) -> Error {
    let message = error.render_with_formatter(&UserMessageFormatter);
    match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => Error::TooDeep,
        Some(BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. }) => {
            Error::TooMuchText
        }
        Some(_) => Error::TooManyValues,
        // The scanner reads ahead, and so may reach its own limit first.
        None if message.contains("recursion limit") => Error::TooDeep,
        None => {
            let line = error.location().and_then(|at| text.lines().nth(at.line().checked_sub(1)? as usize));
            Error::Yaml(match line.and_then(|line| line.trim_start_matches(' ').chars().next()) {
                Some('\t') => format!("{message}. Indent with spaces, not tabs"),
                Some('`') => format!("{message}. Remove the Markdown fence, or quote the value"),
                _ => message,
            })
        }
    }
}

/// The parser hands a tag only to a type that asks for it, which `Value` does not.
struct Node(Value);

struct Untagged(Value);

struct Key(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Tagged(Untagged(value), tag) = Tagged::deserialize(deserializer)?;
        if tag.as_ref().is_some_and(|tag| tag.len() > LONGEST_TAG) {
            return Err(D::Error::custom(format!("a tag is longer than {LONGEST_TAG} bytes")));
        }
        Ok(Self(match tag.filter(|tag| tag.starts_with('!') && tag != "!") {
            Some(tag) => tagged(&tag, value),
            None => value,
        }))
    }
}

impl<'de> Deserialize<'de> for Untagged {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder { in_key: false }).map(Self)
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A name is looked up as a text, also where it looks like a number.
        deserializer
            .deserialize_any(Builder { in_key: true })
            .map(|key| Self(text(&key).map_or(key, Value::from)))
    }
}

/// The parser copies a key again at each level of keys within keys. So a key may be a list or a mapping, as in
/// an unquoted `{{ name }}`, but may hold none.
struct Builder {
    in_key: bool,
}

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {
        $(fn $method<E>(self, scalar: $kind) -> Result<Value, E> { Ok(scalar.into()) })*
    };
}

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_u128<E>(self, number: u128) -> Result<Value, E> {
        Ok(number.to_string().into())
    }

    fn visit_i128<E>(self, number: i128) -> Result<Value, E> {
        Ok(number.to_string().into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        if self.in_key {
            while access.next_element::<Option<String>>()?.is_some() {}
            return Ok(Value::Sequence(Vec::new()));
        }
        std::iter::from_fn(|| access.next_element().transpose()).map(|item| item.map(|Node(it)| it)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut map = Mapping::new();
        if self.in_key {
            while access.next_entry::<Option<String>, Option<String>>()?.is_some() {}
            return Ok(map.into());
        }
        while let Some((Key(key), Node(value))) = access.next_entry()? {
            map.insert(key, value);
        }
        Ok(map.into())
    }
}
