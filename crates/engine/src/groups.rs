//! Looking after one group: its hook, its tags, and a rollout when its launch source has changed or it needs upkeep.

use changeover_core::policy::Policy;
use changeover_core::rollout::{ReadAge, Request, Rollout};
use changeover_core::trigger::{LastSeen, Trigger, bad_tags_alert};
use changeover_core::{Group, Reference, hook};
use tracing::instrument;

use crate::concurrent::all_of;
use crate::records::Removal;
use crate::rollout::{EndedExecution, aftermath, lock, wake};
use crate::store::{Stored, until_no_conflict};
use crate::{Engine, Result, hooks, members, repoint, upkeep};

/// Only the sweeper looks for old and broken instances.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    Event,
    Sweep,
}

/// Something about the group has changed, or one of its executions has `ended`.
pub async fn changed(engine: &Engine, name: &str, ended: Option<&EndedExecution>) -> Result<()> {
    let store = &engine.store;
    let supervised =
        until_no_conflict(async || lock::supervise(engine, store.load(name).await?, ended).await).await;
    let reconciled = until_no_conflict(async || {
        let records = futures_util::try_join!(store.load(name), store.load(name));
        let Some(group) = engine.group(name).await? else { return Ok(()) };
        let group = engine.with_order_checked(group).await?;
        reconcile(engine, &group, records.as_ref().ok().cloned(), Occasion::Event)
            .await
            .and(records.map(drop))
    })
    .await;
    wake::wake(engine, name).await;
    supervised.and(reconciled)
}

/// A launch template or a parameter has changed, and the event does not say which groups use it.
pub async fn launch_source_changed(engine: &Engine) -> Result<()> {
    let groups = engine.aws.auto_scaling_groups().await?;
    let affected = groups.iter().filter(|group| {
        let launch = group.auto_scaling().and_then(|it| it.launch.as_ref());
        launch.is_some_and(|it| matches!(it.base, Reference::Template { .. }))
            && group.policy().mode.is_some()
    });
    all_of(affected.map(|group| changed(engine, &group.name, None))).await
}

/// `records` is None if they cannot be read. Each job is done whatever becomes of the others.
#[instrument(skip_all, fields(group = group.name))]
pub(crate) async fn reconcile(
    engine: &Engine,
    group: &Group,
    records: Option<(Stored<LastSeen>, Stored<Rollout>)>,
    occasion: Occasion,
) -> Result<()> {
    let (name, policy) = (&group.name, group.policy());
    let managed = policy.is_managed() && !group.deleting;
    let hooked =
        if managed && !group.is_set() { hooks::ensure(engine, group, &policy).await } else { Ok(()) };
    let told = engine.alerts.send(name, bad_tags_alert(name, &policy).filter(|_| managed)).await;
    let followed =
        match records.filter(|(_, rollout)| !rollout.value.as_ref().is_some_and(Rollout::is_active)) {
            Some((seen, rollout)) if managed => {
                Box::pin(roll_if_changed(engine, group, &policy, (seen, rollout), occasion)).await
            }
            Some((seen, _)) => let_go(engine, group, &policy, seen).await,
            None => Ok(()),
        };
    followed.and(hooked).and(told)
}

/// For a group that is switched off, has lost its tag or is being deleted.
async fn let_go(engine: &Engine, group: &Group, policy: &Policy, mut seen: Stored<LastSeen>) -> Result<()> {
    let may_have_hook = !group.is_set() && (policy.mode.is_some() || seen.value.is_some());
    if may_have_hook && hook::ours(&engine.aws.termination_hooks(&group.name).await?).is_some() {
        if policy.mode.is_none() {
            engine.alerts.send(&group.name, Some(hook::orphaned_alert(group))).await?;
        } else if group.deleting || !hooks::remove_if_idle(engine, group).await? {
            return Ok(());
        }
    }
    engine.store.delete(&mut seen).await
}

async fn roll_if_changed(
    engine: &Engine,
    group: &Group,
    policy: &Policy,
    (mut stored, rollout): (Stored<LastSeen>, Stored<Rollout>),
    occasion: Occasion,
) -> Result<()> {
    let (Engine { aws, store, alerts, .. }, name, last) = (engine, &group.name, rollout.value.as_ref());
    let target = aws.target(group).await?;
    // A read from before a rollback is no return to what failed.
    if last.is_some_and(|it| {
        it.has_failed_with(&target) && it.may_have_replaced(&target, ReadAge::undated(engine.now()))
    }) {
        return Ok(());
    }
    let mut seen = match stored.value.clone().filter(|seen| seen.arn == group.arn) {
        Some(seen) => seen,
        None => {
            let cluster = members::cluster_of(aws, group, policy.cluster.clone()).await?;
            LastSeen { cluster, ..LastSeen::first(group, &target, last) }
        }
    };
    let mut new = None;
    // Each of these comes before the record that would keep it from being done again.
    if let Some(trigger) = seen.update(&target, policy, last) {
        match (trigger, members::count_outdated(aws, group, &target).await?) {
            (_, 0) => {}
            (Trigger::OptedIn, outdated) => {
                alerts.send(name, Some(seen.opted_in_alert(name, outdated))).await?
            }
            (Trigger::FailedBefore, _) => alerts.send(name, Some(seen.failed_before_alert(name))).await?,
            _ if store.get::<Removal>(Removal::NAME).await?.is_some() => return Ok(()),
            (Trigger::Roll { from }, _) => {
                let request = Request::for_change();
                let rollout =
                    Rollout::new(name, request, last, Some(from.clone()), fastrand::u16(..), engine.now());
                new.insert(rollout).note_replaced(from, engine.now());
            }
        }
    }
    let mut looked = Ok(());
    if new.is_none() && occasion == Occasion::Sweep && policy.problems.is_empty() {
        match Box::pin(upkeep::due(engine, group, policy, last.filter(|it| it.is_of(group)), &mut seen)).await
        {
            Ok(due) => new = due,
            Err(error) => looked = Err(error),
        }
    }
    if let Some(mut new) = new {
        new.set_cluster(seen.cluster.clone());
        lock::start(engine, rollout, &new).await?;
    } else if let Some(last) = last {
        aftermath::watch_launches(engine, group, last, &mut seen).await?;
    }
    if !seen.noted && !group.is_set() {
        seen.noted = show_to_repoint_function(engine, name).await;
    }
    if stored.value.as_ref() != Some(&seen) {
        store.save(&mut stored, &seen).await?;
    }
    looked
}

/// Returns whether it need not look again. A rollout does not wait for it.
async fn show_to_repoint_function(engine: &Engine, name: &str) -> bool {
    let (is_done, trouble) = match repoint::call(engine, name).await {
        Ok(reply) => (!reply.awaits_alias, reply.refused),
        Err(error) => (false, Some(error.to_string())),
    };
    trouble
        .iter()
        .for_each(|error| tracing::warn!(error, "the repoint function could not look after the group"));
    is_done
}
