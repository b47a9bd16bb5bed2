//! Reading what ails a group that has no rollout. A sound one takes few calls.

use changeover_core::status::Troubles;
use changeover_core::time::passed;
use changeover_core::{Group, InstanceId, Lifecycle, TargetHealth};

use crate::aws::Aws;
use crate::{Result, each};

pub async fn read(aws: &Aws, group: &Group, cluster: Option<String>) -> Result<Troubles> {
    let failed_launch = if group.is_short() { aws.failed_launch(&group.name).await? } else { None };
    let in_service = group.members.iter().filter(|member| member.lifecycle == Lifecycle::InService);
    let mut ids: Vec<InstanceId> = in_service.map(|member| member.id.clone()).collect();
    let mut unjoined = count_unjoined(aws, group, cluster.as_deref(), &ids).await?;
    let mut rejecting = None;
    for balancer in group.balancers_to_pass(cluster.is_some()).iter().filter(|_| !ids.is_empty()) {
        let targets = aws.target_health(balancer).await?;
        if !ids.iter().filter_map(|id| targets.get(&id.0)).flatten().any(TargetHealth::is_healthy) {
            rejecting = Some(balancer.name().to_owned());
        }
    }
    if unjoined > 0 || rejecting.is_some() {
        // Those that may still be booting do not count.
        let (described, boot) = (aws.instances(&ids).await?, group.policy().ready_timeout);
        ids.retain(|id| {
            described.get(id).and_then(|it| it.launched).is_some_and(|at| passed(at, boot, aws.now()))
        });
        unjoined = count_unjoined(aws, group, cluster.as_deref(), &ids).await?;
        rejecting.take_if(|_| ids.is_empty());
    }
    Ok(Troubles {
        missing_template: None,
        failed_launch: failed_launch.map(|(_, why)| why),
        unjoined,
        cluster,
        rejecting,
    })
}

async fn count_unjoined(
    aws: &Aws,
    group: &Group,
    cluster: Option<&str>,
    ids: &[InstanceId],
) -> Result<usize> {
    let Some(cluster) = cluster else { return Ok(if group.has_capacity_provider() { ids.len() } else { 0 }) };
    let missing = ids
        .chunks(40)
        .map(async |batch| Ok(batch.len().saturating_sub(aws.host_arns_of(cluster, batch).await?.len())));
    Ok(each(missing).await?.into_iter().sum())
}
