//! When to make the next pass over a drain, where no event will prompt one.

use jiff::{SignedDuration, Timestamp};

use super::{Drain, Hold};
use crate::time::seconds;

/// The sweeper comes round often enough for anything further off.
const HORIZON: SignedDuration = seconds(120);

impl Drain {
    /// For an owner's hook whose timeout is too short to leave to the sweeper.
    pub fn heartbeat_due(&self) -> Option<Timestamp> {
        let hook =
            self.hook.as_ref().filter(|hook| !hook.released && hook.heartbeat_timeout <= HORIZON * 2)?;
        Some(hook.heartbeat + hook.heartbeat_timeout / 2)
    }

    /// Notes the timer to start, unless one that is soon enough is running.
    pub fn set_timer(&mut self, again: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        // Each timer is an execution, so a wait that drags on is read less and less often.
        let soonest = now + seconds(i64::from(self.timers_set.saturating_sub(5)).pow(2) / 4);
        self.recheck.take_if(|at| *at <= now);
        let again = again.into_iter().chain(self.recheck.filter(|_| self.hold.is_some())).min();
        let wanted = again.map(|at| at.max(soonest)).filter(|at| *at <= now + HORIZON);
        let due = wanted.into_iter().chain(self.heartbeat_due()).min()?;
        if self.timer.is_some_and(|timer| timer > now && timer <= due) {
            return None;
        }
        self.timer = Some(due);
        // The wait for an instance to join is short, and no event ends it.
        self.timers_set += u32::from(wanted == Some(due) && self.hold != Some(Hold::Joining));
        Some(due)
    }
}
