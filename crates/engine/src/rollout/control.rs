//! Starting a rollout because an operator asks.

use changeover_core::Group;
use changeover_core::rollout::{Outcome, Request, Rollout, Verb};
use changeover_core::steering::{Role, why_not_for_ci};
use changeover_core::text::argument;
use changeover_core::trigger::LastSeen;

use super::wake::wake;
use super::{lock, orders};
use crate::store::Stored;
use crate::{Engine, Error, Result, refuse, way_back};

fn check(group: &Group, request: &Request, role: Role) -> Result<()> {
    let problems = group.policy_with(&request.overrides).problems_text("\n");
    refuse(group.why_unmanaged().or(problems).or(request.unknown_instance(group)))?;
    why_not_for_ci(&group.policy(), request)
        .filter(|_| role == Role::Ci)
        .map_or(Ok(()), |what| Err(Error::NeedsOperator(what.into())))
}

/// Starts a rollout, or lets one go on that waits for the groups ahead.
pub async fn roll(engine: &Engine, name: &str, request: Request, role: Role) -> Result<Rollout> {
    let group = engine.with_order_checked(engine.existing_group(name).await?).await?;
    check(&group, &request, role)?;
    let mut stored = engine.store.load::<Rollout>(name).await?;
    if let Some(mut waiting) = stored.value.clone().filter(|it| it.goes_ahead_on(&request, &group.policy())) {
        waiting.go_ahead(request);
        engine.store.save(&mut stored, &waiting).await?;
        wake(engine, name).await;
        return Ok(waiting);
    }
    refuse_if_active(&stored)?;
    let (from, broken) =
        engine.store.get::<LastSeen>(name).await?.map(|seen| (seen.target, seen.repairs.due)).unzip();
    let mut rollout =
        Rollout::new(name, request, stored.value.as_ref(), from, fastrand::u16(..), engine.now());
    rollout.set_broken(broken.unwrap_or_default());
    lock::start(engine, stored, &rollout).await.map(|()| rollout)
}

/// Starts again what the last rollout did not finish, or rolled back, with the same settings.
pub async fn retry(engine: &Engine, name: &str, asked: &Request, role: Role) -> Result<Rollout> {
    let group = engine.existing_group(name).await?;
    let stored = engine.store.load::<Rollout>(name).await?;
    refuse_if_active(&stored)?;
    let none =
        || format!("{name} has no unfinished rollout. To start one: changeover roll {}", argument(name));
    let last = stored.value.as_ref().filter(|it| it.last_of_note().outcome() != Some(Outcome::Succeeded));
    let last = last.ok_or_else(|| Error::Refused(none()))?;
    let request = last.last_of_note().request.clone().repeated(asked, &group);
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
    let Some(latest) = &stored.value else { return cannot("it has had no rollout") };
    if latest.is_active() && latest.is_upkeep() {
        return cannot(&format!(
            "it is replacing old or broken instances. First: changeover abort {}",
            argument(name)
        ));
    }
    let last = latest.last_change();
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
    let rollout = latest.undoing(asked, fastrand::u16(..), engine.now());
    lock::start(engine, stored, &rollout).await.map(|()| rollout)
}

fn refuse_if_active(stored: &Stored<Rollout>) -> Result<()> {
    let active = stored.value.as_ref().filter(|rollout| rollout.is_active());
    refuse(active.map(|active| format!("{} has a rollout in progress: {}", stored.name, active.status)))
}
