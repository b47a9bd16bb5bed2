//! What keeps a rollout from taking instances, perhaps for days.

use jiff::{SignedDuration, Timestamp};

use crate::Fleet;
use crate::policy::Policy;
use crate::rollout::{Rollout, Verb, Wait};
use crate::time::passed;

/// Someone who pauses a rollout to take a look should find it as it was.
const PAUSE_KEEPS_SURGE: SignedDuration = SignedDuration::from_mins(30);

pub(super) fn reason(fleet: &Fleet, rollout: &Rollout, policy: &Policy, now: Timestamp) -> Option<Wait> {
    if rollout.is_rolling_back() || rollout.ending().is_some() {
        return None;
    }
    if rollout.paused && rollout.underway.is_some() {
        let mut pauses = rollout.orders.iter().filter(|order| order.verb == Verb::Pause);
        return pauses.all(|order| passed(order.at, PAUSE_KEEPS_SURGE, now)).then_some(Wait::Paused);
    }
    let groups_ahead = || {
        fleet
            .groups_ahead
            .as_ref()
            .filter(|_| rollout.awaits_groups_ahead(policy))?
            .wait(rollout, policy, now)
    };
    let window = || {
        Some(policy.window.as_ref()?.opens_at(now))
            .filter(|opens| *opens > now)
            .map(|opens| Wait::Window { opens })
    };
    fleet.freeze.clone().map(Wait::Frozen).or_else(groups_ahead).or_else(window)
}
