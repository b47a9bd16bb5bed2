//! Reading what a drain's verdict rests on. Nothing here writes to AWS or to the table.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::drain::capacity::{self, Coming};
use changeover_core::drain::{Drain, DrainObservation, Registration};
use changeover_core::time::{passed, seconds};
use changeover_core::trigger::LastSeen;
use changeover_core::{Host, Task};

use super::pass::Pass;
use crate::aws::Aws;
use crate::aws::tasks::TasksOf;
use crate::{Engine, Error, Result};

/// What ECS said of some tasks on one host.
pub struct Reading {
    pub host: String,
    pub asked: Vec<String>,
    pub described: Vec<Task>,
}

impl Reading {
    pub fn add_to(&self, drain: &mut Drain, aws: &Aws) {
        drain.remember(&self.host, &self.asked, self.described.clone(), aws.now());
    }
}

async fn describe(aws: &Aws, registration: &Registration, asked: Vec<String>) -> Result<Reading> {
    let described =
        aws.describe_tasks(&registration.cluster, &asked).await?.into_iter().map(|it| it.task).collect();
    Ok(Reading { host: registration.arn.clone(), asked, described })
}

pub async fn remembered_tasks(aws: &Aws, drain: &Drain) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    for registration in &drain.registrations {
        let here = drain.tasks.values().filter(|record| record.task.host == registration.arn);
        readings
            .push(describe(aws, registration, here.map(|record| record.task.arn.clone()).collect()).await?);
    }
    Ok(readings)
}

/// A machine that EC2 cannot describe is taken to be running, so its drain goes on.
pub async fn machine(aws: &Aws, drain: &Drain, seen: &mut DrainObservation) {
    if let Ok(Some(instance)) =
        aws.instance(&drain.instance).await.inspect_err(|error| tracing::warn!(%error))
    {
        (seen.launched, seen.dead) = (instance.launched, instance.is_dead());
    }
}

/// Adds the machine's registrations to the pass's record.
pub async fn registrations(pass: &mut Pass<'_>, seen: &mut DrainObservation) -> Result<()> {
    let (Engine { aws, store, .. }, known) = (pass.engine, &pass.drain.registrations);
    let hint = match &pass.policy.cluster {
        // An agent that is away from one cluster may have joined another, so then all are searched.
        _ if !known.is_empty() => {
            known.iter().find(|it| it.disconnected.is_none()).map(|it| it.cluster.clone())
        }
        Some(named) => Some(named.clone()),
        None => store.get::<LastSeen>(&pass.group.name).await?.and_then(|it| it.cluster),
    };
    let found = aws.locate(std::slice::from_ref(&pass.drain.instance), hint.as_deref()).await?;
    (seen.group_uses_ecs, seen.no_clusters) = (hint.is_some(), found.is_none());
    for (cluster, arns) in found.into_iter().flatten() {
        arns.into_iter().for_each(|arn| pass.drain.add_registration(&cluster, arn));
    }
    Ok(())
}

/// A registration that is not described is gone only if it is not listed either, and is not new.
pub async fn host(aws: &Aws, drain: &Drain, registration: &Registration) -> Result<Option<Host>> {
    let Registration { cluster, arn, draining_since, .. } = registration;
    let found = aws.describe_hosts(cluster, std::slice::from_ref(arn)).await?.pop();
    let new = draining_since.is_none() && !passed(drain.began, seconds(60), aws.now());
    let instance = std::slice::from_ref(&drain.instance);
    if found.is_none() && (new || aws.host_arns_of(cluster, instance).await?.contains(arn)) {
        return Err(Error::reply("DescribeContainerInstances", format!("{arn} is missing")));
    }
    Ok(found)
}

/// Returns every task listed, and describes those that are new to the record.
pub async fn listing(
    aws: &Aws,
    drain: &mut Drain,
    registrations: &[Registration],
) -> Result<BTreeSet<String>> {
    let mut listed = BTreeSet::new();
    for registration in registrations {
        let (cluster, host) = (&registration.cluster, TasksOf::Host(&registration.arn));
        let mut arns = BTreeSet::from_iter(aws.task_arns(cluster, host, false).await?);
        // A task that was asked to stop is listed only under STOPPED, although it may still be serving.
        // In this order, one that changes in between is not missed. The first listing can do without
        // them, since nothing is released before a second.
        if drain.first_listing.is_some() {
            arns.extend(aws.task_arns(cluster, host, true).await?);
        }
        let new = arns.iter().filter(|arn| !drain.tasks.contains_key(*arn) && !drain.has_stopped(arn));
        describe(aws, registration, new.cloned().collect()).await?.add_to(drain, aws);
        listed.append(&mut arns);
    }
    Ok(listed)
}

pub async fn services(aws: &Aws, drain: &mut Drain, seen: &mut DrainObservation) -> Result<()> {
    for registration in drain.registrations.clone() {
        let mut services = BTreeMap::new();
        aws.add_services(&registration.cluster, &mut services, drain.services_to_read(&registration)).await?;
        drain.note_services(&registration, services, seen);
    }
    Ok(())
}

/// The group is going to zero, and its cluster has no other capacity, active or on its way.
pub async fn nowhere_to_go(Pass { engine, group, policy, drain, .. }: &Pass<'_>) -> Result<bool> {
    let Some(cluster) = capacity::cluster_losing_hosts(drain, group, policy) else { return Ok(false) };
    let groups = engine.aws.groups().await?;
    if engine.aws.has_active_host(cluster, &capacity::instances_going(&groups)).await? {
        return Ok(false);
    }
    let seen = engine.store.get_all::<LastSeen>("").await?;
    let clusters = seen.into_iter().filter_map(|(group, seen)| Some((group, seen.cluster?))).collect();
    let now = engine.now();
    let Coming::IfBooting(ids) = capacity::coming(drain, cluster, &groups, &clusters, policy, now) else {
        return Ok(false);
    };
    let described = engine.aws.instances(&ids).await?;
    Ok(!ids.iter().any(|id| capacity::may_be_booting(id, &described, policy, now)))
}
