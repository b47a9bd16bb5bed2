//! Leaving every group as it was found, before the stack's functions are deleted.

use changeover_core::hook::TerminationHook;
use changeover_core::rollout::{Rollout, Verb, Wait};
use changeover_core::{Group, Lifecycle, hook};

use crate::records::Removal;
use crate::rollout::orders;
use crate::{Engine, Error, Result, Unless, each, hooks};

pub enum Left {
    /// A sentence for each thing that is still to end by itself.
    ToEnd(Vec<String>),
    /// What only a person can do.
    ToRepair(String),
}

/// One pass.
pub async fn wind_down(engine: &Engine) -> Result<Left> {
    let mut stored = engine.store.load(Removal::NAME).await?;
    if stored.value.is_none() {
        engine.store.save(&mut stored, &Removal { since: engine.now() }).await?;
    }
    let mut active = engine.store.get_all::<Rollout>("").await?;
    active.retain(|_, rollout| rollout.is_active());
    each(active.values().map(|rollout| abort(engine, rollout))).await?;

    let (mut groups, untagged): (Vec<_>, Vec<_>) =
        engine.aws.auto_scaling_groups().await?.into_iter().partition(|it| it.policy().mode.is_some());
    // A rollout removes its surge by terminating instances, and those need the hook.
    groups.retain(|group| !active.contains_key(&group.name));
    let draining = each(groups.iter().map(|group| remove_hook(engine, group))).await?;

    for (group, rollout) in &active {
        if let Some(wait @ Wait::Untagged { .. }) = rollout.waiting.as_ref().map(|it| &it.wait) {
            return Ok(Left::ToRepair(format!(
                "{group}: {wait}. {}",
                wait.remedy(group, &engine.stack.log_group)
            )));
        }
    }
    if active.is_empty() {
        let repairs: Vec<String> =
            each(untagged.iter().map(|group| orphaned(engine, group))).await?.into_iter().flatten().collect();
        if !repairs.is_empty() {
            return Ok(Left::ToRepair(repairs.join("\n")));
        }
    }
    let rolling = active.iter().map(|(group, rollout)| format!("{group}: {}.", rollout.status));
    Ok(Left::ToEnd(rolling.chain(draining.into_iter().flatten()).collect()))
}

async fn abort(engine: &Engine, rollout: &Rollout) -> Result<()> {
    let (_, given) = orders::load(&engine.store, rollout).await?;
    if given.orders.iter().any(|order| order.verb == Verb::Abort) || rollout.ending().is_some() {
        return Ok(());
    }
    let ordered =
        orders::give(engine, &rollout.group, Verb::Abort, "the deletion of changeover's stack", None).await;
    // It has ended meanwhile.
    ordered.unless(|error| matches!(error, Error::Refused(_) | Error::NoSuchGroup(_))).map(drop)
}

/// With nobody to answer it, a hook would hold each termination for 30 minutes.
async fn orphaned(engine: &Engine, Group { name, .. }: &Group) -> Result<Option<String>> {
    let has_hook = is_ours(engine, &engine.aws.termination_hooks(name).await?);
    Ok(has_hook.then(|| {
        format!("{name} has changeover's hook, and no changeover:mode tag. {}", hook::how_to_remove(name))
    }))
}

fn is_ours(engine: &Engine, hooks: &[TerminationHook]) -> bool {
    hook::ours(hooks).is_some_and(|it| it.topic == engine.stack.hook().topic)
}

/// Or says why not yet.
async fn remove_hook(engine: &Engine, group: &Group) -> Result<Option<String>> {
    let (policy, found) = (group.policy(), engine.aws.termination_hooks(&group.name).await?);
    let draining = if is_ours(engine, &found) {
        !hooks::remove_if_idle(engine, group).await?
    } else {
        let through_owners_hook = policy.hook.is_some() && policy.is_managed();
        through_owners_hook
            && group.members.iter().any(|member| member.lifecycle == Lifecycle::TerminatingWait)
    };
    Ok(draining.then(|| format!("{}: an instance is still draining.", group.name)))
}
