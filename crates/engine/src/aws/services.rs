//! ECS services, and what their tasks need from a host.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ecs::types::{
    self, NetworkMode, PlacementConstraintType, ResourceType, SchedulingStrategy, TransportProtocol,
};
use changeover_core::time::seconds;
use changeover_core::{Balancer, Needs, Placement, Port, Service, TaskDefinition};

use super::balancers::balancers;
use super::hosts::{no_cluster, only_missing};
use super::{Aws, During, count, owned, short_name, timestamp};
use crate::{Error, Result, Unless, each};

/// ECS's own blue/green deployments name the other target group. Another controller's give it to another task set.
fn alternates(service: &types::Service, attached: &[types::LoadBalancer]) -> Vec<(Balancer, Balancer)> {
    let pairs = attached.iter().enumerate().flat_map(|(index, own)| {
        let named = own.advanced_configuration().and_then(|it| it.alternate_target_group_arn());
        let of_sets = service
            .task_sets()
            .iter()
            .filter_map(move |set| set.load_balancers().get(index)?.target_group_arn());
        named.into_iter().chain(of_sets).filter_map(|other| Some((own.target_group_arn()?, other)))
    });
    let target_group = |arn: &str| Balancer::TargetGroup(arn.to_owned());
    pairs
        .filter(|(own, other)| own != other)
        .map(|(own, other)| (target_group(own), target_group(other)))
        .collect()
}

