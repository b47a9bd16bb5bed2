//! ECS clusters and their container instances.

use std::collections::BTreeMap;

use aws_sdk_ecs::types::{
    Attribute, ContainerInstance, ContainerInstanceField, ContainerInstanceStatus, Failure,
    InstanceHealthCheckState, Resource, TargetType,
};
use changeover_core::{CORDON, Host, HostStatus, InstanceId, Port, Resources, Room};

use super::{Aws, During, count, owned, short_name, timestamp};
use crate::{Error, Result, Unless, each};

/// Each cluster that knows some instances, with their container instance ARNs. None if the account has
/// no cluster at all.
pub type Registrations = Option<Vec<(String, Vec<String>)>>;

pub(super) fn no_cluster(error: &Error) -> bool {
    error.code() == "ClusterNotFoundException"
}

/// A batch call succeeds even when items fail. MISSING is an answer, and anything else is an error.
pub(super) fn only_missing(operation: &'static str, failures: &[Failure]) -> Result<()> {
    let other = failures.iter().find(|failure| failure.reason() != Some("MISSING"));
    other.map_or(Ok(()), |it| Err(failed(operation, it)))
}

fn failed(operation: &'static str, failure: &Failure) -> Error {
    let parts = [failure.arn(), failure.reason(), failure.detail()];
    Error::reply(operation, parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

fn strings<'a>(all: &'a [Resource], name: &str) -> &'a [String] {
    all.iter().find(|it| it.name() == Some(name)).map_or(&[], |it| it.string_set_value())
}

fn resources(all: &[Resource]) -> Resources {
    let amount =
        |name: &str| count(all.iter().find(|it| it.name() == Some(name)).map(|it| it.integer_value()));
    Resources { cpu: amount("CPU"), memory: amount("MEMORY"), gpus: strings(all, "GPU").len() as u32 }
}

fn host(it: &ContainerInstance) -> Host {
    let registered = resources(it.registered_resources());
    let Resources { cpu, memory, gpus } = resources(it.remaining_resources());
    // Under remaining resources, these are the ports that are taken.
    let ports =
        |name: &str| strings(it.remaining_resources(), name).iter().filter_map(|text| text.parse().ok());
    let ports_taken = ports("PORTS").map(Port::Tcp).chain(ports("PORTS_UDP").map(Port::Udp)).collect();
    let attribute = |name: &str| it.attributes().iter().find(|attribute| attribute.name() == name);
    Host {
        arn: owned(it.container_instance_arn()),
        instance: InstanceId(owned(it.ec2_instance_id())),
        instance_type: attribute("ecs.instance-type").and_then(|attribute| attribute.value.clone()),
        zone: attribute("ecs.availability-zone").and_then(|attribute| attribute.value.clone()),
        image: attribute("ecs.ami-id").and_then(|attribute| attribute.value.clone()),
        registered_at: it.registered_at().and_then(timestamp),
        status: match it.status() {
            Some("ACTIVE") => HostStatus::Active,
            Some("DRAINING") => HostStatus::Draining,
            Some("INACTIVE" | "DEREGISTERING" | "REGISTRATION_FAILED") => HostStatus::Inactive,
            _ => HostStatus::Registering,
        },
        version: it.version(),
        capacity_provider: it.capacity_provider_name.clone(),
        connected: it.agent_connected(),
        impaired: it.health_status().and_then(|it| it.overall_status())
            == Some(&InstanceHealthCheckState::Impaired),
        counted_tasks: count(it.running_tasks_count()) + count(it.pending_tasks_count()),
        in_use: cpu < registered.cpu || memory < registered.memory,
        registered,
        room: Room { cpu, memory, gpus, interfaces: None, ports_taken },
        trunked: attribute("ecs.awsvpc-trunk-id").is_some(),
        interfaces: None,
        cordoned: attribute(CORDON).is_some(),
    }
}

