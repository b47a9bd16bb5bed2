//! ECS's calls on services and task definitions.

use serde_json::{Value, json};

use super::containers::batch;
use super::{MISSING, Paging, Reply, epoch_seconds, last_part, listing, one_to};
use crate::api::{ApiError, Input};
use crate::fleet::scheduler::Service;
use crate::fleet::{CORDON, ClusterId, Fleet, ServiceId, without_nulls};
use crate::scenario::Placement;
use crate::time::{Moment, SECOND};

fn strategy(service: &Service) -> &'static str {
    if service.spec.daemon { "DAEMON" } else { "REPLICA" }
}

impl Fleet {
    pub(super) fn service_in(&self, cluster: ClusterId, name: &str) -> Option<ServiceId> {
        let is_named = |service: &Service| service.cluster == cluster && service.spec.name == last_part(name);
        self.services.iter().position(is_named).map(ServiceId)
    }

    pub(super) fn list_services(&self, input: &Input) -> Reply {
        let (cluster, wanted) = (self.cluster_of(input)?, input.str("schedulingStrategy"));
        let is_listed =
            |service: &Service| service.cluster == cluster && wanted.is_none_or(|it| it == strategy(service));
        let (page, token) =
            Paging::ecs(10).page(input, self.services.iter().enumerate().filter(|(_, it)| is_listed(it)))?;
        Ok(listing("serviceArns", page.into_iter().map(|service| json!(service.arn)), "nextToken", token))
    }

    pub(super) fn describe_services(&self, input: &Input, seen: Moment) -> Reply {
        let cluster = self.cluster_of(input)?;
        let is_lost = self.loses_items("DescribeServices");
        let items = one_to(input, "services", 10)?.into_iter().map(|name| {
            let service = self.service_in(cluster, name).filter(|_| !is_lost);
            (
                self.item_arn("service", cluster, name),
                service.map(|id| self.show_service(&self.services[id], seen)).ok_or(MISSING),
            )
        });
        Ok(batch("services", items))
    }

    fn show_service(&self, service: &Service, seen: Moment) -> Value {
        let (running, pending) = service.counts_before.at(seen).copied().unwrap_or_default();
        let (spec, cluster) = (&service.spec, &self.clusters[service.cluster]);
        let desired = spec.count.unwrap_or(cluster.open_hosts.len() as u32);
        let definition = &self.definitions[service.definition].arn;
        let constraints = [
            spec.distinct_instance.then(|| json!({ "type": "distinctInstance" })),
            spec.avoids_cordon
                .then(|| json!({ "type": "memberOf", "expression": format!("attribute:{CORDON} !exists") })),
        ];
        let placement = match spec.placement {
            _ if spec.daemon => json!([]),
            Placement::Zone => json!([]),
            Placement::Spread => json!([{ "type": "spread", "field": "instanceId" }]),
            Placement::Binpack => json!([{ "type": "binpack", "field": "memory" }]),
        };
        let balancer = |target_group: &String| {
            let port = spec.host_port.filter(|_| spec.host_network).unwrap_or(8080);
            json!({ "targetGroupArn": target_group, "containerName": spec.name, "containerPort": port })
        };
        let target_groups = service.target_group_arns();
        let mut first = target_groups.first().map(balancer);
        if let (Some(first), Some(second), false) = (&mut first, target_groups.get(1), spec.code_deploy) {
            first["advancedConfiguration"] = json!({ "alternateTargetGroupArn": second });
        }
        let (minimum, maximum) = if spec.daemon { (0, 100) } else { (spec.min_healthy, spec.max_percent) };
        let mut revisions = service.leaving.iter().map(|task| self.tasks[*task].definition);
        let earlier = revisions.find(|revision| *revision != service.definition).or(service.rolling_back_to);
        let primary = json!({
            "id": service.deployment,
            "status": "PRIMARY",
            "rolloutState": if earlier.is_some() { "IN_PROGRESS" } else { "COMPLETED" },
            "taskDefinition": definition,
            "desiredCount": desired,
            "runningCount": running,
            "pendingCount": pending,
            "createdAt": epoch_seconds(service.deployed),
        });
        let earlier =
            earlier.map(|it| json!({ "status": "ACTIVE", "taskDefinition": self.definitions[it].arn }));
        let deployments: Value = [primary].into_iter().chain(earlier).collect();
        let mut description = json!({
            "serviceArn": service.arn,
            "serviceName": spec.name,
            "clusterArn": cluster.arn,
            "status": "ACTIVE",
            "schedulingStrategy": strategy(service),
            "desiredCount": desired,
            "runningCount": running,
            "pendingCount": pending,
            "taskDefinition": definition,
            "deploymentController": { "type": "ECS" },
            "deploymentConfiguration": { "minimumHealthyPercent": minimum, "maximumPercent": maximum },
            "deployments": deployments,
            "placementConstraints": constraints.into_iter().flatten().collect::<Value>(),
            "placementStrategy": placement,
            "loadBalancers": first.as_slice(),
            "events": [],
        });
        match &spec.capacity_provider {
            Some(name) => {
                description["capacityProviderStrategy"] = json!([{ "capacityProvider": name, "weight": 1 }])
            }
            None => description["launchType"] = json!("EC2"),
        }
        if spec.code_deploy {
            description["deploymentController"] = json!({ "type": "CODE_DEPLOY" });
            description["deployments"] = json!([]);
            description["taskSets"] = json!([{
                "id": service.deployment,
                "status": "PRIMARY",
                "taskDefinition": definition,
                "createdAt": epoch_seconds(service.deployed),
                "loadBalancers": target_groups.last().map(balancer).as_slice(),
            }]);
        }
        description
    }

    pub(super) fn describe_definition(&self, input: &Input) -> Reply {
        let name = last_part(input.required_str("taskDefinition")?);
        let definition = self.definitions.iter().rfind(|it| last_part(&it.arn) == name || it.family == name);
        let definition = definition
            .ok_or_else(|| ApiError::new("ClientException", "Unable to describe task definition."))?;
        let needs = definition.needs;
        let ports = definition.port.map(|port| {
            let host_port = (!definition.host_network).then_some(port);
            without_nulls(json!({ "containerPort": port, "hostPort": host_port, "protocol": "tcp" }))
        });
        let mut container = json!({
            "name": definition.family,
            "essential": true,
            "cpu": needs.cpu,
            "memory": needs.memory,
            "portMappings": ports.into_iter().collect::<Value>(),
            "stopTimeout": definition.stop.longest().div_ceil(SECOND).max(30),
        });
        if let Some(limit) = definition.memory_limit {
            (container["memory"], container["memoryReservation"]) = (json!(limit), json!(needs.memory));
        }
        let mode = match needs.interfaces {
            _ if definition.host_network => "host",
            0 => "bridge",
            _ => "awsvpc",
        };
        if needs.gpu > 0 {
            container["resourceRequirements"] = json!([{ "type": "GPU", "value": needs.gpu.to_string() }]);
        }
        if definition.has_health_check {
            container["healthCheck"] = json!({ "command": ["CMD", "healthcheck"] });
        }
        // A size for the whole task would be taken from the host in place of the reservation.
        let memory = definition.memory_limit.is_none().then(|| needs.memory.to_string());
        Ok(json!({ "taskDefinition": without_nulls(json!({
            "taskDefinitionArn": definition.arn,
            "family": definition.family,
            "status": "ACTIVE",
            "cpu": needs.cpu.to_string(),
            "memory": memory,
            "networkMode": mode,
            "containerDefinitions": [container],
            "placementConstraints": [],
        }))}))
    }
}
