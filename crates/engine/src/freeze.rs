//! Pausing and resuming one group, or all of them.

use changeover_core::freeze::{Freeze, Freezes};
use changeover_core::rollout::{Direction, Request, Rollout, Verb};
use changeover_core::text::some_of;
use jiff::Timestamp;

use crate::concurrent::all_of;
use crate::rollout::orders;
use crate::rollout::wake::wake;
use crate::store::Store;
use crate::{Engine, Error, Result, Unless, each, refuse};

pub async fn read(store: &Store) -> Result<Freezes> {
    Ok(store.get(Freezes::NAME).await?.unwrap_or_default())
}

async fn active_rollouts(store: &Store, group: Option<&str>) -> Result<Vec<Rollout>> {
    let rollouts = match group {
        Some(group) => Vec::from_iter(store.get(group).await?),
        None => store.get_readable().await?,
    };
    Ok(rollouts.into_iter().filter(Rollout::is_active).collect())
}

/// Stores what `change` makes of the freezes if it returns true, and has the rollouts plan again. Returns whether
/// this request has changed them.
async fn update(
    engine: &Engine,
    group: Option<&str>,
    request: &Request,
    change: impl FnOnce(&mut Freezes) -> bool,
) -> Result<bool> {
    let mut stored = engine.store.load::<Freezes>(Freezes::NAME).await?;
    let mut freezes = stored.value.clone().unwrap_or_default();
    if request.id.is_none() || freezes.request != request.id {
        if !change(&mut freezes) {
            return Ok(false);
        }
        freezes.request = request.id;
        engine.store.save(&mut stored, &freezes).await?;
    }
    let waking = active_rollouts(&engine.store, group).await?.into_iter().map(async |rollout| {
        wake(engine, &rollout.group).await;
        Ok(())
    });
    all_of(waking).await.map(|()| true)
}

/// Returns what to tell the operator.
pub async fn pause(
    engine: &Engine,
    group: Option<&str>,
    until: Option<Timestamp>,
    request: &Request,
) -> Result<String> {
    if let Some(name) = group {
        let is_moving = |it: &Rollout| {
            it.ending().is_none() && !it.waiting.as_ref().is_some_and(|it| it.wait.is_standstill())
        };
        if until.is_none() && active_rollouts(&engine.store, group).await?.iter().any(is_moving) {
            orders::give(engine, name, Verb::Pause, &request.by, request.id).await?;
            return Ok(format!("{name}: pausing; drains that have begun go on."));
        }
        refuse(engine.existing_group(name).await?.why_unmanaged())?;
    }
    let freeze = Freeze { by: request.by.clone(), until };
    let said =
        format!("{}: rollouts are {freeze}. Drains and rollbacks go on.", group.unwrap_or("Every group"));
    let begin = |freezes: &mut Freezes| {
        freezes.begin(group, freeze, engine.now());
        true
    };
    update(engine, group, request, begin).await.map(|_| said)
}

/// Returns what to tell the operator. A rollout that a failure has paused is resumed only by name.
pub async fn resume(engine: &Engine, group: Option<&str>, request: &Request) -> Result<String> {
    if let Some(name) = group {
        engine.existing_group(name).await?;
    }
    let was_frozen = update(engine, group, request, |freezes| freezes.end(group, engine.now())).await?;
    let mut rollouts = active_rollouts(&engine.store, group).await?;
    rollouts.retain(|it| group.is_some() || !matches!(it.direction, Direction::Stalled { .. }));
    let resumed = each(rollouts.iter().map(async |it| {
        let given = orders::give(engine, &it.group, Verb::Resume, &request.by, request.id).await;
        given.unless(|error| matches!(error, Error::Refused(_)) && (was_frozen || group.is_none()))
    }));
    let resumed: Vec<String> = resumed.await?.into_iter().flatten().map(|it| it.group.clone()).collect();
    Ok(match (group, resumed.is_empty()) {
        (Some(name), true) if !was_frozen => return Err(Error::Refused(format!("{name} is not paused"))),
        (Some(name), _) => format!("{name}: resuming."),
        (None, true) if !was_frozen => "No group is paused.".into(),
        (None, true) => "Every group: resuming.".into(),
        (None, false) => {
            format!("Every group: resuming, with the paused rollouts of {}.", some_of(resumed, 10))
        }
    })
}
