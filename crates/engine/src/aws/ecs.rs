//! ECS container instances and tasks.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ecs::types::{
    Attribute, ContainerInstance, ContainerInstanceStatus, DesiredStatus, Failure, HealthStatus, TargetType,
};
use changeover_core::cluster::{CORDON, Host, HostStatus, Port, Room, Stage, Task};
use changeover_core::fleet::InstanceId;

use super::balancers::TargetState;
use super::{count, owned, short_name};
use crate::{During, Engine, Error, Result, Unless, each};

/// A task, with what only proof needs.
#[derive(Clone, Debug)]
pub struct DescribedTask {
    pub task: Task,
    pub definition: String,
    /// None where it has no health check, or that has not answered yet.
    pub healthy: Option<bool>,
    pub addresses: Vec<String>,
    pub host_ports: Vec<i32>,
}

impl DescribedTask {
    /// Running, passing its own health check if it has one, and healthy in each of its service's balancers.
    pub fn is_healthy(&self, checked: bool, instance: &str, balancers: &[Vec<TargetState>]) -> bool {
        let is_this_task = |target: &TargetState| {
            let on_its_port =
                self.host_ports.is_empty() || target.port.is_none_or(|port| self.host_ports.contains(&port));
            self.addresses.contains(&target.id) || (target.id == instance && on_its_port)
        };
        self.task.stage == Stage::Running
            && !self.task.asked_to_stop
            && self.healthy.unwrap_or(!checked)
            && balancers
                .iter()
                .all(|targets| targets.iter().any(|target| target.is_healthy() && is_this_task(target)))
    }
}

/// A container instance, with what only a drain needs.
pub(crate) struct DescribedHost {
    pub host: Host,
    /// Some of its CPU or memory is taken. Unlike the counters, that includes tasks that are stopping.
    pub in_use: bool,
}

