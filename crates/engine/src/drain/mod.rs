//! Draining: the occasions for a pass over an instance. Each ends in the same [`run`].

pub mod by_hand;
mod explain;
mod follow;
mod heartbeat;
mod listen;
mod pass;
mod prepare;
mod read;
mod run;

use changeover_core::drain::{Claim, Drain, Occasion, SweepStep};
use changeover_core::hook::HOOK;
use changeover_core::rollout::Rollout;
use changeover_core::time::{passed, seconds};
use changeover_core::{Group, InstanceId, Lifecycle};
use jiff::{SignedDuration, Timestamp};
use tracing::instrument;

pub use self::explain::advice;
pub use self::follow::{agent_disconnected, task_stopped};
pub(crate) use self::heartbeat::keep_hooks_alive;
pub(crate) use self::listen::switch_task_events;
use self::pass::{Pass, group_or_name};
use self::run::run;
use crate::store::{Stored, until_no_conflict, with_record};
use crate::{Engine, Result, refuse};

/// A verdict this recent needs no repeating, and a pass this young may still be under way. The limit is
/// less than the minute after which Lambda retries and the sweeper returns.
fn is_recent(engine: &Engine, moment: Option<Timestamp>) -> bool {
    moment.is_some_and(|at| !passed(at, seconds(45), engine.now()))
}

/// changeover's own hook is announced through SNS as well, at the same moment. Given a head start, that message's
/// handler leaves this one nothing to do.
pub async fn hook_fired_on_bus(
    engine: &Engine,
    group: &str,
    hook: &str,
    instance: &InstanceId,
) -> Result<()> {
    if hook == HOOK {
        engine.aws.sleep(SignedDuration::from_millis(500)).await;
    }
    hook_fired(engine, group, hook, instance).await
}

/// A termination hook has fired, if the message is to be believed.
#[instrument(skip_all, fields(group = group, %instance))]
pub async fn hook_fired(engine: &Engine, group: &str, hook: &str, instance: &InstanceId) -> Result<()> {
    let is_repeat = |stored: &Stored<Drain>| {
        let drain = stored.value.as_ref().filter(|drain| !drain.is_released());
        drain.is_some_and(|it| {
            it.hook.as_ref().is_some_and(|hook| is_recent(engine, it.decided.max(Some(hook.since))))
        })
    };
    let loaded = engine.store.load(&instance.0).await?;
    if is_repeat(&loaded) {
        return Ok(());
    }
    let Some((group, unread)) = group_or_name(engine, group).await else { return Ok(()) };
    let policy = group.policy();
    if hook != HOOK && (policy.mode.is_none() || policy.hook.as_deref() != Some(hook)) {
        refuse(unread)?;
        tracing::info!(hook, "not changeover's hook");
        return Ok(());
    }
    let mut joined = false;
    with_record(&engine.store, &instance.0, Some(loaded), async |stored| {
        let mut pass = Pass { unread: unread.clone(), ..Pass::new(engine, &group, stored) };
        if (!joined && is_repeat(&pass.stored)) || !pass.join_hook(None).await? {
            return Ok(());
        }
        // Saving first leaves one of the two messages to read ECS.
        if pass.is_changed() {
            pass.save().await?;
            joined = true;
        }
        let drain = &pass.drain;
        // A rollout has just read the instance that it terminates.
        let watched = drain.rollout.is_some() && is_recent(engine, drain.decided) && drain.awaits_live_task();
        if watched && drain.heartbeat_due().is_none() { Ok(()) } else { run(&mut pass).await }
    })
    .await
}

/// A timer that an earlier pass set has run out.
#[instrument(skip_all, fields(%instance))]
pub async fn timer_fired(engine: &Engine, instance: &InstanceId) -> Result<()> {
    with_record(&engine.store, &instance.0, None, async |stored| {
        carry_on(engine, stored, Occasion::Timer).await
    })
    .await
}

