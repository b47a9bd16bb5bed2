//! Bounds a file before it is parsed as HCL. The parser takes up to a kilobyte for an expression, and
//! compares each key of an object with all before it.

use serde_norway::Value;

use crate::error::{Error, MOST_FILE_MARKS, MOST_MODULE_MARKS};

/// The punctuation marks of a module's files so far. Every expression takes at least one.
#[derive(Default)]
pub(super) struct Marks(usize);

impl Marks {
    pub(super) fn add_text(&mut self, text: &str) -> Result<(), Error> {
        self.add(in_text(text))
    }

    pub(super) fn add_json(&mut self, document: &Value) -> Result<(), Error> {
        self.add(in_json(document))
    }

    fn add(&mut self, marks: usize) -> Result<(), Error> {
        if marks > MOST_FILE_MARKS || self.0 + marks > MOST_MODULE_MARKS {
            return Err(Error::TooManyMarks);
        }
        self.0 += marks;
        Ok(())
    }
}

fn in_text(text: &str) -> usize {
    // In a heredoc or after a block comment, a line may only look like a comment.
    let is_comment = |line: &str| {
        (line.starts_with('#') || line.starts_with("//")) && !line.contains('{') && !line.contains("*/")
    };
    let code = text.lines().map(str::trim_start).filter(|line| !is_comment(line));
    code.map(|line| line.matches(|mark| "=:,.[{(+-*/%<>!?&|".contains(mark)).count()).sum()
}

fn in_json(value: &Value) -> usize {
    match value {
        Value::String(text) if text.contains(['{', '(', '[']) => in_text(text),
        Value::Sequence(items) => items.iter().map(|item| 1 + in_json(item)).sum(),
        Value::Mapping(map) => map.iter().map(|(key, value)| 1 + in_json(key) + in_json(value)).sum(),
        _ => 0,
    }
}
