//! For rings and quorums: one member at a time, and it is gone before its successor starts.

use super::{
    Claim, Contradictions, Count, InstanceView, PlanContext, Policy, RolloutStrategy, Rules, Strategy, Units,
};
use crate::planner::{State, ids, processes, proof, waits};
use crate::rollout::{Check, Decision, Step};
use crate::time::{passed, seconds};

pub struct Stateful;

impl RolloutStrategy for Stateful {
    fn rules(&self) -> Rules {
        Rules {
            default_batch: Count::Exactly(1),
            // A low `min-in-service` must not let a quorum lose several members at once.
            default_unavailable: Some(Count::Exactly(1)),
            rolls_back_as: Strategy::Stateful,
            most_at_once: 1,
            first_claim: Claim::Terminate,
            terminates_on_proof: false,
            has_checkpoints: true,
            checks_old_instances: true,
            keeps_both_fleets: false,
            may_borrow: false,
        }
    }

    fn surge(&self, _asked: Option<Units>, _needed: Units, _desired: Units) -> Units {
        Units::ZERO
    }

    fn contradictions(&self, policy: &Policy, _understood: &dyn Fn(&[&str]) -> bool) -> Contradictions {
        let surge = policy.max_surge.filter(|surge| !surge.is_zero()).map(|_| {
            (
                "max-surge",
                "A stateful group never has an extra member. Remove max-surge, or use strategy=rolling.",
            )
        });
        let unavailable = policy.max_unavailable.filter(|count| count.is_zero()).map(|_| {
            ("max-unavailable", "A stateful member leaves before its successor starts. Allow at least 1.")
        });
        let in_service = policy.min_in_service.filter(|count| *count == Count::Percent(100)).map(|_| {
            (
                "min-in-service",
                "A stateful member leaves before its successor starts. Ask for less than 100%.",
            )
        });
        [surge, unavailable, in_service].into_iter().flatten().collect()
    }

    /// A member goes only if every other passes the gates, and has just shown so.
    fn before_taking(&self, cx: &PlanContext) -> Option<Decision> {
        if !cx.taken().is_empty() {
            return Some(proof::wait_for_taken(cx).into());
        }
        let leaving = cx.all(|it| it.state == State::Leaving);
        if !leaving.is_empty() {
            return Some(waits::for_drains(cx, &leaving).into());
        }
        let out = cx.all(|it| it.is_capacity() && it.state != State::Serving);
        let goes_next = |only: &InstanceView| only.is_due() && only.state != State::Unready;
        // Several members of a failed source may never have worked, and none of them will.
        let undoes_dead = cx.rollout.is_rolling_back() && out.iter().all(goes_next);
        if cx.is_launching()
            || !(out.is_empty() || undoes_dead || matches!(&out[..], [only] if goes_next(only)))
        {
            return Some(waits::for_instances(cx).into());
        }
        let last_change = cx.rollout.progress.last_change.unwrap_or(cx.rollout.targets.since);
        let is_old = |at| at < last_change || passed(at, seconds(120), cx.now);
        let old = cx.all(|it| {
            it.is_capacity() && matches!(it.record.check, Some(Check::Passed { at, .. }) if is_old(at))
        });
        (!old.is_empty()).then(|| Decision::Recheck(ids(&old)))
    }

    fn before_terminating(&self, cx: &PlanContext) -> Option<Step> {
        processes::suspend(cx, &["Launch"])
    }

    fn keeps_launch_suspended(&self, cx: &PlanContext) -> bool {
        let terminates_next = cx.rollout.waiting.is_none() && cx.any(|it| it.is_due());
        cx.any(|it| it.record.terminated) || (terminates_next && !cx.is_launching() && !cx.rollout.paused)
    }

    fn before_ending(&self, cx: &PlanContext) -> Option<Step> {
        let going = cx.all(|it| it.record.terminated && it.state == State::Leaving);
        (cx.rollout.restore.suspended.contains("Launch") && !going.is_empty())
            .then(|| waits::for_drains(cx, &going))
    }
}
