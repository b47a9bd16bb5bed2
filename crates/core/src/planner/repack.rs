//! Draining instances for their room: to return them, or to move their tasks into the gaps on the others.

use jiff::SignedDuration;

use super::{InstanceView, PlanContext, State, capacity, ids, processes, waits};
use crate::drain::Drain;
use crate::rollout::{Action, Inspection, Outcome, Role, StateName, Step, Wait, Waiting};
use crate::time::{STALE, passed, seconds};
use crate::{Cluster, Stage, Units};

/// How many instances a rollout drains and puts back before it gives up.
const MOST_TRIES: usize = 30;

/// How long a rollout that has failed or was aborted waits for the tasks to settle.
const PATIENCE_WHEN_ENDING: SignedDuration = SignedDuration::from_mins(6);

/// What has come of draining instances for their room.
pub enum Progress<'a> {
    Step(Step),
    /// Each of their tasks has another place.
    Spared(Vec<InstanceView<'a>>),
}

pub fn has_tries_left(cx: &PlanContext) -> bool {
    cx.rollout.progress.repacked.len() < MOST_TRIES
}

/// Whether it was among the last two to be put back. Draining it again so soon would do the same.
pub fn was_just_tried(cx: &PlanContext, view: &InstanceView) -> bool {
    cx.rollout.progress.repacked.iter().rev().take(2).any(|id| *id == view.member.id)
}

/// Whether the group's floor and its owner let an instance be drained.
pub fn can_go(cx: &PlanContext) -> impl Fn(&InstanceView) -> bool {
    let spare = cx.serving() - cx.budgets.floor;
    move |view| view.state == State::Serving && view.handling.is_none() && view.member.weight <= spare
}

/// A drain may stop standalone tasks, and cannot move them.
pub fn has_job(cluster: &Cluster, view: &InstanceView) -> bool {
    cluster.tasks.get(&view.member.id).into_iter().flatten().any(|task| task.service().is_none())
}

pub fn empty(cx: &PlanContext, cluster: &Cluster, instances: &[InstanceView]) -> Step {
    // This can take a while, and the group may have to scale out meanwhile.
    (processes::resume(cx, &["Launch"]).or_else(|| waits::for_drains_elsewhere(cx, cluster)))
        .unwrap_or_else(|| Step::act(StateName::Drain, Action::Empty(ids(instances))))
}

/// None if no instance is being drained for its room. Up to `surplus` of them may go for good.
pub fn progress<'a>(cx: &PlanContext<'a>, surplus: Units) -> Option<Progress<'a>> {
    let emptying = cx.all(|it| it.state == State::Emptying);
    let (first, put_back) =
        (emptying.first()?, Step::act(StateName::Restore, Action::Undrain(ids(&emptying))));
    let Some(cluster) = cx.fleet.cluster.as_ref().filter(|_| !cx.rollout.skips_failing_reads) else {
        return Some(Progress::Step(put_back));
    };
    let drains: Vec<&Drain> =
        emptying.iter().filter_map(|it| it.drain).filter(|it| it.rollout.is_some()).collect();
    if drains.len() < emptying.len() {
        return Some(Progress::Step(Step::act(StateName::Drain, Action::Empty(ids(&emptying)))));
    }
    let began = drains.iter().map(|it| it.began).min()?;
    // At the drain timeout the tasks would be stopped.
    let is_late = passed(began, cx.policy.ready_timeout.min(cx.policy.drain_timeout / 2), cx.now);
    let wait = Step::poll(Wait::Repack(first.id()), waits::backoff(cx).clamp(seconds(10), seconds(30)));
    let wait = Progress::Step(if is_late { put_back.clone() } else { wait });
    if !drains.iter().all(|it| it.is_draining() && it.is_settled()) {
        return Some(wait);
    }
    let free = match capacity::exactly(cx, cluster, &emptying) {
        Ok(free) => free,
        Err(unread) => return Some(Progress::Step(Step::Inspect(unread))),
    };
    let names = || drains.iter().flat_map(|it| it.replicas());
    let is_surplus = emptying.iter().map(|it| it.member.weight).sum::<Units>() <= surplus;
    // Where ECS is slow to move them, as with task protection, the prediction has to do.
    if is_surplus
        && (free.are_safe(names()) || (is_late && names().all(|name| free.stranded(name).is_none())))
    {
        return Some(Progress::Spared(emptying));
    }
    // Put back before the old task has been told to stop, an instance would keep it, and ECS would stop the new one.
    let has_both = |name: &str| {
        cluster.services.get(name).is_some_and(|it| cluster.tasks_of(name).len() > it.desired as usize)
    };
    Some(if names().any(|name| free.is_waiting(name) || has_both(name)) {
        wait
    } else {
        Progress::Step(put_back)
    })
}

