//! Looking for instances that are too old or broken. A group with neither setting costs no call.

use changeover_core::policy::Policy;
use changeover_core::rollout::Rollout;
use changeover_core::trigger::LastSeen;
use changeover_core::upkeep::age::{self, Oldest};
use changeover_core::upkeep::repair::{self, Repairs};
use changeover_core::{Group, InstanceId, upkeep};

use crate::records::Removal;
use crate::{Engine, Result, freeze, members};

/// The rollout to start, if any. `seen` must be up to date with the group's target and its `last` rollout.
pub async fn due(
    engine: &Engine,
    group: &Group,
    policy: &Policy,
    last: Option<&Rollout>,
    seen: &mut LastSeen,
) -> Result<Option<Rollout>> {
    find_broken(engine, group, policy, seen).await?;
    let has_expired = has_expired(engine, group, policy, seen).await?;
    let (store, now) = (&engine.store, engine.now());
    if (seen.repairs.due.is_empty() && !has_expired)
        || seen.repairs.are_in_doubt()
        || !upkeep::may_start(policy, last, now)
    {
        return Ok(None);
    }
    if let Some(last) = last.filter(|last| upkeep::is_held_up_by(last, &seen.target)) {
        return engine.alerts.send(&group.name, upkeep::held_up_alert(last)).await.map(|()| None);
    }
    let is_free = freeze::read(store).await?.of(&group.name, now).is_none()
        && store.get::<Removal>(Removal::NAME).await?.is_none();
    Ok(is_free.then(|| {
        Rollout::for_upkeep(
            (&group.name, &seen.target),
            seen.repairs.due.clone(),
            last,
            fastrand::u16(..),
            now,
        )
    }))
}

async fn find_broken(
    Engine { aws, alerts, .. }: &Engine,
    group: &Group,
    policy: &Policy,
    seen: &mut LastSeen,
) -> Result<()> {
    if policy.repair_after.is_none() {
        seen.repairs = Repairs::default();
        return Ok(());
    }
    let ids: Vec<InstanceId> = repair::members(group).map(|member| member.id.clone()).collect();
    let mut hosts = match &seen.cluster {
        Some(cluster) => aws.hosts_of(cluster, &ids).await?,
        None => Default::default(),
    };
    if hosts.is_empty() {
        // They may be in another cluster than was known.
        seen.cluster =
            members::cluster_of(aws, group, policy.cluster.clone().or(seen.cluster.clone())).await?;
        let Some(cluster) = &seen.cluster else { return Ok(()) };
        hosts = aws.hosts_of(cluster, &ids).await?;
    }
    let now = aws.now();
    seen.repairs.note_hosts(group, &hosts, now);
    let described = aws.instances(&seen.repairs.to_describe(policy, now)).await?;
    alerts.send(&group.name, seen.repairs.judge(group, policy, &described, now)).await
}

async fn has_expired(
    Engine { aws, .. }: &Engine,
    group: &Group,
    policy: &Policy,
    seen: &mut LastSeen,
) -> Result<bool> {
    let Some(max_age) = policy.max_age else {
        seen.oldest = None;
        return Ok(false);
    };
    let members = age::members(group, policy);
    if !seen.oldest.as_ref().is_some_and(|oldest| oldest.is_current(&members, aws.now())) {
        seen.oldest = Oldest::of(&aws.instances(&members).await?, aws.now());
    }
    Ok(seen.oldest.as_ref().is_some_and(|oldest| oldest.has_expired(max_age, aws.now())))
}
