//! The resources that IAM checks a call against.

use serde_json::Value;

use super::last_part;
use crate::api::{Input, Service};
use crate::fleet::setup::stack_arn;
use crate::fleet::{Fleet, Resource, arn};
use crate::scenario::Tags;

fn untagged(arn: String) -> Resource {
    Resource { arn, tags: Tags::new() }
}

impl Fleet {
    /// Empty if the action takes no resource, so that only `*` allows it.
    pub fn resources(&self, service: Service, operation: &str, input: &Value) -> Vec<Resource> {
        let input = Input::new(service, input);
        let named = |key: &str, arn: &dyn Fn(&str) -> String| {
            input.list(key).into_iter().map(|it| untagged(arn(it))).collect()
        };
        let instances =
            |key: &str| input.list(key).into_iter().map(|name| self.instance_resource(name)).collect();
        match (service, operation) {
            (Service::Ecs, _) => ecs_resources(operation, &input),
            (Service::CloudFormation, _) => named("StackName", &|name| {
                if name.starts_with("arn:") { name.to_owned() } else { stack_arn(name) }
            }),
            (Service::Ec2, "DescribeInstanceAttribute") => instances("InstanceId"),
            _ if operation.starts_with("Describe") => Vec::new(),
            (Service::AutoScaling, _) => self.group_resources(&input),
            (Service::Ec2, "CreateTags" | "DeleteTags") => instances("ResourceId"),
            (Service::Ec2, "CreateLaunchTemplateVersion") => {
                let id =
                    self.required_template(&input).map_or("unknown", |id| &self.sources.templates[id].id);
                vec![untagged(arn("ec2", format_args!("launch-template/{id}")))]
            }
            (Service::Ec2, _) => instances("InstanceId"),
            (Service::Elb, _) => named("LoadBalancerName", &|name| {
                arn("elasticloadbalancing", format_args!("loadbalancer/{name}"))
            }),
            (Service::ElbV2, _) => named("TargetGroupArn", &str::to_owned),
            (Service::Ssm, "SendCommand") => {
                let document = |name: &str| arn("ssm", format_args!("document/{}", last_part(name)));
                [named("DocumentName", &document), instances("InstanceIds")].concat()
            }
            (Service::CloudTrail, _) => {
                let trail = |name: &str| arn("cloudtrail", format_args!("trail/{}", last_part(name)));
                [named("Name", &trail), named("TrailName", &trail)].concat()
            }
            _ => Vec::new(),
        }
    }

    fn instance_resource(&self, name: &str) -> Resource {
        let tags = self.instances_by_id.get(name).map(|id| self.instances[*id].machine.now().tags.clone());
        Resource { arn: arn("ec2", format_args!("instance/{name}")), tags: tags.unwrap_or_default() }
    }

    fn group_resources(&self, input: &Input) -> Vec<Resource> {
        let mut names = input.list("AutoScalingGroupName");
        names.extend(input.children("Tags").iter().filter_map(|tag| tag.str("ResourceId")));
        if names.is_empty() {
            let instance = input.str("InstanceId").and_then(|name| self.instances_by_id.get(name));
            names.extend(
                instance
                    .and_then(|id| self.instances[*id].group)
                    .map(|id| self.groups[id].spec.name.as_str()),
            );
        }
        let resource = |name: &str| match self.groups.iter().find(|group| group.spec.name == name) {
            Some(group) => Resource { arn: group.arn.clone(), tags: group.plain_tags() },
            None => {
                untagged(arn("autoscaling", format_args!("autoScalingGroup:*:autoScalingGroupName/{name}")))
            }
        };
        names.into_iter().map(resource).collect()
    }
}

fn ecs_resources(operation: &str, input: &Input) -> Vec<Resource> {
    let cluster = last_part(input.str("cluster").unwrap_or("default"));
    let (kind, names) = match operation {
        "ListContainerInstances" => return vec![untagged(arn("ecs", format_args!("cluster/{cluster}")))],
        "DescribeContainerInstances" | "UpdateContainerInstancesState" => {
            ("container-instance", input.list("containerInstances"))
        }
        "ListTasks" => ("container-instance", vec![input.str("containerInstance").unwrap_or("*")]),
        "PutAttributes" | "DeleteAttributes" => (
            "container-instance",
            input.children("attributes").iter().filter_map(|it| it.str("targetId")).collect(),
        ),
        "DescribeTasks" | "GetTaskProtection" => ("task", input.list("tasks")),
        "StopTask" => ("task", input.list("task")),
        "DescribeServices" => ("service", input.list("services")),
        _ => return Vec::new(),
    };
    names
        .into_iter()
        .map(|name| untagged(arn("ecs", format_args!("{kind}/{cluster}/{}", last_part(name)))))
        .collect()
}
