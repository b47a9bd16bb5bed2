//! Restoring the group for as long as a rollout may take no instance. The surge is added again afterwards.

use super::{PlanContext, State, control_group, pick, processes, restore, waits};
use crate::rollout::{Decision, Inspection, Role, Step, Wait};
use crate::{Units, strategy};

/// Has the groups ahead read, and fails or releases a rollout that waits for them.
pub(super) fn follow_groups_ahead(cx: &PlanContext) -> Option<Decision> {
    if cx.rollout.is_upkeep() || !cx.any(|it| it.is_due()) || !cx.rollout.awaits_groups_ahead(cx.policy) {
        return None;
    }
    let Some(ahead) = &cx.fleet.groups_ahead else { return Some(Inspection::GroupsAhead.into()) };
    // Until it begins, a group ahead may yet fail.
    let is_released = || cx.rollout.underway.is_some() && ahead.wait(cx.rollout, cx.policy, cx.now).is_none();
    ahead.failure(cx.rollout).map(Decision::Fail).or_else(|| is_released().then_some(Decision::Release))
}

/// None if the rollout is free to go on, or is left to finish with the instances that it has taken.
pub(super) fn next(cx: &PlanContext) -> Option<Decision> {
    let wait = cx.standstill.as_ref().filter(|_| cx.any(|it| it.is_due()))?;
    let mut taken = cx.taken();
    if !taken.is_empty() {
        let mut extra = cx.sizes.extra();
        match wait {
            // Terminating these is what returns the surge.
            Wait::Window { .. } => {
                taken.retain(|it| !it.is_sent_to_standby() && !extra.take(it.member.weight))
            }
            Wait::Paused if strategy::of(cx).rules().keeps_both_fleets => return None,
            _ => {}
        }
        return restore::put_back(cx, &taken).map(Decision::Step);
    }
    // An image that never boots must not get through one short window after another.
    let is_new = |state| cx.any(|it| it.role == Role::New && it.state == state);
    if matches!(wait, Wait::Window { .. })
        && cx.sizes.extra() > Units::ZERO
        && is_new(State::Booting)
        && !is_new(State::Serving)
    {
        return Some(waits::for_instances(cx).into());
    }
    let outage = control_group::hold(cx)
        .filter(|_| cx.sizes.extra() > Units::ZERO && !cx.rollout.progress.outages.is_empty());
    let step = match outage.map(Decision::Step).or_else(|| restore::group(cx)) {
        None if cx.rollout.paused => waits::for_person(Wait::Paused),
        None => return Some(pick::next_batch(cx)),
        Some(Decision::Keep { obstacle, .. }) => waits::for_person(Wait::SurgeKept(obstacle)),
        Some(Decision::Step(step)) => step,
        other => return other,
    };
    // The group may have to scale out while the surge cannot be returned yet.
    let has_cancelled_launches = matches!(step, Step::Wait(..)) && cx.sizes.extra() > Units::ZERO;
    Some(processes::resume(cx, &["Launch"]).filter(|_| has_cancelled_launches).unwrap_or(step).into())
}
