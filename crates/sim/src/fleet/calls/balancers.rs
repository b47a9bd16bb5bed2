//! Calls on classic load balancers and target groups. Each is named after the group or service that it serves.

use serde_json::{Value, json};

use super::{Paging, Reply, at_most, listing, selects};
use crate::api::{ApiError, Input};
use crate::fleet::group::Group;
use crate::fleet::instance::{BootStep, Power, Registration};
use crate::fleet::scheduler::Service;
use crate::fleet::task::Status;
use crate::fleet::{Fleet, GroupId, InstanceId, Kind, without_nulls};
use crate::scenario::Balancer;
use crate::time::{Moment, SECOND};

/// How long an instance that is put back takes to pass its first health checks.
const TIME_TO_CHECK: u64 = 10 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    Initial,
    Healthy,
    Unhealthy,
    Stopped,
    Draining,
    NotRegistered,
}

fn no_target_group(arn: &str) -> ApiError {
    ApiError::new("TargetGroupNotFound", format!("Target groups '{arn}' not found"))
}

impl Fleet {
    fn health(&self, id: InstanceId, seen: Moment) -> Health {
        let Some(shown) = self.listing(id, seen) else { return Health::NotRegistered };
        match shown.registration {
            Registration::Out { drained_at } if drained_at > seen => Health::Draining,
            Registration::Out { .. } => Health::NotRegistered,
            Registration::In { .. } if !shown.is_powered => Health::Stopped,
            Registration::In { checked_at } if checked_at > seen => Health::Initial,
            Registration::In { .. } if shown.answers => Health::Healthy,
            Registration::In { .. } if shown.progress == BootStep::Booted => Health::Unhealthy,
            Registration::In { .. } => Health::Initial,
        }
    }

    fn classic_balancer(&self, input: &Input) -> Result<GroupId, ApiError> {
        let name = input.required_str("LoadBalancerName")?;
        let is_named =
            |group: &Group| group.spec.balancer == Some(Balancer::Classic) && group.spec.name == name;
        let missing = || {
            ApiError::new("LoadBalancerNotFound", format!("There is no ACTIVE Load Balancer named '{name}'"))
        };
        self.groups.iter().position(is_named).map(GroupId).ok_or_else(missing)
    }

    fn target_group(&self, input: &Input) -> Result<GroupId, ApiError> {
        let arn = input.required_str("TargetGroupArn")?;
        let is_named = |group: &Group| {
            group.spec.balancer == Some(Balancer::TargetGroup) && group.target_group_arn() == arn
        };
        self.groups.iter().position(is_named).map(GroupId).ok_or_else(|| no_target_group(arn))
    }

    /// The instances that a call names. One that is unknown or terminated fails it with `code`.
    fn targets(
        &self,
        group: GroupId,
        targets: &[Input],
        key: &str,
        code: &str,
    ) -> Result<Vec<InstanceId>, ApiError> {
        let read = |target: &Input| {
            target.ignore(&["Port"]);
            let name = target.required_str(key)?;
            let is_valid = |id: &InstanceId| {
                self.instances[*id].group == Some(group) && !self.instances[*id].is_destroyed()
            };
            let id = self.instances_by_id.get(name).copied().filter(is_valid);
            id.ok_or_else(|| ApiError::new(code, format!("The instance {name} is not valid.")))
        };
        targets.iter().map(read).collect()
    }

    fn named_or_registered(&self, group: GroupId, named: Vec<InstanceId>, seen: Moment) -> Vec<InstanceId> {
        if !named.is_empty() {
            return named;
        }
        let exists = |id: &InstanceId| {
            self.instances[*id]
                .machine
                .at(seen)
                .is_some_and(|it| !matches!(it.power, Power::ShuttingDown | Power::Terminated))
        };
        let members = self.listed_members(group, seen).into_iter().map(|(id, _)| id);
        members.filter(|id| exists(id) && self.health(*id, seen) != Health::NotRegistered).collect()
    }

    pub(super) fn describe_instance_health(&self, input: &Input, seen: Moment) -> Reply {
        let group = self.classic_balancer(input)?;
        let named = self.targets(group, &input.children("Instances"), "InstanceId", "InvalidInstance")?;
        let states = self.named_or_registered(group, named, seen).into_iter().map(|id| {
            let instance = &self.instances[id];
            let (state, reason, description) = match self.health(id, seen) {
                Health::Healthy => ("InService", "N/A", "N/A"),
                Health::Draining => ("InService", "N/A", "Instance deregistration currently in progress."),
                Health::Initial => ("OutOfService", "ELB", "Instance registration is still in progress."),
                Health::Unhealthy => ("OutOfService", "Instance", "Instance has failed its health checks."),
                Health::Stopped => ("OutOfService", "Instance", "Instance is in stopped state."),
                Health::NotRegistered => ("OutOfService", "N/A", "Instance is not currently registered with the LoadBalancer."),
            };
            json!({ "InstanceId": instance.id, "State": state, "ReasonCode": reason, "Description": description })
        });
        Ok(json!({ "InstanceStates": states.collect::<Value>() }))
    }

