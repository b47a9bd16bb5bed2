//! Durations and ranges of durations.

use std::fmt;
use std::str::FromStr;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use crate::time::{HOUR, SECOND};

const LONGEST: u64 = 366 * 24 * HOUR;

/// A duration, or a range from which one is drawn. All figures are milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period {
    shortest: u64,
    longest: u64,
}

impl Period {
    pub const fn seconds(seconds: u64) -> Self {
        Self { shortest: seconds * SECOND, longest: seconds * SECOND }
    }

    pub fn shortest(self) -> u64 {
        self.shortest
    }

    pub fn longest(self) -> u64 {
        self.longest
    }

    pub fn draw(self, rng: &mut fastrand::Rng) -> u64 {
        rng.u64(self.shortest..=self.longest)
    }
}

fn millis(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let unreadable = || format!("`{text}` is not a duration such as 90s, 5m, 1h30m or 60s..150s");
    let span: Span = text.to_lowercase().parse().map_err(|_| unreadable())?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|_| unreadable())?;
    let millis = u64::try_from(duration.as_millis()).ok().filter(|millis| *millis <= LONGEST);
    millis.ok_or_else(|| format!("`{text}` is not between 0s and 366 days"))
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (shortest, longest) = text.split_once("..").unwrap_or((text, text));
        let (shortest, longest) = (millis(shortest)?, millis(longest)?);
        if shortest > longest {
            return Err(format!("the range `{text}` ends before it starts"));
        }
        Ok(Self { shortest, longest })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |millis: u64| jiff::SignedDuration::from_millis(millis.cast_signed());
        write!(f, "{:#}", show(self.shortest))?;
        if self.longest > self.shortest {
            write!(f, "..{:#}", show(self.longest))?;
        }
        Ok(())
    }
}

/// How long a standalone task runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Runs {
    For(Period),
    Forever,
}

impl FromStr for Runs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("forever") {
            Ok(Self::Forever)
        } else {
            text.parse().map(Self::For)
        }
    }
}

impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(period) => period.fmt(f),
            Self::Forever => f.write_str("forever"),
        }
    }
}

written_as_text!(Period);
written_as_text!(Runs);
