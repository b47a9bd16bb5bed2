//! Draining only those instances whose tasks have somewhere to go.

use std::collections::BTreeSet;

use super::{InstanceView, PlanContext, State, ids, proof, recovery, waits};
use crate::drain::Claim;
use crate::fit::{FreeCapacity, Obstacle};
use crate::rollout::{Action, Inspection, StateName, Step, Wait};
use crate::time::seconds;
use crate::{Cluster, HostStatus, InstanceId, Units, strategy};

pub fn drain_what_fits<'a>(
    cx: &PlanContext<'a>,
    cluster: &'a Cluster,
    mut chosen: Vec<InstanceView>,
) -> Step {
    if let Some(step) = cordon(cx) {
        return step;
    }
    if let Some(group) = cluster.turn_of.clone() {
        return Step::poll(Wait::Turn { group }, waits::interval(cx));
    }
    let rules = strategy::of(cx).rules();
    // Until one service has proof, one instance with service tasks is risked at a time.
    let alone =
        rules.terminates_on_proof && !cx.rollout.is_rolling_back() && cx.rollout.progress.proved.is_empty();
    let mut at_risk =
        cx.taken().iter().any(|it| it.drain.is_none_or(|it| !proof::unproved(cx, it).is_empty()));
    if alone {
        // Only one can go, so only a few are worth reading in case the first does not fit.
        let (idle, busy): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|it| it.tasks() <= cx.daemons());
        chosen = idle.into_iter().chain(busy.into_iter().take(if at_risk { 0 } else { 3 })).collect();
    }
    let unread = unread(cx, cluster, &chosen);
    if !unread.is_empty() {
        return Step::Inspect(Inspection::Hosts(unread));
    }
    let mut free = free_capacity(cx, cluster);
    let (mut fitting, mut obstacle) = (Vec::new(), None::<Obstacle>);
    for view in &chosen {
        let moving =
            if view.state == State::Drained { Vec::new() } else { cx.to_move(cluster, &view.member.id) };
        if alone && at_risk && !moving.is_empty() {
            continue;
        }
        match free.remove_host(&view.member.id, moving.iter().copied()) {
            Ok(()) => {
                at_risk |= !moving.is_empty();
                fitting.push(view.id());
            }
            Err(found) => obstacle = obstacle.or(Some(found)),
        }
    }
    if let (Some(Obstacle::NoRoom { .. }), [], [first, ..]) = (&obstacle, &fitting[..], &chosen[..])
        && let Some(step) = drain_without_room(cx, cluster, first)
    {
        return step;
    }
    match obstacle {
        Some(obstacle) if fitting.is_empty() || rules.first_claim == Claim::MoveTasks => {
            Step::poll(Wait::Room(obstacle), waits::backoff(cx).min(seconds(120)))
        }
        _ if fitting.is_empty() => proof::wait_for_taken(cx),
        _ => Step::act(StateName::Drain, Action::Drain(fitting, rules.first_claim)),
    }
}

/// With no surge, one instance may go whose tasks fit nowhere, if their services can spare them until its
/// successor is up. The next waits until those have their proof.
fn drain_without_room<'a>(cx: &PlanContext<'a>, cluster: &'a Cluster, view: &InstanceView) -> Option<Step> {
    if cx.budgets.surge > Units::ZERO || cx.any(|it| it.is_draining()) || cx.expects_instances() {
        return None;
    }
    let moved =
        cx.rollout.services().filter(|(name, it)| it.moved && cx.lacks_proof(name)).map(|(name, _)| name);
    let names: BTreeSet<&str> =
        cx.to_move(cluster, &view.member.id).into_iter().chain(moved.clone()).collect();
    if names.iter().any(|name| !cluster.health_read.contains(*name)) {
        return Some(Step::Inspect(Inspection::Health(names.into_iter().map(str::to_owned).collect())));
    }
    let can_spare = |name: &&str| {
        let (service, healthy) = (cluster.services.get(*name), recovery::healthy_on(cx, cluster, name));
        let elsewhere = healthy.iter().filter(|id| ***id != view.member.id).count();
        service.is_none_or(|service| {
            let is_whole = cx.rollout.is_rolling_back() || healthy.len() >= service.desired as usize;
            is_whole && elsewhere >= service.fewest_healthy().min(healthy.len())
        })
    };
    let on_trial = moved.into_iter().any(|name| recovery::has_task_on_new(cx, cluster, name));
    let drain = Action::Drain(vec![view.id()], strategy::of(cx).rules().first_claim);
    (!on_trial && names.iter().all(can_spare)).then(|| Step::act(StateName::Drain, drain))
}

/// Marks the outdated instances once a new one can take the tasks that avoid them.
fn cordon(cx: &PlanContext) -> Option<Step> {
    let somewhere_to_go = cx.any(|it| !it.is_old() && it.state == State::Serving);
    let again = cx.rollout.progress.recordon;
    let open = ids(&cx.all(|it| it.is_due() && it.host.is_some() && (again || !it.record.cordoned)));
    (cx.policy.cordon && somewhere_to_go && !open.is_empty())
        .then(|| Step::act(StateName::Drain, Action::Cordon(open)))
}

/// The hosts whose tasks must be known: the chosen, and those that others are draining.
fn unread(cx: &PlanContext, cluster: &Cluster, chosen: &[InstanceView]) -> Vec<InstanceId> {
    let draining =
        cluster.hosts.values().filter(|host| host.status == HostStatus::Draining && host.counted_tasks > 0);
    let unrecorded = draining.filter(|host| !cx.fleet.drains.contains_key(&host.instance));
    let hosts = chosen.iter().filter_map(|it| it.host).chain(unrecorded);
    hosts.map(|host| host.instance.clone()).filter(|id| !cluster.tasks.contains_key(id)).collect()
}

/// The cluster's room, after what the tasks still leaving other instances will take.
fn free_capacity<'a>(cx: &PlanContext<'a>, cluster: &'a Cluster) -> FreeCapacity<'a> {
    let drain = |id: &InstanceId| cx.fleet.drains.get(id).filter(|drain| drain.is_wanted());
    let leaving = |id: &InstanceId| drain(id).is_some() || cx.get(id).is_some_and(InstanceView::is_draining);
    let mut free = FreeCapacity::of(cluster, leaving);
    for host in
        cluster.hosts.values().filter(|host| host.status == HostStatus::Draining || leaving(&host.instance))
    {
        let remembered = drain(&host.instance).into_iter().flat_map(|drain| drain.tasks.values());
        let moving: Vec<&str> = match cluster.tasks.get(&host.instance) {
            Some(tasks) => cluster.to_move(tasks).collect(),
            None => cluster.to_move(remembered.map(|record| &record.task)).collect(),
        };
        free.reserve(moving.into_iter().take(host.counted_tasks as usize));
    }
    free
}
