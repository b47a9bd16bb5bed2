//! ECS's calls on services and task definitions.

use serde_json::{Value, json};

use super::containers::batch;
use super::{MISSING, Paging, Reply, epoch_seconds, last_part, listing, one_to};
use crate::api::{ApiError, Input};
use crate::fleet::scheduler::Service;
use crate::fleet::{CORDON, ClusterId, Fleet, ServiceId};
use crate::scenario::Placement;
use crate::time::SECOND;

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

    pub(super) fn describe_services(&self, input: &Input) -> Reply {
        let cluster = self.cluster_of(input)?;
        let is_lost = self.loses_items("DescribeServices");
        let items = one_to(input, "services", 10)?.into_iter().map(|name| {
            let service = self.service_in(cluster, name).filter(|_| !is_lost);
            (
                self.item_arn("service", cluster, name),
                service.map(|id| self.show_service(&self.services[id])).ok_or(MISSING),
            )
        });
        Ok(batch("services", items))
    }

    fn show_service(&self, service: &Service) -> Value {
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
        let balancer = service.target_group_arn().map(|target_group| {
            json!({ "targetGroupArn": target_group, "containerName": spec.name, "containerPort": 8080 })
        });
        let (minimum, maximum) = if spec.daemon { (0, 100) } else { (spec.min_healthy, spec.max_percent) };
        let mut revisions = service.leaving.iter().map(|task| self.tasks[*task].definition);
        let earlier = revisions.find(|revision| *revision != service.definition).or(service.rolling_back_to);
        let primary = json!({
            "id": service.deployment,
            "status": "PRIMARY",
            "rolloutState": if earlier.is_some() { "IN_PROGRESS" } else { "COMPLETED" },
            "taskDefinition": definition,
            "desiredCount": desired,
            "runningCount": service.running,
            "pendingCount": service.pending,
            "createdAt": epoch_seconds(service.deployed),
        });
        let earlier =
            earlier.map(|it| json!({ "status": "ACTIVE", "taskDefinition": self.definitions[it].arn }));
        let deployments: Value = [primary].into_iter().chain(earlier).collect();
        json!({
            "serviceArn": service.arn,
            "serviceName": spec.name,
            "clusterArn": cluster.arn,
            "status": "ACTIVE",
            "launchType": "EC2",
            "schedulingStrategy": strategy(service),
            "desiredCount": desired,
            "runningCount": service.running,
            "pendingCount": service.pending,
            "taskDefinition": definition,
            "deploymentController": { "type": "ECS" },
            "deploymentConfiguration": { "minimumHealthyPercent": minimum, "maximumPercent": maximum },
            "deployments": deployments,
            "placementConstraints": constraints.into_iter().flatten().collect::<Value>(),
            "placementStrategy": placement,
            "loadBalancers": balancer.into_iter().collect::<Value>(),
            "events": [],
        })
    }

    pub(super) fn describe_definition(&self, input: &Input) -> Reply {
        let name = last_part(input.required_str("taskDefinition")?);
        let definition = self.definitions.iter().rfind(|it| last_part(&it.arn) == name || it.family == name);
        let definition = definition
            .ok_or_else(|| ApiError::new("ClientException", "Unable to describe task definition."))?;
        let needs = definition.needs;
        let ports =
            definition.port.map(|port| json!({ "containerPort": port, "hostPort": port, "protocol": "tcp" }));
        let mut container = json!({
            "name": definition.family,
            "essential": true,
            "cpu": needs.cpu,
            "memory": needs.memory,
            "portMappings": ports.into_iter().collect::<Value>(),
            "stopTimeout": definition.stop.longest().div_ceil(SECOND).max(30),
        });
        if needs.gpu > 0 {
            container["resourceRequirements"] = json!([{ "type": "GPU", "value": needs.gpu.to_string() }]);
        }
        if definition.has_health_check {
            container["healthCheck"] = json!({ "command": ["CMD", "healthcheck"] });
        }
        Ok(json!({ "taskDefinition": {
            "taskDefinitionArn": definition.arn,
            "family": definition.family,
            "status": "ACTIVE",
            "cpu": needs.cpu.to_string(),
            "memory": needs.memory.to_string(),
            "networkMode": if needs.interfaces > 0 { "awsvpc" } else { "bridge" },
            "containerDefinitions": [container],
            "placementConstraints": [],
        }}))
    }
}
