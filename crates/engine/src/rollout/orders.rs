//! Telling a running rollout something. This only records it, and the rollout does the rest.

use changeover_core::rollout::{Order, Orders, Resize, Rollout, Verb};

use super::wake::wake;
use crate::store::{Store, Stored, until_no_conflict};
use crate::{Engine, Error, Result, refuse};

/// Orders that were given to an earlier rollout count as none.
pub(crate) async fn load(store: &Store, rollout: &Rollout) -> Result<(Stored<Orders>, Orders)> {
    let stored = store.load::<Orders>(&rollout.group).await?;
    let own = stored.value.clone().filter(|orders| orders.rollout == rollout.id);
    Ok((stored, own.unwrap_or(Orders { rollout: rollout.id.clone(), ..Orders::default() })))
}

/// Returns the rollout as it was before.
pub(crate) async fn give(
    engine: &Engine,
    name: &str,
    verb: Verb,
    by: &str,
    id: Option<u32>,
) -> Result<Rollout> {
    let Some(rollout) = engine.store.get::<Rollout>(name).await?.filter(Rollout::is_active) else {
        engine.existing_group(name).await?;
        return Err(Error::Refused(format!("{name} has no rollout in progress")));
    };
    until_no_conflict(async || {
        let ((mut stored, mut given), at) = (load(&engine.store, &rollout).await?, engine.now());
        if id.is_some() && given.orders.iter().any(|order| order.id == id) {
            return Ok(());
        }
        refuse(rollout.refusal(verb, &given, at).map(|why| format!("{name} {why}: {}", rollout.status)))?;
        given.orders.push(Order { verb, by: by.to_owned(), at, answers: rollout.progress.asked, id });
        engine.store.save(&mut stored, &given).await
    })
    .await?;
    wake(engine, name).await;
    Ok(rollout)
}

/// CloudTrail reports a call that set the group's sizes. Returns whether a rollout must hear of it.
pub async fn group_resized(engine: &Engine, name: &str, call: Resize) -> Result<bool> {
    let active = engine.store.get::<Rollout>(name).await?.filter(Rollout::is_active);
    let foreign =
        |it: &Rollout| it.restore.sizes.as_ref().is_some_and(|it| it.is_foreign(&call, engine.now()));
    let Some(rollout) = active.filter(foreign) else { return Ok(false) };
    until_no_conflict(async || {
        let (mut stored, mut given) = load(&engine.store, &rollout).await?;
        given.resizes.drain(..given.resizes.len().saturating_sub(20));
        given.resizes.push(call);
        engine.store.save(&mut stored, &given).await
    })
    .await?;
    wake(engine, name).await;
    Ok(true)
}
