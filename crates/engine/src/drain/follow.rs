//! Following a drain through ECS's events. Most of them cost one read and need no pass.

use changeover_core::cluster::Stage;
use changeover_core::drain::{Drain, Hold};
use changeover_core::fleet::InstanceId;
use changeover_core::time::{STALE, passed, seconds};
use jiff::{SignedDuration, Timestamp};
use tracing::instrument;

use super::look::Reading;
use super::pass::Occasion;
use crate::store::{Slot, until_no_conflict};
use crate::{Engine, Result};

/// An event this soon after a change is taken to be about that change.
const ECHO: SignedDuration = seconds(2);

fn shows_an_end(readings: &[Reading]) -> bool {
    let mut tasks = readings.iter().flat_map(|reading| &reading.described);
    tasks.any(|task| matches!(task.stage, Stage::Deprovisioning | Stage::Stopped))
}

fn under_way(slot: &Slot<Drain>) -> Option<&Drain> {
    slot.value.as_ref().filter(|drain| drain.is_wanted() && !drain.is_released())
}

impl Engine {
    /// ECS says that something changed on a draining instance.
    #[instrument(skip_all, fields(%instance))]
    pub async fn host_changed(&self, instance: &InstanceId) -> Result<()> {
        let heard = self.now();
        let mut slot = self.load::<Drain>(&instance.0).await?;
        let first_pass = |drain: &Drain| drain.judged.is_none() && self.is_recent(Some(drain.began));
        if under_way(&slot).is_some_and(first_pass) {
            // That pass caused this event, and a second beside it would read everything twice.
            self.sleep(ECHO).await;
            slot = self.load(&instance.0).await?;
        }
        let Some(drain) = under_way(&slot).filter(|drain| !first_pass(drain)).cloned() else { return Ok(()) };
        let Err(error) = Box::pin(self.read_news(slot, &drain, heard)).await else { return Ok(()) };
        // Lambda's own retry would come a minute later.
        tracing::warn!(%error, "will look again");
        self.look_later(instance, self.after_error()).await
    }

    async fn read_news(&self, mut slot: Slot<Drain>, drain: &Drain, heard: Timestamp) -> Result<()> {
        let instance = &drain.instance;
        if drain.tasks.is_empty() {
            let blind =
                drain.judged.is_none() || matches!(drain.hold, Some(Hold::Unlisted | Hold::StillOpen));
            return if blind { self.look_again(instance).await } else { Ok(()) };
        }
        let echoes = |change: Option<Timestamp>| change.is_some_and(|at| !passed(at, ECHO, heard));
        let just_closed = drain.registrations.iter().any(|registration| echoes(registration.closed));
        if drain.tasks.len() > 2 {
            // Tasks often stop together, each with its own event. Spread out, one read serves them all.
            self.sleep(SignedDuration::from_millis(fastrand::i64(0..1000))).await;
            slot = self.load(&instance.0).await?;
            if under_way(&slot).is_none_or(|drain| drain.last_stop > Some(heard)) {
                return Ok(());
            }
        }
        let mut readings = self.read_tasks(drain).await?;
        if !shows_an_end(&readings) && !just_closed {
            // A read can be older than the event, and if that was the last task no other will come.
            self.sleep(seconds(1)).await;
            readings = self.read_tasks(drain).await?;
        }
        if shows_an_end(&readings) {
            self.note_stops(slot, &readings).await?;
            // The end that it shows may be the one that an earlier event told of.
            let behind = drain.recheck.is_some_and(|at| !passed(at, ECHO, heard));
            if behind { self.look_later(instance, heard + STALE).await } else { Ok(()) }
        } else if just_closed || echoes(drain.last_stop) {
            Ok(())
        } else {
            self.look_later(instance, heard + STALE).await
        }
    }

    /// Storing each stop first leaves one handler to act on it.
    async fn note_stops(&self, slot: Slot<Drain>, readings: &[Reading]) -> Result<()> {
        let (name, mut loaded, mut stored) = (slot.name.clone(), Some(slot), false);
        let live = |drain: &Drain| drain.tasks.values().filter(|known| known.is_live()).count();
        until_no_conflict(async || {
            let mut slot = match loaded.take() {
                Some(slot) => slot,
                None => self.load(&name).await?,
            };
            let Some(before) = under_way(&slot) else { return Ok(()) };
            let mut drain = before.clone();
            readings.iter().for_each(|reading| reading.clone().enter(&mut drain, self.now()));
            if drain.tasks.len() < before.tasks.len() || live(&drain) < live(before) {
                self.save(&mut slot, &drain).await?;
                stored = true;
            }
            if !stored || drain.awaits_live_task() {
                return Ok(());
            }
            self.look_at(slot, Occasion::TaskStopped).await
        })
        .await
    }

    async fn look_later(&self, instance: &InstanceId, at: Timestamp) -> Result<()> {
        until_no_conflict(async || {
            let mut slot = self.load::<Drain>(&instance.0).await?;
            let Some(mut drain) = under_way(&slot).cloned() else { return Ok(()) };
            if drain.recheck >= Some(at) {
                return Ok(());
            }
            drain.recheck = Some(at);
            let timer = drain.set_timer(None, self.now());
            self.save(&mut slot, &drain).await?;
            match timer {
                Some(due) => self.start_timer(instance, due).await,
                None => Ok(()),
            }
        })
        .await
    }
}