async fn describe(ecs: &aws_sdk_ecs::Client, cluster: &str, arns: &[String]) -> Result<Vec<Host>> {
    let request = ecs.describe_container_instances().cluster(cluster);
    let request = request.include(ContainerInstanceField::ContainerInstanceHealth);
    let reply = request.set_container_instances(Some(arns.to_vec())).send().await;
    let Some(reply) = reply.during("DescribeContainerInstances").unless(no_cluster)? else {
        return Ok(Vec::new());
    };
    only_missing("DescribeContainerInstances", reply.failures())?;
    Ok(reply.container_instances().iter().map(host).collect())
}

/// Each machine as its liveliest registration.
pub(super) fn by_instance(mut hosts: Vec<Host>) -> BTreeMap<InstanceId, Host> {
    hosts.retain(|host| host.status != HostStatus::Inactive);
    hosts.sort_by_key(|host| (host.connected, host.counted_tasks));
    hosts.into_iter().map(|host| (host.instance.clone(), host)).collect()
}

impl Aws {
    /// `filter` is in ECS's cluster query language. A cluster that does not exist has no hosts.
    pub(crate) async fn host_arns(&self, cluster: &str, filter: Option<String>) -> Result<Vec<String>> {
        let request = self.clients.ecs().list_container_instances().cluster(cluster).set_filter(filter);
        let found = request.into_paginator().items().send().try_collect().await;
        Ok(found.during("ListContainerInstances").unless(no_cluster)?.unwrap_or_default())
    }

    pub(crate) async fn host_arns_of(&self, cluster: &str, instances: &[InstanceId]) -> Result<Vec<String>> {
        // An id comes from an event or a command line, and must stay a value in the query.
        let plain = |id: &&InstanceId| id.0.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let ids: Vec<String> = instances.iter().filter(plain).map(|id| format!("'{id}'")).collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        self.host_arns(cluster, Some(format!("ec2InstanceId in [{}]", ids.join(", ")))).await
    }

    /// `hint` only says where to search first, so a wrong one cannot make an instance look empty.
    pub(crate) async fn locate(&self, instances: &[InstanceId], hint: Option<&str>) -> Result<Registrations> {
        if let Some(cluster) = hint {
            let arns = self.host_arns_of(cluster, instances).await?;
            if !arns.is_empty() {
                return Ok(Some(vec![(cluster.to_owned(), arns)]));
            }
        }
        let pages = self.clients.ecs().list_clusters().into_paginator().items().send();
        let clusters = pages.try_collect().await.during("ListClusters")?;
        let others = clusters.iter().map(|arn| short_name(arn)).filter(|cluster| Some(*cluster) != hint);
        let found =
            each(others.map(async |it| Ok((it.to_owned(), self.host_arns_of(it, instances).await?)))).await?;
        Ok((!clusters.is_empty()).then(|| found.into_iter().filter(|(_, arns)| !arns.is_empty()).collect()))
    }

    /// Leaves out those that ECS reports as missing.
    pub(crate) async fn describe_hosts(&self, cluster: &str, arns: &[String]) -> Result<Vec<Host>> {
        let pages = each(arns.chunks(100).map(|batch| describe(self.clients.ecs(), cluster, batch)));
        Ok(pages.await?.into_iter().flatten().collect())
    }

    /// `is_urgent` has a throttled call tried again sooner than others are.
    pub(crate) async fn describe_host(
        &self,
        cluster: &str,
        arn: &str,
        is_urgent: bool,
    ) -> Result<Option<Host>> {
        let ecs = if is_urgent { self.clients.ecs_urgent() } else { self.clients.ecs() };
        Ok(describe(ecs, cluster, &[arn.to_owned()]).await?.pop())
    }

    pub(crate) async fn has_cluster(&self, cluster: &str) -> Result<bool> {
        let reply =
            self.clients.ecs().list_container_instances().cluster(cluster).max_results(1).send().await;
        Ok(reply.during("ListContainerInstances").unless(no_cluster)?.is_some())
    }

