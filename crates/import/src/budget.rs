//! Bounds the work on one import. A few references to references can stand for gigabytes.

use std::cell::Cell;

use serde_norway::Value;

use crate::error::{Error, MOST_GROUPS, MOST_WORK_MIB};

/// About what a value takes in memory, without its text.
pub(crate) const VALUE_BYTES: usize = 100;

#[derive(Default)]
pub(crate) struct Budget {
    bytes: Cell<usize>,
    groups: Cell<usize>,
}

impl Budget {
    pub(crate) fn spend(&self, bytes: usize) -> Result<(), String> {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
        self.check().map_err(|error| error.to_string())
    }

    pub(crate) fn copy(&self, value: &Value) -> Result<Value, String> {
        self.spend(0)?;
        self.spend(bytes(value))?;
        Ok(value.clone())
    }

    pub(crate) fn add_group(&self) -> Option<()> {
        self.groups.set(self.groups.get() + 1);
        self.check().ok()
    }

    /// Once this fails, what was read is not to be trusted.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.groups.get() > MOST_GROUPS {
            Err(Error::TooManyGroups)
        } else if self.bytes.get() > MOST_WORK_MIB << 20 {
            Err(Error::TooMuchWork)
        } else {
            Ok(())
        }
    }
}

fn bytes(value: &Value) -> usize {
    VALUE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Sequence(items) => items.iter().map(bytes).sum(),
            Value::Mapping(map) => map.iter().map(|(key, value)| bytes(key) + bytes(value)).sum(),
            Value::Tagged(tagged) => bytes(&tagged.value),
            _ => 0,
        }
}
