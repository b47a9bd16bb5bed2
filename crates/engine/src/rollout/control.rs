//! Starting a rollout because an operator asks.

use changeover_core::Group;
use changeover_core::rollout::{Outcome, Request, Rollout, Verb};
use changeover_core::set::{self, set_name};
use changeover_core::text::quoted;
use changeover_core::trigger::LastSeen;

use super::{lock, orders, sets};
use crate::store::{Store, Stored};
use crate::{Engine, Error, Result, refuse, way_back};

pub async fn roll(engine: &Engine, name: &str, request: Request) -> Result<Rollout> {
    start(engine, &engine.aws.existing_group(name).await?, request).await
}

fn check(group: &Group, request: &Request) -> Result<()> {
    let problems = group.policy_with(&request.overrides).problems_text("\n");
    refuse(group.why_unmanaged().or(problems).or(request.unknown_instance(group)))
}

async fn start(engine: &Engine, group: &Group, request: Request) -> Result<Rollout> {
    check(group, &request)?;
    let stored = unlocked(&engine.store, &group.name).await?;
    let from = engine.store.get::<LastSeen>(&group.name).await?.map(|seen| seen.target);
    let rollout =
        Rollout::new(&group.name, request, stored.value.as_ref(), from, fastrand::u16(..), engine.now());
    lock::start(engine, stored, &rollout).await.map(|()| rollout)
}

/// Tags every instance of a set with a new type, and starts the change. Nothing is tagged unless all
/// of them can take it.
pub async fn retype(engine: &Engine, name: &str, to: &str, request: Request) -> Result<Rollout> {
    let (found, to) = (engine.aws.group(&set_name(name)).await?, to.trim().to_lowercase());
    let group = found
        .ok_or_else(|| Error::Refused(format!("no instance is tagged changeover:set={}", name.trim())))?;
    let changing =
        set::instances(&group).iter().filter(|it| it.instance_type != to).map(|it| (it, to.clone()));
    let refusals = sets::refusals(&engine.aws, changing.collect()).await?;
    refuse(
        refusals.iter().map(|(id, why)| format!("{id} {why}.")).reduce(|all, next| format!("{all}\n{next}")),
    )?;
    // The lock comes first, or the new tags would start a rollout without this one's settings. It
    // waits a moment for them before it decides anything.
    let rollout = start(engine, &group, request).await?;
    engine.aws.tag_instances(&group.member_ids(), "instance-type", &to).await.map(|()| rollout)
}

/// Starts again what the last rollout did not finish, or rolled back, with the same settings.
pub async fn retry(engine: &Engine, name: &str, by: &str) -> Result<Rollout> {
    let group = engine.aws.existing_group(name).await?;
    let stored = unlocked(&engine.store, name).await?;
    let none = || format!("{name} has no unfinished rollout. To start one: changeover roll {}", quoted(name));
    let last = stored.value.as_ref().filter(|it| it.outcome() != Some(Outcome::Succeeded));
    let last = last.ok_or_else(|| Error::Refused(none()))?;
    let request = last.request.clone().repeated(by, &group);
    check(&group, &request)?;
    let rollout = last.retried(request, engine.aws.target(&group).await?, fastrand::u16(..), engine.now());
    lock::start(engine, stored, &rollout).await.map(|()| rollout)
}

/// Turns the active rollout back, or undoes the last one.
pub async fn rollback(engine: &Engine, name: &str, by: &str) -> Result<Rollout> {
    let group = engine.aws.existing_group(name).await?;
    refuse(group.why_unmanaged())?;
    let stored = engine.store.load::<Rollout>(name).await?;
    let cannot = |why: &str| Err(Error::Refused(format!("{name} cannot be rolled back: {why}")));
    let Some(last) = &stored.value else { return cannot("it has had no rollout") };
    if last.outcome() == Some(Outcome::RolledBack) {
        return cannot("its last rollout is rolled back already");
    }
    if last.targets.tried.contains(&engine.aws.target(&group).await?)
        && let Some(why) = way_back::read(engine, last).await?.why_closed()
    {
        return cannot(why);
    }
    if last.is_active() {
        return orders::give(engine, name, Verb::Rollback, by).await;
    }
    let rollout = last.undoing(by, fastrand::u16(..), engine.now());
    lock::start(engine, stored, &rollout).await.map(|()| rollout)
}

async fn unlocked(store: &Store, name: &str) -> Result<Stored<Rollout>> {
    let stored = store.load::<Rollout>(name).await?;
    let active = stored.value.as_ref().filter(|rollout| rollout.is_active());
    refuse(active.map(|active| format!("{name} has a rollout in progress: {}", active.status)))?;
    Ok(stored)
}
