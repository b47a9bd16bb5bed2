//! Reading the groups that go before a rollout's.

use changeover_core::planner::{Observation, ids};
use changeover_core::rollout::Rollout;
use changeover_core::trigger::LastSeen;
use changeover_core::waves::{self, Ahead, AwaitedChange, GroupsAhead, Order, Standing};
use changeover_core::{Group, InstanceId, deaths};

use super::{aftermath, end};
use crate::{Engine, Result, each, troubles};

/// One call describes so many.
const MOST_COMPARED: usize = 200;

pub async fn read(engine: &Engine, seen: &Observation) -> Result<GroupsAhead> {
    let (own, old) =
        (&seen.fleet.group, ids(seen.context().all(|it| it.is_due()).iter().take(MOST_COMPARED)));
    let change = AwaitedChange::of(&seen.rollout, &engine.aws.instances(&old).await?);
    let groups = engine.groups_ahead(own).await?;
    let problem = Order::of(groups.iter().chain([own])).problem(&own.name);
    let groups = each(groups.into_iter().map(|group| read_group(engine, seen, &change, group))).await?;
    Ok(GroupsAhead { problem, change, groups })
}

async fn read_group(
    engine: &Engine,
    seen: &Observation,
    change: &AwaitedChange,
    group: Group,
) -> Result<Ahead> {
    let Engine { aws, store, .. } = engine;
    let staying = group.members.iter().filter(|it| change.is_of_image() && it.lifecycle.is_staying());
    let instances = aws.instances(&staying.map(|it| it.id.clone()).collect::<Vec<InstanceId>>()).await?;
    let mut rollouts = end::all_rollouts(store, &group.name).await?;
    rollouts.retain(|it: &Rollout| it.is_of(&group));
    let mut ahead = Ahead { group, rollouts, instances, ..Ahead::default() };
    let (group, now) = (&ahead.group, engine.now());
    let Standing::Done(since) = ahead.standing(change) else { return Ok(ahead) };
    if since > now || !seen.policy.after.contains(&group.name) {
        return Ok(ahead);
    }
    let (policy, since) =
        (group.policy(), waves::alarms_count_since(since, &seen.rollout, &seen.policy, now));
    let cluster = store.get::<LastSeen>(&group.name).await?.and_then(|it| it.cluster).or(policy.cluster);
    ahead.alarms = aws.alarms_not_ok(&policy.alarms, Some(since)).await?;
    ahead.troubles = Box::pin(troubles::read(aws, group, cluster)).await?;
    if let Some(rollout) = ahead.last_success() {
        ahead.deaths = Box::pin(aftermath::dying(aws, group, rollout, deaths::VISIBLE)).await?;
    }
    Ok(ahead)
}
