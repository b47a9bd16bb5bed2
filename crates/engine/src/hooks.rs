//! Installing and removing changeover's termination hook.

use changeover_core::Group;
use changeover_core::drain::Drain;
use changeover_core::hook::{self, HOOK};
use changeover_core::policy::Policy;

use crate::records::Removal;
use crate::{Engine, Result};

/// Leaves the group with one hook for changeover: the owner's if it names one, or else ours.
pub async fn ensure(engine: &Engine, group: &Group, policy: &Policy) -> Result<()> {
    let Engine { aws, store, alerts, stack, .. } = engine;
    let hooks = aws.termination_hooks(&group.name).await?;
    match (hook::owners(&hooks, policy), hook::ours(&hooks)) {
        (Some(_), Some(_)) => return remove_if_idle(engine, group).await.map(drop),
        (Some(_), None) => return Ok(()),
        (None, ours) if ours == Some(&stack.hook()) => {}
        _ if store.get::<Removal>(Removal::NAME).await?.is_some() => return Ok(()),
        _ => {
            aws.put_hook(&group.name, stack.hook()).await?;
            tracing::info!("installed the lifecycle hook");
        }
    }
    alerts.send(&group.name, hook::missing_alert(&group.name, policy)).await
}

/// Returns whether it went.
pub async fn remove_if_idle(Engine { aws, store, .. }: &Engine, group: &Group) -> Result<bool> {
    if !hook::is_idle(group.members.iter().chain(&aws.warm_pool(group).await?)) {
        return Ok(false);
    }
    // The group may have been read as it was before a termination. The table is never stale.
    if store
        .get_readable::<Drain>()
        .await?
        .iter()
        .any(|drain| drain.group == group.name && drain.is_held_by_hook())
    {
        return Ok(false);
    }
    aws.delete_hook(&group.name, HOOK).await?;
    tracing::info!("removed the lifecycle hook");
    Ok(true)
}
