//! Reading what it takes to place a cluster's tasks.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::{Cluster, Service};

use crate::aws::Aws;
use crate::aws::tasks::TasksOf;
use crate::{Result, each, tasks};

/// Adds to each of the cluster's services what its tasks need, and where they may go.
pub async fn read(aws: &Aws, cluster: &mut Cluster) -> Result<()> {
    let unread = cluster.services.iter_mut().filter(|(name, _)| !cluster.needs_read.contains(*name));
    each(unread.map(|(name, service)| read_service(aws, &cluster.name, name, service))).await?;
    cluster.needs_read.extend(cluster.services.keys().cloned());
    if !cluster.services.values().any(|service| service.needs.interface) {
        return Ok(());
    }
    let limited = || cluster.hosts.values().filter(|host| !host.trunked && host.room.interfaces.is_none());
    let types: BTreeSet<&str> = limited().filter_map(|host| host.instance_type.as_deref()).collect();
    let types = aws.instance_types(&Vec::from_iter(types)).await?;
    let busy = limited().filter(|host| host.counted_tasks > 0);
    let mut used: BTreeMap<String, u32> = BTreeMap::new();
    for details in tasks::running_on(aws, cluster, busy).await? {
        let needs = aws.task_definition(&details.definition).await?.needs;
        *used.entry(details.task.host).or_default() += u32::from(needs.interface);
    }
    cluster.note_interfaces(&types, &used);
    Ok(())
}

/// Adds what the daemons that a new instance must run need of it.
pub async fn read_daemons(aws: &Aws, cluster: &mut Cluster) -> Result<()> {
    let daemons = cluster.services.iter_mut().filter(|(name, _)| cluster.daemons.contains(*name));
    each(daemons.map(|(name, service)| read_service(aws, &cluster.name, name, service))).await.map(drop)
}

async fn read_service(aws: &Aws, cluster: &str, name: &str, service: &mut Service) -> Result<()> {
    let Some(arn) = &service.definition else { return Ok(()) };
    let definition = aws.task_definition(arn).await?;
    (service.needs, service.eligible) = (definition.needs, None);
    if service.daemon {
        return Ok(());
    }
    // ECS itself evaluates the constraints: they are written in the language of its filter.
    for expression in service.member_of.iter().chain(&definition.member_of) {
        let mut hosts = BTreeSet::from_iter(aws.host_arns(cluster, Some(expression.clone())).await?);
        hosts.retain(|host| service.eligible.as_ref().is_none_or(|eligible| eligible.contains(host)));
        service.eligible = Some(hosts);
    }
    if service.distinct_instance {
        let tasks = aws.running_tasks(cluster, [TasksOf::Service(name)]).await?;
        service.occupied = Some(tasks.into_iter().map(|details| details.task.host).collect());
    }
    Ok(())
}
