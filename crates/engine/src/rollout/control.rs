//! Starting a rollout because an operator asks.

use changeover_core::Group;
use changeover_core::rollout::{Outcome, Request, Rollout, Verb};
use changeover_core::steering::{Role, why_not_for_ci};
use changeover_core::text::argument;
use changeover_core::trigger::LastSeen;

use super::{lock, orders};
use crate::store::{Store, Stored};
use crate::{Engine, Error, Result, refuse, way_back};

fn check(group: &Group, request: &Request, role: Role) -> Result<()> {
    let problems = group.policy_with(&request.overrides).problems_text("\n");
    refuse(group.why_unmanaged().or(problems).or(request.unknown_instance(group)))?;
    why_not_for_ci(&group.policy(), request)
        .filter(|_| role == Role::Ci)
        .map_or(Ok(()), |what| Err(Error::NeedsOperator(what.into())))
}

pub async fn roll(engine: &Engine, name: &str, request: Request, role: Role) -> Result<Rollout> {
    check(&engine.existing_group(name).await?, &request, role)?;
    let stored = unlocked(&engine.store, name).await?;
    let from = engine.store.get::<LastSeen>(name).await?.map(|seen| seen.target);
    let rollout = Rollout::new(name, request, stored.value.as_ref(), from, fastrand::u16(..), engine.now());
    lock::start(engine, stored, &rollout).await.map(|()| rollout)
}

/// Starts again what the last rollout did not finish, or rolled back, with the same settings.
pub async fn retry(engine: &Engine, name: &str, asked: &Request, role: Role) -> Result<Rollout> {
    let group = engine.existing_group(name).await?;
    let stored = unlocked(&engine.store, name).await?;
    let none =
        || format!("{name} has no unfinished rollout. To start one: changeover roll {}", argument(name));
    let last = stored.value.as_ref().filter(|it| it.outcome() != Some(Outcome::Succeeded));
    let last = last.ok_or_else(|| Error::Refused(none()))?;
    let request = last.request.clone().repeated(asked, &group);
    check(&group, &request, role)?;
    let rollout = last.retried(request, engine.aws.target(&group).await?, fastrand::u16(..), engine.now());
    lock::start(engine, stored, &rollout).await.map(|()| rollout)
}

/// Turns the active rollout back, or undoes the last one.
pub async fn rollback(engine: &Engine, name: &str, asked: &Request, role: Role) -> Result<Rollout> {
    let group = engine.existing_group(name).await?;
    refuse(group.why_unmanaged())?;
    let stored = engine.store.load::<Rollout>(name).await?;
    let cannot = |why: &str| Err(Error::Refused(format!("{name} cannot be rolled back: {why}")));
    let Some(last) = &stored.value else { return cannot("it has had no rollout") };
    if last.outcome() == Some(Outcome::RolledBack) {
        return cannot("its last rollout is rolled back already");
    }
    if last.is_active() && role == Role::Ci {
        return Err(Error::NeedsOperator("turn back a rollout that is in progress".into()));
    }
    if last.targets.tried.contains(&engine.aws.target(&group).await?)
        && let Some(why) = way_back::read(engine, last).await?.why_closed()
    {
        return cannot(why);
    }
    if last.is_active() {
        return orders::give(engine, name, Verb::Rollback, &asked.by, asked.id).await;
    }
    let rollout = last.undoing(asked, fastrand::u16(..), engine.now());
    lock::start(engine, stored, &rollout).await.map(|()| rollout)
}

async fn unlocked(store: &Store, name: &str) -> Result<Stored<Rollout>> {
    let stored = store.load::<Rollout>(name).await?;
    let active = stored.value.as_ref().filter(|rollout| rollout.is_active());
    refuse(active.map(|active| format!("{name} has a rollout in progress: {}", active.status)))?;
    Ok(stored)
}
