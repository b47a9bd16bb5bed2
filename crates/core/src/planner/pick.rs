//! Choosing the next instances to take out of service.

use super::{
    InstanceView, PlanContext, State, barriers, canaries, ids, proof, queue, room, terminate, waits, zones,
};
use crate::drain::Claim;
use crate::rollout::{Action, Decision, StateName, Step, Wait};
use crate::time::seconds;
use crate::{Units, strategy};

pub fn next_batch(cx: &PlanContext) -> Decision {
    let (strategy, rules) = (strategy::of(cx), strategy::of(cx).rules());
    let before_barrier = match barriers::next(cx).filter(|_| rules.has_checkpoints) {
        Some((_, 0)) if !cx.taken().is_empty() => return proof::wait_for_taken(cx).into(),
        Some((barrier, 0)) => {
            let wait = waits::until_replaced_with_any_surge(cx)
                .map(Decision::Step)
                .or_else(|| barriers::wait_at(cx, barrier));
            return wait.unwrap_or(Decision::PassBarrier(barrier));
        }
        Some((_, count)) => count as usize,
        None => usize::MAX,
    };
    if let Some(decision) =
        waits::for_standstill(cx).map(Decision::Step).or_else(|| strategy.before_taking(cx))
    {
        return decision;
    }
    let mut chosen = within_budgets(cx, queue::without_proof(cx, |_| ()));
    if chosen.is_empty() {
        return wait_for_budget(cx).into();
    }
    let most = before_barrier.min(rules.most_at_once).min(zones::before_launches_must_show(cx));
    chosen.truncate(most);
    if chosen.is_empty() {
        return Step::poll(Wait::Launch { failing: None }, waits::backoff(cx).min(seconds(60)) - seconds(3))
            .into();
    }
    if let Some(cluster) = &cx.fleet.cluster {
        let allowed = |queue| within_budgets(cx, queue).into_iter().take(most).collect();
        return canaries::locate(cx).unwrap_or_else(|| room::drain_what_fits(cx, cluster, allowed).into());
    }
    let run_document = |_| Step::act(StateName::Drain, Action::Drain(ids(&chosen), Claim::Terminate));
    let step = strategy
        .take_without_ecs(cx, &chosen)
        .or_else(|| cx.policy.drain_document.as_ref().map(run_document));
    step.map_or_else(|| terminate::remove(cx, &chosen, &[]), Decision::Step)
}

/// Whether the budgets let one more instance go now.
pub fn allows_more(cx: &PlanContext) -> bool {
    cx.standstill.is_none() && !within_budgets(cx, queue::without_proof(cx, |_| ())).is_empty()
}

/// The head of the queue, as far as there are free drain slots and instances to spare.
///
/// With 12 desired, a floor of 12, 14 serving, a batch of 3 and 2 draining, there are two to
/// spare but one slot, so one goes.
fn within_budgets<'a>(cx: &PlanContext<'a>, queue: Vec<InstanceView<'a>>) -> Vec<InstanceView<'a>> {
    let (budgets, serving) = (&cx.budgets, cx.serving());
    let mut draining = cx.units(|it| it.is_draining());
    let mut spare = serving - budgets.floor;
    // An instance that does no work needs no spare. But if every one looks so, the checks may be
    // wrong, and no more than a batch is given up until successors have passed them.
    let unverified =
        cx.unready().iter().chain(&cx.taken()).map(|it| it.member.weight).sum::<Units>() + cx.unlaunched();
    let mut unverified_budget = cx.sizes.extra() + cx.may_be_unavailable() + budgets.batch - unverified;
    let (mut chosen, expects_instances) = (Vec::new(), cx.expects_instances());
    for view in queue {
        let (weight, needs_slot) = (view.member.weight, !view.is_draining());
        if needs_slot && draining > Units::ZERO && draining + weight > budgets.batch {
            continue;
        }
        match view.state {
            State::Serving if spare.take(weight) => {}
            State::Serving => break,
            _ if serving < budgets.floor && (view.state == State::Unready || view.is_warming()) => continue,
            // Its tasks may well be serving, and its successor may turn out to have the same fault.
            _ if view.record.is_broken() && expects_instances => continue,
            State::Standby => {}
            _ if unverified_budget > Units::ZERO => unverified_budget = unverified_budget - weight,
            _ => continue,
        }
        draining = if needs_slot { draining + weight } else { draining };
        chosen.push(view);
    }
    chosen
}

fn wait_for_budget(cx: &PlanContext) -> Step {
    let lightest = cx.all(|it| it.is_due()).iter().map(|it| it.member.weight).min();
    let has_spare = cx.serving() >= cx.budgets.floor + lightest.unwrap_or(Units(1));
    if !cx.taken().is_empty() {
        proof::wait_for_taken(cx)
    } else if has_spare || !cx.expects_instances() {
        waits::for_drains(cx, &cx.all(|it| it.is_draining()))
    } else {
        waits::for_instances(cx)
    }
}
