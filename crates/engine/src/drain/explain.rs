//! Finding out why a drain is taking so long, and alerting about it.

use changeover_core::drain::Drain;
use changeover_core::drain::explain::{self, Placement};
use changeover_core::policy::Policy;
use changeover_core::{Cluster, Task};

use super::pass::Pass;
use crate::aws::Aws;
use crate::{Engine, Error, Result, placement};

pub async fn alert_if_stuck(pass: &mut Pass<'_>) -> Result<()> {
    let (Engine { aws, alerts, .. }, drain, now) = (pass.engine, &pass.drain, pass.engine.now());
    alerts.send(&drain.group, explain::skipped_document_alert(drain)).await?;
    let Some(hold) = explain::stuck_on(drain, &pass.policy, now) else { return Ok(()) };
    let alert = explain::stuck_alert(drain, hold, &Box::pin(advice(aws, drain, &pass.policy)).await, now);
    match alerts.send(&drain.group, Some(alert)).await {
        // Another function is sending it. If that one dies, the next sweep does.
        Err(Error::Conflict(_)) => return Ok(()),
        result => result?,
    }
    pass.drain.alerted = true;
    pass.save().await
}

/// The cause of a drain's hold, the remedy, and how long the hold can last. It only reads.
pub async fn advice(aws: &Aws, drain: &Drain, policy: &Policy) -> String {
    let found = read_placement(aws, drain).await;
    explain::advice(
        drain,
        policy,
        found.unwrap_or_else(|error| Some(Placement::Unreadable(error.to_string()))),
    )
}

async fn read_placement(aws: &Aws, drain: &Drain) -> Result<Option<Placement>> {
    let Some((task, name)) = explain::unmoved_task(drain) else { return Ok(None) };
    if aws.is_protected(name, &task.arn).await? {
        return Ok(Some(Placement::Protected));
    }
    let mut cluster = Cluster { name: name.to_owned(), ..Cluster::default() };
    let services = drain.tasks.values().map(|record| &record.task).filter_map(Task::service);
    aws.add_services(name, &mut cluster.services, services).await?;
    cluster.hosts = aws.hosts(name).await?;
    placement::read(aws, &mut cluster).await?;
    Ok(Some(Placement::In(Box::new(cluster))))
}
