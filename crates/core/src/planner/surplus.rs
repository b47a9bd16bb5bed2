//! Returning the extra capacity, as far as its tasks fit elsewhere.

use std::cmp::Reverse;

use jiff::SignedDuration;

use super::repack::{self, Progress};
use super::spare::{Surplus, class, keeps_zones_even, surplus};
use super::{
    InstanceView, PlanContext, State, borrow, capacity, failure, ids, processes, stray, waits, zones,
};
use crate::rollout::{Action, Decision, Inspection, StateName, Step, Wait};
use crate::time::{STALE, passed, seconds};
use crate::{Cluster, HostStatus, Units};

/// Auto Scaling may start a successor only once its predecessor has left the group.
const LAUNCH_WITHIN: SignedDuration = seconds(180);

/// Brings the sizes back to their baselines. None once they are there.
///
/// Simply lowering the desired capacity would let Auto Scaling choose what goes, and it prefers
/// the oldest launch source: the instances that are known to work.
pub(super) fn sizes(cx: &PlanContext) -> Option<Decision> {
    let resize = |extra: Units| cx.resize(StateName::Restore, extra);
    if let Some(step) = follow_drains(cx) {
        return Some(step.into());
    }
    if cx.sizes.extra() == Units::ZERO {
        return (!cx.sizes.is_at_baseline()).then(|| resize(Units::ZERO).into());
    }
    let cancel = || processes::cancel_launches(cx);
    let first =
        wait_for_stranded(cx).or_else(|| wait_for_short_zone(cx)).or_else(|| cx.is_launching().then(cancel));
    let first = first.or_else(|| wait_for_put_back(cx));
    let for_stray =
        || stray::find(cx).map_or_else(|unread| Some(Step::Inspect(unread)), |stray| stray?.drain(cx));
    let first = first.or_else(for_stray).map(Decision::Step);
    // With none to choose, less than one instance's weight is left. Auto Scaling never scales in below desired.
    first.or_else(|| choose(cx, cx.sizes.extra(), |_| true)).or_else(|| Some(resize(Units::ZERO).into()))
}

/// Weighted launches can exceed the desired capacity. Auto Scaling would trim that as soon as it may, with no
/// regard for which instances serve or whether their tasks fit.
pub(super) fn overshoot(cx: &PlanContext) -> Option<Decision> {
    let (over, spare) = (overshot(cx), cx.units(|it| it.state == State::Serving) - cx.sizes.held.desired);
    choose(cx, over, |it| {
        it.handling.is_none()
            && it.member.weight <= if it.state == State::Serving { spare.min(over) } else { over }
    })
}

fn overshot(cx: &PlanContext) -> Units {
    let over = cx.capacity() - cx.sizes.held.desired;
    // What is too much after the owner's own scale-in is for Auto Scaling to choose, unless it has never served.
    let is_ours = over < cx.heaviest || !cx.is_scaled_in() || cx.any(|it| it.state == State::Booting);
    if is_ours && cx.rollout.restore.suspended.contains("Terminate") { over } else { Units::ZERO }
}

/// What to do about the instances that are being drained for their room, if there are any.
pub(super) fn follow_drains(cx: &PlanContext) -> Option<Step> {
    let stray = match cx.any(|it| it.state == State::Emptying).then(|| stray::find(cx))? {
        Ok(stray) => stray,
        Err(unread) => return Some(Step::Inspect(unread)),
    };
    if let Some(wait) = stray.as_ref().and_then(|it| it.wait(cx)) {
        return Some(wait);
    }
    let is_done = stray.is_none() && (cx.stops_short() || cx.outdated() == Units::ZERO);
    let extra = if cx.sizes.extra() > Units::ZERO { cx.sizes.extra() } else { overshot(cx) };
    let first = surplus(cx, cx.all(|it| it.is_capacity()), extra, true, |_| true).instances;
    let may_go = is_done && cx.all(|it| it.state == State::Emptying).iter().all(keeps_zones_even(cx, &first));
    Some(match repack::progress(cx, if may_go { extra } else { Units::ZERO })? {
        Progress::Step(step) => step,
        Progress::Spared(instances) => remove(cx, &instances),
    })
}

