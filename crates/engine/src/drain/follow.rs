//! Following a drain through ECS's events. Most of them need no pass.

use changeover_core::drain::{AfterEvent, Drain, DrainedHost, Occasion};
use changeover_core::time::seconds;
use changeover_core::{InstanceId, Stage, Stop, Task, TaskDetails};
use jiff::{SignedDuration, Timestamp};
use tracing::instrument;

use super::read::{Reading, remembered_tasks};
use super::run::start_timer;
use super::{carry_on, is_recent, timer_fired};
use crate::store::{Stored, until_no_conflict};
use crate::{Engine, Result};

/// A task that ECS has announced as STOPPED. That is final, so the event is as good as any read.
#[derive(Clone, Debug, PartialEq)]
pub struct EndedTask {
    pub arn: String,
    /// Its container instance's ARN.
    pub host: String,
    pub told_to_stop: Option<Timestamp>,
}

impl EndedTask {
    fn reading(&self) -> Reading {
        let task =
            Task { arn: self.arn.clone(), host: self.host.clone(), stage: Stage::Stopped, ..Task::default() };
        let stop = self.told_to_stop.map(|at| Stop { at, ..Stop::default() });
        Reading {
            host: self.host.clone(),
            asked: Vec::new(),
            described: vec![TaskDetails { task, stop, ..TaskDetails::default() }],
        }
    }
}

fn under_way(stored: &Stored<Drain>) -> Option<&Drain> {
    stored.value.as_ref().filter(|drain| drain.is_under_way())
}

/// ECS says that something changed on a draining instance.
#[instrument(skip_all, fields(%instance))]
pub async fn host_changed(
    engine: &Engine,
    instance: &InstanceId,
    version: Option<i64>,
    is_connected: bool,
) -> Result<()> {
    let heard = engine.now();
    let mut stored = engine.store.load::<Drain>(&instance.0).await?;
    let in_first_pass = |drain: &Drain| drain.decided.is_none() && is_recent(engine, Some(drain.began));
    if under_way(&stored).is_some_and(in_first_pass) {
        // That pass caused this event, and a second beside it would read everything twice.
        engine.aws.sleep(seconds(2)).await;
        stored = engine.store.load(&instance.0).await?;
    }
    let drain = under_way(&stored).filter(|drain| !in_first_pass(drain));
    match drain.map_or(AfterEvent::Nothing, |drain| drain.after_host_event(version, is_connected, heard)) {
        AfterEvent::Nothing => Ok(()),
        AfterEvent::Pass => timer_fired(engine, instance).await,
        AfterEvent::PassAt(at) => recheck_at(engine, instance, at).await,
    }
}

/// Most such tasks are on instances that do not drain.
pub async fn task_stopped(engine: &Engine, task: &EndedTask) -> Result<()> {
    match engine.store.get(&task.host).await? {
        Some(DrainedHost { instance }) => Box::pin(note_end(engine, &instance, task)).await,
        None => Ok(()),
    }
}

#[instrument(skip_all, fields(%instance))]
async fn note_end(engine: &Engine, instance: &InstanceId, task: &EndedTask) -> Result<()> {
    let (mut stored, mut readings) = (engine.store.load::<Drain>(&instance.0).await?, vec![task.reading()]);
    if under_way(&stored).is_some_and(|drain| drain.tasks.len() > 1 && !drain.has_stopped(&task.arn)) {
        // Tasks often stop together, each with its own event. Spread out, one read and one write serve them all.
        engine.aws.sleep(SignedDuration::from_millis(fastrand::i64(0..1000))).await;
        stored = engine.store.load(&instance.0).await?;
        if let Some(drain) =
            under_way(&stored).filter(|it| it.tasks.len() > 1 && it.tasks.contains_key(&task.arn))
        {
            let others =
                remembered_tasks(&engine.aws, drain).await.inspect_err(|error| tracing::warn!(%error));
            readings.extend(others.unwrap_or_default());
        }
    }
    note_stops(engine, stored, &readings).await
}

/// Storing each stop first leaves one handler to act on it.
async fn note_stops(engine: &Engine, stored: Stored<Drain>, readings: &[Reading]) -> Result<()> {
    let (name, mut loaded, mut saved) = (stored.name.clone(), Some(stored), false);

    until_no_conflict(async || {
        let mut stored = match loaded.take() {
            Some(stored) => stored,
            None => engine.store.load(&name).await?,
        };
        let Some(before) = under_way(&stored) else { return Ok(()) };
        let mut drain = before.clone();
        readings.iter().for_each(|reading| reading.add_to(&mut drain, &engine.aws));
        if drain.stopped != before.stopped {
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
