//! Terminating the instances that are ready to go.

use std::ops::ControlFlow;

use super::{InstanceView, PlanContext, State, borrow, capacity, ids, proof, retype};
use crate::drain::{Claim, Drain};
use crate::rollout::{Action, Decision, Inspection, StateName, Step};
use crate::{GroupKind, InstanceId, Units, strategy};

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
    if needs_them_again(cx) {
        taken.retain(|it| it.member.gate.is_some() || !it.is_capacity());
    }
    let stranded = match set_aside_unplaced(cx, &mut taken) {
        Ok(stranded) => stranded,
        Err(unread) => return Some(unread.into()),
    };
    if cx.standstill.is_some() && !stranded.is_empty() {
        return Some(Step::act(StateName::Restore, Action::Undrain(stranded)).into());
    }
    (!taken.is_empty()).then(|| remove(cx, &taken, &stranded))
}

/// Outside ECS an instance serves while its document runs, and the group may have lost another meanwhile.
fn needs_them_again(cx: &PlanContext) -> bool {
    let lacks_slot =
        || cx.any(|it| it.state == State::Leaving) && cx.units(|it| it.is_draining()) > cx.budgets.batch;
    cx.fleet.cluster.is_none()
        && (lacks_slot() || (cx.serving() < cx.budgets.floor && cx.expects_instances()))
}

/// The termination to follow their drains in the same step, if nothing could keep these instances but a task that
/// only the drain will show. Those that have one are spared.
pub fn with_drain(cx: &PlanContext, chosen: &[InstanceView]) -> Option<Action> {
    let (cluster, strategy) = (cx.fleet.cluster.as_ref()?, strategy::of(cx));
    let is_settled = |name: &String| {
        cx.rollout.has_moved_with_proof(name) || cluster.services.get(name).is_some_and(|it| it.daemon)
    };
    let follows = strategy.rules().terminates_on_proof
        && strategy.after_taking(cx, chosen).is_continue()
        && strategy.before_terminating(cx).is_none()
        && cx.policy.drain_document.is_none()
        && cx.rollout.hooks_unread.is_none()
        && cx.most_extra() > Units::ZERO
        && cluster.service_names.iter().all(is_settled)
        && chosen.iter().all(|it| it.state == State::Serving && !it.member.busy)
        && without_successor(cx, chosen, &[]).is_empty();
    follows.then(|| Action::Terminate { instances: ids(chosen), decrement: false })
}

/// An instance that gets no successor stays until its tasks have other places. Returns those for whose tasks there
/// is no room, which get a successor after all.
fn set_aside_unplaced(
    cx: &PlanContext,
    ready: &mut Vec<InstanceView>,
) -> Result<Vec<InstanceId>, Inspection> {
    for view in std::mem::take(ready) {
        ready.extend((!borrow::must_empty_first(cx, &view)?).then_some(view));
    }
    let last = without_successor(cx, ready, &[]);
    let Some(cluster) = cx.fleet.cluster.as_ref().filter(|_| !last.is_empty()) else { return Ok(Vec::new()) };
    let names = |id: &InstanceId| cx.fleet.drains.get(id).into_iter().flat_map(Drain::replicas);
    if last.iter().flat_map(names).next().is_none()
        || capacity::roughly(cx, cluster, &[])?.are_safe(last.iter().flat_map(names))
    {
        return Ok(Vec::new());
    }
    let free = capacity::exactly(cx, cluster, &[])?;
    let (stranded, waiting): (Vec<_>, Vec<_>) = (last.into_iter().filter(|id| !free.are_safe(names(id))))
        .partition(|id| names(id).all(|name| !free.is_waiting(name)));
    ready.retain(|it| !waiting.contains(&it.member.id));
    Ok(stranded)
}

/// Each of `need_successor` gets one, even if it is among the last.
pub fn remove(cx: &PlanContext, ready: &[InstanceView], need_successor: &[InstanceId]) -> Decision {
    match (&cx.fleet.group.kind, ready) {
        (GroupKind::Set(..), [first, ..]) => retype::begin(cx, first),
        _ => strategy::of(cx)
            .before_terminating(cx)
            .unwrap_or_else(|| terminate(cx, ready, need_successor))
            .into(),
    }
}

/// The last instances to go, and any for which capacity was borrowed.
fn without_successor(
    cx: &PlanContext,
    ready: &[InstanceView],
    need_successor: &[InstanceId],
) -> Vec<InstanceId> {
    let (mut extra, mut outdated) = (cx.sizes.extra(), cx.outdated());
    let is_spare = |view: &&InstanceView| {
        let weight = view.member.weight;
        outdated = outdated - weight;
        !need_successor.contains(&view.member.id)
            && extra >= weight + cx.surge_to_hold(outdated)
            && extra.take(weight)
    };
    ids(ready.iter().filter(|it| it.is_capacity()).filter(is_spare))
}

/// Terminates without decrement, so that the successor boots while the instance drains. The last
/// ones decrement instead, which removes the surge and launches nothing in vain.
fn terminate(cx: &PlanContext, ready: &[InstanceView], need_successor: &[InstanceId]) -> Step {
    let last = without_successor(cx, ready, need_successor);
    let replaced = ids(ready.iter().filter(|it| !last.contains(&it.member.id)));
    // The decrements wait for the next step, so that each step has one kind of effect.
    if !replaced.is_empty() {
        return Step::act(StateName::Terminate, Action::Terminate { instances: replaced, decrement: false });
    }
    let extra = cx.sizes.extra() - ready.iter().map(|it| it.member.weight).sum();
    cx.shift(StateName::Terminate, Action::Terminate { instances: last, decrement: true }, extra)
}