pub enum TasksOf<'a> {
    Host(&'a str),
    Service(&'a str),
}

fn no_cluster(error: &Error) -> bool {
    error.code() == "ClusterNotFoundException"
}

fn host(instance: &ContainerInstance) -> Host {
    let resource =
        |name: &str| instance.remaining_resources().iter().find(|resource| resource.name() == Some(name));
    let amount = |name: &str| count(resource(name).map(|resource| resource.integer_value()));
    let set = |name: &str| resource(name).map_or(&[][..], |resource| resource.string_set_value());
    // Under remaining resources, these are the ports that are taken.
    let ports = |name: &str, port: fn(u16) -> Port| {
        set(name).iter().filter_map(move |text| text.parse().ok().map(port))
    };
    let attribute = |name: &str| instance.attributes().iter().find(|attribute| attribute.name() == name);
    Host {
        arn: owned(instance.container_instance_arn()),
        instance: InstanceId(owned(instance.ec2_instance_id())),
        instance_type: attribute("ecs.instance-type").and_then(|attribute| attribute.value.clone()),
        status: match instance.status() {
            Some("ACTIVE") => HostStatus::Active,
            Some("DRAINING") => HostStatus::Draining,
            Some("INACTIVE" | "DEREGISTERING" | "REGISTRATION_FAILED") => HostStatus::Inactive,
            _ => HostStatus::Registering,
        },
        connected: instance.agent_connected(),
        counted_tasks: count(instance.running_tasks_count()) + count(instance.pending_tasks_count()),
        room: Room {
            cpu: amount("CPU"),
            memory: amount("MEMORY"),
            gpus: set("GPU").len() as u32,
            interfaces: None,
            ports_taken: ports("PORTS", Port::Tcp).chain(ports("PORTS_UDP", Port::Udp)).collect(),
        },
        trunked: attribute("ecs.awsvpc-trunk-id").is_some(),
        cordoned: attribute(CORDON).is_some(),
    }
}

fn in_use(instance: &ContainerInstance) -> bool {
    instance.registered_resources().iter().any(|whole| {
        let mut left = instance.remaining_resources().iter().filter(|left| left.name() == whole.name());
        left.any(|left| left.integer_value() < whole.integer_value())
    })
}

fn task(task: &aws_sdk_ecs::types::Task) -> DescribedTask {
    let definition = owned(task.task_definition_arn());
    let containers = task.containers();
    let interfaces = containers.iter().flat_map(|container| container.network_interfaces());
    let bindings = containers.iter().flat_map(|container| container.network_bindings());
    DescribedTask {
        task: Task {
            arn: owned(task.task_arn()),
            host: owned(task.container_instance_arn()),
            family: owned(short_name(&definition).split(':').next()),
            group: owned(task.group()),
            stage: match task.last_status() {
                Some("STOPPED" | "DELETED") => Stage::Stopped,
                Some("DEPROVISIONING") => Stage::Deprovisioning,
                Some("DEACTIVATING" | "STOPPING") => Stage::ShuttingDown,
                Some("RUNNING") => Stage::Running,
                _ => Stage::Starting,
            },
            asked_to_stop: task.desired_status() == Some("STOPPED"),
        },
        definition,
        healthy: match task.health_status() {
            Some(HealthStatus::Healthy) => Some(true),
            Some(HealthStatus::Unhealthy) => Some(false),
            _ => None,
        },
        addresses: interfaces
            .flat_map(|it| [&it.private_ipv4_address, &it.ipv6_address])
            .flatten()
            .cloned()
            .collect(),
        host_ports: bindings.filter_map(|binding| binding.host_port()).collect(),
    }
}

/// A batch call succeeds even when items fail. MISSING is an answer, and anything else is an error.
pub(super) fn only_missing(operation: &'static str, failures: &[Failure]) -> Result<()> {
    failures
        .iter()
        .find(|failure| failure.reason() != Some("MISSING"))
        .map_or(Ok(()), |it| Err(failed(operation, it)))
}

fn failed(operation: &'static str, failure: &Failure) -> Error {
    let parts = [failure.arn(), failure.reason(), failure.detail()];
    Error::reply(operation, parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

impl Engine {
    pub async fn clusters(&self) -> Result<Vec<String>> {
        let pages = self.clients.ecs().list_clusters().into_paginator().items().send();
        Ok(pages
            .try_collect()
            .await
            .during("ListClusters")?
            .iter()
            .map(|arn| short_name(arn).to_owned())
            .collect())
    }

    /// `filter` is in ECS's cluster query language. A cluster that does not exist has no hosts.
    pub async fn host_arns(&self, cluster: &str, filter: Option<String>) -> Result<Vec<String>> {
        let request = self.clients.ecs().list_container_instances().cluster(cluster).set_filter(filter);
        let found =
            request.into_paginator().items().send().try_collect().await.during("ListContainerInstances");
        Ok(found.unless(no_cluster)?.unwrap_or_default())
    }

    pub async fn host_arns_of(&self, cluster: &str, instances: &[InstanceId]) -> Result<Vec<String>> {
        // An id comes from an event or a command line, and must stay a value in the query.
        let plain = |id: &&InstanceId| id.0.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let ids: Vec<String> = instances.iter().filter(plain).map(|id| format!("'{id}'")).collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        self.host_arns(cluster, Some(format!("ec2InstanceId in [{}]", ids.join(", ")))).await
    }

    /// The cluster in which any of `instances` is registered, and their registrations. `hint` only
    /// says where to look first, so a wrong one cannot make an instance look empty.
    pub async fn locate(&self, instances: &[InstanceId], hint: Option<&str>) -> Result<Located> {
        if let Some(cluster) = hint {
            let arns = self.host_arns_of(cluster, instances).await?;
            if !arns.is_empty() {
                return Ok(Located::In(vec![(cluster.to_owned(), arns)]));
            }
        }
        let clusters = self.clusters().await?;
        if clusters.is_empty() {
            return Ok(Located::NoClusters);
        }
        let others = clusters.into_iter().filter(|cluster| Some(cluster.as_str()) != hint);
        let found = each(
            others.map(async |cluster| Ok((cluster.clone(), self.host_arns_of(&cluster, instances).await?))),
        );
        Ok(Located::In(found.await?.into_iter().filter(|(_, arns)| !arns.is_empty()).collect()))
    }

    /// Leaves out those that ECS reports as missing.
    pub async fn describe_hosts(&self, cluster: &str, arns: &[String]) -> Result<Vec<Host>> {
        let pages = each(arns.chunks(100).map(async |batch| {
            Ok(self.container_instances(cluster, batch).await?.iter().map(host).collect::<Vec<_>>())
        }));
        Ok(pages.await?.into_iter().flatten().collect())
    }

    pub(crate) async fn describe_host(&self, cluster: &str, arn: &str) -> Result<Option<DescribedHost>> {
        let found = self.container_instances(cluster, &[arn.to_owned()]).await?;
        Ok(found.first().map(|it| DescribedHost { host: host(it), in_use: in_use(it) }))
    }

    async fn container_instances(&self, cluster: &str, arns: &[String]) -> Result<Vec<ContainerInstance>> {
        let request = self.clients.ecs().describe_container_instances().cluster(cluster);
        let reply = request.set_container_instances(Some(arns.to_vec())).send().await;
        let Some(reply) = reply.during("DescribeContainerInstances").unless(no_cluster)? else {
            return Ok(Vec::new());
        };
        only_missing("DescribeContainerInstances", reply.failures())?;
        Ok(reply.container_instances.unwrap_or_default())
    }

    /// Whether a running machine that is not `excluded` is ACTIVE in the cluster. It reads no
    /// further than the first.
    pub(crate) async fn has_active_host(
        &self,
        cluster: &str,
        excluded: &BTreeSet<&InstanceId>,
    ) -> Result<bool> {
        let request = self.clients.ecs().list_container_instances().cluster(cluster);
        let mut pages = request.status(ContainerInstanceStatus::Active).into_paginator().send();
        while let Some(page) = pages.try_next().await.during("ListContainerInstances")? {
            let arns = page.container_instance_arns();
            let mut hosts = self.describe_hosts(cluster, arns).await?;
            if hosts.len() < arns.len() {
                return Err(Error::reply("DescribeContainerInstances", "a listed instance is missing"));
            }
            hosts.retain(|host| !excluded.contains(&host.instance));
            if hosts.iter().any(|host| host.connected) {
                return Ok(true);
            }
            // An agent may be away for a moment, or its machine may be long gone.
            let away: Vec<InstanceId> = hosts.into_iter().map(|host| host.instance).collect();
            if self.machines(&away).await?.values().any(|machine| !machine.is_dead()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Every machine in a cluster, as its liveliest registration.
    pub async fn hosts(&self, cluster: &str) -> Result<BTreeMap<InstanceId, Host>> {
        let mut hosts = self.describe_hosts(cluster, &self.host_arns(cluster, None).await?).await?;
        hosts.retain(|host| host.status != HostStatus::Inactive);
        hosts.sort_by_key(|host| (host.connected, host.counted_tasks));
        Ok(hosts.into_iter().map(|host| (host.instance.clone(), host)).collect())
    }

    pub(crate) async fn set_host_state(
        &self,
        cluster: &str,
        arns: &[String],
        state: ContainerInstanceStatus,
    ) -> Result<()> {
        for batch in arns.chunks(10) {
            let request =
                self.clients.ecs().update_container_instances_state().cluster(cluster).status(state.clone());
            let reply = request.set_container_instances(Some(batch.to_vec())).send().await;
            if let Some(failure) = reply.during("UpdateContainerInstancesState")?.failures().first() {
                return Err(failed("UpdateContainerInstancesState", failure));
            }
        }
        Ok(())
    }

    pub async fn task_arns(
        &self,
        cluster: &str,
        of: TasksOf<'_>,
        desired: DesiredStatus,
    ) -> Result<Vec<String>> {
        let request = self.clients.ecs().list_tasks().cluster(cluster).desired_status(desired);
        let request = match of {
            TasksOf::Host(arn) => request.container_instance(arn),
            TasksOf::Service(name) => request.service_name(name),
        };
        let found = request.into_paginator().items().send().try_collect().await.during("ListTasks");
        // A host that has just been seen must never look empty because of an error.
        let gone = |error: &Error| no_cluster(error) || error.code() == "ServiceNotFoundException";
        Ok(found.unless(|error| matches!(of, TasksOf::Service(_)) && gone(error))?.unwrap_or_default())
    }

    /// Leaves out those that ECS reports as missing.
    pub async fn describe_tasks(&self, cluster: &str, arns: &[String]) -> Result<Vec<DescribedTask>> {
        let pages = each(arns.chunks(100).map(async |batch| {
            let request =
                self.clients.ecs().describe_tasks().cluster(cluster).set_tasks(Some(batch.to_vec()));
            let Some(reply) = request.send().await.during("DescribeTasks").unless(no_cluster)? else {
                return Ok(Vec::new());
            };
            only_missing("DescribeTasks", reply.failures())?;
            Ok(reply.tasks().iter().map(task).collect())
        }));
        Ok(pages.await?.into_iter().flatten().collect())
    }

    /// The tasks that ECS means to keep running.
    pub async fn running_tasks<'a>(
        &self,
        cluster: &str,
        of: impl IntoIterator<Item = TasksOf<'a>>,
    ) -> Result<Vec<DescribedTask>> {
        let arns = each(of.into_iter().map(|of| self.task_arns(cluster, of, DesiredStatus::Running))).await?;
        self.describe_tasks(cluster, &arns.concat()).await
    }

    pub(crate) async fn stop_task(&self, cluster: &str, arn: &str, reason: &str) -> Result<()> {
        let reply = self.clients.ecs().stop_task().cluster(cluster).task(arn).reason(reason).send().await;
        reply.during("StopTask").unless(|error| error.says("task was not found")).map(drop)
    }

    pub(crate) async fn is_protected(&self, cluster: &str, task: &str) -> Result<bool> {
        let request = self.clients.ecs().get_task_protection().cluster(cluster).tasks(task);
        let reply = request.send().await.during("GetTaskProtection")?;
        Ok(reply.protected_tasks().iter().any(|task| task.protection_enabled()))
    }

    pub(crate) async fn set_cordon(&self, cluster: &str, arns: &[String], cordoned: bool) -> Result<()> {
        let attribute = |arn: &String| {
            let builder =
                Attribute::builder().name(CORDON).target_type(TargetType::ContainerInstance).target_id(arn);
            builder.set_value(cordoned.then(|| "true".into())).build().ok()
        };
        for batch in arns.chunks(10) {
            let (ecs, attributes) = (self.clients.ecs(), batch.iter().map(attribute).collect());
            if cordoned {
                ecs.put_attributes()
                    .cluster(cluster)
                    .set_attributes(attributes)
                    .send()
                    .await
                    .during("PutAttributes")?;
            } else {
                let request = ecs.delete_attributes().cluster(cluster).set_attributes(attributes);
                request.send().await.during("DeleteAttributes")?;
            }
        }
        Ok(())
    }
}

pub enum Located {
    NoClusters,
    /// Each cluster that knows the instances, with their container instance ARNs. It may be empty.
    In(Vec<(String, Vec<String>)>),
}

impl Located {
    pub fn registrations(self) -> Vec<(String, Vec<String>)> {
        match self {
            Located::NoClusters => Vec::new(),
            Located::In(found) => found,
        }
    }
}
