//! The pass over everything, once a minute. It makes up for any event that was lost.

use std::collections::BTreeMap;

use changeover_core::drain::Drain;
use changeover_core::rollout::Rollout;
use changeover_core::rollout::aftermath::is_watched;
use changeover_core::set::is_set;
use changeover_core::trigger::LastSeen;
use changeover_core::waves::Order;
use changeover_core::{Group, Lifecycle, hook};
use futures_util::join;
use jiff::Timestamp;

use crate::concurrent::all_of;
use crate::rollout::{aftermath, lock};
use crate::store::{Record, Store, Stored};
use crate::{Engine, Error, Result, drain, groups, repoint, scale_out};

type ByName<T> = BTreeMap<String, Stored<T>>;

/// The records of one kind, as far as they can be read.
struct Records<T> {
    readable: ByName<T>,
    unreadable: BTreeMap<String, Error>,
    /// Why none could be.
    error: Option<Error>,
}

impl<T: Record> Records<T> {
    async fn load(store: &Store) -> Records<T> {
        let mut records = Records { readable: ByName::new(), unreadable: BTreeMap::new(), error: None };
        for (name, stored) in
            store.load_each("").await.map_err(|error| records.error = Some(error)).unwrap_or_default()
        {
            match stored {
                Ok(stored) => drop(records.readable.insert(name, stored)),
                Err(error) => drop(records.unreadable.insert(name, error)),
            }
        }
        records
    }

    /// None if it is not known whether there is one.
    fn take(&mut self, name: &str) -> Option<Stored<T>> {
        let is_known = self.error.is_none() && !self.unreadable.contains_key(name);
        is_known.then(|| self.readable.remove(name).unwrap_or_else(|| Stored::empty(name)))
    }

    fn result(self) -> Result<()> {
        self.error.into_iter().chain(self.unreadable.into_values()).next().map_or(Ok(()), Err)
    }
}

/// Runs every job. One that loses a race has not failed: the winner has done the work.
async fn all_but_races(jobs: impl IntoIterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    all_of(jobs.into_iter().map(async |job| match job.await {
        Err(Error::Conflict(_)) => Ok(()),
        result => result,
    }))
    .await
}

