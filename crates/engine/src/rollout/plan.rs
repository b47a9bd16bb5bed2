//! The state machine's Plan task: observe, decide, record.

use changeover_core::rollout::{
    Action, Census, Ending, Heading, Outcome, Request, Rest, Rollout, Step, Wait,
};
use changeover_core::time::{STALE, seconds};
use tracing::{Span, field, instrument};

use super::{Baton, Execution, Look, Observation, Turn};
use crate::aws::sets::is_set;
use crate::store::{Slot, until_no_conflict};
use crate::{Engine, Error, Result};

/// An execution fails at 25,000 history events. A turn makes 14 at most, which leaves room for retries.
const MOST_TURNS: u32 = 1_200;

fn state_for(heading: Heading) -> &'static str {
    match heading {
        Heading::Surge => "Surge",
        Heading::Drain => "Drain",
        Heading::Terminate => "Terminate",
        Heading::Restore => "Restore",
        Heading::Stop => "Stop",
        Heading::Retype => "Retype",
        Heading::Start => "Start",
    }
}

impl Baton {
    fn to(self, step: &str, status: impl Into<String>) -> Baton {
        Baton { step: step.into(), status: status.into(), ..self }
    }

    fn resting(self, rest: Rest, status: impl Into<String>) -> Baton {
        let (step, span) = match rest {
            Rest::Poll(span) if is_set(&self.group) => ("Settle", span),
            Rest::Poll(span) => ("Replace", span),
            Rest::Bake(span) => ("Bake", span),
            Rest::UntilWoken(span) => ("Wait", span),
        };
        Baton { seconds: span.as_secs_f64().ceil().max(1.0) as u64, ..self.to(step, status) }
    }

    fn ended(self, rollout: &Rollout) -> Baton {
        let step = match rollout.outcome() {
            Some(Outcome::Succeeded) => "Succeeded",
            Some(Outcome::Aborted) => "Aborted",
            Some(Outcome::RolledBack) => "RolledBack",
            Some(Outcome::Failed) | None => "Failed",
        };
        self.to(step, &rollout.status)
    }
}

impl Engine {
    #[instrument(skip_all, fields(group = baton.group, rollout = field::Empty))]
    pub async fn plan(&self, baton: Baton, execution: &Execution) -> Result<Baton> {
        until_no_conflict(async || {
            let baton = Baton { turns: baton.turns + 1, seconds: 0, stamp: None, ..baton.clone() };
            let mut slot = self.load::<Rollout>(&baton.group).await?;
            let rollout = match slot.value.clone() {
                Some(own) if own.execution == execution.name => own,
                _ => match self.adopt(&baton, execution, &mut slot).await? {
                    Ok(fresh) => fresh,
                    Err(baton) => return Ok(baton),
                },
            };
            Span::current().record("rollout", &rollout.id);
            let baton = Baton { rollout: Some(rollout.id.clone()), ..baton };
            if !rollout.is_active() {
                return Ok(baton.ended(&rollout));
            }
            if baton.turns > MOST_TURNS {
                self.hand_over(&mut slot, rollout).await?;
                return Ok(
                    baton.to("HandedOver", "a fresh execution carries on, to stay within the history limit")
                );
            }
            Box::pin(self.take_turn(baton, slot, rollout)).await
        })
        .await
    }

    /// For an execution that does not hold the lock. One that a person started or redrove takes it if
    /// it is free. Any other gets the baton with which it ends.
    async fn adopt(
        &self,
        baton: &Baton,
        execution: &Execution,
        slot: &mut Slot<Rollout>,
    ) -> Result<Result<Rollout, Baton>> {
        let (name, redriven) = (&baton.group, execution.redrive_count > 0);
        let leave = |step: &str, status: String| Ok(Err(baton.clone().to(step, status)));
        match slot.value.as_ref().filter(|rollout| rollout.is_active()) {
            Some(other) if redriven && other.ending().is_some() => {
                return Ok(Err(baton
                    .clone()
                    .resting(Rest::Poll(seconds(10)), "waiting for the stopped rollout to give back")));
            }
            Some(other) => return leave("Idle", format!("execution {} is rolling {name}", other.execution)),
            None if baton.rollout.is_some() && !redriven => {
                return leave("Idle", "its rollout has ended".into());
            }
            None => {}
        }
        let allowed = async {
            self.existing_group(name).await?.require_managed()?;
            self.refuse_while_being_removed().await
        };
        match allowed.await {
            Err(error @ (Error::NoSuchGroup(_) | Error::Refused(_))) => {
                return leave("Refused", error.to_string());
            }
            other => other?,
        }
        let earlier = slot.value.as_ref().filter(|_| redriven).map(|last| last.request.clone());
        let request = Request { by: "the Step Functions console".into(), ..earlier.unwrap_or_default() };
        let fresh = self.new_rollout(name, request, slot.value.as_ref(), None);
        let fresh = Rollout { execution: execution.name.clone(), ..fresh };
        self.save(slot, &fresh).await?;
        Ok(Ok(fresh))
    }

