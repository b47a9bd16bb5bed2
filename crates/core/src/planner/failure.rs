//! When a rollout has failed.

use super::{InstanceView, PlanContext, control_group, final_fleet, ids, proof};
use crate::gates::GateFailure;
use crate::policy::show_duration;
use crate::rollout::{Action, Decision, Role, StateName, Step};
use crate::time::{passed, seconds};

pub fn find(cx: &PlanContext) -> Option<Decision> {
    let failure = alarm_or_timeout(cx).filter(|_| !cx.rollout.is_rolling_back());
    let failure = failure.or_else(|| new_but_outdated(cx)).or_else(|| refused_too_long(cx));
    let image = || control_group::judge(cx).or_else(|| final_fleet::check(cx));
    (failure.map(Decision::Fail))
        .or_else(|| if cx.rollout.is_rolling_back() { None } else { image() })
        .or_else(|| proof::failure(cx))
        .or_else(|| failed_instances(cx))
        .or_else(|| failed_launches(cx).map(Decision::Fail))
}

fn alarm_or_timeout(cx: &PlanContext) -> Option<String> {
    if let Some(alarm) = cx.fleet.alarms.first() {
        return Some(format!(
            "alarm {} {}",
            alarm.name,
            if alarm.exists { "fired" } else { "no longer exists" }
        ));
    }
    let timeout = cx.policy.timeout?;
    (cx.rollout.times_out(timeout)? <= cx.now)
        .then(|| format!("it ran past changeover:timeout of {}", show_duration(timeout)))
}

/// Replacing such an instance would go on for ever.
fn new_but_outdated(cx: &PlanContext) -> Option<String> {
    let since = cx.rollout.targets.since + seconds(60);
    let new = cx
        .instances
        .iter()
        .find(|it| it.is_due() && it.record.booting && it.record.launched > Some(since))?;
    let (id, origin, target) =
        (new.id(), cx.fleet.target.outdated_origin(&new.member.origin), &cx.fleet.target);
    Some(format!("{id} has just been launched from {origin}, although the group names {target}"))
}

pub fn refused_too_long(cx: &PlanContext) -> Option<String> {
    let ((since, error), limit) = (cx.rollout.refused.as_ref()?, cx.policy.ready_timeout);
    passed(*since, limit, cx.now).then(|| format!("AWS refused a step for {}: {error}", show_duration(limit)))
}

/// Time spent warming up does not count against an instance.
pub fn has_failed(cx: &PlanContext, view: &InstanceView) -> bool {
    let overdue = view.record.down_since.is_some_and(|since| passed(since, cx.policy.ready_timeout, cx.now));
    match &view.member.gate {
        Some(GateFailure::SignalledFailure) => true,
        gate => overdue && (gate.is_some() || view.role == Role::Unknown),
    }
}

fn failed_instances(cx: &PlanContext) -> Option<Decision> {
    let mut failed = cx.unready();
    failed.retain(|it| has_failed(cx, it));
    // One from before the rollout says nothing of the source that a rollback returns to. It only stands in the way.
    if let Some(broken) =
        failed.iter().find(|it| it.is_from_before(cx.rollout)).filter(|_| cx.rollout.is_rolling_back())
    {
        let replace = Action::Terminate { instances: vec![broken.id()], decrement: false };
        return (!cx.any(|it| it.is_draining())).then(|| Step::act(StateName::Terminate, replace).into());
    }
    let first = failed.first()?;
    if cx.rollout.progress.failures + failed.len() as u32 <= cx.policy.max_failures {
        let replace = Action::Terminate { instances: ids(&failed), decrement: false };
        return Some(Step::act(StateName::Terminate, replace).into());
    }
    let (id, gate) = (first.id(), first.member.gate.clone().unwrap_or(GateFailure::NotDescribed));
    Some(Decision::Fail(match gate {
        GateFailure::SignalledFailure => format!("new instance {id} {gate}"),
        _ => format!("new instance {id} {gate} after {}", show_duration(cx.policy.ready_timeout)),
    }))
}

fn failed_launches(cx: &PlanContext) -> Option<String> {
    cx.rollout
        .progress
        .launches_failing_since
        .filter(|since| passed(*since, cx.policy.ready_timeout, cx.now))?;
    if cx.is_failing_to_borrow() {
        return None;
    }
    let limit = show_duration(cx.policy.ready_timeout);
    let latest = cx.unready().first().and_then(|it| Some((it.id(), it.member.gate.as_ref()?)));
    Some(match (&cx.fleet.failed_launch, latest) {
        (Some((_, message)), _) => {
            format!("Auto Scaling could not launch an instance for {limit}: {message}")
        }
        (None, Some((id, gate))) => {
            format!("new instances kept being terminated for {limit}, and the latest, {id}, {gate}")
        }
        _ => format!("new instances kept being terminated before they served, for {limit}"),
    })
}