/// A failure stops only the work that needs what failed. Each error is logged, and the first is returned.
pub async fn sweep(engine: &Engine) -> Result<()> {
    // Records first: one that is older than the groups can be trusted to have had its group.
    let (aws, store) = (&engine.aws, &engine.store);
    let (mut seen, mut rollouts, mut drains) = join!(
        Records::<LastSeen>::load(store),
        Records::<Rollout>::load(store),
        Records::<Drain>::load(store)
    );
    let (at, has_drains) = (engine.now(), !drains.readable.is_empty());
    let sets = async { if engine.stack.allows_sets { aws.sets().await.map(Some) } else { Ok(None) } };
    let (mut groups, mut sets) = join!(aws.auto_scaling_groups(), sets);
    if let (Ok(groups), Ok(sets)) = (&mut groups, &mut sets) {
        let order = Order::of(groups.iter().chain(sets.iter().flatten()));
        groups
            .iter_mut()
            .chain(sets.iter_mut().flatten())
            .for_each(|it| it.order_problem = order.problem(&it.name));
    }

    let kept_alive =
        drain::keep_hooks_alive(engine, &drains.readable, groups.as_deref().unwrap_or_default()).await;
    let active =
        rollouts.readable.values().filter(|stored| stored.value.as_ref().is_some_and(Rollout::is_active));
    let supervising: Vec<_> = active.map(|stored| lock::supervise(engine, stored.clone(), None)).collect();

    let (mut draining, mut reconciling, mut watching, mut scaling) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for group in groups.iter().chain(sets.iter().flatten()).flatten() {
        let (last_seen, rollout, policy) =
            (seen.take(&group.name), rollouts.take(&group.name), group.policy());
        // A record that cannot be read may be that of a rollout.
        let rolling =
            rollout.as_ref().is_none_or(|stored| stored.value.as_ref().is_some_and(Rollout::is_active));
        let is_own =
            |_: &String, it: &mut Stored<Drain>| it.value.as_ref().is_some_and(|it| it.group == group.name);
        let own: ByName<Drain> = drains.readable.extract_if(.., is_own).collect();
        let tagged = policy.mode.is_some();
        if tagged && own.values().any(|it| it.value.as_ref().is_some_and(Drain::is_held_by_hook)) {
            scaling.push(scale_out::follow_alarms(engine, group));
        }
        if tagged
            || !own.is_empty()
            || group.members.iter().any(|it| it.lifecycle == Lifecycle::TerminatingWait)
        {
            draining.push(sweep_drains(engine, group, own, rolling, at));
        }
        let last = rollout.as_ref().and_then(|stored| stored.value.as_ref());
        if let Some(last) = last.filter(|last| is_watched(last, at) && policy.is_managed()) {
            watching.push(aftermath::watch_deaths(engine, group, last.clone()));
        }
        if tagged || last_seen.as_ref().is_some_and(|stored| stored.value.is_some()) {
            reconciling.push(groups::reconcile(
                engine,
                group,
                last_seen.zip(rollout),
                groups::Occasion::Sweep,
            ));
        }
    }

    // What is left belongs to a group that is gone, or that could not be read.
    let is_gone = |name: &str| if is_set(name) { matches!(sets, Ok(Some(_))) } else { groups.is_ok() };
    let left =
        std::mem::take(&mut drains.readable).into_values().map(async |mut stored| match &stored.value {
            Some(drain) if !is_gone(&drain.group) => drain::timer_fired(engine, &drain.instance).await,
            _ => store.delete(&mut stored).await,
        });
    let (supervised, drained, left, reconciled, scaled) = join!(
        all_but_races(supervising),
        all_but_races(draining),
        all_but_races(left),
        all_but_races(reconciling),
        all_but_races(scaling)
    );
    let gone = std::mem::take(&mut seen.readable).into_values().filter(|stored| is_gone(&stored.name));
    let forgotten = all_but_races(gone.map(|stored| forget_group(engine, stored))).await;
    let switched = drain::switch_task_events(engine, has_drains).await;
    let watched = all_but_races(watching).await;

    let read = [groups.map(drop), sets.map(drop), seen.result(), rollouts.result(), drains.result()];
    read.into_iter()
        .chain([kept_alive, supervised, drained, left, reconciled, scaled, forgotten, switched, watched])
        .collect()
}

/// The repoint function forgets a group when it finds it gone.
async fn forget_group(engine: &Engine, mut stored: Stored<LastSeen>) -> Result<()> {
    if !is_set(&stored.name) {
        repoint::call(engine, &stored.name).await?;
    }
    engine.store.delete(&mut stored).await
}

async fn sweep_drains(
    engine: &Engine,
    group: &Group,
    mut drains: ByName<Drain>,
    rolling: bool,
    at: Timestamp,
) -> Result<()> {
    let is_tagged = group.policy().mode.is_some();
    let has_hook =
        async || Ok::<_, Error>(hook::ours(&engine.aws.termination_hooks(&group.name).await?).is_some());
    // In a group that has lost its tag, a waiting instance may be held by another tool's hook alone.
    let answers = if is_tagged { Ok(true) } else { has_hook().await };
    if drains.is_empty() && !matches!(answers, Ok(true)) {
        return answers.map(drop);
    }
    // Without the warm pool, the other instances still need their heartbeats.
    let warm = engine.aws.warm_pool(group).await;
    let members = group.members.iter().chain(warm.iter().flatten());
    let members: BTreeMap<&String, Lifecycle> = members.map(|it| (&it.id.0, it.lifecycle)).collect();
    drains.retain(|name, _| warm.is_ok() || members.contains_key(name));
    let hooked =
        members.iter().filter(|(_, it)| matches!(it, Lifecycle::TerminatingWait | Lifecycle::WarmedWait));
    for (id, _) in hooked.filter(|_| matches!(answers, Ok(true))) {
        drains.entry(id.to_string()).or_insert_with(|| Stored::empty(id));
    }
    // If the function runs out of time, those that waited longest have had their turn.
    let mut drains: Vec<Stored<Drain>> = drains.into_values().collect();
    drains.sort_by_key(|stored| stored.value.as_ref().and_then(|drain| drain.decided));
    let swept = drains.into_iter().map(|listed| {
        let lifecycle = members.get(&listed.name).copied();
        drain::sweep(engine, group, listed, lifecycle, rolling, at)
    });
    all_but_races(swept).await?;
    warm.map(drop)
}