    async fn take_turn(
        &self,
        mut baton: Baton,
        mut slot: Slot<Rollout>,
        mut rollout: Rollout,
    ) -> Result<Baton> {
        baton.stamp = self.stamp(&rollout.group).await?;
        let (_, intent) = self.intent_for(&rollout).await?;
        rollout.obey(&intent.orders, self.now());
        if let Some(ledger) = &mut rollout.ledger {
            intent.resizes.iter().for_each(|call| ledger.hear(call));
        }
        let before = rollout.clone();
        let step = match Box::pin(self.think(&mut rollout)).await {
            Ok(step) => step,
            Err(conflict @ Error::Conflict(_)) => return Err(conflict),
            Err(error) => {
                rollout = before.clone();
                self.hold_blind(&mut rollout, &error)
            }
        };
        if rollout.status != before.status {
            tracing::info!("{}", rollout.status);
        }
        if !rollout.is_active() {
            // The lock is kept until the news is out, so that it is sent even if this function dies now.
            self.save(&mut slot, &Rollout { course: rollout.course.clone(), ..before.clone() }).await?;
            self.report_end(&rollout).await?;
        }
        self.save(&mut slot, &rollout).await?;
        if let Err(error) = self.report_progress(&before, &rollout).await {
            tracing::warn!(%error, "could not announce the rollout's progress");
        }
        Ok(match step {
            Step::Act { heading, .. } => baton.to(state_for(heading), rollout.status),
            Step::Wait(_, rest) => baton.resting(rest, rollout.status),
            Step::Inspect(_) | Step::Finish(_) => baton.ended(&rollout),
        })
    }

    /// Decides the next step, and commits it to `rollout`.
    async fn think(&self, rollout: &mut Rollout) -> Result<Step> {
        let Some(group) = self.group(&rollout.group).await?.filter(|group| !group.deleting) else {
            return Ok(self.end_at_once(rollout, Outcome::Aborted, "the group was deleted".into()));
        };
        // Before observing, so that a rollout which cannot see can still be stopped.
        rollout.heed(&group.policy());
        if let Some(ending) = rollout.ending().filter(|_| rollout.ledger.is_none()).cloned() {
            return Ok(self.end_at_once(rollout, ending.outcome, ending.reason));
        }
        if rollout.ledger.is_none()
            && let Some(blocker) = self.past_limit(&group).await?
        {
            return Ok(self.end_at_once(rollout, Outcome::Failed, blocker.refusal()));
        }
        let mut observation = self.observe(&group, rollout, Look::Thorough).await?;
        let step = self.next_step(rollout, &mut observation).await?;
        self.take_cluster_turn(rollout, &step, &mut observation).await?;
        let (Observation { fleet, policy, .. }, now) = (observation, self.now());
        rollout.status = Census::take(&fleet, rollout, &policy, now).sentence(&step);
        rollout.alert_after = policy.alert_after;
        rollout.commit(&step, &fleet, now);
        Ok(step)
    }

    fn end_at_once(&self, rollout: &mut Rollout, outcome: Outcome, reason: String) -> Step {
        let ending = Ending { outcome, reason };
        rollout.status =
            format!("{}: the rollout ended because {}.", rollout.group, ending.reason.trim_end_matches('.'));
        rollout.finish(ending.clone(), self.now());
        Step::Finish(ending)
    }

    /// An error is never read as anything. The rollout holds, and says why.
    fn hold_blind(&self, rollout: &mut Rollout, error: &Error) -> Step {
        let (wait, now) = (Wait::CannotSee { error: error.to_string() }, self.now());
        rollout.status = wait.to_string();
        rollout.wait(wait.clone(), now);
        let lasted = rollout.waiting.as_ref().map_or(seconds(0), |waiting| now.duration_since(waiting.since));
        Step::Wait(wait, Rest::UntilWoken((lasted / 4).clamp(seconds(3), seconds(300))))
    }

    /// Two groups must not both count on the same room. The loser of this race plans again.
    async fn take_cluster_turn(
        &self,
        rollout: &Rollout,
        step: &Step,
        observation: &mut Observation,
    ) -> Result<()> {
        let drains = matches!(step, Step::Act { actions, .. } if matches!(actions[..], [Action::Drain(..)]));
        match &mut observation.turn {
            Some(slot) if drains => {
                self.save(slot, &Turn { group: rollout.group.clone(), until: self.now() + STALE }).await
            }
            _ => Ok(()),
        }
    }
}