/// Waits until no task is starting or stopping, since only then is the room known.
pub fn wait_until_still(cx: &PlanContext, cluster: &Cluster) -> Option<Step> {
    let limit = if cx.rollout.ending().is_some() { PATIENCE_WHEN_ENDING } else { cx.policy.ready_timeout };
    if let Some(Waiting { wait: Wait::TasksMoving, since }) = cx.rollout.waiting
        && passed(since, limit, cx.now)
    {
        return None;
    }
    let free = capacity::as_read(cx, cluster);
    let is_changing = |(name, tasks): (&String, &Vec<_>)| {
        let desired = cluster.services.get(name).filter(|it| !it.daemon).map(|it| it.desired as usize);
        desired.is_some_and(|desired| free.is_waiting(name) || tasks.len() > desired)
    };
    let is_moving = cx.rollout.progress.put_back.is_some_and(|at| !passed(at, STALE * 2, cx.now))
        || cx.any(|it| it.record.returning && it.is_capacity())
        || cluster.service_tasks.iter().any(is_changing);
    let is_stopping = match &cluster.stopped {
        _ if is_moving => true,
        None => return Some(Step::Inspect(Inspection::Stopped)),
        Some(tasks) => {
            let mut stopping = tasks.iter().map(|it| &it.task).filter(|it| it.stage != Stage::Stopped);
            stopping.any(|task| capacity::leaving_hosts(cx, cluster).all(|host| host.arn != task.host))
        }
    };
    is_stopping.then(|| Step::poll(Wait::TasksMoving, waits::backoff(cx).clamp(seconds(10), seconds(30))))
}

/// The next step towards making the tasks of one of `goals` fit elsewhere. None if there is none.
///
/// Only new instances are drained, so that no task has to try a failed image for it.
pub fn towards(cx: &PlanContext, cluster: &Cluster, goals: &[InstanceView]) -> Option<Step> {
    let is_aborted = cx.rollout.ending().is_some_and(|it| it.outcome == Outcome::Aborted);
    let mut movable =
        cx.all(|it| it.role == Role::New && it.tasks() > cx.daemons() && !was_just_tried(cx, it));
    movable.sort_by_key(|it| std::cmp::Reverse(it.host.map(|host| host.room.memory)));
    let movable = movable.into_iter().filter(can_go(cx));
    let mut movable: Vec<InstanceView> = movable.take(capacity::CANDIDATES).collect();
    if movable.is_empty() || is_aborted || !has_tries_left(cx) {
        return None;
    }
    let free = match capacity::exactly(cx, cluster, &[goals, &movable].concat()) {
        Ok(free) => free,
        Err(unread) => return Some(Step::Inspect(unread)),
    };
    movable.retain(|it| !has_job(cluster, it));
    let best =
        *cx.get(&free.best_to_repack(&ids(&movable), &ids(goals), &cx.rollout.progress.repacked)?)?;
    let draining = cx.all(|it| it.is_draining());
    let has_slot =
        draining.is_empty() || cx.units(|it| it.is_draining()) + best.member.weight <= cx.budgets.batch;
    Some(if has_slot { empty(cx, cluster, &[best]) } else { waits::for_drains(cx, &draining) })
}
