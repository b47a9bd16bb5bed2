//! What an operator can ask of one instance.

use changeover_core::drain::release::ReleaseCost;
use changeover_core::drain::{Drain, DrainObservation, Hold};
use changeover_core::rollout::Request;
use changeover_core::steering::{ByHand, HandAction};
use changeover_core::text::argument;
use changeover_core::{BalancerHealth, Cluster, Group, InstanceId, Lifecycle};

use super::{Pass, read, run, start};
use crate::error::refuse;
use crate::store::{Store, Stored, until_no_conflict};
use crate::{Engine, Error, Result, Unless, tasks};

/// Returns what the instance then waits for.
pub(crate) async fn act(
    engine: &Engine,
    instance: &InstanceId,
    action: HandAction,
    request: &Request,
) -> Result<Option<Hold>> {
    let group = group_of(engine, instance).await?;
    match action {
        HandAction::Drain => drain(engine, &group, instance).await?,
        HandAction::Undrain => undrain(engine, &group, instance).await?,
        HandAction::Release => release(engine, &group, instance).await?,
    }
    let name = format!("{}:{instance}-{:08x}", group.name, request.id.unwrap_or_else(|| fastrand::u32(..)));
    let done = ByHand {
        group: group.name,
        instance: instance.clone(),
        action,
        by: request.by.clone(),
        at: engine.now(),
    };
    // An earlier try at the same request may have stored it.
    engine.store.save(&mut Stored::empty(&name), &done).await.unless(Error::is_conflict)?;
    Ok(engine.store.get::<Drain>(&instance.0).await?.and_then(|drain| drain.hold))
}

/// What operators have done to a group's instances, newest first.
pub async fn history(store: &Store, group: &str) -> Result<Vec<ByHand>> {
    let mut all: Vec<ByHand> = store.get_all::<ByHand>(&format!("{group}:")).await?.into_values().collect();
    all.sort_by_key(|it| std::cmp::Reverse(it.at));
    Ok(all)
}

/// Moves an instance's tasks off it, and keeps it empty until [`undrain`].
async fn drain(engine: &Engine, group: &Group, instance: &InstanceId) -> Result<()> {
    refuse(group.why_unmanaged())?;
    let found = engine.aws.locate(std::slice::from_ref(instance), group.policy().cluster.as_deref()).await?;
    if found.is_none_or(|found| found.is_empty()) {
        return Err(Error::Refused(format!("{instance} is in no ECS cluster, so it has no tasks to move")));
    }
    start(engine, group, instance, None, |drain| drain.by_hand = true).await.map(drop)
}

/// Sets an instance back to ACTIVE, whoever drained it by hand.
async fn undrain(engine: &Engine, group: &Group, instance: &InstanceId) -> Result<()> {
    until_no_conflict(async || {
        let mut pass = Pass::load(engine, group, instance).await?;
        (pass.drain.by_hand, pass.drain.returned) = (false, None);
        refuse(pass.drain.is_wanted().then(|| match pass.drain.rollout {
            Some(_) => format!(
                "a rollout is replacing {instance}. To stop it: changeover abort {}",
                argument(&group.name)
            ),
            None => format!("{instance} is terminating, which cannot be taken back"),
        }))?;
        read::registrations(&mut pass, &mut DrainObservation::default()).await?;
        pass.drain.registrations.iter_mut().for_each(|registration| registration.was_active = true);
        run(&mut pass).await
    })
    .await
}

/// What [`release`] would stop. This only reads.
pub async fn release_cost(engine: &Engine, instance: &InstanceId) -> Result<ReleaseCost> {
    let (aws, instances) = (&engine.aws, std::slice::from_ref(instance));
    let group = group_of(engine, instance).await?;
    let is_held = aws
        .membership(instance)
        .await?
        .is_some_and(|(_, it)| matches!(it, Lifecycle::TerminatingWait | Lifecycle::WarmedWait));
    if !is_held && !Pass::load(engine, &group, instance).await?.drain.is_wanted() {
        return Err(not_draining(instance));
    }
    let found = aws.locate(instances, group.policy().cluster.as_deref()).await?;
    let Some((name, _)) = found.into_iter().flatten().next() else { return Ok(ReleaseCost::default()) };
    let (mut cluster, mut health) =
        (Cluster { hosts: aws.hosts(&name).await?, name, ..Cluster::default() }, BalancerHealth::new());
    tasks::on_hosts(aws, &mut cluster, instances).await?;
    let replicas: Vec<String> =
        cluster.services.iter().filter(|(_, it)| !it.daemon).map(|(name, _)| name.clone()).collect();
    tasks::with_health(aws, &mut cluster, &replicas, &mut health).await?;
    Ok(ReleaseCost::of(instance, &cluster, &health, aws.now()))
}

/// Stops a draining instance's tasks gracefully. It goes once they have stopped.
async fn release(engine: &Engine, group: &Group, instance: &InstanceId) -> Result<()> {
    until_no_conflict(async || {
        let mut pass = Pass::load(engine, group, instance).await?;
        if !pass.drain.is_wanted() && !pass.join_hook(None).await? {
            return Err(not_draining(instance));
        }
        refuse(group.why_unmanaged().filter(|_| pass.policy.mode.is_none() && pass.drain.hook.is_none()))?;
        // Listing afresh lets every task be stopped at once.
        (pass.drain.forced, pass.drain.last_listing) = (true, None);
        run(&mut pass).await
    })
    .await
}

fn not_draining(instance: &InstanceId) -> Error {
    Error::Refused(format!("{instance} is not draining. To start: changeover drain {instance}"))
}

/// With `mode=off`, or without the tag, a drain that has begun can still be ended.
async fn group_of(engine: &Engine, instance: &InstanceId) -> Result<Group> {
    let found = engine.aws.membership(instance).await?;
    let (name, _) = found.ok_or_else(|| Error::Refused(format!("{instance} is in no Auto Scaling group")))?;
    let group = engine.aws.group_without_members(&name).await?.ok_or(Error::NoSuchGroup(name))?;
    if group.policy().mode.is_none() && engine.store.get::<Drain>(&instance.0).await?.is_none() {
        refuse(group.why_unmanaged())?;
    }
    Ok(group)
}
