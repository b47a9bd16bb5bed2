//! The look at everything, once a minute. It makes up for any event that was lost.

use std::collections::BTreeMap;

use changeover_core::drain::Drain;
use changeover_core::fleet::{Member, Phase};
use changeover_core::rollout::Rollout;
use changeover_core::watch::Watch;

use crate::aws::groups::Group;
use crate::store::{Record, Slot};
use crate::{Engine, Error, Result, all_of};

type Slots<T> = BTreeMap<String, Slot<T>>;

fn take<T: Record>(slots: &mut Slots<T>, name: &str) -> Slot<T> {
    slots.remove(name).unwrap_or_else(|| Slot::empty(name))
}

impl Engine {
    /// One group's trouble does not keep the others from their turn. The first error is returned.
    pub async fn sweep(&self) -> Result<()> {
        // Records first: one that is older than the groups can be trusted to have had its group.
        let (mut watches, mut rollouts, mut drains) =
            futures_util::try_join!(self.slots::<Watch>(), self.slots::<Rollout>(), self.slots::<Drain>())?;
        let groups = self.groups().await?;

        let mut draining = Vec::new();
        let mut watching = Vec::new();
        for group in &groups {
            let (watch, rollout) = (take(&mut watches, &group.name), take(&mut rollouts, &group.name));
            let rolling = rollout.value.as_ref().is_some_and(Rollout::is_active);
            let own: Slots<Drain> = drains
                .extract_if(.., |_, slot| slot.value.as_ref().is_some_and(|drain| drain.group == group.name))
                .collect();
            let managed = group.policy().mode.is_some();
            if managed || !own.is_empty() {
                draining.push(self.sweep_drains(group, rolling, own));
            }
            if managed || rolling || watch.value.is_some() {
                watching.push(self.tend_group(group, watch, rollout));
            }
        }
        let (drained, watched) = futures_util::join!(all_of(draining), all_of(watching));

        // What is left belongs to no group.
        let supervised = all_of(rollouts.into_values().map(|slot| self.supervise(slot))).await;
        let cleared = all_of(drains.into_values().map(async |mut slot| self.forget(&mut slot).await)).await;
        let unwatched =
            all_of(watches.into_values().map(async |mut slot| self.forget(&mut slot).await)).await;
        [drained, watched, supervised, cleared, unwatched].into_iter().try_for_each(|result| match result {
            // Whoever won the race has done the work.
            Err(Error::Conflict(_)) => Ok(()),
            result => result,
        })
    }

    async fn slots<T: Record>(&self) -> Result<Slots<T>> {
        Ok(self.load_all::<T>("").await?.into_iter().map(|slot| (slot.name.clone(), slot)).collect())
    }

    async fn sweep_drains(&self, group: &Group, rolling: bool, mut drains: Slots<Drain>) -> Result<()> {
        let warm = self.warm_pool(group).await?;
        let members: BTreeMap<&str, &Member> =
            group.members.iter().chain(&warm).map(|it| (it.id.0.as_str(), it)).collect();
        let hooked =
            members.values().filter(|member| matches!(member.phase, Phase::Hooked | Phase::WarmHooked));
        for member in hooked.filter(|_| group.policy().mode.is_some()) {
            drains.entry(member.id.0.clone()).or_insert_with(|| Slot::empty(&member.id.0));
        }
        // If the function runs out of time, those that waited longest have had their turn.
        let mut drains: Vec<Slot<Drain>> = drains.into_values().collect();
        drains.sort_by_key(|slot| slot.value.as_ref().and_then(|drain| drain.judged));
        let phase = |slot: &Slot<Drain>| members.get(slot.name.as_str()).map(|member| member.phase);
        all_of(drains.into_iter().map(|slot| self.sweep_drain(group, phase(&slot), rolling, slot))).await
    }
}