    /// Each one's Auto Scaling group, by ARN or by name, if it has one.
    pub(crate) async fn capacity_providers(&self, names: &[String]) -> Result<Vec<Option<String>>> {
        let request =
            self.clients.ecs().describe_capacity_providers().set_capacity_providers(Some(names.to_vec()));
        let reply = request.send().await.during("DescribeCapacityProviders")?;
        only_missing("DescribeCapacityProviders", reply.failures())?;
        let found = |name: &String| reply.capacity_providers().iter().find(|it| it.name() == Some(name));
        Ok(names
            .iter()
            .map(|name| Some(found(name)?.auto_scaling_group_provider()?.auto_scaling_group_arn.clone()))
            .collect())
    }

    /// Whether a running machine that `suits` is ACTIVE in the cluster. It reads no further than the first.
    pub(crate) async fn has_active_host(&self, cluster: &str, suits: impl Fn(&Host) -> bool) -> Result<bool> {
        let request = self.clients.ecs().list_container_instances().cluster(cluster);
        let mut pages = request.status(ContainerInstanceStatus::Active).into_paginator().send();
        while let Some(page) = pages.try_next().await.during("ListContainerInstances")? {
            let arns = page.container_instance_arns();
            let mut hosts = self.describe_hosts(cluster, arns).await?;
            if hosts.len() < arns.len() {
                return Err(Error::reply("DescribeContainerInstances", "a listed instance is missing"));
            }
            hosts.retain(&suits);
            // An agent may be away for a moment, or its machine may be long gone.
            let ids: Vec<InstanceId> = hosts.iter().map(|host| host.instance.clone()).collect();
            if hosts.iter().any(|host| host.connected)
                || self.instances(&ids).await?.values().any(|it| !it.is_dead())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Some of the machines in a cluster.
    pub(crate) async fn hosts_of(
        &self,
        cluster: &str,
        instances: &[InstanceId],
    ) -> Result<BTreeMap<InstanceId, Host>> {
        let arns = each(instances.chunks(40).map(|batch| self.host_arns_of(cluster, batch))).await?;
        self.describe_hosts(cluster, &arns.concat()).await.map(by_instance)
    }

    /// To DRAINING, or else to ACTIVE. Returns the host as that has left it.
    pub(crate) async fn set_draining(&self, cluster: &str, arn: &str, draining: bool) -> Result<Host> {
        let status =
            if draining { ContainerInstanceStatus::Draining } else { ContainerInstanceStatus::Active };
        let request = self.clients.ecs().update_container_instances_state().cluster(cluster).status(status);
        let reply = request.container_instances(arn).send().await.during("UpdateContainerInstancesState")?;
        reply.failures().first().map_or(Ok(()), |it| Err(failed("UpdateContainerInstancesState", it)))?;
        let described = reply.container_instances().first().map(host);
        described.ok_or_else(|| {
            Error::reply("UpdateContainerInstancesState", format!("{arn} is not in the reply"))
        })
    }

    pub(crate) async fn set_cordon(
        &self,
        cluster: &str,
        instances: &[InstanceId],
        cordoned: bool,
    ) -> Result<()> {
        let attribute = |arn: &String| {
            let builder = Attribute::builder().name(CORDON).target_type(TargetType::ContainerInstance);
            builder.target_id(arn).set_value(cordoned.then(|| "true".into())).build().ok()
        };
        let arns = each(instances.chunks(40).map(|batch| self.host_arns_of(cluster, batch))).await?.concat();
        for batch in arns.chunks(10) {
            let (ecs, attributes) = (self.clients.ecs(), batch.iter().map(attribute).collect());
            if cordoned {
                let request = ecs.put_attributes().cluster(cluster).set_attributes(attributes);
                request.send().await.during("PutAttributes")?;
            } else {
                let request = ecs.delete_attributes().cluster(cluster).set_attributes(attributes);
                request.send().await.during("DeleteAttributes")?;
            }
        }
        Ok(())
    }
}
