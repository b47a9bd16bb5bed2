//! Settings whose value is one of a few words.

use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::spelling::{find, nearest, squash};
use super::{BadValue, parse_duration};

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),+
        }

        impl $name {
            pub(super) const WORDS: &[&str] = &[$($word),+];
        }

        impl FromStr for $name {
            type Err = BadValue;

            fn from_str(text: &str) -> Result<Self, BadValue> {
                match find(text, Self::WORDS.iter().copied()) {
                    $(Some($word) => Ok(Self::$variant),)+
                    _ => Err(not_among(text, Self::WORDS)),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word),+
                })
            }
        }
    };
}

choice! {
    /// How much changeover does for a group.
    Mode { Roll = "roll", Drain = "drain", Off = "off" }
}
choice! {
    /// The order in which new instances come and old ones go.
    Strategy { Rolling = "rolling", BlueGreen = "blue-green", Stateful = "stateful" }
}
choice! {
    /// What a rollout does when it fails.
    OnFailure { Halt = "halt", Pause = "pause", Rollback = "rollback" }
}
choice! {
    /// What a rollout does with an outdated instance that its owner has set aside.
    Handling { Wait = "wait", Skip = "skip", Replace = "replace" }
}

/// What a drain does with tasks that belong to no service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standalone {
    Wait,
    Stop,
    StopAfter(SignedDuration),
}

impl FromStr for Standalone {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        const WORDS: [&str; 2] = ["wait", "stop"];
        match squash(text).as_str() {
            "wait" => Ok(Self::Wait),
            "stop" => Ok(Self::Stop),
            _ if text.contains(|c: char| c.is_ascii_digit()) => parse_duration(text).map(Self::StopAfter),
            _ => Err(BadValue::new(format!(
                "Write wait, stop or a duration such as 30m. Did you mean {}?",
                nearest(text, WORDS)
            ))),
        }
    }
}

pub(super) fn yes_or_no(text: &str) -> Result<bool, BadValue> {
    // Templates turn an unquoted `yes` into `true` or `1` before it reaches the tag.
    match text.to_lowercase().as_str() {
        "yes" | "y" | "true" | "on" | "1" => Ok(true),
        "no" | "n" | "false" | "off" | "0" => Ok(false),
        _ => Err(not_among(text, &["yes", "no"])),
    }
}

pub(super) fn not_among(text: &str, words: &[&str]) -> BadValue {
    let meant = nearest(text, words.iter().copied());
    BadValue::new(format!("The choices are {}. Did you mean {meant}?", words.join(", ")))
}
