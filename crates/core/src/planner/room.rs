//! Draining only those instances whose tasks have somewhere to go.

use std::collections::BTreeSet;

use super::{
    InstanceView, PlanContext, State, borrow, capacity, ids, proof, queue, recovery, repack, stray,
    terminate, waits,
};
use crate::drain::Claim;
use crate::fit::{FreeCapacity, Obstacle};
use crate::rollout::{Action, Inspection, StateName, Step, Wait};
use crate::time::seconds;
use crate::{Cluster, Units, WayBack, strategy};

/// `allowed` gives those of a queue that the budgets let go now.
pub fn drain_what_fits<'a>(
    cx: &PlanContext<'a>,
    cluster: &'a Cluster,
    allowed: impl Fn(Vec<InstanceView<'a>>) -> Vec<InstanceView<'a>>,
) -> Step {
    let first = cordon(cx)
        .or_else(|| waits::for_rollout_elsewhere(cx))
        .or_else(|| waits::for_drains_elsewhere(cx, cluster));
    first.unwrap_or_else(|| {
        choose(cx, cluster, |queue| one_at_risk(cx, allowed(queue))).unwrap_or_else(Step::Inspect)
    })
}

fn drain(cx: &PlanContext, chosen: &[InstanceView]) -> Step {
    let drain = Action::Drain(ids(chosen), strategy::of(cx).rules().first_claim);
    match terminate::with_drain(cx, chosen) {
        Some(terminate) => {
            Step::Act { state: StateName::Terminate, actions: vec![drain, terminate], sizes: None }
        }
        None => Step::act(StateName::Drain, drain),
    }
}

/// Until one service has proof, one instance with service tasks is risked at a time.
fn one_at_risk<'a>(cx: &PlanContext, mut chosen: Vec<InstanceView<'a>>) -> Vec<InstanceView<'a>> {
    let rollout = cx.rollout;
    if strategy::of(cx).rules().terminates_on_proof
        && !rollout.is_rolling_back()
        && rollout.progress.proved.is_empty()
    {
        let mut at_risk =
            cx.taken().iter().any(|it| it.drain.is_none_or(|it| !proof::unproved(cx, it).is_empty()));
        chosen.retain(|it| it.tasks() <= cx.daemons() || !std::mem::replace(&mut at_risk, true));
    }
    chosen
}

fn choose<'a>(
    cx: &PlanContext<'a>,
    cluster: &'a Cluster,
    allowed: impl Fn(Vec<InstanceView<'a>>) -> Vec<InstanceView<'a>>,
) -> Result<Step, Inspection> {
    if let Some(obstacle) = stray::would_be_in_failed_group(cx, cluster)? {
        return Ok(Step::poll(Wait::Room(obstacle), waits::backoff(cx).clamp(seconds(15), seconds(60))));
    }
    let mut candidates = queue::queue(cx);
    // The instances that prove most may be too heavy to spare, and must not hold up others that can go.
    let next = Some(allowed(candidates.clone())).filter(|it| !it.is_empty());
    let next = next.unwrap_or_else(|| allowed(queue::without_proof(cx, |_| ())));
    if next.is_empty() {
        return Ok(proof::wait_for_taken(cx));
    }
    if capacity::roughly(cx, cluster, &next)?.surely_fit(&ids(&next)) {
        return Ok(drain(cx, &next));
    }
    if strategy::of(cx).rules().first_claim == Claim::MoveTasks
        && capacity::exactly(cx, cluster, &next)?.obstacle(&ids(&next)).is_none()
    {
        return Ok(drain(cx, &next));
    }
    // Another may take the place of one that does not fit, but none goes ahead of the owner's order.
    let last = next.iter().map(queue::class).max();
    candidates.retain(|it| Some(queue::class(it)) <= last);
    candidates.truncate(next.len() + capacity::CANDIDATES);
    let listed = ids(&candidates);
    candidates.extend(next.iter().filter(|it| !listed.contains(&it.member.id)));
    let free = capacity::exactly(cx, cluster, &candidates)?;
    if cx.has_empty_host() {
        // Large tasks need the empty host. Small ones can still fill the gaps later.
        let known: BTreeSet<_> = candidates.iter().map(|it| &it.member.id).collect();
        candidates = queue::largest_first(cx, &free);
        candidates.retain(|it| known.contains(&it.member.id));
    }
    let mut fitting =
        allowed(candidates.iter().filter(|it| free.obstacle(&[it.id()]).is_none()).copied().collect());
    fitting.truncate(free.fitting_together(&ids(&fitting)));
    match next.iter().find_map(|it| free.obstacle(&[it.id()])) {
        _ if !fitting.is_empty() => Ok(drain(cx, &fitting)),
        None => Ok(drain(cx, &next[..1])),
        Some(obstacle) => {
            candidates.retain(|it| !allowed(vec![*it]).is_empty());
            make_room(cx, cluster, &free, (&next, &candidates), obstacle)
        }
    }
}

