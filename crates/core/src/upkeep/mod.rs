//! Upkeep: replacing instances that are too old or broken, with no change to what the group launches.

pub mod age;
pub mod repair;

use jiff::Timestamp;

use crate::policy::Policy;
use crate::rollout::{Outcome, Rollout};
use crate::text::argument;
use crate::time::{LONGEST_STALE, passed};
use crate::{Alert, Target};

/// A rollout that only waited for the window would keep others from starting. One that followed
/// the last at once might go by a read from before that had ended.
pub fn may_start(policy: &Policy, last: Option<&Rollout>, now: Timestamp) -> bool {
    policy.window.as_ref().is_none_or(|window| window.opens_at(now) <= now)
        && last.and_then(|it| it.lock.ended).is_none_or(|ended| passed(ended, LONGEST_STALE, now))
}

/// Whether replacements would come from a source that has failed, or would undo an abort.
pub fn is_held_up_by(last: &Rollout, target: &Target) -> bool {
    let has_halted = matches!(last.outcome(), Some(Outcome::Failed | Outcome::Aborted));
    let was_its_target = last.targets.current.as_ref().is_none_or(|it| it == target);
    (has_halted && was_its_target) || last.last_change().did_not_finish(target)
}

/// None after an upkeep rollout, whose last message has said so.
pub fn held_up_alert(last: &Rollout) -> Option<Alert> {
    let text = format!(
        "{}: instances are too old or broken, but none is replaced, because the last rollout did not finish. \
         To see why: changeover status {}",
        last.group,
        argument(&last.group)
    );
    (!last.is_upkeep()).then(|| Alert::warning(format!("{} holds up upkeep", last.id), text))
}
