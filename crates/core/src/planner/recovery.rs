//! Whether a service that has been moved is whole again, and whether ECS is free to make it so.

use jiff::{SignedDuration, Timestamp};

use super::{InstanceView, PlanContext, capacity, waits};
use crate::fit::{FreeCapacity, Obstacle};
use crate::policy::show_duration;
use crate::rollout::{Decision, Inspection, Role, ServiceRecord, Step, Wait, Waiting};
use crate::time::{passed, seconds};
use crate::{Cluster, HostStatus, InstanceId, Service};

/// A deployment may be stuck because of the image, so it is no excuse for ever.
const LONGEST_DEPLOYMENT: SignedDuration = SignedDuration::from_hours(1);

/// ECS waits up to 27 minutes before it tries again a service whose tasks have failed to start.
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_mins(28);

fn is_new(cx: &PlanContext, id: &InstanceId) -> bool {
    cx.get(id).is_some_and(|view| view.role == Role::New)
}

pub fn has_task_on_new(cx: &PlanContext, cluster: &Cluster, name: &str) -> bool {
    cluster.tasks_of(name).iter().any(|(id, _)| is_new(cx, id))
}

pub fn healthy_on<'a>(cx: &PlanContext, cluster: &'a Cluster, name: &str) -> Vec<&'a InstanceId> {
    cluster.healthy_on(name, &cx.fleet.evidence.balancers, cx.now)
}

/// Whether it has all its tasks on old instances that are staying for now. One that was losing tasks
/// before needs only as many as it had.
pub fn is_whole_on_old(cx: &PlanContext, cluster: &Cluster, name: &str, service: &Service) -> bool {
    let stays = |id: &&InstanceId| {
        let is_active = cluster.hosts.get(*id).is_some_and(|host| host.status == HostStatus::Active);
        is_active && !is_new(cx, id) && !cx.get(id).is_some_and(InstanceView::is_draining)
    };
    let had =
        cx.rollout.service(name).filter(|it| it.usual.deaths > 0).map_or(u32::MAX, |it| it.healthy.max(1));
    healthy_on(cx, cluster, name).into_iter().filter(stays).count() >= service.desired.min(had) as usize
}

/// The service's needs must have been read.
pub fn no_room(cx: &PlanContext, cluster: &Cluster, name: &str) -> Option<Obstacle> {
    let leaving = capacity::leaving_hosts(cx, cluster).map(|host| (&host.instance, Vec::new())).collect();
    FreeCapacity::of(cluster, [name], &leaving).obstacle_to(name)
}

/// What keeps ECS from starting a task that could show the image to be good. `needs_room` is false where
/// lack of room is no reason to wait, since putting a drained instance back would make some.
pub fn excuse(cx: &PlanContext, cluster: &Cluster, name: &str, needs_room: bool) -> Option<String> {
    let service = cluster.services.get(name)?;
    if service.deploying_since.is_some_and(|since| !passed(since, LONGEST_DEPLOYMENT, cx.now)) {
        return Some("it is being deployed".into());
    }
    let remembered = cx.fleet.drains.values().flat_map(|drain| drain.tasks.values());
    let stopping =
        remembered.filter(|it| it.task.service() == Some(name) && it.is_told_to_stop() && it.is_live());
    // A successor that keeps dying in another group takes up the maximum percent time after time.
    let is_on_trial = |(id, task): &(InstanceId, _)| {
        (is_new(cx, id) || cx.get(id).is_none())
            && !cluster.is_healthy(id, task, &cx.fleet.evidence.balancers, cx.now)
    };
    let is_backing_off = |failed: &Timestamp| {
        !passed(*failed, LONGEST_BACK_OFF, cx.now)
            && cluster.tasks_of(name).iter().all(|(_, task)| task.started <= Some(*failed))
    };
    if cx.rollout.progress.failed_starts.get(name).is_some_and(is_backing_off) {
        Some("its tasks have failed to start on old instances too, and ECS is slow to try again".into())
    } else if cluster.tasks_of(name).iter().any(is_on_trial) {
        None
    } else if cluster.tasks_of(name).len() + stopping.count() >= service.most_tasks() {
        Some("its maximum percent lets ECS start no task until another has stopped".into())
    } else {
        no_room(cx, cluster, name).filter(|_| needs_room).map(|obstacle| obstacle.to_string())
    }
}

/// None once each service of the replaced instances has as many healthy tasks as at the start, or as it now wants.
pub fn confirm_whole(cx: &PlanContext) -> Option<Decision> {
    let cluster = cx.fleet.cluster.as_ref().filter(|_| !cx.rollout.is_rolling_back())?;
    let is_confirmed =
        |name: &str| cx.rollout.progress.whole.as_ref().is_some_and(|(whole, _)| whole.contains(name));
    // A service whose tasks die within minutes anywhere may never have its best count again.
    let had =
        |name, it: &ServiceRecord| if cx.cannot_prove(name) { it.healthy.div_ceil(2) } else { it.healthy };
    let is_daemon = |name: &str| cluster.services.get(name).is_some_and(|service| service.daemon);
    // An instance may have died with its tasks before it could be drained.
    let was_there = |name, it: &ServiceRecord| (it.moved || it.on_old || it.left_old) && !is_daemon(name);
    let due = cx.rollout.services().filter(|(name, it)| was_there(name, it) && !is_confirmed(name));
    let due: Vec<(String, u32)> = due.map(|(name, record)| (name.to_owned(), had(name, record))).collect();
    let names = || due.iter().map(|(name, _)| name.clone());
    if names().any(|name| !cluster.health_read.contains(&name)) {
        return Some(Inspection::Health(names().collect()).into());
    }
    let counts = due.iter().map(|(name, had)| {
        let wanted = cluster.services.get(name).map_or(0, |service| service.desired.min(*had)) as usize;
        (name.clone(), healthy_on(cx, cluster, name).len(), wanted)
    });
    let (whole, short): (Vec<_>, Vec<_>) = counts.partition(|(_, healthy, wanted)| healthy >= wanted);
    if !whole.is_empty() {
        return Some(Decision::NoteWhole(whole.into_iter().map(|(name, ..)| name).collect()));
    }
    if names().any(|name| !cluster.needs_read.contains(&name)) {
        return Some(Inspection::Needs(names().collect()).into());
    }
    let excused = short.into_iter().map(|it| (excuse(cx, cluster, &it.0, true), it));
    let (why, (service, healthy, wanted)) = excused.min_by_key(|(why, _)| why.is_some())?;
    let (limit, waiting) = (cx.policy.ready_timeout, cx.rollout.waiting.as_ref());
    Some(match (why, waiting) {
        (Some(why), _) => {
            Step::poll(Wait::Service { service, why }, waits::backoff(cx).min(seconds(60))).into()
        }
        (None, Some(Waiting { wait: Wait::Short { .. }, since })) if passed(*since, limit, cx.now) => {
            Decision::Fail(format!(
                "service {service} has {healthy} of {wanted} healthy tasks, {} after the last instance was replaced",
                show_duration(limit)
            ))
        }
        _ => Step::poll(Wait::Short { service, healthy, wanted }, waits::interval(cx)).into(),
    })
}
