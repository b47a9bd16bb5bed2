//! Watching a group after its rollout has ended.

use changeover_core::deaths::{JUST_NOW, services_to_judge};
use changeover_core::rollout::{Rollout, aftermath};
use changeover_core::trigger::LastSeen;
use changeover_core::{Cluster, Group};
use jiff::SignedDuration;

use super::announce::announce;
use crate::aws::Aws;
use crate::{Engine, Result, tasks, way_back};

/// The evidence, if a service has begun to die on the instances that a successful rollout launched, and has
/// died `within` this long.
pub async fn dying(
    aws: &Aws,
    group: &Group,
    rollout: &Rollout,
    within: SignedDuration,
) -> Result<Option<String>> {
    let Some(name) = rollout.cluster.clone() else { return Ok(None) };
    let service_names = rollout.services().map(|(name, _)| name.to_owned()).collect();
    let mut cluster = Cluster { name, service_names, ..Cluster::default() };
    tasks::stopped(aws, &mut cluster).await?;
    let names: Vec<String> =
        services_to_judge(&cluster, within, aws.now()).into_iter().map(str::to_owned).collect();
    if names.is_empty() {
        return Ok(None);
    }
    cluster.hosts = aws.hosts(&cluster.name).await?;
    tasks::lives(aws, &mut cluster, &names).await?;
    Ok(aftermath::dying(rollout, group, &cluster, aws.now()))
}

pub async fn watch_deaths(engine: &Engine, group: &Group, rollout: Rollout) -> Result<()> {
    let Some(evidence) = dying(&engine.aws, group, &rollout, JUST_NOW).await? else { return Ok(()) };
    let way_back = way_back::read_or_doubt(engine, &rollout).await;
    announce(engine, &rollout, aftermath::dying_alert(&rollout, &evidence, &way_back)).await
}

/// Alerts if the group has launched instances from a source that has failed.
pub async fn watch_launches(
    engine: &Engine,
    group: &Group,
    last: &Rollout,
    seen: &mut LastSeen,
) -> Result<()> {
    let (aws, now) = (&engine.aws, engine.now());
    let Some(since) = aftermath::launches_untold_since(last, &seen.target, seen.warned, now) else {
        return Ok(());
    };
    let instances = aws.instances(&group.member_ids()).await?;
    let Some(launched) = aftermath::launched_after(&instances, since) else { return Ok(()) };
    let way_back = way_back::read_or_doubt(engine, last).await;
    announce(engine, last, aftermath::launched_alert(last, &seen.target, &launched, since, &way_back))
        .await?;
    seen.warned = Some(now);
    Ok(())
}
