//! Leaving every group as it was found, before the stack's functions are deleted.

use changeover_core::fleet::Phase;
use changeover_core::policy::Mode;
use changeover_core::rollout::{Rollout, Verb, Wait};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::resource::Verdict;
use crate::aws::groups::Group;
use crate::rollout::Intent;
use crate::store::Record;
use crate::{Engine, Error, HOOK, Result, Unless, each};

/// While this exists, no hook is installed and no rollout starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removal {
    since: Timestamp,
}

impl Record for Removal {
    const KIND: &'static str = "removal";
}

const NAME: &str = "stack";

impl Engine {
    pub async fn is_being_removed(&self) -> Result<bool> {
        Ok(self.load::<Removal>(NAME).await?.value.is_some())
    }

    pub(super) async fn stay(&self) -> Result<Verdict> {
        self.forget(&mut self.load::<Removal>(NAME).await?).await?;
        Ok(Verdict::Success("changeover is deployed.".into()))
    }

    /// One pass. `settled` says that whatever was under way when the removal began shows by now.
    pub(super) async fn wind_down(&self, settled: bool) -> Result<Verdict> {
        let mut slot = self.load::<Removal>(NAME).await?;
        if slot.value.is_none() {
            self.save(&mut slot, &Removal { since: self.now() }).await?;
        }
        let rollouts = self.load_all::<Rollout>("").await?.into_iter().filter_map(|slot| slot.value);
        let active: Vec<Rollout> = rollouts.filter(Rollout::is_active).collect();
        each(active.iter().map(|rollout| self.abort_for_removal(rollout))).await?;

        let mut groups = self.groups().await?;
        // A rollout gives back by terminating instances, and those need the hook.
        groups.retain(|group| active.iter().all(|rollout| rollout.group != group.name));
        let held = each(groups.iter().map(|group| self.let_go_of(group))).await?;

        for rollout in &active {
            if let Some(wait @ Wait::Untagged { .. }) = rollout.waiting.as_ref().map(|it| &it.wait) {
                let (group, remedy) = (&rollout.group, wait.remedy(&rollout.group));
                return Ok(Verdict::Failure(format!(
                    "{group}: {wait}. {remedy}\nThen delete the stack again."
                )));
            }
        }
        let rolling = active.iter().map(|rollout| format!("{}: {}.", rollout.group, rollout.status));
        let left: Vec<String> = rolling.chain(held.into_iter().flatten()).collect();
        Ok(if left.is_empty() && settled {
            Verdict::Success("No rollout is running, and the hooks are removed.".into())
        } else {
            Verdict::NotYet(format!("Delete the stack again when this is over. {}", left.join(" ")))
        })
    }

    async fn abort_for_removal(&self, rollout: &Rollout) -> Result<()> {
        let intent = self.load::<Intent>(&rollout.group).await?.value.filter(|it| it.rollout == rollout.id);
        let asked = intent.is_some_and(|intent| intent.orders.iter().any(|order| order.verb == Verb::Abort));
        if asked || rollout.ending().is_some() {
            return Ok(());
        }
        let ordered = self.order(&rollout.group, Verb::Abort, "the deletion of changeover's stack").await;
        // It has ended meanwhile.
        ordered.unless(|error| matches!(error, Error::Refused(_) | Error::NoSuchGroup(_))).map(drop)
    }

    /// Removes the hook, or says why not yet.
    async fn let_go_of(&self, group: &Group) -> Result<Option<String>> {
        let policy = group.policy();
        if policy.mode.is_none() || group.is_set() {
            return Ok(None);
        }
        let hooks = self.hooks(&group.name).await?;
        let ours = hooks.iter().any(|hook| {
            hook.lifecycle_hook_name() == Some(HOOK)
                && hook.notification_target_arn() == Some(&self.stack.hook_topic)
        });
        let draining = if ours {
            !self.remove_hook_when_idle(group).await?
        } else {
            let through_owners_hook = policy.hook.is_some() && policy.mode != Some(Mode::Off);
            through_owners_hook && group.members.iter().any(|member| member.phase == Phase::Hooked)
        };
        Ok(draining.then(|| format!("{}: an instance is still draining.", group.name)))
    }
}