fn placement(strategies: &[types::PlacementStrategy]) -> Vec<Placement> {
    let part = |it: &types::PlacementStrategy| match (
        owned(it.r#type()).as_str(),
        owned(it.field()).to_lowercase().as_str(),
    ) {
        ("spread", "instanceid" | "host") => Some(Placement::Instances),
        ("spread", "attribute:ecs.availability-zone") => Some(Placement::Zones),
        ("binpack", "cpu") => Some(Placement::BinpackCpu),
        ("binpack", "memory") => Some(Placement::BinpackMemory),
        _ => None,
    };
    if strategies.is_empty() { vec![Placement::Zones] } else { strategies.iter().map_while(part).collect() }
}

fn service(service: &types::Service) -> Service {
    // Under another controller, ECS drains by the default percentages.
    let is_rolled_by_ecs = service.deployment_controller().is_none_or(|it| it.r#type().as_str() == "ECS");
    let deployment = service.deployment_configuration().filter(|_| is_rolled_by_ecs);
    let constraints = service.placement_constraints();
    let distinct = Some(&PlacementConstraintType::DistinctInstance);
    // A service with a CodeDeploy or external controller keeps these in its primary task set.
    let primary = service.task_sets().iter().find(|set| set.status() == Some("PRIMARY"));
    let attached = primary.map_or(service.load_balancers(), |set| set.load_balancers());
    let providers = primary.map(|set| set.capacity_provider_strategy()).filter(|it| !it.is_empty());
    let providers = providers.unwrap_or(service.capacity_provider_strategy());
    let definition = primary.and_then(|set| set.task_definition()).or(service.task_definition());
    let latest = service.deployments().iter().find(|it| it.status() == Some("PRIMARY"));
    let replacing = latest.filter(|_| service.deployments().len() > 1).and_then(|it| it.created_at());
    let other_sets = service.task_sets().iter().filter(|_| service.task_sets().len() > 1);
    Service {
        deploying_since: replacing
            .into_iter()
            .chain(other_sets.filter_map(|set| set.created_at()))
            .filter_map(timestamp)
            .max(),
        daemon: service.scheduling_strategy() == Some(&SchedulingStrategy::Daemon),
        desired: count(service.desired_count()),
        running: count(service.running_count()),
        min_healthy_percent: count(deployment.and_then(|it| it.minimum_healthy_percent()).unwrap_or(100)),
        max_percent: count(deployment.and_then(|it| it.maximum_percent()).unwrap_or(200)),
        definition: definition.map(str::to_owned),
        member_of: constraints.iter().filter_map(|constraint| constraint.expression.clone()).collect(),
        distinct_instance: constraints.iter().any(|constraint| constraint.r#type() == distinct),
        placement: placement(service.placement_strategy()),
        capacity_providers: providers
            .iter()
            .filter(|it| it.weight > 0 || it.base > 0 || providers.len() == 1)
            .map(|it| it.capacity_provider.clone())
            .collect(),
        alternates: alternates(service, attached),
        balancers: balancers(
            attached.iter().filter_map(|it| it.target_group_arn.clone()),
            attached.iter().filter_map(|it| it.load_balancer_name.clone()),
        ),
        ..Service::default()
    }
}

fn definition(arn: &str, task: &types::TaskDefinition) -> TaskDefinition {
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
        let is_udp = mapping.protocol() == Some(&TransportProtocol::Udp);
        Some(if is_udp { Port::Udp(number) } else { Port::Tcp(number) })
    });
    let reserved = containers.iter().map(|it| count(it.memory_reservation().or(it.memory())));
    let mut essential = containers.iter().filter(|it| it.essential() != Some(false));
    TaskDefinition {
        family: owned(short_name(arn).split(':').next()),
        needs: Needs {
            cpu: whole(task.cpu()).unwrap_or_else(|| containers.iter().map(|it| count(it.cpu())).sum()),
            memory: whole(task.memory()).unwrap_or_else(|| reserved.sum()),
            gpus: gpus.sum(),
            interface: task.network_mode() == Some(&NetworkMode::Awsvpc),
            ports: ports.collect(),
        },
        has_health_check: essential.any(|it| it.health_check().is_some()),
        member_of: task.placement_constraints().iter().filter_map(|it| it.expression.clone()).collect(),
        stop_timeout: containers.iter().filter_map(|it| it.stop_timeout()).max().map(|it| seconds(it.into())),
    }
}

impl Aws {
    pub(crate) async fn service_names(&self, cluster: &str) -> Result<BTreeSet<String>> {
        let request = self.clients.ecs().list_services().cluster(cluster).max_results(100);
        let arns = request.into_paginator().items().send().try_collect().await.during("ListServices");
        Ok(arns.unless(no_cluster)?.iter().flatten().map(|arn| short_name(arn).to_owned()).collect())
    }

    /// Adds those of `names` that `services` lacks. One that does not exist stays absent.
    pub async fn add_services(
        &self,
        cluster: &str,
        services: &mut BTreeMap<String, Service>,
        names: impl IntoIterator<Item = &str>,
    ) -> Result<()> {
        let names: BTreeSet<&str> = names.into_iter().filter(|name| !services.contains_key(*name)).collect();
        let names: Vec<String> = names.into_iter().map(str::to_owned).collect();
        let pages = each(names.chunks(10).map(async |batch| {
            let request = self.clients.ecs().describe_services().cluster(cluster);
            let reply = request.set_services(Some(batch.to_vec())).send().await.during("DescribeServices")?;
            only_missing("DescribeServices", reply.failures())?;
            Ok(reply.services.unwrap_or_default())
        }));
        let found = pages.await?.into_iter().flatten().filter(|it| it.status() != Some("INACTIVE"));
        services.extend(found.map(|it| (owned(it.service_name()), service(&it))));
        Ok(())
    }

    pub async fn task_definition(&self, arn: &str) -> Result<TaskDefinition> {
        if let Some(known) = self.definitions.lock().ok().and_then(|known| known.get(arn).cloned()) {
            return Ok(known);
        }
        let reply = self.clients.ecs().describe_task_definition().task_definition(arn).send().await;
        let found = reply.during("DescribeTaskDefinition")?.task_definition().map(|it| definition(arn, it));
        let found = found
            .ok_or_else(|| Error::reply("DescribeTaskDefinition", format!("no definition for {arn}")))?;
        if let Ok(mut known) = self.definitions.lock() {
            known.insert(arn.to_owned(), found.clone());
        }
        Ok(found)
    }
}
