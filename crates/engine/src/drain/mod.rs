//! Draining: the occasions for a look at an instance. Each ends in the same [`pass`].

mod capacity;
mod document;
mod look;
mod pass;
mod stuck;

use std::collections::BTreeMap;

use changeover_core::drain::{Claim, Drain, Hold};
use changeover_core::fleet::{InstanceId, Phase};
use changeover_core::policy::Mode;
use changeover_core::time::{DOUBT, passed, seconds};
use tracing::instrument;

use self::pass::Pass;
use crate::aws::groups::Group;
use crate::store::{Slot, until_no_conflict};
use crate::{Engine, Error, HOOK, Result};

impl Engine {
    /// A termination hook has fired, if the message is to be believed.
    #[instrument(skip_all, fields(group = group, %instance))]
    pub async fn hook_fired(&self, group: &str, hook: &str, instance: &InstanceId) -> Result<()> {
        let Some(group) = self.group_without_members(group).await? else { return Ok(()) };
        let policy = group.policy();
        if policy.mode.is_none() || (hook != HOOK && policy.hook.as_deref() != Some(hook)) {
            tracing::info!(hook, "not changeover's hook");
            return Ok(());
        }
        until_no_conflict(async || {
            let mut pass = self.pass(&group, self.load(&instance.0).await?);
            if pass.join_hook(None).await? { pass.run_unless_held().await } else { Ok(()) }
        })
        .await
    }

    /// ECS says that something changed on a draining instance.
    #[instrument(skip_all, fields(%instance))]
    pub async fn host_changed(&self, instance: &InstanceId) -> Result<()> {
        until_no_conflict(async || {
            let mut slot = self.load::<Drain>(&instance.0).await?;
            let Some(mut drain) =
                slot.value.clone().filter(|drain| drain.is_wanted() && !drain.is_released())
            else {
                return Ok(());
            };
            // Tasks often stop together. Storing each stop first leaves one handler to act on it.
            self.refresh_tasks(&mut drain).await?;
            let changed = slot.value.as_ref() != Some(&drain);
            if changed {
                self.save(&mut slot, &drain).await?;
            }
            let looked = drain.last_look.is_some()
                && !matches!(drain.hold, Some(Hold::CannotSee { .. } | Hold::StillOpen));
            if drain.awaits_live_task() || (looked && !changed) {
                return Ok(());
            }
            self.look_at(slot, true).await
        })
        .await
    }

    /// A timer that an earlier pass set has run out.
    #[instrument(skip_all, fields(%instance))]
    pub async fn look_again(&self, instance: &InstanceId) -> Result<()> {
        until_no_conflict(async || self.look_at(self.load(&instance.0).await?, false).await).await
    }

    async fn look_at(&self, slot: Slot<Drain>, refreshed: bool) -> Result<()> {
        let Some(drain) = slot.value.as_ref().filter(|drain| !drain.is_released()) else { return Ok(()) };
        let Some(group) = self.group_without_members(&drain.group).await? else { return Ok(()) };
        let mut pass = self.pass(&group, slot);
        pass.refreshed = refreshed;
        pass.run().await
    }

    #[instrument(skip_all, fields(%instance))]
    pub async fn spot_notice(&self, instance: &InstanceId) -> Result<()> {
        let Some((group, _)) = self.membership(instance).await? else { return Ok(()) };
        let Some(group) = self.group_without_members(&group).await? else { return Ok(()) };
        if !matches!(group.policy().mode, Some(Mode::Roll | Mode::Drain)) {
            return Ok(());
        }
        self.want_drained(&group, instance, |drain| {
            drain.spot_notice = drain.spot_notice.or(Some(self.now()))
        })
        .await
    }

    /// A rollout takes an instance out of service.
    #[instrument(skip_all, fields(%instance))]
    pub(crate) async fn claim(
        &self,
        group: &Group,
        instance: &InstanceId,
        claim: Claim,
        overrides: &BTreeMap<String, String>,
    ) -> Result<()> {
        self.want_drained(group, instance, |drain| {
            (drain.rollout, drain.overrides) = (Some(claim), overrides.clone())
        })
        .await
    }

    #[instrument(skip_all, fields(%instance))]
    pub(crate) async fn unclaim(&self, group: &Group, instance: &InstanceId) -> Result<()> {
        until_no_conflict(async || {
            let mut pass = self.pass(group, self.load(&instance.0).await?);
            if pass.slot.value.is_none() {
                return Ok(());
            }
            pass.drain.rollout = None;
            pass.run().await
        })
        .await
    }

    async fn want_drained(
        &self,
        group: &Group,
        instance: &InstanceId,
        want: impl Fn(&mut Drain),
    ) -> Result<()> {
        until_no_conflict(async || {
            let mut pass = self.pass(group, self.load(&instance.0).await?);
            pass.revive();
            want(&mut pass.drain);
            pass.policy = group.policy_with(&pass.drain.overrides);
            pass.run().await
        })
        .await
    }

