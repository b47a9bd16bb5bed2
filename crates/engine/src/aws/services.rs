//! ECS services, and what their tasks need from a host.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ecs::types::{
    NetworkMode, PlacementConstraintType, ResourceType, SchedulingStrategy, TaskDefinition, TransportProtocol,
};
use changeover_core::cluster::{Cluster, Needs, Port, Service};

use super::ecs::{TasksOf, only_missing};
use super::{count, owned, short_name};
use crate::{During, Engine, Error, Result, Unless, each};

#[derive(Clone, Debug, Default)]
pub struct Definition {
    pub needs: Needs,
    pub has_health_check: bool,
    pub member_of: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct DescribedService {
    /// Without its needs and placement, which [`Engine::add_placement`] reads.
    pub service: Service,
    pub definition: Option<String>,
    pub member_of: Vec<String>,
    pub distinct_instance: bool,
    pub target_groups: Vec<String>,
    pub classic_balancers: Vec<String>,
}

pub type Services = BTreeMap<String, DescribedService>;

fn described(service: &aws_sdk_ecs::types::Service) -> DescribedService {
    let deployment = service.deployment_configuration();
    let constraints = service.placement_constraints();
    let distinct = Some(&PlacementConstraintType::DistinctInstance);
    // A service with a CodeDeploy or external controller keeps these in its primary task set.
    let primary = service.task_sets().iter().find(|set| set.status() == Some("PRIMARY"));
    let balancers = primary.map_or(service.load_balancers(), |set| set.load_balancers());
    DescribedService {
        service: Service {
            daemon: service.scheduling_strategy() == Some(&SchedulingStrategy::Daemon),
            desired: count(service.desired_count()),
            running: count(service.running_count()),
            min_healthy_percent: count(deployment.and_then(|it| it.minimum_healthy_percent()).unwrap_or(100)),
            max_percent: count(deployment.and_then(|it| it.maximum_percent()).unwrap_or(200)),
            ..Service::default()
        },
        definition: primary
            .and_then(|set| set.task_definition())
            .or(service.task_definition())
            .map(str::to_owned),
        member_of: constraints.iter().filter_map(|constraint| constraint.expression.clone()).collect(),
        distinct_instance: constraints.iter().any(|constraint| constraint.r#type() == distinct),
        target_groups: balancers.iter().filter_map(|balancer| balancer.target_group_arn.clone()).collect(),
        classic_balancers: balancers
            .iter()
            .filter_map(|balancer| balancer.load_balancer_name.clone())
            .collect(),
    }
}

fn definition(task: &TaskDefinition) -> Definition {
    let containers = task.container_definitions();
    let whole = |size: Option<&str>| size.and_then(|size| size.parse::<u32>().ok());
    let requirements = containers.iter().flat_map(|container| container.resource_requirements());
    let gpus = requirements
        .filter(|it| *it.r#type() == ResourceType::Gpu)
        .filter_map(|it| it.value().parse::<u32>().ok());
    let ports = containers.iter().flat_map(|container| container.port_mappings()).filter_map(|mapping| {
        let number = match task.network_mode() {
            Some(NetworkMode::Awsvpc | NetworkMode::None) => None,
            Some(NetworkMode::Host) => mapping.container_port(),
            _ => mapping.host_port(),
        };
        let number = u16::try_from(number?).ok().filter(|number| *number > 0)?;
        Some(if mapping.protocol() == Some(&TransportProtocol::Udp) {
            Port::Udp(number)
        } else {
            Port::Tcp(number)
        })
    });
    let reserved =
        containers.iter().map(|container| count(container.memory_reservation().or(container.memory())));
    Definition {
        needs: Needs {
            cpu: whole(task.cpu())
                .unwrap_or_else(|| containers.iter().map(|container| count(container.cpu())).sum()),
            memory: whole(task.memory()).unwrap_or_else(|| reserved.sum()),
            gpus: gpus.sum(),
            interface: task.network_mode() == Some(&NetworkMode::Awsvpc),
            ports: ports.collect(),
        },
        has_health_check: containers
            .iter()
            .any(|it| it.health_check().is_some() && it.essential() != Some(false)),
        member_of: task
            .placement_constraints()
            .iter()
            .filter_map(|constraint| constraint.expression.clone())
            .collect(),
    }
}

impl Engine {
    pub async fn service_names(&self, cluster: &str) -> Result<BTreeSet<String>> {
        let request = self.clients.ecs().list_services().cluster(cluster).max_results(100);
        let arns = request.into_paginator().items().send().try_collect().await.during("ListServices");
        let arns = arns.unless(|error| error.code() == "ClusterNotFoundException")?.unwrap_or_default();
        Ok(arns.iter().map(|arn| short_name(arn).to_owned()).collect())
    }

    /// Adds those of `names` that `services` lacks. One that does not exist stays absent.
    pub async fn add_services<'a>(
        &self,
        cluster: &str,
        services: &mut Services,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        let names: BTreeSet<&str> = names.into_iter().filter(|name| !services.contains_key(*name)).collect();
        let names: Vec<String> = names.into_iter().map(str::to_owned).collect();
        let pages = each(names.chunks(10).map(async |batch| {
            let request =
                self.clients.ecs().describe_services().cluster(cluster).set_services(Some(batch.to_vec()));
            let reply = request.send().await.during("DescribeServices")?;
            only_missing("DescribeServices", reply.failures())?;
            Ok(reply.services.unwrap_or_default())
        }));
        let found = pages.await?.into_iter().flatten().filter(|service| service.status() != Some("INACTIVE"));
        services.extend(found.map(|service| (owned(service.service_name()), described(&service))));
        Ok(())
    }

    pub async fn definition(&self, arn: &str) -> Result<Definition> {
        if let Some(known) = self.definitions.lock().ok().and_then(|known| known.get(arn).cloned()) {
            return Ok(known);
        }
        let reply = self.clients.ecs().describe_task_definition().task_definition(arn).send().await;
        let found = reply.during("DescribeTaskDefinition")?.task_definition().map(definition);
        let found = found
            .ok_or_else(|| Error::reply("DescribeTaskDefinition", format!("no definition for {arn}")))?;
        if let Ok(mut known) = self.definitions.lock() {
            known.insert(arn.to_owned(), found.clone());
        }
        Ok(found)
    }

    /// Gives `cluster` these services, each with what its tasks need and where they may go.
    pub async fn add_placement(&self, cluster: &mut Cluster, services: &Services) -> Result<()> {
        let placed = services
            .iter()
            .map(async |(name, it)| Ok((name.clone(), self.placed(&cluster.name, name, it).await?)));
        cluster.services = each(placed).await?.into_iter().collect();
        if cluster.services.values().any(|service| service.needs.interface && !service.daemon) {
            self.count_interfaces(cluster).await?;
        }
        Ok(())
    }

    async fn placed(&self, cluster: &str, name: &str, described: &DescribedService) -> Result<Service> {
        let mut service = described.service.clone();
        let Some(arn) = described.definition.as_ref().filter(|_| !service.daemon) else { return Ok(service) };
        let definition = self.definition(arn).await?;
        service.needs = definition.needs;
        // ECS itself evaluates the constraints: they are written in the language of its filter.
        for expression in described.member_of.iter().chain(&definition.member_of) {
            let mut hosts: BTreeSet<String> =
                self.host_arns(cluster, Some(expression.clone())).await?.into_iter().collect();
            hosts.retain(|host| service.eligible.as_ref().is_none_or(|eligible| eligible.contains(host)));
            service.eligible = Some(hosts);
        }
        if described.distinct_instance {
            let tasks = self.running_tasks(cluster, [TasksOf::Service(name)]).await?;
            service.occupied = Some(tasks.into_iter().map(|described| described.task.host).collect());
        }
        Ok(service)
    }

    /// ECS does not report free network interfaces, so they are worked out: the type's limit, less
    /// the host's own and one for each task in awsvpc mode.
    async fn count_interfaces(&self, cluster: &mut Cluster) -> Result<()> {
        let limited =
            || cluster.hosts.values().filter(|host| !host.trunked && host.room.interfaces.is_none());
        let types: BTreeSet<&str> = limited().filter_map(|host| host.instance_type.as_deref()).collect();
        let limits = self.interface_limits(&types.into_iter().collect::<Vec<_>>()).await?;
        let busy = limited().filter(|host| host.counted_tasks > 0).map(|host| TasksOf::Host(&host.arn));
        let mut used: BTreeMap<String, u32> = BTreeMap::new();
        for described in self.running_tasks(&cluster.name, busy).await? {
            let needs = self.definition(&described.definition).await?.needs;
            *used.entry(described.task.host).or_default() += u32::from(needs.interface);
        }
        for host in cluster.hosts.values_mut().filter(|host| !host.trunked && host.room.interfaces.is_none())
        {
            let limit = host.instance_type.as_ref().and_then(|name| limits.get(name));
            host.room.interfaces =
                limit.map(|limit| limit.saturating_sub(1 + used.get(&host.arn).unwrap_or(&0)));
        }
        Ok(())
    }
}
