//! The first half of a pass: find the instance in ECS, set it to DRAINING, and only then list its tasks.

use changeover_core::drain::{DrainObservation, HostStep, Occasion, Registration};

use super::pass::Pass;
use super::{listen, read};
use crate::{Error, Result, refuse};

pub async fn prepare(pass: &mut Pass<'_>) -> Result<DrainObservation> {
    let (aws, began, mut seen) = (&pass.engine.aws, pass.engine.now(), DrainObservation::default());
    if pass.occasion != Occasion::TaskStopped {
        if pass.drain.hook.is_some() {
            read::machine(pass, &mut seen).await;
        }
        if seen.dead && pass.unread.is_none() {
            return Ok(seen);
        }
        read::remembered_tasks(aws, &mut pass.drain).await?;
    }
    let reads = pass.drain.reads(&pass.policy, pass.occasion, began);
    if reads.hosts {
        if reads.search {
            read::registrations(pass, &mut seen).await?;
        }
        let present = set_draining(pass, &mut seen).await?;
        if pass.drain.needs_listing(reads, &seen) {
            let arns = read::listing(aws, &mut pass.drain, &present).await?;
            pass.drain.note_listing(&arns, began);
        }
    }
    listen::listen(pass).await;
    if let Some(rollout) = pass.rollout {
        pass.drain.note_known_services(|cluster, name| rollout.is_daemon(cluster, name));
    }
    read::services(aws, &mut pass.drain, &mut seen).await?;
    refuse(pass.unread.clone())?;
    seen.nowhere_to_go = Box::pin(read::nowhere_to_go(pass)).await?;
    Ok(seen)
}

/// Returns the registrations that ECS still knows.
async fn set_draining(pass: &mut Pass<'_>, seen: &mut DrainObservation) -> Result<Vec<Registration>> {
    let (engine, mut present) = (pass.engine, Vec::new());
    for (index, registration) in pass.drain.registrations.clone().into_iter().enumerate() {
        let host = read::host(pass, &registration).await?;
        match pass.drain.note_host(index, host.as_ref(), seen, engine.now()) {
            None => {}
            Some(HostStep::SetDraining) => {
                pass.save().await?;
                let sent = engine.now();
                let host = engine.aws.set_draining(&registration.cluster, &registration.arn, true).await?;
                pass.drain.note_set_draining(index, &host, sent, engine.now());
                tracing::info!(cluster = registration.cluster, "set to DRAINING");
            }
            Some(HostStep::EndDrain) => {
                engine.store.delete(&mut pass.stored).await?;
                return Err(Error::Conflict(format!("drain {}", pass.drain.instance)));
            }
        }
        present.extend(host.map(|_| registration));
    }
    Ok(present)
}