fn remove(cx: &PlanContext, going: &[InstanceView]) -> Step {
    let (instances, extra) = (ids(going), cx.sizes.extra());
    let terminate = Action::Terminate { instances, decrement: extra > Units::ZERO };
    match extra {
        Units::ZERO => Step::act(StateName::Restore, terminate),
        _ => cx.shift(StateName::Restore, terminate, extra - going.iter().map(|it| it.member.weight).sum()),
    }
}

/// The next step towards returning `extra`. None if no instance that `may_go` is light enough.
fn choose(cx: &PlanContext, extra: Units, may_go: impl Fn(&InstanceView) -> bool) -> Option<Decision> {
    let candidates = cx.all(|it| it.is_capacity() && may_go(it));
    let Surplus { instances: first, .. } = surplus(cx, candidates.clone(), extra, true, |_| true);
    // While the tasks cannot be read, only a cluster that is full has to wait.
    let has_room = || cx.fleet.cluster.as_ref().is_some_and(|cluster| !cluster.is_full());
    let holds_no_room = |it: &&InstanceView| {
        it.is_draining()
            || it.host.is_none_or(|host| host.status != HostStatus::Active || !host.connected)
            || (cx.rollout.skips_failing_reads && (it.tasks() <= cx.daemons() || has_room()))
    };
    let idle: Vec<InstanceView> = first.iter().filter(holds_no_room).copied().collect();
    match &cx.fleet.cluster {
        _ if first.is_empty() => None,
        Some(cluster) if idle.is_empty() => {
            Some(where_tasks_fit(cx, cluster, &first, candidates, extra).unwrap_or_else(Decision::from))
        }
        _ => Some(remove(cx, &idle).into()),
    }
}

fn where_tasks_fit<'a>(
    cx: &PlanContext<'a>,
    cluster: &'a Cluster,
    first: &[InstanceView<'a>],
    mut candidates: Vec<InstanceView<'a>>,
    extra: Units,
) -> Result<Decision, Inspection> {
    let is_untouched = cx.rollout.replaced == 0 && first.iter().all(|it| it.tasks() <= cx.daemons());
    if is_untouched || cx.sizes.baseline.desired == Units::ZERO {
        return Ok(remove(cx, first).into());
    }
    let keep = |obstacle| Decision::Keep {
        desired: cx.capacity().max(cx.sizes.held.desired),
        instances: first.len() as u32,
        obstacle,
    };
    let free = capacity::roughly(cx, cluster, first)?;
    if let Some(obstacle) = stray::would_be(cx, cluster, first) {
        return Ok(keep(obstacle));
    }
    if free.surely_fit(&ids(first)) {
        return Ok(remove(cx, first).into());
    }
    candidates.retain(keeps_zones_even(cx, first));
    // No instance that works goes in place of one that may not.
    let last = first.iter().map(|it| class(it, true)).max();
    candidates.retain(|it| Some(class(it, true)) <= last && it.member.weight <= extra);
    candidates.sort_by_key(|it| (class(it, true), Reverse(it.host.map(|host| host.room.memory))));
    candidates.truncate(capacity::CANDIDATES);
    let free = capacity::exactly(cx, cluster, &[first, &candidates].concat())?;
    // Where all of them must go, the large tasks go while there is still room in one piece.
    if candidates.len() == first.len() {
        let largest = candidates.iter().map(|it| free.load_of(&it.member.id).0).max();
        let is_next =
            |it: &InstanceView| it.tasks() <= cx.daemons() || Some(free.load_of(&it.member.id).0) == largest;
        if candidates.iter().any(|it| is_next(it) && free.obstacle(&[it.id()]).is_none()) {
            candidates.retain(is_next);
        }
    }
    let sure = surplus(cx, candidates.clone(), extra, true, |going| free.surely_fit(&ids(going))).instances;
    if !sure.is_empty() {
        return Ok(remove(cx, &sure).into());
    }
    let slots = cx.budgets.batch.max(cx.heaviest) - cx.units(|it| it.is_draining());
    let untried =
        candidates.iter().filter(|it| repack::has_tries_left(cx) && !repack::was_just_tried(cx, it));
    let likely = surplus(cx, untried.copied().collect(), extra.min(slots), true, |going| {
        free.obstacle(&ids(going)).is_none()
    });
    if !likely.instances.is_empty() && !cx.any(|it| it.is_draining()) {
        return Ok(repack::empty(cx, cluster, &likely.instances).into());
    }
    let leaving = cx.all(|it| it.state == State::Leaving && it.record.terminated);
    if !leaving.is_empty() && (cx.rollout.ending().is_none() || !likely.instances.is_empty()) {
        return Ok(waits::for_drains(cx, &leaving).into());
    }
    let next = repack::wait_until_still(cx, cluster).or_else(|| repack::towards(cx, cluster, &candidates));
    Ok(match (next, free.obstacle(&ids(first))) {
        (Some(step), _) => step.into(),
        (None, Some(obstacle)) => keep(obstacle),
        (None, None) => remove(cx, first).into(),
    })
}

