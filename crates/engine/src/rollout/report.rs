//! Telling people and programs that a rollout has started, needs them, or has ended.

use changeover_core::policy::show_duration;
use changeover_core::rollout::{Outcome, Rollout, Urgency, Waiting};
use changeover_core::time::passed;
use serde_json::{Value, json};

use super::{Intent, Past, Token};
use crate::announce::Announcement;
use crate::store::until_no_conflict;
use crate::{Engine, Result};

impl Engine {
    fn detail(&self, rollout: &Rollout) -> Value {
        json!({
            "group": rollout.group,
            "rollout": rollout.id,
            "execution": self.execution_arn(rollout),
            "status": rollout.status,
            "outcome": rollout.outcome(),
        })
    }

    pub(super) async fn report_progress(&self, before: &Rollout, rollout: &Rollout) -> Result<()> {
        let (group, id, now) = (&rollout.group, &rollout.id, self.now());
        if before.underway.is_none() && rollout.underway.is_some() {
            let event = Some(("Rollout Started", self.detail(rollout)));
            self.announce(group, &format!("{id} started"), Announcement { alert: None, event }).await?;
        }
        if let Some((since, error)) =
            rollout.refused.as_ref().filter(|(since, _)| passed(*since, rollout.alert_after, now))
            && rollout.ending().is_some()
        {
            let text = format!(
                "{group}: AWS keeps refusing to take back what the rollout borrowed ({error}). It goes on trying."
            );
            self.alert(group, &format!("{id} refused {since}"), text).await?;
        }
        let Some(Waiting { wait, since }) = &rollout.waiting else { return Ok(()) };
        let lasted = match wait.urgency() {
            Urgency::NeedsAPerson => String::new(),
            Urgency::IfItLasts if passed(*since, rollout.alert_after, now) => {
                format!(" It has been so for {}.", show_duration(now.duration_since(*since)))
            }
            _ => return Ok(()),
        };
        let alert = Some(format!("{group}: {}.{lasted} {}", rollout.status, wait.remedy(group)));
        let event = Some(("Rollout Waiting", self.detail(rollout)));
        // A wait that is interrupted by a failed call is still the same wait.
        let occasion = format!(
            "{id} {} {} {} {}",
            wait.kind(),
            rollout.tried.len(),
            rollout.replaced,
            rollout.orders.len()
        );
        self.announce(group, &occasion, Announcement { alert, event }).await
    }

    pub(super) async fn report_end(&self, rollout: &Rollout) -> Result<()> {
        let (group, id) = (&rollout.group, &rollout.id);
        let mut past = self.load::<Past>(&format!("{group}:{id}")).await?;
        self.save(&mut past, &Past(rollout.clone())).await?;
        let left_some = rollout.skipped > 0;
        let alert =
            (rollout.outcome() != Some(Outcome::Succeeded) || left_some).then(|| rollout.status.clone());
        let event = Some(("Rollout Ended", self.detail(rollout)));
        self.announce(group, &format!("{id} ended"), Announcement { alert, event }).await?;
        until_no_conflict(async || self.forget(&mut self.load::<Intent>(group).await?).await).await?;
        until_no_conflict(async || self.forget(&mut self.load::<Token>(group).await?).await).await
    }
}
