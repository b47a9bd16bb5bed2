//! Reading what a drain's verdict rests on. Nothing here writes to AWS or to the table.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::drain::capacity::{self, Coming};
use changeover_core::drain::{Drain, DrainObservation, Occasion, Registration};
use changeover_core::time::{LONGEST_STALE, passed};
use changeover_core::trigger::LastSeen;
use changeover_core::{Group, Host, Lifecycle, Service};

use super::pass::Pass;
use crate::aws::Aws;
use crate::aws::tasks::TasksOf;
use crate::{Engine, Error, Result};

/// Brings the record up to date on some tasks of one host.
async fn describe(aws: &Aws, drain: &mut Drain, registration: &Registration, asked: &[String]) -> Result<()> {
    let described = aws.describe_tasks(&registration.cluster, asked).await?;
    drain.note_stop_times(&described);
    drain.note_departures(&described);
    drain.remember(&registration.arn, asked, described.into_iter().map(|it| it.task).collect(), aws.now());
    Ok(())
}

pub async fn remembered_tasks(aws: &Aws, drain: &mut Drain) -> Result<()> {
    for registration in drain.registrations.clone() {
        let here = drain.tasks.values().filter(|record| record.task.host == registration.arn);
        let here: Vec<String> = here.map(|record| record.task.arn.clone()).collect();
        describe(aws, drain, &registration, &here).await?;
    }
    Ok(())
}

/// A machine that EC2 cannot describe is taken to be running, so its drain goes on.
pub async fn machine(Pass { engine, group, drain, .. }: &Pass<'_>, seen: &mut DrainObservation) {
    let aws = &engine.aws;
    let Ok(Some(instance)) = aws.instance(&drain.instance).await.inspect_err(|error| tracing::warn!(%error))
    else {
        return;
    };
    let is_in_pool =
        async || matches!(aws.membership(&drain.instance).await, Ok(Some((_, Lifecycle::WarmedWait))));
    if !drain.may_have_restarted(&instance, group, aws.now()) || is_in_pool().await {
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
        None => match pass.rollout.and_then(|it| it.cluster.clone()) {
            None => store.get::<LastSeen>(&pass.group.name).await?.and_then(|it| it.cluster),
            known => known,
        },
    };
    let found = aws.locate(std::slice::from_ref(&pass.drain.instance), hint.as_deref()).await?;
    (seen.group_uses_ecs, seen.no_clusters) = (hint.is_some(), found.is_none());
    for (cluster, arns) in found.into_iter().flatten() {
        arns.into_iter().for_each(|arn| pass.drain.add_registration(&cluster, arn));
    }
    Ok(())
}

/// A registration that is not described is gone only if its cluster is, or if it is not listed either by
/// a read that cannot be from before it registered.
pub async fn host(pass: &Pass<'_>, registration: &Registration) -> Result<Option<Host>> {
    let (aws, drain, Registration { cluster, arn, .. }) = (&pass.engine.aws, &pass.drain, registration);
    let is_last_read = pass.occasion == Occasion::TaskStopped && drain.tasks.is_empty();
    let found = aws.describe_host(cluster, arn, is_last_read).await?;
    let may_exist = async || match passed(drain.began, LONGEST_STALE, aws.now()) {
        true => Ok(aws.host_arns_of(cluster, std::slice::from_ref(&drain.instance)).await?.contains(arn)),
        false => aws.has_cluster(cluster).await,
    };
    if found.is_none() && may_exist().await? {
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
        // them if it has found a task, since nothing is released before a second.
        let mut stopped = BTreeSet::new();
        if drain.first_listing.is_some() || arns.is_empty() {
            stopped.extend(aws.task_arns(cluster, host, true).await?);
        }
        arns.extend(stopped.iter().cloned());
        let new = arns.iter().filter(|arn| !drain.tasks.contains_key(*arn) && !drain.has_stopped(arn));
        let new: Vec<String> = new.cloned().collect();
        describe(aws, drain, registration, &new).await?;
        drain.note_listed_as_stopped(&stopped);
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

/// If the group is going to zero, the services that have no other capacity, active or on its way.
pub async fn nowhere_to_go(pass: &Pass<'_>) -> Result<BTreeSet<String>> {
    let Some((cluster, names)) = capacity::services_losing_hosts(&pass.drain, pass.group, &pass.policy)
    else {
        return Ok(BTreeSet::new());
    };
    let (aws, mut services, mut stranded) = (&pass.engine.aws, BTreeMap::new(), BTreeSet::new());
    aws.add_services(cluster, &mut services, names).await?;
    let (groups, mut answers) = (aws.auto_scaling_groups().await?, BTreeMap::new());
    for (name, service) in &services {
        let providers = &service.capacity_providers;
        if !answers.contains_key(providers) {
            answers.insert(providers, has_capacity(pass, cluster, service, &groups).await?);
        }
        stranded.extend((!answers[providers]).then(|| name.clone()));
    }
    Ok(stranded)
}

async fn has_capacity(
    Pass { engine, policy, drain, .. }: &Pass<'_>,
    cluster: &str,
    service: &Service,
    all: &[Group],
) -> Result<bool> {
    let (aws, going) = (&engine.aws, capacity::instances_going(all));
    if aws.has_active_host(cluster, |host| service.may_use(host) && !going.contains(&host.instance)).await? {
        return Ok(true);
    }
    let (groups, clusters) = if service.capacity_providers.is_empty() {
        let seen = engine.store.get_all::<LastSeen>("").await?;
        (all.to_vec(), seen.into_iter().filter_map(|(group, seen)| Some((group, seen.cluster?))).collect())
    } else {
        let named = aws.capacity_providers(&service.capacity_providers).await?;
        let Some(groups) = capacity::provider_groups(&named, all) else { return Ok(true) };
        let clusters = groups.iter().map(|group| (group.name.clone(), cluster.to_owned())).collect();
        (groups, clusters)
    };
    let now = engine.now();
    let Coming::IfBooting(ids) = capacity::coming(drain, cluster, &groups, &clusters, policy, now) else {
        return Ok(true);
    };
    let described = aws.instances(&ids).await?;
    Ok(ids.iter().any(|id| capacity::may_be_booting(id, &described, policy, now)))
}
