//! Reading what the planner asks for, which costs too much to read in every pass.

use changeover_core::planner::Observation;
use changeover_core::rollout::Inspection;

use super::waves;
use crate::{Engine, Result, placement, tasks, way_back};

/// Afterwards the planner never asks for the same again, even if it turns out not to exist.
pub async fn inspect(engine: &Engine, seen: &mut Observation, what: &Inspection) -> Result<()> {
    if *what == Inspection::GroupsAhead {
        seen.fleet.groups_ahead = Some(Box::pin(waves::read(engine, seen)).await?);
    }
    let (aws, Observation { rollout, fleet, .. }) = (&engine.aws, seen);
    match (what, &mut fleet.cluster) {
        // Restoring must end even when a template can no longer be read.
        (Inspection::WayBack, _) if rollout.ending().is_some() => {
            fleet.way_back = way_back::read_or_doubt(engine, rollout).await
        }
        (Inspection::WayBack, _) => fleet.way_back = way_back::read(engine, rollout).await?,
        (Inspection::ScalingPolicies, _) => {
            fleet.has_scaling_policy = Some(aws.has_scaling_policy(&rollout.group).await?)
        }
        (Inspection::FailedLaunches, _) => {
            fleet.has_failed_launches = Some(aws.has_failed_launches(&rollout.group, rollout.started).await?)
        }
        (Inspection::GroupsAhead, _) | (_, None) => {}
        (Inspection::Hosts(instances), Some(cluster)) => {
            tasks::on_hosts(aws, cluster, instances).await?;
            placement::read(aws, cluster).await?;
        }
        (Inspection::Tasks(names), Some(cluster)) => tasks::of_services(aws, cluster, names).await?,
        (Inspection::Lives(names), Some(cluster)) => tasks::lives(aws, cluster, names).await?,
        (Inspection::Health(names), Some(cluster)) => {
            tasks::with_health(aws, cluster, names, &mut fleet.evidence.balancers).await?
        }
        (Inspection::Needs(names), Some(cluster)) => {
            aws.add_services(&cluster.name, &mut cluster.services, names.iter().map(String::as_str)).await?;
            placement::read(aws, cluster).await?;
            cluster.needs_read.extend(names.iter().cloned());
        }
        (Inspection::Stopped, Some(cluster)) => tasks::stopped(aws, cluster).await?,
    }
    Ok(())
}
