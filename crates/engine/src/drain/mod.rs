//! Draining: the occasions for a look at an instance. Each ends in the same [`pass`].

mod by_hand;
mod capacity;
mod document;
mod follow;
mod look;
mod pass;
mod stuck;

use std::collections::BTreeMap;

use changeover_core::drain::{Claim, Drain};
use changeover_core::fleet::{InstanceId, Phase};
use changeover_core::policy::Mode;
use changeover_core::time::{DOUBT, passed, seconds};
use jiff::{SignedDuration, Timestamp};
use tracing::instrument;

use self::pass::{Occasion, Pass};
use crate::aws::groups::Group;
use crate::store::{Slot, until_no_conflict};
use crate::{Engine, HOOK, Result};

/// A verdict this recent needs no repeating, and a pass this young may still be under way. It is
/// less than the minute after which Lambda retries and the sweeper returns.
const RECENT: SignedDuration = seconds(45);

/// What a sweep saw of an instance in its group.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub at: Timestamp,
    /// None for an instance that has left the group.
    pub phase: Option<Phase>,
    /// The group has an active rollout.
    pub rolling: bool,
}

impl Engine {
    /// A termination hook has fired, if the message is to be believed.
    #[instrument(skip_all, fields(group = group, %instance))]
    pub async fn hook_fired(&self, group: &str, hook: &str, instance: &InstanceId) -> Result<()> {
        // Each message comes through both SNS and EventBridge.
        let heard = |slot: &Slot<Drain>| {
            slot.value.as_ref().is_some_and(|drain| {
                let hook = drain.hook.as_ref().filter(|hook| !hook.released);
                hook.is_some_and(|hook| self.is_recent(drain.judged.max(Some(hook.since))))
            })
        };
        let mut loaded = Some(self.load(&instance.0).await?);
        if loaded.as_ref().is_some_and(heard) {
            return Ok(());
        }
        let Some(group) = self.group_without_members(group).await? else { return Ok(()) };
        let policy = group.policy();
        if policy.mode.is_none() || (hook != HOOK && policy.hook.as_deref() != Some(hook)) {
            tracing::info!(hook, "not changeover's hook");
            return Ok(());
        }
        let mut joined = false;
        until_no_conflict(async || {
            let slot = match loaded.take() {
                Some(slot) => slot,
                None => self.load(&instance.0).await?,
            };
            if !joined && heard(&slot) {
                return Ok(());
            }
            let mut pass = self.pass(&group, slot);
            if !pass.join_hook(None).await? {
                return Ok(());
            }
            // Saving first leaves one of the two messages to read ECS.
            if pass.slot.value.as_ref() != Some(&pass.drain) {
                pass.save().await?;
                joined = true;
            }
            let drain = &pass.drain;
            // A rollout has just looked at the instance that it terminates.
            let watched = drain.rollout.is_some() && self.is_recent(drain.judged) && drain.awaits_live_task();
            if watched && drain.heartbeat_due().is_none() { Ok(()) } else { pass.run().await }
        })
        .await
    }

    /// A timer that an earlier pass set has run out.
    #[instrument(skip_all, fields(%instance))]
    pub async fn look_again(&self, instance: &InstanceId) -> Result<()> {
        until_no_conflict(async || self.look_at(self.load(&instance.0).await?, Occasion::Timer).await).await
    }

    async fn look_at(&self, slot: Slot<Drain>, occasion: Occasion) -> Result<()> {
        let Some(drain) = slot.value.as_ref().filter(|drain| !drain.is_released()) else { return Ok(()) };
        let Some(group) = self.group_without_members(&drain.group).await? else { return Ok(()) };
        Pass { occasion, ..self.pass(&group, slot) }.run().await
    }

    fn is_recent(&self, moment: Option<Timestamp>) -> bool {
        moment.is_some_and(|at| !passed(at, RECENT, self.now()))
    }

    #[instrument(skip_all, fields(%instance))]
    pub async fn spot_notice(&self, instance: &InstanceId) -> Result<()> {
        let member = self.membership(instance).await?.filter(|(_, phase)| *phase != Phase::Gone);
        let Some((group, _)) = member else { return Ok(()) };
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

    /// Makes up for lost events, sends heartbeats and clears away what is over.
    #[instrument(skip_all, fields(group = group.name, %instance))]
    pub(crate) async fn sweep_drain(&self, group: &Group, instance: &str, seen: Seen) -> Result<()> {
        // Read afresh: the sweep may have taken a while to get here.
        let mut pass = self.pass(group, self.load(instance).await?);
        // The group was read before this record, and may not show yet what the record knows.
        let old = |since| passed(since, seconds(60), seen.at);
        match seen.phase {
            None | Some(Phase::Gone) => {
                return if old(pass.drain.began) { self.forget(&mut pass.slot).await } else { Ok(()) };
            }
            Some(Phase::Warm) => return Ok(()),
            Some(phase @ (Phase::Hooked | Phase::WarmHooked)) => {
                if pass.policy.mode.is_none() || !pass.join_hook(Some(phase)).await? {
                    return Ok(());
                }
            }
            Some(Phase::Terminating) => {}
            Some(Phase::Launching | Phase::InService | Phase::Standby) => {
                let drain = &mut pass.drain;
                // It has come back from the warm pool, or its notice came to nothing.
                drain.hook.take_if(|hook| old(hook.since));
                drain.spot_notice.take_if(|notice| passed(*notice, DOUBT, seen.at));
                drain.rollout.take_if(|_| !seen.rolling && old(drain.began));
            }
        }
        let drain = &pass.drain;
        let tended =
            pass.slot.value.as_ref() == Some(drain) && self.is_recent(drain.judged.or(Some(drain.began)));
        let needless = if drain.is_wanted() { tended } else { pass.slot.value.is_none() };
        if needless { Ok(()) } else { pass.run().await }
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
            occasion: Occasion::Routine,
        }
    }
}
