//! Watching the services' tasks for deaths, on the new instances and on the old.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{InstanceView, PlanContext, capacity};
use crate::deaths::{self, Case, Side, Usual, Verdict};
use crate::rollout::{
    Decision, Inspection, Reason, Role, Rollout, Scope, ServiceBaseline, ServiceRecord, Step, Wait,
};
use crate::time::seconds;
use crate::{Cluster, Host, InstanceId, Units};

/// ECS may move a task to another group, which tries the image too if it has just been given it.
fn sides(cx: &PlanContext) -> impl Fn(&Host) -> Option<Side> {
    let images = new_images(cx);
    move |host| match cx.get(&host.instance) {
        Some(view) => side(cx.rollout, view),
        None => deaths::side_of_other(host, cx.rollout.started)
            .or_else(|| images.contains(host.image.as_deref()?).then_some(Side::New)),
    }
}

fn side(rollout: &Rollout, view: &InstanceView) -> Option<Side> {
    match view.role {
        Role::New if view.is_from_before(rollout) && rollout.request.scope != Scope::Outdated => {
            Some(Side::Old)
        }
        Role::New => Some(Side::New),
        // What dies on a broken instance says nothing of the service.
        Role::Replace(reason) if reason.is_repair() => None,
        Role::Replace(Reason::Requested | Reason::MaxAge) => Some(Side::Old),
        Role::Replace(_) | Role::Keep => (!rollout.is_from_tried_target(view.member)).then_some(Side::Old),
        Role::Unknown => None,
    }
}

fn unread<'a>(cluster: &Cluster, names: impl IntoIterator<Item = &'a str>) -> Option<Decision> {
    let names = names.into_iter().filter(|name| !cluster.lives_read.contains(*name));
    let names: Vec<String> = names.map(str::to_owned).collect();
    (!names.is_empty()).then(|| Inspection::Lives(names).into())
}

/// Notes how the services stand, before anything is changed.
pub fn take_baseline(cx: &PlanContext) -> Option<Decision> {
    let cluster = cx
        .fleet
        .cluster
        .as_ref()
        .filter(|_| cx.rollout.baseline.is_none() && !cx.rollout.is_rolling_back())?;
    if cluster.stopped.is_none() {
        return Some(Inspection::Stopped.into());
    }
    let needs =
        || capacity::unread_needs(cluster).filter(|_| cluster.has_no_host_to_spare()).map(Decision::from);
    unread(cluster, cluster.service_names.iter().map(String::as_str)).or_else(needs).or_else(|| {
        let record = |(name, lives): (&str, Vec<_>)| {
            let tasks = cluster.tasks_of(name);
            // Someone else's termination may have moved its tasks already.
            let left_old = cx.instances.iter().filter(|it| it.is_old_and_leaving()).any(|view| {
                tasks.iter().any(|(id, _)| *id == view.member.id)
                    || view.drain.is_some_and(|drain| drain.replicas().any(|it| it == name))
            });
            let healthy = tasks.iter().filter(|(_, task)| task.looks_healthy(cx.now)).count() as u32;
            let record = ServiceRecord {
                healthy: healthy.max(u32::from(left_old && tasks.is_empty())),
                usual: Usual::of(&lives, cx.now),
                on_old: tasks.iter().any(|(id, _)| cx.get(id).is_some_and(|view| view.is_due())),
                left_old,
                ..ServiceRecord::default()
            };
            (!tasks.is_empty() || !lives.is_empty()).then(|| (name.to_owned(), record))
        };
        let services = deaths::lives(cluster, sides(cx)).into_iter().filter_map(record).collect();
        Some(Decision::NoteBaseline(ServiceBaseline { at: cx.now, services, is_packed: cluster.is_packed() }))
    })
}

