//! Adding instances beyond the surge, where tasks lack room.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{InstanceView, PlanContext, State, capacity, ids, processes, waits};
use crate::drain::TaskKind;
use crate::fit::{FreeCapacity, Obstacle};
use crate::rollout::{Action, Inspection, Role, StateName, Step, Wait};
use crate::time::{passed, seconds};
use crate::{Cluster, InstanceId, Units};

/// By then ECS has placed what it can of a drained instance's tasks.
const PLACES_WITHIN: SignedDuration = seconds(45);

/// Weights may have overshot the desired capacity.
fn extra(cx: &PlanContext) -> Units {
    cx.sizes.extra().max(cx.capacity() - cx.sizes.baseline.desired)
}

/// None if no more may be borrowed.
fn instances(cx: &PlanContext, count: u32) -> Option<Step> {
    let wanted = (extra(cx) + Units(count * cx.heaviest.0 - (cx.heaviest.0 - 1))).min(cx.most_extra());
    (wanted > extra(cx))
        .then(|| processes::resume(cx, &["Launch"]).unwrap_or_else(|| cx.resize(StateName::Surge, wanted)))
}

/// How many instances to add so that `batch` can be drained. None if up to `most` would not help.
pub fn needed(free: &FreeCapacity, batch: &[InstanceId], model: &InstanceId, most: u32) -> Option<u32> {
    let for_first = free.hosts_needed(batch.get(..1)?, model, most.min(2))?;
    // Instances that go one after another need far less than they would together.
    let for_all = free.hosts_needed(batch, model, batch.len() as u32);
    Some(for_all.map_or(0, |count| count / 3).clamp(for_first, most))
}

/// For a batch whose tasks do not fit. None if that is not allowed, or would not help.
pub fn for_batch(cx: &PlanContext, free: &FreeCapacity, batch: &[InstanceView]) -> Option<Step> {
    let left = Some(cx.most_extra() - extra(cx)).filter(|left| *left > Units::ZERO)?;
    let new = cx.instances.iter().find(|it| it.role == Role::New && it.state == State::Serving);
    let model = new.or(batch.first())?.id();
    instances(cx, needed(free, &ids(batch), &model, cx.as_instances(left))?)
}

pub fn wait_for_room(cx: &PlanContext, obstacle: Obstacle) -> Step {
    let is_pinned = matches!(obstacle, Obstacle::Pinned { .. });
    if cx.expects_instances() && cx.fleet.failed_launch.is_none() && !is_pinned {
        return waits::for_instances(cx);
    }
    let longest = seconds(if cx.expects_instances() { 20 } else { 120 });
    Step::poll(Wait::Room(obstacle), waits::backoff(cx).min(longest))
}

/// The services that have a task on the instance which ECS has not told to stop.
fn unmoved<'a>(cx: &PlanContext<'a>, view: &InstanceView<'a>) -> impl Iterator<Item = &'a str> {
    let tasks = view.drain.into_iter().flat_map(|drain| drain.tasks_of(&[TaskKind::Replica], cx.policy));
    tasks.filter(|it| !it.is_told_to_stop()).filter_map(|it| it.task.service())
}

/// With no surge and no room, there may be no machine for a successor either until the instance has gone. So it is
/// terminated only once it is empty, unless ECS keeps its tasks there.
pub fn must_empty_first(cx: &PlanContext, view: &InstanceView) -> Result<bool, Inspection> {
    let (Some(cluster), Some(drain)) = (&cx.fleet.cluster, view.drain) else { return Ok(false) };
    let is_emptying = !passed(drain.began, PLACES_WITHIN, cx.now) || unmoved(cx, view).next().is_none();
    if cx.most_extra() > Units::ZERO || drain.hold.is_none() || !is_emptying {
        return Ok(false);
    }
    let free = capacity::roughly(cx, cluster, &[])?;
    Ok(drain.replicas().any(|name| free.stranded(name).is_some()))
}

/// Why a task has no place that the rollout has sent off its instance. `is_done` says that no more instances are
/// to be taken, and has those services read too whose instances have gone.
pub fn stranded(cx: &PlanContext, cluster: &Cluster, is_done: bool) -> Result<Option<Obstacle>, Inspection> {
    let had =
        |name: &str| cx.rollout.service(name).filter(|it| it.moved || it.on_old).map_or(0, |it| it.healthy);
    if is_done && cx.rollout.replaced > 0 {
        let moved = || cx.rollout.services().filter(|(_, it)| it.moved).map(|(name, _)| name);
        capacity::read_tasks(cluster, moved())?;
        let has_fewer = |name: &str| cluster.tasks_of(name).len() < had(name) as usize;
        let unread = moved().filter(|name| has_fewer(name) && !cluster.needs_read.contains(*name));
        let unread: Vec<String> = unread.map(str::to_owned).collect();
        if !unread.is_empty() {
            return Err(Inspection::Needs(unread));
        }
    }
    let is_ours =
        |it: &InstanceView| it.state == State::Taken || (it.state == State::Leaving && it.record.terminated);
    let has_had_time =
        |it: &InstanceView| is_done || it.drain.is_some_and(|it| passed(it.began, PLACES_WITHIN, cx.now));
    let drained = cx.all(|it| is_ours(it) && has_had_time(it));
    // With no surge, a task that ECS has stopped waits for the successor of the instance that is still there.
    let allows_gap = cx.budgets.surge == Units::ZERO && !cx.taken().is_empty();
    let is_early = drained.is_empty() && cx.any(is_ours);
    let short = cluster.services.iter().filter(|(name, it)| it.running < it.desired.min(had(name)));
    let short = short.map(|(name, _)| name.as_str()).filter(|_| !allows_gap && !is_early);
    let names: BTreeSet<&str> = drained.iter().flat_map(|it| unmoved(cx, it)).chain(short).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let free = capacity::roughly(cx, cluster, &[])?;
    if names.iter().all(|name| free.stranded(name).is_none()) {
        return Ok(None);
    }
    let free = capacity::exactly(cx, cluster, &[])?;
    Ok(names.iter().find_map(|name| free.stranded(name)))
}

/// Borrows an instance for tasks that were expected to fit and did not, or else puts their instances back.
pub fn for_stranded(cx: &PlanContext, is_done: bool) -> Option<Step> {
    let cluster = cx.fleet.cluster.as_ref()?;
    // Tasks that the owner's scale-in has left without a place are no reason to scale out again.
    let may_borrow = extra(cx) < cx.most_extra() && !cx.has_empty_host() && !cx.is_scaled_in();
    let may_put_back = cx.budgets.surge > Units::ZERO && !cx.taken().is_empty();
    if !is_done && (cx.expects_instances() || !(may_borrow || may_put_back)) {
        return None;
    }
    let obstacle = match stranded(cx, cluster, is_done) {
        Ok(obstacle) => obstacle?,
        Err(unread) => return Some(Step::Inspect(unread)),
    };
    if cx.expects_instances() {
        return Some(processes::resume(cx, &["Launch"]).unwrap_or_else(|| wait_for_room(cx, obstacle)));
    }
    let Obstacle::NoRoom { service, .. } = &obstacle else { return None };
    let has_run_it = |it: &&InstanceView| it.drain.is_some_and(|drain| drain.services.contains_key(service));
    let sources = ids(cx.taken().iter().filter(has_run_it));
    let put_back = (may_put_back && !sources.is_empty())
        .then(|| Step::act(StateName::Restore, Action::Undrain(sources)));
    instances(cx, 1).filter(|_| may_borrow).or(put_back)
}
