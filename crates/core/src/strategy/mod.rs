//! The order in which new instances come and old ones go. Each strategy has a file.
//!
//! The planner does the same for all of them, and asks the strategy at the points below.

mod blue_green;
mod rolling;
mod stateful;

use std::ops::ControlFlow;

use jiff::SignedDuration;

use crate::Units;
use crate::drain::Claim;
use crate::planner::{InstanceView, PlanContext, barriers};
use crate::policy::{Count, Policy, Strategy};
use crate::rollout::{Decision, Step};

pub fn named(name: Strategy) -> &'static dyn RolloutStrategy {
    match name {
        Strategy::Rolling => &rolling::Rolling,
        Strategy::BlueGreen => &blue_green::BlueGreen,
        Strategy::Stateful => &stateful::Stateful,
    }
}

pub fn of(cx: &PlanContext) -> &'static dyn RolloutStrategy {
    let asked = named(cx.policy.strategy);
    if cx.rollout.is_rolling_back() { named(asked.rules().rolls_back_as) } else { asked }
}

pub struct Rules {
    pub default_batch: Count,
    pub default_unavailable: Option<Count>,
    pub rolls_back_as: Strategy,
    /// The most instances that one step takes out of service.
    pub most_at_once: usize,
    /// With [`Claim::MoveTasks`] a batch is drained whole or not at all.
    pub first_claim: Claim,
    /// An instance is terminated once its services have proof, and its hook waits for the last tasks.
    /// Until the first proof, one instance is drained at a time.
    pub terminates_on_proof: bool,
    /// `checkpoints`, `pause` and the bake at the end apply.
    pub has_checkpoints: bool,
    /// Old instances are held to the `check-` settings too.
    pub checks_old_instances: bool,
    /// The old instances are kept beside the new until the end, so a pause must not put them back.
    pub keeps_both_fleets: bool,
    /// It may add instances beyond the surge, where tasks lack room.
    pub may_borrow: bool,
}

/// Settings that cannot go together: the name of one, and why.
pub type Contradictions = Vec<(&'static str, &'static str)>;

pub trait RolloutStrategy {
    fn rules(&self) -> Rules;

    /// `asked` is `max-surge`, and `needed` what it takes to spare one batch.
    fn surge(&self, asked: Option<Units>, needed: Units, _desired: Units) -> Units {
        asked.unwrap_or(needed)
    }

    /// `understood` says whether these settings were all read without a problem.
    fn contradictions(&self, policy: &Policy, understood: &dyn Fn(&[&str]) -> bool) -> Contradictions {
        let none_may_go = policy.max_unavailable.is_some_and(Count::is_zero)
            || policy.min_in_service == Some(Count::Percent(100))
            || policy.max_unavailable.or(policy.min_in_service).is_none();
        let stuck = policy.max_surge.is_some_and(Count::is_zero)
            && none_may_go
            && understood(&["strategy", "max-unavailable", "min-in-service"]);
        let why = "With no extra instance and none unavailable, nothing can be replaced. Raise max-surge or max-unavailable.";
        Vec::from_iter(stuck.then_some(("max-surge", why)))
    }

    /// The time that pauses and bakes take, if all goes well.
    fn planned_waits(&self, cx: &PlanContext) -> SignedDuration {
        barriers::planned_waits(cx)
    }

    /// What must happen before more instances are taken out of service.
    fn before_taking(&self, _cx: &PlanContext) -> Option<Decision> {
        None
    }

    /// How instances that have no tasks to drain leave service, if not by being terminated.
    fn take_without_ecs(&self, _cx: &PlanContext, _chosen: &[InstanceView]) -> Option<Step> {
        None
    }

    /// Breaks to keep the instances that have been taken, with what to do meanwhile if not to wait.
    fn after_taking(&self, _cx: &PlanContext, _taken: &[InstanceView]) -> ControlFlow<Option<Decision>> {
        ControlFlow::Continue(())
    }

    fn before_terminating(&self, _cx: &PlanContext) -> Option<Step> {
        None
    }

    /// Whether Launch, if the rollout has suspended it, must stay so.
    fn keeps_launch_suspended(&self, _cx: &PlanContext) -> bool {
        false
    }

    /// What an ending rollout must wait for before it resumes the group's processes.
    fn before_ending(&self, _cx: &PlanContext) -> Option<Step> {
        None
    }
}
