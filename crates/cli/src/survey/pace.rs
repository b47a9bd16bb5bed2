//! Roughly how long replacing instances takes.
//!
//! The work is counted in rounds. In each, as many instances are replaced as the budgets allow at
//! once, and one more round passes while the last of them drain.

use changeover_core::policy::Policy;
use changeover_core::rollout::{Census, Outcome, Rollout, Wait};
use jiff::SignedDuration;

/// A launch, a boot and a drain, for a group that has never been timed.
pub const ASSUMED_ROUND: SignedDuration = SignedDuration::from_mins(2);

fn rounds(instances: u32, policy: &Policy, desired: u32) -> i32 {
    let budgets = policy.budgets(desired);
    let at_once = (budgets.surge + desired.saturating_sub(budgets.floor)).clamp(1, budgets.batch);
    instances.div_ceil(at_once) as i32 + 1
}

fn has_planned_waits(policy: &Policy) -> bool {
    policy.pause.is_positive() || policy.bake.is_positive() || policy.window.is_some()
}

/// How long a round took in `past`, which ran under `policy`. None if it spent time on anything else.
pub fn round_of(past: &Rollout, policy: &Policy) -> Option<SignedDuration> {
    let smooth = past.outcome() == Some(Outcome::Succeeded) && past.orders.is_empty() && past.replaced > 0;
    let took = past.ended?.duration_since(past.underway?);
    let rounds = rounds(past.replaced, policy, past.ledger.as_ref()?.baseline.desired);
    (smooth && !has_planned_waits(policy)).then(|| took / rounds)
}

/// The time for all that is still to be replaced, with pauses and bakes but without waits for people.
pub fn expected(census: &Census, round: Option<SignedDuration>) -> SignedDuration {
    let due = census.all(|standing| standing.is_due()).len() as u32;
    let round = round.unwrap_or(ASSUMED_ROUND + census.policy.warmup);
    round * rounds(due, census.policy, census.ledger.baseline.desired) + census.planned_waits()
}

/// What is left of a rollout in progress, going by its own pace once it has one.
pub fn remaining(census: &Census) -> SignedDuration {
    let (rollout, policy) = (census.rollout, census.policy);
    let began = rollout.underway.map_or(census.now, |underway| underway.max(rollout.target_since));
    let (done, _) = census.tally();
    let timed = done > 0 && rollout.orders.is_empty() && !has_planned_waits(policy);
    let so_far = rounds(done, policy, census.ledger.baseline.desired);
    let held = match rollout.waiting.as_ref().map(|waiting| &waiting.wait) {
        Some(Wait::Window { opens }) => opens.duration_since(census.now),
        Some(Wait::Bake { until }) if census.outdated() == 0 => return until.duration_since(census.now),
        _ => SignedDuration::ZERO,
    };
    held + expected(census, timed.then(|| census.now.duration_since(began) / so_far))
}
