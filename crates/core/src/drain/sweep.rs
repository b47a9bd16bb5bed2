//! Bringing a drain's record into line with its instance's lifecycle state, in case an event was lost.

use jiff::Timestamp;

use super::Drain;
use crate::Lifecycle;
use crate::time::{BROKEN_AFTER, LONGEST_STALE, passed, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SweepStep {
    Skip,
    Delete,
    /// Make a pass, if changeover's hook holds the instance.
    JoinHook,
    Pass,
}

impl Drain {
    /// `lifecycle` was read at `at`, and is None for an instance that has left the group. `rolling`
    /// says that the group has an active rollout.
    pub fn sweep(&mut self, lifecycle: Option<Lifecycle>, rolling: bool, at: Timestamp) -> SweepStep {
        // The group was read before this record, and may not show yet what the record knows.
        let old = |since| passed(since, seconds(60), at);
        let is_past_stale_reads = |since| passed(since, LONGEST_STALE, at);
        match lifecycle {
            Some(Lifecycle::Gone) if old(self.began) => SweepStep::Delete,
            None if is_past_stale_reads(self.began) || (self.is_released() && old(self.began)) => {
                SweepStep::Delete
            }
            None | Some(Lifecycle::Gone | Lifecycle::Warmed) => SweepStep::Skip,
            Some(Lifecycle::TerminatingWait | Lifecycle::WarmedWait) => SweepStep::JoinHook,
            Some(Lifecycle::Terminating) => SweepStep::Pass,
            Some(Lifecycle::Pending | Lifecycle::InService | Lifecycle::Standby) => {
                // It has come back from the warm pool, or its Spot notice came to nothing.
                self.hook
                    .take_if(|hook| is_past_stale_reads(hook.since) || (hook.released && old(hook.since)));
                self.spot_notice.take_if(|notice| passed(*notice, BROKEN_AFTER, at));
                self.rollout.take_if(|_| !rolling && old(self.began));
                SweepStep::Pass
            }
        }
    }
}
