//! Keeping the rule for tasks' events enabled while an instance drains, and only then.

use changeover_core::drain::{Drain, DrainedHost};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::pass::Pass;
use crate::records::TaskEvents;
use crate::store::{Store, Stored};
use crate::{Engine, Error, Result, Unless};

/// A drain goes on without the events, at the sweeper's pace.
pub async fn listen(Pass { engine, drain, .. }: &mut Pass<'_>) {
    let is_due = drain.listening.is_none() && !drain.tasks.is_empty();
    let Some(rule) = engine.stack.task_rule.as_ref().filter(|_| is_due) else { return };
    let enabled = async {
        for registration in &drain.registrations {
            let (mut stored, host) =
                (Stored::empty(&registration.arn), DrainedHost { instance: drain.instance.clone() });
            // An earlier drain may have stored the same.
            engine.store.save(&mut stored, &host).await.unless(Error::is_conflict)?;
        }
        let known = engine.store.load::<TaskEvents>(TaskEvents::NAME).await?;
        match known.value {
            Some(TaskEvents { since }) => Ok(since),
            None => enable(engine, rule, known).await,
        }
    };
    match enabled.await {
        Ok(since) => drain.note_listening(since, engine.now()),
        Err(error) => tracing::warn!(%error, "the ends of tasks may not be announced"),
    }
}

/// Returns since when the rule is enabled.
async fn enable(engine: &Engine, rule: &str, mut known: Stored<TaskEvents>) -> Result<Timestamp> {
    engine.aws.set_rule(rule, true).await?;
    if let Some(TaskEvents { since }) = known.value {
        return Ok(since);
    }
    let since = engine.now();
    engine.store.save(&mut known, &TaskEvents { since }).await.unless(Error::is_conflict)?;
    Ok(since)
}

async fn is_needed(store: &Store) -> Result<bool> {
    Ok(store.get_readable::<Drain>().await?.iter().any(Drain::needs_task_events))
}

/// For the end of a sweep. With no drain in sight it acts once an hour, in case an earlier sweep died too soon.
pub async fn switch_task_events(engine: &Engine, has_drains: bool) -> Result<()> {
    let is_due = has_drains || TimeZone::UTC.to_datetime(engine.now()).minute() == 59;
    let Some(rule) = engine.stack.task_rule.as_ref().filter(|_| is_due) else { return Ok(()) };
    let mut known = engine.store.load::<TaskEvents>(TaskEvents::NAME).await?;
    if !is_needed(&engine.store).await? {
        engine.store.delete(&mut known).await?;
        engine.aws.set_rule(rule, false).await?;
        // A drain that began meanwhile may have found it enabled, or enabled it, just before.
        if !is_needed(&engine.store).await? {
            return Ok(());
        }
    }
    enable(engine, rule, known).await.map(drop)
}
