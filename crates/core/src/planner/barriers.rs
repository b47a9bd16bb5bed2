//! Pauses, checkpoints and bakes.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{PlanContext, waits};
use crate::rollout::{Barrier, Decision, Step, Wait, WaitMode};
use crate::time::seconds;

/// The counts of terminated instances at which to bake.
fn checkpoints(cx: &PlanContext, total: u32) -> BTreeSet<u32> {
    let counts = cx.policy.checkpoints.iter().map(|point| point.rounded_up(total));
    counts.filter(|count| (1..total).contains(count)).collect()
}

/// The next barrier, and how many more instances may be taken before it.
pub(super) fn next(cx: &PlanContext) -> Option<(Barrier, u32)> {
    let progress = &cx.rollout.progress;
    let checkpoint = checkpoints(cx, progress.total).into_iter().find(|count| *count > progress.checkpoint);
    let checkpoint = checkpoint.filter(|_| !cx.rollout.is_rolling_back()).map(|at| (Barrier::Checkpoint, at));
    let pause = (Barrier::Pause, progress.pause + cx.as_instances(cx.budgets.batch));
    let barriers = checkpoint.into_iter().chain(cx.policy.pause.is_positive().then_some(pause));
    let (barrier, at) = barriers.min_by_key(|(_, at)| *at)?;
    Some((barrier, at.saturating_sub(progress.terminated + cx.taken().len() as u32)))
}

/// None once the wait is over.
pub fn wait_at(cx: &PlanContext, barrier: Barrier) -> Option<Decision> {
    let (policy, progress) = (cx.policy, &cx.rollout.progress);
    let length = match barrier {
        Barrier::Pause => policy.pause,
        _ if cx.rollout.is_rolling_back() => return None,
        Barrier::Checkpoint => policy.bake.max(policy.pause),
        Barrier::Cutover | Barrier::End => policy.bake,
    };
    let Some(since) = progress.barrier_since else { return Some(Decision::StartBarrier) };
    let until = since + length;
    if cx.now < until {
        let left = until.duration_since(cx.now);
        let wait = if barrier == Barrier::Pause { Wait::Pause { until } } else { Wait::Bake { until } };
        let interval = if left > seconds(600) { seconds(60) } else { seconds(30) };
        return Some(Step::Wait(wait, WaitMode::Bake(left.min(interval))).into());
    }
    if !policy.approval || matches!(barrier, Barrier::Pause | Barrier::End) || progress.approved {
        return None;
    }
    Some(progress.asked.map_or(Decision::AskApproval, |_| waits::for_person(Wait::Approval).into()))
}

pub fn planned_waits(cx: &PlanContext) -> SignedDuration {
    let (policy, total) = (cx.policy, cx.count(|it| it.is_due()));
    let (checkpoints, batch) = (checkpoints(cx, total), cx.as_instances(cx.budgets.batch));
    let (mut waits, mut last_pause) = (policy.bake, 0);
    for count in 1..total {
        let is_checkpoint = checkpoints.contains(&count);
        if is_checkpoint || count - last_pause >= batch {
            waits += if is_checkpoint { policy.bake.max(policy.pause) } else { policy.pause };
            last_pause = count;
        }
    }
    waits
}
