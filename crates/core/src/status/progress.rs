//! Following one change to a group over many readings of its status.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{GroupStatus, State};
use crate::Target;
use crate::policy::show_duration;
use crate::text::see_logs;
use crate::time::{STALE, passed};

/// The sweeper runs every minute, so after this long it is not going to start the rollout.
const START_WITHIN: SignedDuration = SignedDuration::from_mins(10);

/// What a waiter remembers between readings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WaitProgress {
    began: Option<Timestamp>,
    /// None until a reading is late enough to be sure to show the change.
    target: Option<Target>,
    /// Since when a rollout has been due and not running.
    due_since: Option<Timestamp>,
}

impl WaitProgress {
    /// Whether a read that begins `now` must show what was so when the wait began. Until then a group
    /// can look as it was, or not be listed at all.
    pub fn is_past_stale_reads(&mut self, now: Timestamp) -> bool {
        passed(*self.began.get_or_insert(now), STALE, now)
    }

    /// What to make of a status that was read from `now` on.
    pub fn follow(&mut self, status: GroupStatus, log_group: &str, now: Timestamp) -> GroupStatus {
        let instead = |state, summary| GroupStatus { state, summary, advice: None, ..status.clone() };
        if !self.is_past_stale_reads(now) {
            let unsure = instead(State::UnderWay, "making sure that AWS shows the latest change".into());
            return if status.state == State::UnderWay { status } else { unsure };
        }
        let followed = self.target.get_or_insert_with(|| status.target.clone());
        let changed = *followed != status.target && !status.target.moved_only_by_aws(followed);
        if changed && !status.undone.contains(followed) {
            return instead(
                State::Superseded,
                format!(
                    "the group now launches {}, not {}",
                    status.target.beside(followed),
                    followed.beside(&status.target)
                ),
            );
        }
        if changed && status.rollout.is_none() && status.state != State::Failed {
            return instead(State::Failed, format!("the rollout of {followed} was rolled back"));
        }
        let due = status.state == State::UnderWay && status.rollout.is_none();
        self.due_since = due.then(|| self.due_since.unwrap_or(now));
        if self.due_since.is_some_and(|since| passed(since, START_WITHIN, now)) {
            let (lasted, logs) = (show_duration(START_WITHIN), see_logs(log_group, &status.group));
            let advice =
                Some(format!("It has been so for {lasted}, so the sweeper function is failing. {logs}"));
            return GroupStatus { state: State::Blocked, advice, ..status };
        }
        status
    }
}
