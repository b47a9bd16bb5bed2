//! Roughly how long replacing instances takes.
//!
//! The work is counted in rounds. In each, as many instances are replaced as the budgets allow at
//! once, and one more round passes while the last of them drain.

use jiff::SignedDuration;

use super::{PlanContext, tally};
use crate::freeze::Freeze;
use crate::policy::{Budgets, Policy};
use crate::rollout::{Outcome, Rollout, Wait};
use crate::{Units, strategy};

/// A launch, a boot and a drain, for a group that has never been timed.
pub const ASSUMED_ROUND: SignedDuration = SignedDuration::from_mins(2);

fn rounds(cx: &PlanContext, instances: u32, budgets: &Budgets, desired: Units) -> i32 {
    instances.div_ceil(cx.as_instances(budgets.batch.min(budgets.surge + (desired - budgets.floor)))) as i32
        + 1
}

fn has_planned_waits(policy: &Policy) -> bool {
    policy.pause.is_positive() || policy.bake.is_positive() || policy.window.is_some()
}

/// How long a round took in an earlier rollout of the group. None if that spent time on anything else.
pub fn round_of(cx: &PlanContext, past: &Rollout) -> Option<SignedDuration> {
    let policy = cx.fleet.group.policy_with(&past.request.overrides);
    let smooth = past.outcome() == Some(Outcome::Succeeded) && past.orders.is_empty() && past.replaced > 0;
    let took = past.lock.ended?.duration_since(past.underway?);
    let desired = past.restore.sizes.as_ref()?.baseline.desired;
    let rounds = rounds(cx, past.replaced, &policy.budgets(desired), desired);
    // It may have had a smaller surge than its settings give.
    let was_packed = past.baseline.as_ref().is_some_and(|it| it.is_packed);
    (smooth && !was_packed && !has_planned_waits(&policy)).then(|| took / rounds)
}

/// The time for all that is still to be replaced, with pauses and bakes but without waits for people.
pub fn expected(cx: &PlanContext, round: Option<SignedDuration>) -> SignedDuration {
    let rounds = rounds(cx, cx.count(|it| it.is_due()), &cx.budgets, cx.sizes.baseline.desired);
    round.unwrap_or(ASSUMED_ROUND + cx.policy.warmup) * rounds + strategy::of(cx).planned_waits(cx)
}

/// What is left of a rollout in progress, going by its own pace once it has one.
pub fn remaining(cx: &PlanContext) -> SignedDuration {
    let (rollout, (done, _)) = (cx.rollout, tally(cx));
    let began = rollout.underway.map_or(cx.now, |underway| underway.max(rollout.targets.since));
    let timed = done > 0 && rollout.orders.is_empty() && !has_planned_waits(cx.policy);
    let so_far = rounds(cx, done, &cx.budgets, cx.sizes.baseline.desired);
    let held = match rollout.waiting.as_ref().map(|waiting| &waiting.wait) {
        Some(
            Wait::Window { opens: until }
            | Wait::Soak { until, .. }
            | Wait::Frozen(Freeze { until: Some(until), .. }),
        ) => until.duration_since(cx.now),
        Some(Wait::Bake { until }) if cx.outdated() == Units::ZERO => return until.duration_since(cx.now),
        _ => SignedDuration::ZERO,
    };
    held + expected(cx, timed.then(|| cx.now.duration_since(began) / so_far))
}

/// The floor, unless too little is outdated to reach it, or less than that serves already.
pub fn lowest_serving(cx: &PlanContext) -> Units {
    cx.budgets.floor.max(cx.serving() - cx.outdated()).min(cx.serving())
}
