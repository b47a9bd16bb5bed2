//! What an operator can ask for. Each control only records intent, and the rollout does the rest.

use changeover_core::rollout::{Course, Order, Outcome, Request, Resize, Rollout, Scope, Verb, Wait, quoted};
use changeover_core::watch::Watch;

use super::Intent;
use crate::aws::groups::Group;
use crate::store::{Slot, until_no_conflict};
use crate::{Engine, Error, Result};

impl Engine {
    pub async fn roll(&self, name: &str, request: Request) -> Result<Rollout> {
        let (slot, rollout) = self.prepare_rollout(&self.existing_group(name).await?, request).await?;
        self.start_rollout(slot, &rollout).await?;
        Ok(rollout)
    }

    /// Checks a request, and makes the record that would take the lock.
    pub(super) async fn prepare_rollout(
        &self,
        group: &Group,
        request: Request,
    ) -> Result<(Slot<Rollout>, Rollout)> {
        let name = &group.name;
        group.require_managed()?;
        if let Some(problems) = group.policy_with(&request.overrides).objection("\n") {
            return Err(Error::Refused(problems));
        }
        if let Scope::Instances(ids) = &request.scope
            && let Some(stranger) = ids.iter().find(|id| group.members.iter().all(|member| member.id != **id))
        {
            return Err(Error::Refused(format!("{stranger} is not in group {name}")));
        }
        let slot = self.unlocked(name).await?;
        let seen = self.load::<Watch>(name).await?.value.map(|watch| watch.seen);
        let rollout = self.new_rollout(name, request, slot.value.as_ref(), seen);
        Ok((slot, rollout))
    }

    /// Starts again what the last rollout did not finish, with the same settings.
    pub async fn retry(&self, name: &str, by: &str) -> Result<Rollout> {
        let group = self.existing_group(name).await?;
        let unfinished =
            self.unlocked(name).await?.value.filter(|last| last.outcome() != Some(Outcome::Succeeded));
        let Some(last) = unfinished else {
            let typed = quoted(name);
            return Err(Error::Refused(format!(
                "{name} has no unfinished rollout. To start one: changeover roll {typed}"
            )));
        };
        let mut request = Request { by: by.to_owned(), ..last.request };
        if let Scope::Instances(ids) = &mut request.scope {
            ids.retain(|id| group.members.iter().any(|member| member.id == *id));
        }
        self.roll(name, request).await
    }

    /// Turns the active rollout back, or undoes the last one.
    pub async fn rollback(&self, name: &str, by: &str) -> Result<Rollout> {
        let group = self.existing_group(name).await?;
        group.require_managed()?;
        let slot = self.load::<Rollout>(name).await?;
        let refuse = |why: &str| Err(Error::Refused(format!("{name} cannot be rolled back: {why}")));
        let Some(last) = slot.value.clone() else { return refuse("it has had no rollout") };
        if last.outcome() == Some(Outcome::RolledBack) {
            return refuse("its last rollout is rolled back already");
        }
        if last.tried.contains(&self.target(&group).await?)
            && let Some(why) = self.no_way_back(last.previous.as_ref()).await?
        {
            return refuse(&why);
        }
        if last.is_active() {
            return self.order(name, Verb::Rollback, by).await;
        }
        let request =
            Request { by: by.to_owned(), overrides: last.request.overrides, scope: Scope::Outdated };
        let mut rollout = self.new_rollout(name, request, None, last.previous);
        rollout.tried = last.tried;
        rollout.turn_back(format!("{by} asked for a rollback"));
        self.start_rollout(slot, &rollout).await?;
        Ok(rollout)
    }

    /// Gives an order to the active rollout, and returns that as it was before.
    pub async fn order(&self, name: &str, verb: Verb, by: &str) -> Result<Rollout> {
        let Some(rollout) = self.load::<Rollout>(name).await?.value.filter(Rollout::is_active) else {
            self.existing_group(name).await?;
            return Err(Error::Refused(format!("{name} has no rollout in progress")));
        };
        until_no_conflict(async || {
            let (mut slot, mut intent) = self.intent_for(&rollout).await?;
            let mut expected = rollout.clone();
            expected.obey(&intent.orders, self.now());
            refusal(&expected, verb)
                .map_or(Ok(()), |why| Err(Error::Refused(format!("{name} {why}: {}", rollout.status))))?;
            intent.orders.push(Order {
                verb,
                by: by.to_owned(),
                at: self.now(),
                answers: rollout.progress.asked,
            });
            self.save(&mut slot, &intent).await
        })
        .await?;
        self.wake(name).await?;
        Ok(rollout)
    }

    /// The trail reports a call that set the group's sizes. Returns whether a rollout must hear of it.
    pub async fn group_resized(&self, name: &str, call: Resize) -> Result<bool> {
        let active = self.load::<Rollout>(name).await?.value.filter(Rollout::is_active);
        let foreign =
            |it: &Rollout| it.ledger.as_ref().is_some_and(|ledger| ledger.is_foreign(&call, self.now()));
        let Some(rollout) = active.filter(foreign) else { return Ok(false) };
        until_no_conflict(async || {
            let (mut slot, mut intent) = self.intent_for(&rollout).await?;
            intent.resizes.drain(..intent.resizes.len().saturating_sub(20));
            intent.resizes.push(call);
            self.save(&mut slot, &intent).await
        })
        .await?;
        self.wake(name).await.map(|()| true)
    }

    pub(super) async fn intent_for(&self, rollout: &Rollout) -> Result<(Slot<Intent>, Intent)> {
        let slot = self.load::<Intent>(&rollout.group).await?;
        let own = slot.value.clone().filter(|intent| intent.rollout == rollout.id);
        Ok((slot, own.unwrap_or(Intent { rollout: rollout.id.clone(), ..Intent::default() })))
    }

    async fn unlocked(&self, name: &str) -> Result<Slot<Rollout>> {
        let slot = self.load::<Rollout>(name).await?;
        match slot.value.as_ref().filter(|rollout| rollout.is_active()) {
            Some(active) => {
                Err(Error::Refused(format!("{name} has a rollout in progress: {}", active.status)))
            }
            None => Ok(slot),
        }
    }
}

/// Why an order would do nothing.
fn refusal(rollout: &Rollout, verb: Verb) -> Option<&'static str> {
    let awaits_approval = rollout.waiting.as_ref().is_some_and(|waiting| waiting.wait == Wait::Approval);
    match verb {
        Verb::Approve if !awaits_approval => Some("is not waiting for approval"),
        Verb::Resume if !rollout.paused && !matches!(rollout.course, Course::Stalled { .. }) => {
            Some("is not paused")
        }
        Verb::Pause if rollout.ending().is_some() => Some("is already ending"),
        _ => None,
    }
}