/// Neither the tasks of `next` fit, nor those of any one of `others`.
fn make_room<'a>(
    cx: &PlanContext<'a>,
    cluster: &'a Cluster,
    free: &FreeCapacity,
    (next, others): (&[InstanceView], &[InstanceView]),
    obstacle: Obstacle,
) -> Result<Step, Inspection> {
    let wait = borrow::wait_for_room(cx, obstacle.clone());
    if matches!(obstacle, Obstacle::Pinned { .. }) || cx.expects_instances() {
        return Ok(wait);
    }
    // The first part of a blue-green batch stays until the rest has been drained.
    if !cx.taken().is_empty() && strategy::of(cx).rules().first_claim == Claim::Terminate {
        return Ok(proof::wait_for_taken(cx));
    }
    let borrowed = borrow::for_batch(cx, free, next);
    // With a surge, a borrowed instance does what the successor would, and no task has to be missing.
    if (cx.budgets.surge == Units::ZERO || borrowed.is_none())
        && let Some(view) = spared_by_its_services(cx, cluster, others)?
    {
        return Ok(if cx.any(|it| it.is_draining()) { wait } else { drain(cx, &[view]) });
    }
    let repacked = || {
        let step =
            (!others.is_empty() && !cx.has_empty_host()).then(|| repack::towards(cx, cluster, others))??;
        Some(if matches!(step, Step::Inspect(_)) {
            step
        } else {
            repack::wait_until_still(cx, cluster).unwrap_or(step)
        })
    };
    Ok(borrowed.or_else(repacked).unwrap_or(wait))
}

/// An instance whose tasks fit nowhere may go if the group and its services can spare them until its successor is
/// up. The next waits until those have their proof.
fn spared_by_its_services<'a, 'b>(
    cx: &PlanContext<'a>,
    cluster: &'a Cluster,
    candidates: &[InstanceView<'b>],
) -> Result<Option<InstanceView<'b>>, Inspection> {
    if cx.accepts_unproved_gap()
        && cx.policy.max_unavailable.is_none()
        && cx.fleet.way_back == WayBack::Unread
    {
        return Err(Inspection::WayBack);
    }
    let to_move = |view: &InstanceView| cx.to_move(cluster, &view.member.id);
    let may_go = |view: &&InstanceView| {
        view.member.weight <= cx.may_be_unavailable()
            && (cx.accepts_unproved_gap() || !to_move(view).iter().any(|name| cx.lacks_proof(name)))
    };
    let candidates: Vec<&InstanceView> = candidates.iter().filter(may_go).collect();
    let moved = cx.rollout.services().map(|(name, _)| name).filter(|name| cx.may_die(name));
    let names: BTreeSet<&str> = candidates.iter().flat_map(|it| to_move(it)).chain(moved.clone()).collect();
    if !candidates.is_empty() && names.iter().any(|name| !cluster.health_read.contains(*name)) {
        return Err(Inspection::Health(names.into_iter().map(str::to_owned).collect()));
    }
    let can_spare = |name: &str, view: &InstanceView| {
        let (service, healthy) = (cluster.services.get(name), recovery::healthy_on(cx, cluster, name));
        let elsewhere = healthy.iter().filter(|id| ***id != view.member.id).count();
        service.is_none_or(|service| {
            let is_whole = cx.rollout.is_rolling_back() || healthy.len() >= service.desired as usize;
            is_whole && elsewhere >= service.fewest_healthy().min(healthy.len())
        })
    };
    let on_trial = moved.clone().any(|name| recovery::has_task_on_new(cx, cluster, name));
    let is_spared = |view: &&InstanceView| {
        to_move(view).into_iter().chain(moved.clone()).all(|name| can_spare(name, view))
    };
    Ok(candidates.into_iter().find(is_spared).filter(|_| !on_trial).copied())
}

/// Marks the outdated instances once a new one can take the tasks that avoid them.
fn cordon(cx: &PlanContext) -> Option<Step> {
    let somewhere_to_go = cx.any(|it| !it.is_old() && it.state == State::Serving);
    let again = cx.rollout.progress.recordon;
    let open = ids(&cx.all(|it| it.is_due() && it.host.is_some() && (again || !it.record.cordoned)));
    (cx.policy.cordon && somewhere_to_go && !open.is_empty())
        .then(|| Step::act(StateName::Drain, Action::Cordon(open)))
}