    pub(super) fn describe_target_groups(&self, input: &Input) -> Reply {
        let attached = self.groups.iter().filter(|it| it.spec.balancer == Some(Balancer::TargetGroup));
        let all: Vec<String> = attached
            .map(Group::target_group_arn)
            .chain(self.services.iter().flat_map(Service::target_group_arns))
            .collect();
        let wanted = at_most(input, "TargetGroupArns", 20)?;
        if let Some(arn) = wanted.iter().find(|arn| !all.iter().any(|it| it == *arn)) {
            return Err(no_target_group(arn));
        }
        let chosen = all.iter().enumerate().filter(|(_, arn)| selects(&wanted, arn));
        let (page, marker) =
            Paging { token: "Marker", size: "PageSize", usual: 400, most: 400 }.page(input, chosen)?;
        let describe =
            |arn: &String| json!({ "TargetGroupArn": arn, "TargetGroupName": arn.split('/').nth(1) });
        Ok(listing("TargetGroups", page.into_iter().map(describe), "NextMarker", marker))
    }

    pub(super) fn describe_target_health(&self, input: &Input, seen: Moment) -> Reply {
        let arn = input.required_str("TargetGroupArn")?;
        if let Some(service) = self.service_behind(arn) {
            return Ok(self.task_health(service, arn, seen));
        }
        let group = self.target_group(input)?;
        let port = self.groups[group].spec.port.unwrap_or(80);
        let named = self.targets(group, &input.children("Targets"), "Id", "InvalidTarget")?;
        let targets = self.named_or_registered(group, named, seen).into_iter().map(|id| {
            let instance = &self.instances[id];
            let (state, reason) = match self.health(id, seen) {
                Health::Healthy => ("healthy", None),
                Health::Initial => ("initial", Some("Elb.InitialHealthChecking")),
                Health::Unhealthy => ("unhealthy", Some("Target.FailedHealthChecks")),
                Health::Draining => ("draining", Some("Target.DeregistrationInProgress")),
                Health::Stopped => ("unused", Some("Target.InvalidState")),
                Health::NotRegistered => ("unused", Some("Target.NotRegistered")),
            };
            let health = without_nulls(json!({ "State": state, "Reason": reason }));
            json!({ "Target": { "Id": instance.id, "Port": port }, "TargetHealth": health })
        });
        Ok([("TargetHealthDescriptions", targets.collect::<Value>())].into_iter().collect())
    }

    /// A service's target group holds each running task, by its address or else by its instance.
    fn task_health(&self, service: &Service, arn: &str, seen: Moment) -> Value {
        let ids = service.wanted.iter().filter(|_| service.target_group_arn().as_deref() == Some(arn));
        let targets = ids.filter_map(|id| {
            let task = &self.tasks[*id];
            let state = task.state.at(seen).filter(|state| state.status == Status::Running)?;
            let instance = &self.instances[self.hosts[task.host].instance];
            let target = match service.spec.awsvpc {
                true => json!({ "Id": task.address(), "Port": 8080 }),
                false => json!({ "Id": instance.id, "Port": task.host_port(&service.spec) }),
            };
            let state = if state.healthy { "healthy" } else { "initial" };
            Some(json!({ "Target": target, "TargetHealth": { "State": state } }))
        });
        [("TargetHealthDescriptions", targets.collect::<Value>())].into_iter().collect()
    }

    fn service_behind(&self, arn: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.target_group_arns().iter().any(|own| own == arn))
    }

    pub(super) fn describe_classic_attributes(&self, input: &Input) -> Reply {
        let seconds = self.groups[self.classic_balancer(input)?].spec.deregistration.longest() / SECOND;
        let draining = json!({ "Enabled": seconds > 0, "Timeout": seconds });
        Ok(json!({ "LoadBalancerAttributes": { "ConnectionDraining": draining } }))
    }

    pub(super) fn describe_target_group_attributes(&self, input: &Input) -> Reply {
        let arn = input.required_str("TargetGroupArn")?;
        let delay = match self.service_behind(arn) {
            Some(service) => service.spec.deregistration,
            None => self.groups[self.target_group(input)?].spec.deregistration,
        };
        let seconds = (delay.longest() / SECOND).to_string();
        Ok(json!({ "Attributes": [{ "Key": "deregistration_delay.timeout_seconds", "Value": seconds }] }))
    }

    pub(super) fn register_instances(&mut self, input: &Input, register: bool) -> Reply {
        let group = self.classic_balancer(input)?;
        let named = self.targets(group, &input.children("Instances"), "InstanceId", "InvalidInstance")?;
        self.set_registration(input, named, register)?;
        let registered = self.named_or_registered(group, Vec::new(), self.now);
        let instances = registered.into_iter().map(|id| json!({ "InstanceId": self.instances[id].id }));
        Ok(json!({ "Instances": instances.collect::<Value>() }))
    }

    pub(super) fn register_targets(&mut self, input: &Input, register: bool) -> Reply {
        let named =
            self.targets(self.target_group(input)?, &input.children("Targets"), "Id", "InvalidTarget")?;
        self.set_registration(input, named, register)?;
        Ok(json!({}))
    }

    fn set_registration(
        &mut self,
        input: &Input,
        named: Vec<InstanceId>,
        register: bool,
    ) -> Result<(), ApiError> {
        if named.is_empty() {
            return Err(input.invalid("At least one instance is required."));
        }
        input.finish()?;
        for id in named {
            match (self.instances[id].registration, register) {
                (Registration::Out { .. }, true) => {
                    self.instances[id].registration =
                        Registration::In { checked_at: self.now + TIME_TO_CHECK };
                    self.note_instance(id, Kind::Registered);
                    self.recount(id);
                }
                (Registration::In { .. }, false) => {
                    self.note_instance(id, Kind::Deregistered);
                    self.deregister(id);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
