//! Reading everything that the planner needs to know. Nothing here writes, or runs anything.

use std::collections::BTreeSet;

use changeover_core::deaths::FailedImage;
use changeover_core::drain::Drain;
use changeover_core::gates::BUILT_IN;
use changeover_core::planner::Observation;
use changeover_core::rollout::{Change, ConflictingUpdate, Rollout};
use changeover_core::{
    Cluster, Ec2Instances, Fleet, Group, GroupKind, Lifecycle, Match, Source, Stage, Target,
};

use super::{gates, sets};
use crate::aws::Aws;
use crate::aws::tasks::TasksOf;
use crate::records::ClusterTurn;
use crate::store::{Store, Stored};
use crate::{Engine, Result, Unless, each, freeze, members, placement, tasks};

/// The group with its target, and what EC2 says of the members that the rollout does not know yet.
pub async fn read_members(
    aws: &Aws,
    group: &Group,
    target: Target,
    rollout: &Rollout,
) -> Result<(Fleet, Ec2Instances)> {
    let fleet = Fleet { group: group.clone(), target, ..Fleet::default() };
    let described =
        aws.instances(&rollout.undescribed(&fleet, &group.policy_with(&rollout.request.overrides))).await;
    Ok((fleet, described.unless(|_| rollout.skips_failing_reads)?.unwrap_or_default()))
}

/// Lets a rollout that restores its group go on without the evidence for its gates, which then pass nobody.
pub fn unless_restoring(seen: &mut Observation, read: Result<()>) -> Result<()> {
    match read {
        Err(error) if seen.rollout.skips_failing_reads => {
            changeover_core::gates::fail_all(seen, &error.to_string());
            Ok(())
        }
        read => read,
    }
}

/// The observation holds a copy of `rollout` that knows the group's present members. With it comes
/// the record of whose turn it is in the cluster.
pub async fn observe(
    engine: &Engine,
    (fleet, described): (Fleet, Ec2Instances),
    rollout: &Rollout,
) -> Result<(Observation, Option<Stored<ClusterTurn>>)> {
    let (aws, mut rollout, policy) =
        (&engine.aws, rollout.clone(), fleet.group.policy_with(&rollout.request.overrides));
    let ending = rollout.ending().is_some();
    if !rollout.has_observed() {
        let named = policy.cluster.clone().or(rollout.cluster.clone());
        rollout.set_cluster(members::cluster_of(aws, &fleet.group, named).await?);
    }
    rollout.note_members(&fleet, &described, &policy, aws.now());
    let mut seen = Observation { rollout, fleet, policy, now: aws.now() };

    seen.fleet.retype_refusals = Box::pin(sets::refusals(aws, seen.to_retype())).await?;
    let mut drains = engine.store.load_each::<Drain>("").await?;
    if !ending {
        Box::pin(read_group(engine, &mut seen)).await?;
    }
    let (mut cluster, turn) = read_hosts(engine, &seen.rollout).await?.unzip();
    // A drain's record that cannot be read holds only the rollouts that it concerns.
    for id in
        seen.fleet.group.members.iter().map(|it| &it.id).chain(cluster.iter().flat_map(|it| it.hosts.keys()))
    {
        let drain = drains.remove(&id.0).transpose()?.and_then(|stored| stored.value);
        seen.fleet.drains.extend(drain.map(|drain| (id.clone(), drain)));
    }
    let mut read = match &mut cluster {
        Some(cluster) => Box::pin(read_workload(engine, &mut seen, cluster)).await,
        None => Ok(()),
    };
    seen.fleet.cluster = cluster;
    if read.is_ok() {
        read = Box::pin(gates::judge(aws, BUILT_IN, &mut seen)).await;
    }
    unless_restoring(&mut seen, read)?;
    Ok((seen, turn))
}

async fn read_workload(
    Engine { aws, store, .. }: &Engine,
    seen: &mut Observation,
    cluster: &mut Cluster,
) -> Result<()> {
    Box::pin(read_services(aws, seen, cluster)).await?;
    Box::pin(placement::read_daemons(aws, cluster)).await?;
    let awaited = seen.awaited_services();
    Box::pin(tasks::with_health(aws, cluster, &awaited, &mut seen.fleet.evidence.balancers)).await?;
    read_failed_images(store, seen, cluster).await
}

/// What else is going on in the group: other updates, alarms, failed launches, a freeze and the warm pool.
async fn read_group(engine: &Engine, seen: &mut Observation) -> Result<()> {
    let (aws, group) = (&engine.aws, &seen.fleet.group);
    let names = if seen.rollout.is_rolling_back() { &[][..] } else { &seen.policy.alarms };
    let alarms = aws.alarms_not_ok(names, seen.rollout.alarms_count_since());
    let failed_launch =
        async { if group.is_short() { aws.failed_launch(&group.name).await } else { Ok(None) } };
    let freeze = async {
        match seen.rollout.is_rolling_back() {
            true => Ok(None),
            false => Ok(freeze::read(&engine.store).await?.of(&group.name, aws.now())),
        }
    };
    let found = futures_util::try_join!(conflicting_update(aws, group), alarms, failed_launch, freeze)?;
    (seen.fleet.conflicting_update, seen.fleet.alarms, seen.fleet.failed_launch, seen.fleet.freeze) = found;

    let mut warm = aws.warm_pool(group).await?;
    warm.retain(|member| member.lifecycle != Lifecycle::Gone);
    let warm = members::matched(aws, warm, &seen.fleet.target).await?.into_iter();
    seen.fleet.outdated_warm = warm.filter(|(_, it)| *it == Match::Outdated).map(|(it, _)| it.id).collect();
    if seen.rollout.needs_change() {
        seen.rollout.set_change(read_change(aws, &seen.fleet).await?);
    }
    Ok(())
}