/// Whether the instances that are on their way look unlikely to serve.
fn are_launches_failing(cx: &PlanContext) -> bool {
    cx.any(|it| it.state == State::Booting && failure::has_failed(cx, it))
        || cx.rollout.progress.launches_failing_since.is_some()
}

/// A rollout that ends early still waits for a successor, if the tasks of the instance that it replaces need it.
fn wait_for_stranded(cx: &PlanContext) -> Option<Step> {
    let is_coming =
        cx.expects_instances() && !are_launches_failing(cx) && !cx.fleet.group.suspended.contains("Launch");
    let is_ending = cx.stops_short() && !cx.rollout.skips_failing_reads;
    match borrow::stranded(
        cx,
        cx.fleet.cluster.as_ref().filter(|_| is_ending && cx.rollout.replaced > 0)?,
        true,
    ) {
        Ok(obstacle) => Some(borrow::wait_for_room(cx, obstacle.filter(|_| is_coming)?)),
        Err(unread) => Some(Step::Inspect(unread)),
    }
}

/// Waits for a successor whose zone would be left short without it, unless it looks unlikely to serve.
fn wait_for_short_zone(cx: &PlanContext) -> Option<Step> {
    let (extra, progress) = (cx.sizes.extra(), &cx.rollout.progress);
    let spread = |extra, booting_is_idle| {
        surplus(cx, cx.all(|it| it.is_capacity()), extra, booting_is_idle, |_| true).spread
    };
    let if_now = spread(extra - cx.unlaunched(), true);

    if !zones::must_end_even(cx) || if_now <= Units(1) || are_launches_failing(cx) {
        return None;
    }
    let just_terminated = progress.last_change.is_some_and(|at| !passed(at, LAUNCH_WITHIN, cx.now));
    let worth_it = match cx.is_launching() {
        true => just_terminated && !cx.fleet.group.suspended.contains("Launch"),
        false => cx.any(|it| it.state == State::Booting) && spread(extra, false) < if_now,
    };
    worth_it.then(|| waits::for_instances(cx))
}

/// Instances that were just put back must be seen serving, or they would be taken for the surplus.
fn wait_for_put_back(cx: &PlanContext) -> Option<Step> {
    let put_back = cx.rollout.progress.put_back?;
    if !passed(put_back, STALE, cx.now) {
        return Some(Step::poll(Wait::Settling, (put_back + STALE).duration_since(cx.now)));
    }
    let late = cx.instances.iter().find(|it| it.record.returning && it.is_capacity())?;
    let wait = Wait::NotServing { instance: late.id(), gate: late.member.gate.clone() };
    (!passed(put_back, cx.policy.ready_timeout, cx.now)).then(|| Step::poll(wait, waits::interval(cx)))
}
