//! Suspending and resuming the group's scaling processes.

use super::PlanContext;
use crate::rollout::{Action, StateName, Step};
use crate::{Units, strategy};

/// Keeps the policy's processes suspended, and Launch only for as long as that is needed.
pub(super) fn hold(cx: &PlanContext) -> Option<Step> {
    cx.rollout.underway?;
    let cancelling_surge = cx.outdated() == Units::ZERO && cx.sizes.extra() > Units::ZERO;

    let keep_launch =
        cancelling_surge || cx.must_cancel_borrowing() || strategy::of(cx).keeps_launch_suspended(cx);
    // Weighted launches overshoot, and Auto Scaling would trim that by terminating an old, serving
    // instance. Our own terminations work all the same.
    let trimming = cx.is_weighted().then_some("Terminate");
    let wanted: Vec<&str> = cx.policy.suspend.iter().map(String::as_str).chain(trimming).collect();
    resume(cx, &["Launch"]).filter(|_| !keep_launch).or_else(|| suspend(cx, &wanted))
}

pub fn suspend(cx: &PlanContext, processes: &[&str]) -> Option<Step> {
    let running = processes.iter().filter(|process| !cx.fleet.group.suspended.contains(**process));
    let running: Vec<String> = running.map(ToString::to_string).collect();
    (!running.is_empty()).then(|| Step::act(StateName::Surge, Action::Suspend(running)))
}

/// Lowers the desired capacity to what has launched. A launch between this observation and the write would leave Auto
/// Scaling an instance to choose.
pub(super) fn cancel_launches(cx: &PlanContext) -> Step {
    suspend(cx, &["Launch"])
        .unwrap_or_else(|| cx.resize(StateName::Restore, cx.sizes.extra() - cx.unlaunched()))
}

/// Resumes those of `processes` that this rollout suspended.
pub(super) fn resume(cx: &PlanContext, processes: &[&str]) -> Option<Step> {
    let ours = processes.iter().filter(|process| cx.rollout.restore.suspended.contains(**process));
    let ours: Vec<String> = ours.map(ToString::to_string).collect();
    (!ours.is_empty()).then(|| Step::act(StateName::Restore, Action::Resume(ours)))
}