async fn conflicting_update(aws: &Aws, group: &Group) -> Result<Option<ConflictingUpdate>> {
    Ok(match (&group.kind, group.stack_resource()) {
        (GroupKind::Set(..), _) => None,
        _ if aws.is_refreshing(&group.name).await? => Some(ConflictingUpdate::InstanceRefresh),
        // The stack as a whole may be waiting for this rollout.
        (_, Some((stack, resource))) if aws.is_updating(stack, resource).await? => {
            Some(ConflictingUpdate::CloudFormation { stack: stack.clone() })
        }
        _ => None,
    })
}

async fn read_hosts(
    Engine { aws, store, .. }: &Engine,
    rollout: &Rollout,
) -> Result<Option<(Cluster, Stored<ClusterTurn>)>> {
    let Some(name) = rollout.cluster.clone() else { return Ok(None) };
    let service_names = async {
        if rollout.ending().is_some() { Ok(BTreeSet::new()) } else { aws.service_names(&name).await }
    };
    let (hosts, service_names, turn) =
        futures_util::try_join!(aws.hosts(&name), service_names, store.load::<ClusterTurn>(&name))?;
    let others = turn.value.as_ref().filter(|turn| turn.group != rollout.group && turn.until > aws.now());
    let turn_of = others.map(|turn| turn.group.clone());
    let mut reserved_by = turn.value.as_ref().and_then(|turn| turn.reserved_by.clone());
    if let Some(other) = reserved_by.take().filter(|it| *it != rollout.group && rollout.takes_turns()) {
        // Its own record is saved a moment after that of the turn.
        let is_starting = turn_of.as_ref() == Some(&other);
        let goes_on = is_starting || store.get::<Rollout>(&other).await?.is_some_and(|it| it.keeps_turn());
        reserved_by = goes_on.then_some(other);
    }
    Ok(Some((Cluster { name, hosts, service_names, turn_of, reserved_by, ..Cluster::default() }, turn)))
}

/// The services on draining hosts, and the daemons.
async fn read_services(aws: &Aws, seen: &Observation, cluster: &mut Cluster) -> Result<()> {
    let drains = seen.fleet.drains.values().filter(|drain| cluster.hosts.contains_key(&drain.instance));
    let names = drains.flat_map(|drain| drain.services.keys()).chain(seen.rollout.daemons.iter().flatten());
    aws.add_services(&cluster.name, &mut cluster.services, names.map(String::as_str)).await?;
    if let Some(daemons) = &seen.rollout.daemons {
        cluster.daemons.clone_from(daemons);
        return Ok(());
    }
    let samples = seen.daemon_samples(cluster).into_iter().map(|host| TasksOf::Host(&host.arn));
    let tasks = aws.running_tasks(&cluster.name, samples).await?;
    let running =
        || tasks.iter().filter(|it| it.task.stage == Stage::Running).filter_map(|it| it.task.service());
    aws.add_services(&cluster.name, &mut cluster.services, running()).await?;
    let daemons = running().filter(|name| cluster.services.get(*name).is_some_and(|service| service.daemon));
    cluster.daemons = daemons.map(str::to_owned).collect();
    Ok(())
}

/// The images and the alias that people must be told of, if the target fails.
async fn read_change(aws: &Aws, fleet: &Fleet) -> Result<Change> {
    let sources: BTreeSet<&Source> = fleet.target.sources().collect();
    let images = each(sources.into_iter().map(|source| aws.image_launched_by(source))).await?;
    let named = fleet.group.auto_scaling().and_then(|it| it.launch.as_ref());
    Ok(Change {
        images: images.into_iter().flatten().collect(),
        alias: named.and_then(|it| it.alias(&fleet.target)),
    })
}

async fn read_failed_images(store: &Store, seen: &mut Observation, cluster: &Cluster) -> Result<()> {
    if !seen.heeds_failed_images(cluster) {
        return Ok(());
    }
    let all = store.get_all::<FailedImage>(&FailedImage::name(&cluster.name, "")).await?;
    for failed in all.into_values().filter(|it| it.group != seen.rollout.group) {
        if failed.hosts(cluster).next().is_some()
            && store
                .get::<Rollout>(&failed.group)
                .await?
                .is_some_and(|it| it.is_halted() || it.is_rolling_back())
        {
            seen.fleet.failed_groups.insert(failed.group.clone());
        }
        seen.fleet.failed_images.push(failed);
    }
    Ok(())
}
