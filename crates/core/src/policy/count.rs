//! A number of instances, or a share of the group.

use std::fmt;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use super::BadValue;
use super::spelling::items;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Exactly(u32),
    /// From 0 to 100.
    Percent(u32),
}

impl Count {
    pub fn rounded_up(self, of: u32) -> u32 {
        u32::try_from(self.hundredths(of).div_ceil(100)).unwrap_or(u32::MAX)
    }

    pub fn rounded_down(self, of: u32) -> u32 {
        u32::try_from(self.hundredths(of) / 100).unwrap_or(u32::MAX)
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Exactly(0) | Self::Percent(0))
    }

    fn hundredths(self, of: u32) -> u64 {
        match self {
            Self::Exactly(count) => u64::from(count) * 100,
            Self::Percent(percent) => u64::from(percent) * u64::from(of),
        }
    }
}

impl FromStr for Count {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let text = text.trim();
        let count = match text.strip_suffix('%') {
            Some(percent) => whole(percent).map(Self::Percent),
            None => whole(text).map(Self::Exactly),
        };
        match count {
            Ok(Self::Percent(101..)) => Err(BadValue::new("A percentage is at most 100%.")),
            Ok(count) => Ok(count),
            Err(error) => {
                Err(refusal(&error, "Write a whole number such as 3, or a whole percentage such as 25%."))
            }
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

pub(super) fn number(text: &str) -> Result<u32, BadValue> {
    whole(text).map_err(|error| refusal(&error, "Write a whole number such as 3."))
}

pub(super) fn above_zero(text: &str) -> Result<Count, BadValue> {
    let count: Count = text.parse()?;
    if count.is_zero() { Err(BadValue::new("The least is 1, or 1%.")) } else { Ok(count) }
}

pub(super) fn checkpoints(text: &str) -> Result<Vec<Count>, BadValue> {
    // In `1 25 % 50 %` a sign belongs to the number before it.
    let tidied = text.split('%').map(str::trim_end).collect::<Vec<_>>().join("% ");
    items(&tidied).map(above_zero).collect()
}

/// A template that computes a count may print it as `3.0`.
fn whole(text: &str) -> Result<u32, ParseIntError> {
    let text = text.trim();
    text.strip_suffix(".0").unwrap_or(text).parse()
}

fn refusal(error: &ParseIntError, advice: &str) -> BadValue {
    match error.kind() {
        IntErrorKind::PosOverflow => BadValue::new(format!("The most is {}.", u32::MAX)),
        _ => BadValue::new(advice),
    }
}
