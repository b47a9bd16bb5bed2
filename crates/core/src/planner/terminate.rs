//! Terminating the instances that are ready to go.

use std::ops::ControlFlow;

use super::{InstanceView, PlanContext, barriers, proof, retype};
use crate::drain::Claim;
use crate::rollout::{Action, Decision, StateName, Step};
use crate::{GroupKind, Units, strategy};

/// The next thing to do for instances that have been taken, unless that is to wait.
pub fn taken(cx: &PlanContext) -> Option<Decision> {
    let mut taken = Some(cx.taken()).filter(|taken| !taken.is_empty())?;
    if let ControlFlow::Break(decision) = strategy::of(cx).after_taking(cx, &taken) {
        return decision;
    }
    if let Some(step) = proof::advance(cx, &taken, Claim::Terminate) {
        return Some(step.into());
    }
    taken.retain(|it| proof::keeps(cx, it, Claim::Terminate).is_none());
    (!taken.is_empty())
        .then(|| barriers::closed_window(cx).map_or_else(|| remove(cx, &taken), Decision::Step))
}

pub fn remove(cx: &PlanContext, ready: &[InstanceView]) -> Decision {
    match (&cx.fleet.group.kind, ready) {
        (GroupKind::Set(..), [first, ..]) => retype::begin(cx, first),
        _ => strategy::of(cx).before_terminating(cx).unwrap_or_else(|| terminate(cx, ready)).into(),
    }
}

/// Terminates without decrement, so that the successor boots while the instance drains. The last
/// ones decrement instead, which removes the surge and launches nothing in vain.
fn terminate(cx: &PlanContext, ready: &[InstanceView]) -> Step {
    let (mut extra, mut outdated) = (cx.sizes.extra(), cx.outdated());
    let (mut replaced, mut removed) = (Vec::new(), Vec::new());
    for view in ready {
        let weight = if view.is_capacity() { view.member.weight } else { Units::ZERO };
        outdated = outdated - weight;
        if weight > Units::ZERO && extra >= weight + cx.surge_for(outdated) {
            extra = extra - weight;
            removed.push(view.id());
        } else {
            replaced.push(view.id());
        }
    }
    // The decrements wait for the next step, so that each step has one kind of effect.
    match replaced.is_empty() {
        true => {
            cx.shift(StateName::Terminate, Action::Terminate { instances: removed, decrement: true }, extra)
        }
        false => Step::act(StateName::Terminate, Action::Terminate { instances: replaced, decrement: false }),
    }
}
