//! All new instances first. The work then moves at once, and the old instances idle through the bake.

use std::ops::ControlFlow::{self, Break, Continue};

use jiff::SignedDuration;

use super::{Claim, Count, InstanceView, PlanContext, RolloutStrategy, Rules, Strategy, Units};
use crate::Lifecycle;
use crate::planner::{State, barriers, ids, pick, proof, restore, waits};
use crate::rollout::{Action, Barrier, Decision, StateName, Step};

pub struct BlueGreen;

/// Where the tasks would not fit if all moved at once, a batch is drained in parts. It bakes as one.
fn is_next_part_due(cx: &PlanContext) -> bool {
    cx.fleet.cluster.is_some()
        && cx.rollout.progress.barrier_since.is_none()
        && cx.taken().iter().all(|it| proof::keeps(cx, it, Claim::MoveTasks).is_none())
        && pick::allows_more(cx)
}

impl RolloutStrategy for BlueGreen {
    fn rules(&self) -> Rules {
        Rules {
            default_batch: Count::Percent(100),
            default_unavailable: None,
            // A rollback has no second fleet to wait for.
            rolls_back_as: Strategy::Rolling,
            most_at_once: usize::MAX,
            // A task must not move to an old instance that was left out.
            first_claim: Claim::MoveTasks,
            terminates_on_proof: false,
            has_checkpoints: false,
            checks_old_instances: false,
            keeps_both_fleets: true,
            may_borrow: true,
        }
    }

    fn surge(&self, asked: Option<Units>, _needed: Units, desired: Units) -> Units {
        asked.unwrap_or(desired.max(Units(1)))
    }

    fn planned_waits(&self, cx: &PlanContext) -> SignedDuration {
        cx.policy.bake * cx.count(|it| it.is_due()).div_ceil(cx.as_instances(cx.budgets.batch)) as i32
    }

    fn before_taking(&self, cx: &PlanContext) -> Option<Decision> {
        if !cx.taken().is_empty() && !is_next_part_due(cx) {
            Some(proof::wait_for_taken(cx).into())
        } else if cx.rollout.progress.barrier_since.is_some() {
            Some(Decision::PassBarrier(Barrier::Cutover))
        } else {
            waits::until_replaced(cx).map(Decision::Step)
        }
    }

    /// Standby takes them out of their load balancers, and can be undone.
    fn take_without_ecs(&self, cx: &PlanContext, chosen: &[InstanceView]) -> Option<Step> {
        let mut extra = cx.sizes.extra();
        let serving = chosen.iter().filter(|it| it.state == State::Serving);
        let covered = ids(serving.take_while(|it| extra.take(it.member.weight)));
        (!covered.is_empty()).then(|| cx.shift(StateName::Drain, Action::EnterStandby(covered), extra))
    }

    fn after_taking(&self, cx: &PlanContext, taken: &[InstanceView]) -> ControlFlow<Option<Decision>> {
        // A standby that did not happen leaves the instance serving. It is chosen afresh.
        let missed = cx.all(|it| it.is_sent_to_standby() && it.member.lifecycle != Lifecycle::Standby);
        let step = restore::put_back(cx, &missed).or_else(|| proof::advance(cx, taken, Claim::MoveTasks));
        if step.is_some()
            || is_next_part_due(cx)
            || taken.iter().any(|it| proof::keeps(cx, it, Claim::MoveTasks).is_some())
        {
            return Break(step.map(Decision::Step));
        }
        let wait =
            waits::until_replaced(cx).map(Decision::Step).or_else(|| barriers::wait_at(cx, Barrier::Cutover));
        if wait.is_some() { Break(wait) } else { Continue(()) }
    }
}
