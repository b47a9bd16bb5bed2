//! The pass over everything, once a minute. It makes up for any event that was lost.

use std::collections::BTreeMap;

use changeover_core::drain::Drain;
use changeover_core::rollout::Rollout;
use changeover_core::rollout::aftermath::is_watched;
use changeover_core::set::is_set;
use changeover_core::trigger::LastSeen;
use changeover_core::{Group, Lifecycle};
use jiff::Timestamp;

use crate::concurrent::all_of;
use crate::rollout::{aftermath, lock};
use crate::store::{Record, Store, Stored, until_no_conflict};
use crate::{Engine, Error, Result, drain, groups, repoint, scale_out};

type ByName<T> = BTreeMap<String, Stored<T>>;

fn take<T: Record>(all: &mut ByName<T>, name: &str) -> Stored<T> {
    all.remove(name).unwrap_or_else(|| Stored::empty(name))
}

/// Runs every job. One that loses a race has not failed: the winner has done the work.
async fn all_but_races(jobs: impl IntoIterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    all_of(jobs.into_iter().map(async |job| match job.await {
        Err(Error::Conflict(_)) => Ok(()),
        result => result,
    }))
    .await
}

/// One group's trouble does not keep the others from their turn. Each error is logged, and the first
/// is returned.
pub async fn sweep(engine: &Engine) -> Result<()> {
    // Records first: one that is older than the groups can be trusted to have had its group.
    let store = &engine.store;
    let ((mut seen, bad_seen), (mut rollouts, bad_rollouts), (mut drains, bad_drains)) =
        futures_util::try_join!(load::<LastSeen>(store), load::<Rollout>(store), load::<Drain>(store))?;
    let (at, all) = (engine.now(), engine.aws.groups().await?);

    let (mut draining, mut reconciling, mut watching, mut scaling) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let has_drains = !drains.is_empty();
    for group in &all {
        let (last_seen, rollout) = (take(&mut seen, &group.name), take(&mut rollouts, &group.name));
        // A record that cannot be read may be that of a rollout.
        let unknown = bad_seen.contains_key(&group.name) || bad_rollouts.contains_key(&group.name);
        let rolling = unknown || rollout.value.as_ref().is_some_and(Rollout::is_active);
        let is_own =
            |_: &String, it: &mut Stored<Drain>| it.value.as_ref().is_some_and(|it| it.group == group.name);
        let own: ByName<Drain> = drains.extract_if(.., is_own).collect();
        let tagged = group.policy().mode.is_some();
        if tagged && own.values().any(|it| it.value.as_ref().is_some_and(Drain::is_held_by_hook)) {
            scaling.push(scale_out::follow_alarms(engine, group));
        }
        if tagged || !own.is_empty() {
            draining.push(sweep_drains(engine, group, own, rolling, at));
        }
        if let Some(last) =
            rollout.value.as_ref().filter(|last| is_watched(last, at) && group.policy().is_managed())
        {
            watching.push(aftermath::watch_deaths(engine, group, last.clone()));
        }
        if !unknown && (tagged || rolling || last_seen.value.is_some()) {
            reconciling.push(groups::reconcile(engine, group, last_seen, rollout));
        }
    }
    let (drained, reconciled, scaled) =
        futures_util::join!(all_but_races(draining), all_but_races(reconciling), all_but_races(scaling));

    // What is left belongs to no group.
    let left = [
        all_but_races(rollouts.into_values().map(|stored| lock::supervise(engine, stored))).await,
        all_but_races(drains.into_values().map(async |mut stored| store.delete(&mut stored).await)).await,
        all_but_races(seen.into_values().map(|stored| forget_group(engine, stored))).await,
    ];
    let switched = drain::switch_task_events(engine, has_drains).await;
    let watched = all_but_races(watching).await;
    let unread = [bad_seen, bad_rollouts, bad_drains].into_iter().flat_map(BTreeMap::into_values);
    [drained, reconciled, scaled, switched, watched].into_iter().chain(left).chain(unread.map(Err)).collect()
}

/// The repoint function forgets a group when it finds it gone.
async fn forget_group(engine: &Engine, mut stored: Stored<LastSeen>) -> Result<()> {
    if !is_set(&stored.name) {
        repoint::call(engine, &stored.name).await?;
    }
    engine.store.delete(&mut stored).await
}

/// The records of a kind, and apart from them those that cannot be read.
async fn load<T: Record>(store: &Store) -> Result<(ByName<T>, BTreeMap<String, Error>)> {
    let (mut readable, mut unreadable) = (ByName::new(), BTreeMap::new());
    for (name, stored) in store.load_each::<T>("").await? {
        match stored {
            Ok(stored) => drop(readable.insert(name, stored)),
            Err(error) => drop(unreadable.insert(name, error)),
        }
    }
    Ok((readable, unreadable))
}

async fn sweep_drains(
    engine: &Engine,
    group: &Group,
    mut drains: ByName<Drain>,
    rolling: bool,
    at: Timestamp,
) -> Result<()> {
    // Without the warm pool, the other instances still need their heartbeats.
    let warm = engine.aws.warm_pool(group).await;
    let members = group.members.iter().chain(warm.iter().flatten());
    let members: BTreeMap<&String, Lifecycle> = members.map(|it| (&it.id.0, it.lifecycle)).collect();
    drains.retain(|name, _| warm.is_ok() || members.contains_key(name));
    let hooked =
        members.iter().filter(|(_, it)| matches!(it, Lifecycle::TerminatingWait | Lifecycle::WarmedWait));
    for (id, _) in hooked.filter(|_| group.policy().mode.is_some()) {
        drains.entry(id.to_string()).or_insert_with(|| Stored::empty(id));
    }
    // If the function runs out of time, those that waited longest have had their turn.
    let mut drains: Vec<Stored<Drain>> = drains.into_values().collect();
    drains.sort_by_key(|stored| stored.value.as_ref().and_then(|drain| drain.decided));
    let swept = drains.into_iter().map(async |Stored { name, .. }| {
        let lifecycle = members.get(&name).copied();
        until_no_conflict(async || drain::sweep(engine, group, &name, lifecycle, rolling, at).await).await
    });
    all_but_races(swept).await?;
    warm.map(drop)
}
