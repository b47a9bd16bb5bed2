//! Recording and announcing that a rollout has ended, and reading those that have.

use changeover_core::rollout::{Orders, Rollout, WaitMode, alerts};
use changeover_core::time::seconds;

use super::announce::announce;
use super::{Execution, ExecutionState};
use crate::records::{PastRollout, TaskToken};
use crate::store::{Record, Store, until_no_conflict};
use crate::{Engine, Result};

fn name(group: &str, id: &str) -> String {
    format!("{group}:{id}")
}

pub async fn record(store: &Store, rollout: &Rollout) -> Result<()> {
    store
        .save(&mut store.load(&name(&rollout.group, &rollout.id)).await?, &PastRollout(rollout.clone()))
        .await?;
    clear::<Orders>(store, &rollout.group).await;
    clear::<TaskToken>(store, &rollout.group).await;
    Ok(())
}

/// One that stays behind does the next rollout no harm.
async fn clear<T: Record>(store: &Store, group: &str) {
    if let Err(error) =
        until_no_conflict(async || store.delete(&mut store.load::<T>(group).await?).await).await
    {
        tracing::warn!(%error);
    }
}

/// The rollout that this execution has ended, once the next one has taken the group's record.
pub async fn ended_by(
    store: &Store,
    state: &ExecutionState,
    execution: &Execution,
) -> Result<Option<Rollout>> {
    let Some(id) = state.rollout.as_ref().filter(|_| execution.redrive_count == 0) else { return Ok(None) };
    let past = store.get(&name(&state.group, id)).await?.map(|PastRollout(rollout)| rollout);
    Ok(past.filter(|it| it.lock.execution == execution.name))
}

/// The execution's last state, or a wait if the announcement must be tried again. The group is free meanwhile.
pub async fn tell(engine: &Engine, state: ExecutionState, rollout: &Rollout) -> ExecutionState {
    match announce(engine, rollout, alerts::end(rollout)).await {
        Err(error) if !state.is_past_last_turn() => {
            tracing::warn!(%error, "could not announce the rollout's end");
            let status = format!("{} That could not be announced yet ({error})", rollout.status);
            let pause = seconds(if error.is_transient() { 15 } else { 60 });
            state.waiting(WaitMode::Poll(pause), &status)
        }
        _ => state.ended(rollout),
    }
}

/// A group's rollouts that have ended, newest first.
pub async fn past_rollouts(store: &Store, group: &str) -> Result<Vec<Rollout>> {
    let records = store.get_all::<PastRollout>(&format!("{group}:")).await?.into_values();
    // The prefix of a group named `set` is that of every set, too.
    let mut past: Vec<Rollout> = records.map(|it| it.0).filter(|rollout| rollout.group == group).collect();
    past.sort_by_key(|rollout| std::cmp::Reverse(rollout.lock.ended));
    Ok(past)
}

/// The same, after the one in progress.
pub async fn all_rollouts(store: &Store, group: &str) -> Result<Vec<Rollout>> {
    // A rollout joins the past ones before it gives up the group's record, so in this order none is missed.
    let (latest, all) = (store.get::<Rollout>(group).await?, past_rollouts(store, group).await?);
    let latest = latest.filter(|latest| all.iter().all(|past| past.id != latest.id));
    Ok(latest.into_iter().chain(all).collect())
}
