//! What an operator can ask of one instance.

use changeover_core::drain::{Drain, DrainObservation};
use changeover_core::text::quoted;
use changeover_core::{Group, InstanceId};

use super::{Pass, read, run, start};
use crate::error::refuse;
use crate::store::until_no_conflict;
use crate::{Engine, Error, Result};

/// Moves an instance's tasks off it, and keeps it empty until [`undrain`].
pub async fn drain(engine: &Engine, instance: &InstanceId) -> Result<Option<Drain>> {
    let group = tagged_group_of(engine, instance).await?;
    refuse(group.why_unmanaged())?;
    let found = engine.aws.locate(std::slice::from_ref(instance), group.policy().cluster.as_deref()).await?;
    if found.is_none_or(|found| found.is_empty()) {
        return Err(Error::Refused(format!("{instance} is in no ECS cluster, so it has no tasks to move")));
    }
    start(engine, &group, instance, |drain| drain.by_hand = true).await?;
    engine.store.get(&instance.0).await
}

/// Sets an instance back to ACTIVE, whoever drained it by hand.
pub async fn undrain(engine: &Engine, instance: &InstanceId) -> Result<()> {
    let group = tagged_group_of(engine, instance).await?;
    until_no_conflict(async || {
        let mut pass = Pass::load(engine, &group, instance).await?;
        (pass.drain.by_hand, pass.drain.returned) = (false, None);
        refuse(pass.drain.is_wanted().then(|| match pass.drain.rollout {
            Some(_) => format!(
                "a rollout is replacing {instance}. To stop it: changeover abort {}",
                quoted(&group.name)
            ),
            None => format!("{instance} is terminating, which cannot be taken back"),
        }))?;
        read::registrations(&mut pass, &mut DrainObservation::default()).await?;
        pass.drain.registrations.iter_mut().for_each(|registration| registration.was_active = true);
        run(&mut pass).await
    })
    .await
}

/// Stops a draining instance's tasks gracefully. It goes once they have stopped.
pub async fn release(engine: &Engine, instance: &InstanceId) -> Result<Option<Drain>> {
    let group = tagged_group_of(engine, instance).await?;
    until_no_conflict(async || {
        let mut pass = Pass::load(engine, &group, instance).await?;
        if !pass.drain.is_wanted() && !pass.join_hook(None).await? {
            return Err(Error::Refused(format!(
                "{instance} is not draining. To start: changeover drain {instance}"
            )));
        }
        // Listing afresh lets every task be stopped at once.
        (pass.drain.forced, pass.drain.last_listing) = (true, None);
        run(&mut pass).await
    })
    .await?;
    engine.store.get(&instance.0).await
}

/// With `mode=off` no drain starts, but one that has begun can still be ended.
async fn tagged_group_of(engine: &Engine, instance: &InstanceId) -> Result<Group> {
    let found = engine.aws.membership(instance).await?;
    let (name, _) = found.ok_or_else(|| Error::Refused(format!("{instance} is in no Auto Scaling group")))?;
    let group = engine.aws.group_without_members(&name).await?.ok_or(Error::NoSuchGroup(name))?;
    refuse(group.why_unmanaged().filter(|_| group.policy().mode.is_none()))?;
    Ok(group)
}
