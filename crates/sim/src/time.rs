//! Virtual time.

use std::fmt;
use std::ops::Add;
use std::sync::OnceLock;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub const SECOND: u64 = 1_000;
pub const MINUTE: u64 = 60 * SECOND;
pub const HOUR: u64 = 60 * MINUTE;

/// Monday 2026-01-05T00:00:00Z.
pub const START: Timestamp = Timestamp::constant(1_767_571_200, 0);

static REAL_START: OnceLock<Timestamp> = OnceLock::new();

/// Makes this process's run begin at the real time, in place of [`START`].
pub(crate) fn start_now() {
    REAL_START.get_or_init(Timestamp::now);
}

/// Milliseconds since the run began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Moment(pub u64);

impl Moment {
    pub fn timestamp(self) -> Timestamp {
        *REAL_START.get().unwrap_or(&START) + SignedDuration::from_millis(self.0.cast_signed())
    }

    /// Milliseconds from `earlier` to this moment, or zero if it is not earlier.
    pub fn since(self, earlier: Moment) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<u64> for Moment {
    type Output = Moment;

    fn add(self, millis: u64) -> Moment {
        Moment(self.0 + millis)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}:{:02}", self.0 / HOUR, self.0 % HOUR / MINUTE, self.0 % MINUTE / SECOND)
    }
}

pub fn seconds(millis: u64) -> f64 {
    millis as f64 / SECOND as f64
}
