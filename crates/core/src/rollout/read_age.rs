//! What is known of the age of one read of a group.

use jiff::Timestamp;

use crate::time::{LONGEST_STALE, passed};

#[derive(Clone, Copy, Debug)]
pub struct ReadAge {
    /// The launch of the newest instance that it lists. It cannot be from before that.
    pub newest_launch: Option<Timestamp>,
    pub now: Timestamp,
}

impl ReadAge {
    pub fn undated(now: Timestamp) -> ReadAge {
        ReadAge { newest_launch: None, now }
    }

    pub fn may_be_before(self, moment: Timestamp) -> bool {
        !passed(moment, LONGEST_STALE, self.now) && self.newest_launch <= Some(moment)
    }
}