/// Fails if a service keeps dying on the new instances, and notes which have an outage.
pub fn judge(cx: &PlanContext) -> Option<Decision> {
    let (rollout, progress) = (cx.rollout, &cx.rollout.progress);
    let (cluster, baseline) = cx.fleet.cluster.as_ref().zip(rollout.baseline.as_ref())?;
    let may_move_tasks =
        cx.may_be_unavailable() > Units::ZERO || cx.any(|it| it.role == Role::New && it.host.is_some());
    if !may_move_tasks || progress.deaths_due.is_some_and(|due| due > cx.now) {
        return None;
    }
    if cluster.stopped.is_none() {
        return Some(Inspection::Stopped.into());
    }
    let mut names = deaths::services_to_judge(cluster, deaths::JUST_NOW, cx.now);
    names.extend(progress.outages.keys().chain(progress.suspects.keys()).map(String::as_str));
    names.retain(|name| concerns_group(cx, cluster, name));
    if let Some(inspection) = unread(cluster, names.iter().copied()) {
        return Some(inspection);
    }
    let (lives, mut outages, mut suspects) =
        (deaths::lives(cluster, sides(cx)), BTreeMap::new(), BTreeMap::new());
    for (service, lives) in lives.iter().filter(|(name, _)| names.contains(*name)) {
        let case = Case {
            service,
            lives,
            usual: rollout.service(service).map(|record| record.usual).unwrap_or_default(),
            measured: baseline.at,
            since: rollout.evidence_since(),
            is_proved: progress.proved.contains(*service),
            outage: progress.outages.get(*service).copied().flatten(),
            now: cx.now,
        };
        match case.verdict() {
            Verdict::Fine => {}
            Verdict::Suspect { is_on_trial } => _ = suspects.insert(service.to_string(), is_on_trial),
            Verdict::Outage(start) => _ = outages.insert(service.to_string(), start),
            Verdict::Dying(evidence) => {
                return Some(Decision::Dying { service: service.to_string(), evidence });
            }
        }
    }
    // A second for each call leaves nearly all of ECS's twenty to the drains.
    let running: usize = names.iter().map(|name| cluster.tasks_of(name).len()).sum();
    let calls = (cluster.stopped_listed + 2 * running) / 100 + names.len();
    let due = cx.now + seconds((calls as i64).clamp(10, 120));
    Some(Decision::NoteDeaths { outages, suspects, failed_starts: failed_starts(cx, cluster), due })
}

/// The services that have failed to start on an old instance, each with its latest such failure anywhere.
fn failed_starts(cx: &PlanContext, cluster: &Cluster) -> BTreeMap<String, Timestamp> {
    let side = sides(cx);
    let old: BTreeSet<&String> =
        cluster.hosts.values().filter(|it| side(it) == Some(Side::Old)).map(|it| &it.arn).collect();
    let failures = || {
        cluster.stopped.iter().flatten().filter_map(|it| {
            Some((
                it.task.service()?,
                &it.task.host,
                it.stop.as_ref().filter(|stop| stop.is_failed_start())?.at,
            ))
        })
    };
    let on_old = failures().filter(|(_, host, _)| old.contains(host));
    let mut latest: BTreeMap<String, Timestamp> = on_old.map(|(name, _, at)| (name.to_owned(), at)).collect();
    for (name, _, at) in failures() {
        if let Some(known) = latest.get_mut(name) {
            *known = at.max(*known);
        }
    }
    latest
}

/// Whether the service has, or has lately had, a task on one of the group's instances.
fn concerns_group(cx: &PlanContext, cluster: &Cluster, name: &str) -> bool {
    let own: BTreeSet<&str> = cx.instances.iter().filter_map(|it| Some(it.host?.arn.as_str())).collect();
    let stopped =
        || cluster.stopped.iter().flatten().map(|it| &it.task).filter(|task| task.service() == Some(name));
    let is_known = cx.rollout.service(name).is_some_and(|record| record.on_old || record.moved);
    let is_ignored = stopped().any(|task| cx.policy.ignores(&task.family, &task.group));
    let exists = cluster.service_names.contains(name);
    exists && !is_ignored && (is_known || stopped().any(|task| own.contains(task.host.as_str())))
}

/// Nothing is drained or terminated during an outage or a suspicion, and nothing fails for lack of proof.
pub fn hold(cx: &PlanContext) -> Option<Step> {
    let progress = &cx.rollout.progress;
    let outage = progress.outages.keys().next().cloned().map(|service| Wait::Outage { service });
    let on_trial = progress.suspects.iter().find(|(_, is_on_trial)| **is_on_trial);
    let wait = outage.or(on_trial.map(|(service, _)| Wait::Suspect { service: service.clone() }))?;
    Some(Step::poll(wait, seconds(if progress.outages.is_empty() { 10 } else { 20 })))
}

/// The target's images that the instances to be replaced do not run. Only those can be to blame.
pub fn new_images<'a>(cx: &PlanContext<'a>) -> BTreeSet<&'a str> {
    let is_old = |id: &InstanceId| {
        cx.get(id).is_some_and(|it| !cx.rollout.is_from_tried_target(it.member) || it.record.asked)
    };
    let hosts = cx.fleet.cluster.iter().flat_map(|cluster| cluster.hosts.values());
    let old: BTreeSet<&str> =
        hosts.filter(|it| is_old(&it.instance)).filter_map(|it| it.image.as_deref()).collect();
    let images = cx.rollout.targets.change.iter().flat_map(|change| &change.images);
    images.map(String::as_str).filter(|image| !old.contains(image)).collect()
}

/// Another group of the cluster has found that a service dies on the image, since this one turned to it.
pub fn failed_elsewhere(cx: &PlanContext) -> Option<Decision> {
    let rollout = cx.rollout;
    let since = rollout.evidence_since();
    let mut news = cx.fleet.failed_images.iter().filter(|it| it.at >= since);
    let found = news.find(|it| !rollout.is_rolling_back() && new_images(cx).contains(it.image.as_str()))?;
    Some(Decision::Fail(format!("in group {}, which has the same image, {}", found.group, found.reason)))
}