    /// Moves an instance's tasks off it, and keeps it empty until [`Engine::undrain`].
    pub async fn drain_by_hand(&self, instance: &InstanceId) -> Result<Option<Drain>> {
        let group = self.managed_group_of(instance).await?;
        if self
            .locate(std::slice::from_ref(instance), group.policy().cluster.as_deref())
            .await?
            .registrations()
            .is_empty()
        {
            return Err(Error::Refused(format!(
                "{instance} is in no ECS cluster, so it has no tasks to move"
            )));
        }
        self.want_drained(&group, instance, |drain| drain.by_hand = true).await?;
        Ok(self.load(&instance.0).await?.value)
    }

    /// Sets an instance back to ACTIVE, whoever drained it by hand.
    pub async fn undrain(&self, instance: &InstanceId) -> Result<()> {
        let group = self.managed_group_of(instance).await?;
        until_no_conflict(async || {
            let mut pass = self.pass(&group, self.load(&instance.0).await?);
            if pass.drain.rollout.is_some() {
                let name = changeover_core::rollout::quoted(&group.name);
                return Err(Error::Refused(format!(
                    "a rollout is replacing {instance}. To stop it: changeover abort {name}"
                )));
            }
            pass.drain.by_hand = false;
            if pass.drain.is_wanted() {
                return Err(Error::Refused(format!("{instance} is terminating, which cannot be taken back")));
            }
            pass.discover().await?;
            pass.drain.registrations.iter_mut().for_each(|registration| registration.ours = true);
            pass.drain.returned = None;
            pass.run().await
        })
        .await
    }

    /// Stops a draining instance's tasks gracefully. It goes once they have stopped.
    pub async fn release(&self, instance: &InstanceId) -> Result<Option<Drain>> {
        let group = self.managed_group_of(instance).await?;
        until_no_conflict(async || {
            let mut pass = self.pass(&group, self.load(&instance.0).await?);
            if !pass.drain.is_wanted() && !pass.join_hook(None).await? {
                return Err(Error::Refused(format!(
                    "{instance} is not draining. To start: changeover drain {instance}"
                )));
            }
            pass.drain.forced = true;
            pass.run().await
        })
        .await?;
        Ok(self.load(&instance.0).await?.value)
    }

    async fn managed_group_of(&self, instance: &InstanceId) -> Result<Group> {
        let found = self.membership(instance).await?;
        let (name, _) =
            found.ok_or_else(|| Error::Refused(format!("{instance} is in no Auto Scaling group")))?;
        let group = self.group_without_members(&name).await?.ok_or(Error::NoSuchGroup(name))?;
        group.require_managed()?;
        Ok(group)
    }

    /// Makes up for lost events, sends heartbeats and clears away what is over. `phase` is None for an
    /// instance that has left the group, and `rolling` says whether the group has an active rollout.
    #[instrument(skip_all, fields(group = group.name, instance = slot.name))]
    pub(crate) async fn sweep_drain(
        &self,
        group: &Group,
        phase: Option<Phase>,
        rolling: bool,
        slot: Slot<Drain>,
    ) -> Result<()> {
        let mut pass = self.pass(group, slot);
        let now = self.now();
        // The group was read before this record, and may not show yet what the record knows.
        let old = |since| passed(since, seconds(60), now);
        match phase {
            None | Some(Phase::Gone) => {
                return if old(pass.drain.began) { self.forget(&mut pass.slot).await } else { Ok(()) };
            }
            Some(Phase::Warm) => return Ok(()),
            Some(phase @ (Phase::Hooked | Phase::WarmHooked)) => {
                if !pass.join_hook(Some(phase)).await? {
                    return Ok(());
                }
            }
            Some(Phase::Terminating) => {}
            Some(Phase::Launching | Phase::InService | Phase::Standby) => {
                let drain = &mut pass.drain;
                // It has come back from the warm pool, or its notice came to nothing.
                drain.hook.take_if(|hook| old(hook.since));
                drain.spot_notice.take_if(|notice| passed(*notice, DOUBT, now));
                drain.rollout.take_if(|_| !rolling && old(drain.began));
            }
        }
        let unchanged = pass.slot.value.as_ref() == Some(&pass.drain);
        let just_judged = pass.drain.judged.is_some_and(|at| !passed(at, seconds(45), now));
        if pass.drain.is_released() || (unchanged && just_judged && pass.drain.is_wanted()) {
            return Ok(());
        }
        match Box::pin(pass.run()).await {
            Err(Error::Conflict(_)) => self.look_again(&pass.drain.instance).await,
            result => result,
        }
    }

    fn pass<'a>(&'a self, group: &'a Group, slot: Slot<Drain>) -> Pass<'a> {
        let fresh = || Drain::new(&group.name, &slot.name.as_str().into(), self.now());
        let drain = slot.value.clone().unwrap_or_else(fresh);
        Pass {
            engine: self,
            group,
            policy: group.policy_with(&drain.overrides),
            slot,
            drain,
            refreshed: false,
        }
    }
}
