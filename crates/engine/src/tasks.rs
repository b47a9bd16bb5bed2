//! Reading a cluster's tasks, by instance or by service.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::{Balancer, BalancerHealth, Cluster, Host, InstanceId, Task, TaskDetails};

use crate::aws::Aws;
use crate::aws::tasks::TasksOf;
use crate::{Result, each};

/// The tasks on some instances, and their services.
pub async fn on_hosts(aws: &Aws, cluster: &mut Cluster, instances: &[InstanceId]) -> Result<()> {
    let hosts = instances.iter().filter_map(|id| cluster.hosts.get(id));
    let mut by_host: BTreeMap<String, Vec<Task>> = BTreeMap::new();
    for details in running_on(aws, cluster, hosts).await? {
        by_host.entry(details.task.host.clone()).or_default().push(details.task);
    }
    let services = by_host.values().flatten().filter_map(Task::service);
    aws.add_services(&cluster.name, &mut cluster.services, services).await?;
    for id in instances {
        let tasks = cluster.hosts.get(id).and_then(|host| by_host.remove(&host.arn));
        cluster.tasks.insert(id.clone(), tasks.unwrap_or_default());
    }
    Ok(())
}

pub async fn running_on<'a>(
    aws: &Aws,
    cluster: &Cluster,
    hosts: impl Iterator<Item = &'a Host>,
) -> Result<Vec<TaskDetails>> {
    let arns: BTreeSet<&String> = hosts.map(|host| &host.arn).collect();
    let mut tasks = at_least(aws, cluster, arns.iter().map(|arn| TasksOf::Host(arn)).collect()).await?;
    tasks.retain(|it| arns.contains(&it.task.host));
    Ok(tasks)
}

/// Whichever takes fewer calls: one for each listing, or two for each hundred of the cluster's tasks.
async fn at_least(aws: &Aws, cluster: &Cluster, listings: Vec<TasksOf<'_>>) -> Result<Vec<TaskDetails>> {
    let all: u32 = cluster.hosts.values().map(|host| host.counted_tasks).sum();
    let is_dearer = listings.len() > 2 * (all as usize / 100 + 1);
    aws.running_tasks(&cluster.name, if is_dearer { vec![TasksOf::Cluster] } else { listings }).await
}

pub async fn of_services(aws: &Aws, cluster: &mut Cluster, names: &[String]) -> Result<()> {
    let unread = names.iter().filter(|name| !cluster.service_tasks.contains_key(*name));
    let mut found: BTreeMap<String, Vec<_>> = unread.map(|name| (name.clone(), Vec::new())).collect();
    let tasks = at_least(aws, cluster, found.keys().map(|name| TasksOf::Service(name)).collect()).await?;
    let instances: BTreeMap<&String, &InstanceId> =
        cluster.hosts.values().map(|it| (&it.arn, &it.instance)).collect();
    for details in tasks {
        let own = details.task.service().and_then(|name| found.get_mut(name));
        if let Some((own, instance)) = own.zip(instances.get(&details.task.host)) {
            own.push(((*instance).clone(), details));
        }
    }
    cluster.service_tasks.extend(found);
    Ok(())
}

/// The same, with all that the tasks' health rests on.
pub async fn with_health(
    aws: &Aws,
    cluster: &mut Cluster,
    names: &[String],
    health: &mut BalancerHealth,
) -> Result<()> {
    of_services(aws, cluster, names).await?;
    aws.add_services(&cluster.name, &mut cluster.services, names.iter().map(String::as_str)).await?;
    let services = names.iter().filter_map(|name| cluster.services.get(name));
    let balancers: BTreeSet<&Balancer> =
        services.flat_map(|it| it.balancers.iter().flat_map(|own| it.with_alternates(own))).collect();
    read_balancers(aws, balancers, health).await?;
    let arns: BTreeSet<&String> =
        names.iter().flat_map(|name| cluster.tasks_of(name)).map(|(_, it)| &it.definition).collect();
    let definitions =
        each(arns.into_iter().map(async |arn| Ok((arn.clone(), aws.task_definition(arn).await?)))).await?;
    cluster.definitions.extend(definitions);
    cluster.health_read.extend(names.iter().cloned());
    Ok(())
}

/// A balancer that could not be read just now is a reason to try again. One that never can be is an answer.
pub async fn read_balancers(
    aws: &Aws,
    balancers: impl IntoIterator<Item = &Balancer>,
    health: &mut BalancerHealth,
) -> Result<()> {
    let read = balancers.into_iter().map(async |balancer| match aws.target_health(balancer).await {
        Err(error) if error.is_transient() => Err(error),
        targets => Ok((balancer.clone(), targets.map_err(|error| error.to_string()))),
    });
    health.extend(each(read).await?);
    Ok(())
}

pub async fn stopped(aws: &Aws, cluster: &mut Cluster) -> Result<()> {
    let (tasks, listed) = aws.stopped_tasks(&cluster.name, &cluster.service_names).await?;
    (cluster.stopped, cluster.stopped_listed) = (Some(tasks), listed);
    Ok(())
}

/// The services' running tasks, and the hosts of their stopped ones that have left the cluster.
pub async fn lives(aws: &Aws, cluster: &mut Cluster, names: &[String]) -> Result<()> {
    of_services(aws, cluster, names).await?;
    cluster.lives_read.extend(names.iter().cloned());
    let known: BTreeSet<&String> =
        cluster.hosts.values().chain(&cluster.departed).map(|host| &host.arn).collect();
    let (names, tasks) =
        (BTreeSet::from_iter(names.iter().map(String::as_str)), cluster.stopped.iter().flatten());
    let own = tasks.map(|it| &it.task).filter(|task| task.service().is_some_and(|name| names.contains(name)));
    let arns: BTreeSet<String> =
        own.filter(|task| !known.contains(&task.host)).map(|task| task.host.clone()).collect();
    let hosts = aws.describe_hosts(&cluster.name, &Vec::from_iter(arns)).await?;
    cluster.departed.extend(hosts);
    Ok(())
}
