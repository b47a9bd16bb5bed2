//! Time limits that both draining and rolling rely on.

use jiff::{SignedDuration, Timestamp};

/// How long a read usually goes on showing the state before a write, at most.
pub const STALE: SignedDuration = SignedDuration::from_secs(12);

/// AWS admits to five minutes. Only a read that other evidence puts in doubt is waited for this long.
pub const LONGEST_STALE: SignedDuration = SignedDuration::from_secs(310);

/// How long an instance may look broken before that is believed. Healthy ECS agents disconnect
/// briefly several times an hour.
pub const BROKEN_AFTER: SignedDuration = SignedDuration::from_mins(10);

pub const fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

/// Whether `span` has gone by since `start`.
pub fn passed(start: Timestamp, span: SignedDuration, now: Timestamp) -> bool {
    now.duration_since(start) >= span
}

/// A moment as it reads in a message.
pub fn show(moment: Timestamp) -> String {
    moment.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}
