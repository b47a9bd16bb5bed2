//! Following a drain through ECS's events. Most of them cost one read and need no pass.

use changeover_core::drain::{Drain, Hold, Occasion};
use changeover_core::time::{STALE, passed, seconds};
use changeover_core::{InstanceId, Stage};
use jiff::{SignedDuration, Timestamp};
use tracing::instrument;

use super::read::{Reading, remembered_tasks};
use super::run::{after_error, start_timer};
use super::{carry_on, is_recent, timer_fired};
use crate::store::{Stored, until_no_conflict};
use crate::{Engine, Result};

/// An event this soon after a change is taken to be about that change.
const EVENT_DELAY: SignedDuration = seconds(2);

fn shows_a_stop(readings: &[Reading]) -> bool {
    let mut tasks = readings.iter().flat_map(|reading| &reading.described);
    tasks.any(|task| matches!(task.stage, Stage::Deprovisioning | Stage::Stopped))
}

fn under_way(stored: &Stored<Drain>) -> Option<&Drain> {
    stored.value.as_ref().filter(|drain| drain.is_under_way())
}

/// ECS says that something changed on a draining instance.
#[instrument(skip_all, fields(%instance))]
pub async fn host_changed(engine: &Engine, instance: &InstanceId) -> Result<()> {
    let heard = engine.now();
    let mut stored = engine.store.load::<Drain>(&instance.0).await?;
    let in_first_pass = |drain: &Drain| drain.decided.is_none() && is_recent(engine, Some(drain.began));
    if under_way(&stored).is_some_and(in_first_pass) {
        // That pass caused this event, and a second beside it would read everything twice.
        engine.aws.sleep(EVENT_DELAY).await;
        stored = engine.store.load(&instance.0).await?;
    }
    let Some(drain) = under_way(&stored).filter(|drain| !in_first_pass(drain)).cloned() else {
        return Ok(());
    };
    let Err(error) = Box::pin(read_change(engine, stored, &drain, heard)).await else { return Ok(()) };
    // Lambda's own retry would come a minute later.
    tracing::warn!(%error, "will try again");
    recheck_at(engine, instance, after_error(engine)).await
}

async fn read_change(
    engine: &Engine,
    mut stored: Stored<Drain>,
    drain: &Drain,
    heard: Timestamp,
) -> Result<()> {
    let (aws, instance) = (&engine.aws, &drain.instance);
    if drain.tasks.is_empty() {
        let unsure =
            drain.decided.is_none() || matches!(drain.hold, Some(Hold::Unlisted | Hold::NotDraining));
        return if unsure { timer_fired(engine, instance).await } else { Ok(()) };
    }
    let is_about = |change: Option<Timestamp>| change.is_some_and(|at| !passed(at, EVENT_DELAY, heard));
    let just_drained = drain.registrations.iter().any(|registration| is_about(registration.draining_since));
    if drain.tasks.len() > 2 {
        // Tasks often stop together, each with its own event. Spread out, one read serves them all.
        aws.sleep(SignedDuration::from_millis(fastrand::i64(0..1000))).await;
        stored = engine.store.load(&instance.0).await?;
        if under_way(&stored).is_none_or(|drain| drain.last_stop > Some(heard)) {
            return Ok(());
        }
    }
    let mut readings = remembered_tasks(aws, drain).await?;
    if !shows_a_stop(&readings) && !just_drained {
        // A read can be older than the event, and if that was the last task no other will come.
        aws.sleep(seconds(1)).await;
        readings = remembered_tasks(aws, drain).await?;
    }
    let unexplained = if shows_a_stop(&readings) {
        note_stops(engine, stored, &readings).await?;
        // The stop that it shows may be the one that an earlier event told of.
        is_about(drain.recheck)
    } else {
        !just_drained && !is_about(drain.last_stop)
    };
    if unexplained { recheck_at(engine, instance, heard + STALE).await } else { Ok(()) }
}

/// Storing each stop first leaves one handler to act on it.
async fn note_stops(engine: &Engine, stored: Stored<Drain>, readings: &[Reading]) -> Result<()> {
    let (name, mut loaded, mut saved) = (stored.name.clone(), Some(stored), false);
    let live = |drain: &Drain| drain.tasks.values().filter(|record| record.is_live()).count();
    until_no_conflict(async || {
        let mut stored = match loaded.take() {
            Some(stored) => stored,
            None => engine.store.load(&name).await?,
        };
        let Some(before) = under_way(&stored) else { return Ok(()) };
        let mut drain = before.clone();
        readings.iter().for_each(|reading| reading.add_to(&mut drain, &engine.aws));
        if drain.tasks.len() < before.tasks.len() || live(&drain) < live(before) {
            engine.store.save(&mut stored, &drain).await?;
            saved = true;
        }
        if saved && !drain.awaits_live_task() {
            carry_on(engine, stored, Occasion::TaskStopped).await
        } else {
            Ok(())
        }
    })
    .await
}

async fn recheck_at(engine: &Engine, instance: &InstanceId, at: Timestamp) -> Result<()> {
    until_no_conflict(async || {
        let mut stored = engine.store.load::<Drain>(&instance.0).await?;
        let Some(mut drain) = under_way(&stored).filter(|it| it.recheck < Some(at)).cloned() else {
            return Ok(());
        };
        drain.recheck = Some(at);
        let timer = drain.set_timer(None, engine.now());
        engine.store.save(&mut stored, &drain).await?;
        start_timer(engine, instance, timer).await
    })
    .await
}
