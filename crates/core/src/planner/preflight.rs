//! What must hold before a rollout changes anything.

use super::PlanContext;
use crate::policy::{OnFailure, show_duration};
use crate::rollout::Blocker;
use crate::{Units, strategy};

pub fn insists_on_rollback(cx: &PlanContext) -> bool {
    let has_something_to_undo = cx.rollout.changes_source() || cx.fleet.group.is_set();
    cx.policy.on_failure == Some(OnFailure::Rollback)
        && has_something_to_undo
        && !cx.rollout.is_rolling_back()
}

/// Refusals come first.
pub fn blockers(cx: &PlanContext) -> Vec<Blocker> {
    let (fleet, policy) = (cx.fleet, cx.policy);
    let suspended =
        ["Launch", "Terminate"].into_iter().filter(|process| fleet.group.suspended.contains(*process));
    let mut found: Vec<Blocker> = suspended.map(|process| Blocker::Suspended(process.into())).collect();
    found.extend(fleet.retype_refusals.iter().map(|(id, why)| Blocker::CannotRetype(format!("{id} {why}"))));
    if cx.budgets.surge == Units::ZERO
        && cx.any(|it| it.is_due() && it.member.weight > cx.may_be_unavailable())
    {
        found.push(Blocker::NoBudget);
    }
    if cx.rollout.is_rolling_back() {
        return found;
    }
    let replaces_something_good = cx.any(|it| it.is_due() && !cx.rollout.is_from_tried_target(it.member));
    if insists_on_rollback(cx) && replaces_something_good {
        found.extend(fleet.way_back.why_closed().cloned().map(Blocker::NoWayBack));
    }
    let waits = strategy::of(cx).planned_waits(cx);
    if let Some(timeout) = policy.timeout.filter(|timeout| waits >= *timeout) {
        found.push(Blocker::TooSlow { waits: show_duration(waits), timeout: show_duration(timeout) });
    }
    if fleet.cluster.is_none() && fleet.group.balancers.is_empty() && !policy.has_check() {
        found.push(Blocker::NoGate);
    }
    found.extend(fleet.alarms.iter().cloned().map(Blocker::Alarm));
    found
}
