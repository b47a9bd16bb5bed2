//! The look at everything, once a minute. It makes up for any event that was lost.

use std::collections::BTreeMap;

use changeover_core::drain::Drain;
use changeover_core::fleet::{Member, Phase};
use changeover_core::rollout::Rollout;
use changeover_core::watch::Watch;

use crate::aws::groups::Group;
use crate::drain::Seen;
use crate::store::{Record, Slot, until_no_conflict};
use crate::{Engine, Error, Result, all_of};

type Slots<T> = BTreeMap<String, Slot<T>>;

fn take<T: Record>(slots: &mut Slots<T>, name: &str) -> Slot<T> {
    slots.remove(name).unwrap_or_else(|| Slot::empty(name))
}

/// Runs every job. One that loses a race has not failed: the winner has done the work.
async fn all_but_races(jobs: impl IntoIterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    all_of(jobs.into_iter().map(async |job| match job.await {
        Err(Error::Conflict(_)) => Ok(()),
        result => result,
    }))
    .await
}

impl Engine {
    /// One group's trouble does not keep the others from their turn. Each error is logged, and
    /// the first is returned.
    pub async fn sweep(&self) -> Result<()> {
        // Records first: one that is older than the groups can be trusted to have had its group.
        let ((mut watches, bad_watches), (mut rollouts, bad_rollouts), (mut drains, bad_drains)) =
            futures_util::try_join!(self.slots::<Watch>(), self.slots::<Rollout>(), self.slots::<Drain>())?;
        let (at, groups) = (self.now(), self.groups().await?);

        let mut draining = Vec::new();
        let mut watching = Vec::new();
        for group in &groups {
            let (watch, rollout) = (take(&mut watches, &group.name), take(&mut rollouts, &group.name));
            // A record that cannot be read may be that of a rollout.
            let unknown = bad_watches.contains_key(&group.name) || bad_rollouts.contains_key(&group.name);
            let rolling = unknown || rollout.value.as_ref().is_some_and(Rollout::is_active);
            let own: Slots<Drain> = drains
                .extract_if(.., |_, slot| slot.value.as_ref().is_some_and(|drain| drain.group == group.name))
                .collect();
            let managed = group.policy().mode.is_some();
            if managed || !own.is_empty() {
                draining.push(self.sweep_drains(group, Seen { at, phase: None, rolling }, own));
            }
            if !unknown && (managed || rolling || watch.value.is_some()) {
                watching.push(self.tend_group(group, watch, rollout));
            }
        }
        let (drained, watched) = futures_util::join!(all_but_races(draining), all_but_races(watching));

        // What is left belongs to no group.
        let supervised = all_but_races(rollouts.into_values().map(|slot| self.supervise(slot))).await;
        let cleared =
            all_but_races(drains.into_values().map(async |mut slot| self.forget(&mut slot).await)).await;
        let unwatched =
            all_but_races(watches.into_values().map(async |mut slot| self.forget(&mut slot).await)).await;
        let unread = [bad_watches, bad_rollouts, bad_drains].into_iter().flat_map(BTreeMap::into_values);
        [drained, watched, supervised, cleared, unwatched].into_iter().chain(unread.map(Err)).collect()
    }

    /// The records of a kind, and apart from them those that cannot be read.
    async fn slots<T: Record>(&self) -> Result<(Slots<T>, BTreeMap<String, Error>)> {
        let (mut slots, mut unreadable) = (Slots::new(), BTreeMap::new());
        for (name, slot) in self.load_each::<T>("").await? {
            match slot {
                Ok(slot) => drop(slots.insert(name, slot)),
                Err(error) => drop(unreadable.insert(name, error)),
            }
        }
        Ok((slots, unreadable))
    }

    async fn sweep_drains(&self, group: &Group, seen: Seen, mut drains: Slots<Drain>) -> Result<()> {
        // Without the warm pool, the other instances still need their heartbeats.
        let warm = self.warm_pool(group).await;
        let members: BTreeMap<&str, &Member> =
            group.members.iter().chain(warm.iter().flatten()).map(|it| (it.id.0.as_str(), it)).collect();
        drains.retain(|name, _| warm.is_ok() || members.contains_key(name.as_str()));
        let hooked =
            members.values().filter(|member| matches!(member.phase, Phase::Hooked | Phase::WarmHooked));
        for member in hooked.filter(|_| group.policy().mode.is_some()) {
            drains.entry(member.id.0.clone()).or_insert_with(|| Slot::empty(&member.id.0));
        }
        // If the function runs out of time, those that waited longest have had their turn.
        let mut drains: Vec<Slot<Drain>> = drains.into_values().collect();
        drains.sort_by_key(|slot| slot.value.as_ref().and_then(|drain| drain.judged));
        let swept = drains.into_iter().map(async |slot| {
            let seen = Seen { phase: members.get(slot.name.as_str()).map(|member| member.phase), ..seen };
            until_no_conflict(async || self.sweep_drain(group, &slot.name, seen).await).await
        });
        all_but_races(swept).await?;
        warm.map(drop)
    }
}
