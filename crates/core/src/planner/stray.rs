//! Getting a task back that ECS keeps putting on an instance of the failed image.
//!
//! A halt leaves some new instances in service. A service that was allowed to lose a task would stay short for as long
//! as its strategy prefers one of them, so that one is drained until ECS has chosen another.

use jiff::SignedDuration;

use super::{InstanceView, PlanContext, State, capacity, repack};
use crate::fit::{Obstacle, Shortage};
use crate::rollout::{Inspection, Role, Step, Wait};
use crate::time::{passed, seconds};
use crate::{Cluster, InstanceId, Units};

const MOST_TRIES: usize = 6;

/// How long an instance is kept drained for ECS to choose again.
const CHOOSES_WITHIN: SignedDuration = seconds(150);

pub struct Stray<'a> {
    service: &'a str,
    /// Where ECS last put it.
    on: InstanceView<'a>,
}

pub fn find<'a>(cx: &PlanContext<'a>) -> Result<Option<Stray<'a>>, Inspection> {
    let (rollout, extra) = (cx.rollout, cx.sizes.extra());
    let some_stay =
        extra > Units::ZERO && cx.failed_instances().iter().map(|it| it.member.weight).sum::<Units>() > extra;
    let may_try = !rollout.skips_failing_reads && rollout.progress.repacked.len() < MOST_TRIES;
    let Some(cluster) = cx.fleet.cluster.as_ref().filter(|_| some_stay && may_try) else {
        return Ok(None);
    };
    let unproved = || rollout.services().filter(|(name, _)| cx.may_die(name));
    capacity::read_tasks(cluster, unproved().map(|(name, _)| name))?;
    let new = |id: &InstanceId| cx.get(id).filter(|it| it.role == Role::New).copied();
    for (service, record) in unproved() {
        let (on_new, on_old): (Vec<_>, Vec<_>) =
            cluster.tasks_of(service).iter().partition(|(id, _)| new(id).is_some());
        if on_old.len() < record.healthy as usize && !cluster.needs_read.contains(service) {
            return Err(Inspection::Needs(vec![service.to_owned()]));
        }
        if cluster
            .services
            .get(service)
            .is_none_or(|it| it.daemon || on_old.len() >= it.desired.min(record.healthy) as usize)
        {
            continue;
        }
        let Some(died_on) = last_death(cx, cluster, service)?.and_then(new) else { continue };
        return Ok(Some(Stray {
            service,
            on: on_new.first().and_then(|(id, _)| new(id)).unwrap_or(died_on),
        }));
    }
    Ok(None)
}

/// Whether an old instance among `going` has a task that ECS might send to the failed image. Their tasks must have been read.
pub fn would_be(cx: &PlanContext, cluster: &Cluster, going: &[InstanceView]) -> Option<Obstacle> {
    cx.failed_instances()
        .iter()
        .find(|it| it.state == State::Serving && going.iter().all(|other| other.member.id != it.member.id))?;
    let old = going.iter().filter(|it| it.role != Role::New);
    let service = old.flat_map(|it| cx.to_move(cluster, &it.member.id)).find(|name| cx.may_die(name))?;
    Some(Obstacle::NoRoom { service: service.into(), short_of: Shortage::FailedImage })
}

/// Another group's failed instances cannot be drained from here. A service that lets ECS stop its task first could lose it
/// to them for good, so it is not moved while one of them has room for it.
pub fn would_be_in_failed_group(cx: &PlanContext, cluster: &Cluster) -> Result<Option<Obstacle>, Inspection> {
    for failed in cx.fleet.failed_images.iter().filter(|it| cx.fleet.failed_groups.contains(&it.group)) {
        let Some(name) = failed.service.as_deref() else { continue };
        if !cluster.needs_read.contains(name) {
            return Err(Inspection::Needs(vec![name.to_owned()]));
        }
        capacity::read_tasks(cluster, [name].into_iter())?;
        let free = capacity::as_read(cx, cluster);
        if cluster.services.get(name).is_some_and(|it| it.fewest_healthy() < it.desired as usize)
            && cluster.tasks_of(name).iter().any(|(id, _)| cx.get(id).is_some_and(InstanceView::is_queued))
            && failed.hosts(cluster).any(|host| free.has_room_on(name, &host.instance))
        {
            return Ok(Some(Obstacle::FailedGroup { service: name.into(), group: failed.group.clone() }));
        }
    }
    Ok(None)
}

fn last_death<'a>(
    cx: &PlanContext,
    cluster: &'a Cluster,
    service: &str,
) -> Result<Option<&'a InstanceId>, Inspection> {
    let stopped = cluster
        .stopped
        .as_ref()
        .ok_or(Inspection::Stopped)?
        .iter()
        .filter(|it| it.task.service() == Some(service));
    let deaths =
        stopped.filter_map(|it| Some((it.stop.as_ref().filter(|stop| stop.is_death())?.at, &it.task.host)));
    let last = deaths.max().filter(|(at, _)| !passed(*at, SignedDuration::from_mins(5), cx.now));
    Ok(last
        .and_then(|(_, arn)| cluster.hosts.values().find(|host| host.arn == *arn))
        .map(|host| &host.instance))
}

impl Stray<'_> {
    /// None if its instance cannot be spared.
    pub fn drain(&self, cx: &PlanContext) -> Option<Step> {
        let (cluster, id) = (cx.fleet.cluster.as_ref()?, self.on.id());
        if !cluster.tasks.contains_key(&id) {
            return Some(Step::Inspect(Inspection::Hosts(vec![id])));
        }
        (repack::can_go(cx)(&self.on) && !repack::has_job(cluster, &self.on))
            .then(|| repack::empty(cx, cluster, &[self.on]))
    }

    /// None once ECS has put it elsewhere, or has had time to.
    pub fn wait(&self, cx: &PlanContext) -> Option<Step> {
        let drain = self.on.drain.filter(|it| self.on.state == State::Emptying && it.rollout.is_some())?;
        let why = format!("ECS kept putting its task on {}, where it dies", self.on.id());
        (!passed(drain.began, CHOOSES_WITHIN, cx.now))
            .then(|| Step::poll(Wait::Service { service: self.service.into(), why }, seconds(10)))
    }
}