async fn carry_on(engine: &Engine, stored: Stored<Drain>, occasion: Occasion) -> Result<()> {
    let Some(drain) = stored.value.as_ref().filter(|drain| !drain.is_released()) else { return Ok(()) };
    let Some((group, unread)) = group_or_name(engine, &drain.group).await else { return Ok(()) };
    refuse(unread.clone().filter(|_| drain.hook.is_none()))?;
    run(&mut Pass { occasion, unread, ..Pass::new(engine, &group, stored) }).await
}

#[instrument(skip_all, fields(%instance))]
pub async fn spot_notice(engine: &Engine, instance: &InstanceId) -> Result<()> {
    let member = engine.aws.membership(instance).await?.filter(|(_, it)| *it != Lifecycle::Gone);
    let Some((group, _)) = member else { return Ok(()) };
    let group = engine.aws.group_without_members(&group).await?;
    let Some(group) = group.filter(|group| group.policy().is_managed()) else { return Ok(()) };
    let want = |drain: &mut Drain| drain.spot_notice = drain.spot_notice.or(Some(engine.now()));
    start(engine, &group, instance, None, want).await.map(drop)
}

/// A rollout takes an instance out of service.
#[instrument(skip_all, fields(%instance))]
pub(crate) async fn claim(
    engine: &Engine,
    group: &Group,
    instance: &InstanceId,
    claim: Claim,
    rollout: &Rollout,
) -> Result<Drain> {
    let want = |drain: &mut Drain| {
        (drain.rollout, drain.overrides) = (Some(claim), rollout.request.overrides.clone())
    };
    start(engine, group, instance, Some(rollout), want).await
}

#[instrument(skip_all, fields(%instance))]
pub(crate) async fn unclaim(engine: &Engine, group: &Group, instance: &InstanceId) -> Result<()> {
    until_no_conflict(async || {
        let mut pass = Pass::load(engine, group, instance).await?;
        pass.drain.rollout = None;
        if pass.stored.value.is_some() { run(&mut pass).await } else { Ok(()) }
    })
    .await
}

/// `want` notes who wants the instance drained.
async fn start(
    engine: &Engine,
    group: &Group,
    instance: &InstanceId,
    rollout: Option<&Rollout>,
    want: impl Fn(&mut Drain),
) -> Result<Drain> {
    until_no_conflict(async || {
        let mut pass = Pass { rollout, ..Pass::load(engine, group, instance).await? };
        pass.drain.restart_if_unwanted(engine.now());
        want(&mut pass.drain);
        pass.policy = group.policy_with(&pass.drain.overrides);
        run(&mut pass).await?;
        Ok(pass.drain)
    })
    .await
}

/// Makes up for lost events, sends heartbeats and clears away what is over. `listed` was read before `at`.
#[instrument(skip_all, fields(group = group.name, instance = listed.name))]
pub(crate) async fn sweep(
    engine: &Engine,
    group: &Group,
    listed: Stored<Drain>,
    lifecycle: Option<Lifecycle>,
    rolling: bool,
    at: Timestamp,
) -> Result<()> {
    let instance = listed.name.clone();
    // The sweep may have taken a while to get here.
    let listed = Some(listed).filter(|_| !passed(at, seconds(2), engine.now()));
    with_record(&engine.store, &instance, listed, async |stored| {
        let mut pass = Pass::new(engine, group, stored);
        match pass.drain.sweep(lifecycle, rolling, at) {
            SweepStep::Skip => return Ok(()),
            SweepStep::Delete => return engine.store.delete(&mut pass.stored).await,
            SweepStep::JoinHook if !pass.join_hook(lifecycle).await? => return Ok(()),
            SweepStep::JoinHook | SweepStep::Pass => {}
        }
        let drain = &pass.drain;
        let up_to_date = !pass.is_changed() && is_recent(engine, drain.decided.or(Some(drain.began)));
        let needless = if drain.is_wanted() { up_to_date } else { pass.stored.value.is_none() };
        if needless { Ok(()) } else { run(&mut pass).await }
    })
    .await
}
