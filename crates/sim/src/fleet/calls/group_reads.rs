//! Auto Scaling's reading calls.

use serde_json::{Value, json};

use super::{Paging, Reply, at_most, listing, selects};
use crate::api::{ApiError, Input};
use crate::fleet::group::{Activity, Group, GroupListing, Life};
use crate::fleet::instance::Listing;
use crate::fleet::setup::long_ago;
use crate::fleet::stage::Stage;
use crate::fleet::{Fleet, GroupId, InstanceId, arn, without_nulls, zone_name};
use crate::scenario::Balancer;
use crate::time::{Moment, SECOND};

pub(super) const DEFAULT_COOLDOWN: u32 = 300;

impl Fleet {
    pub(super) fn required_group(&self, input: &Input) -> Result<GroupId, ApiError> {
        self.existing_group(input, input.required_str("AutoScalingGroupName")?)
    }

    pub(super) fn existing_group(&self, input: &Input, name: &str) -> Result<GroupId, ApiError> {
        self.group_named(name).ok_or_else(|| {
            input.invalid(format!("AutoScalingGroup name not found - AutoScalingGroup '{name}' not found"))
        })
    }

    pub(super) fn describe_groups(&self, input: &Input, seen: Moment) -> Reply {
        let names = at_most(input, "AutoScalingGroupNames", 100)?;
        let with_instances = input.bool("IncludeInstances")?.unwrap_or(true);
        let live = self
            .groups
            .iter()
            .enumerate()
            .filter(|(_, it)| it.life != Life::Deleted && selects(&names, &it.spec.name));
        let mut chosen: Vec<_> = live
            .filter_map(|(index, it)| Some((index, (GroupId(index), it.listing.at(seen)?.as_ref()?))))
            .collect();
        for filter in input.children("Filters") {
            let (name, values) = (filter.required_str("Name")?, filter.list("Values"));
            if !(matches!(name, "tag-key" | "tag-value") || name.starts_with("tag:")) {
                return Err(input.invalid(format!("Filter type {name} is not correct.")));
            }
            chosen.retain(|(_, (_, shown))| {
                shown.tags.iter().any(|(key, tag)| match name {
                    "tag-key" => selects(&values, key),
                    "tag-value" => selects(&values, &tag.value),
                    _ => name.strip_prefix("tag:") == Some(key) && selects(&values, &tag.value),
                })
            });
        }
        let (page, token) = Paging::records(50, 100).page(input, chosen)?;
        let groups = page
            .into_iter()
            .map(|(id, shown)| self.describe_group(id, shown, with_instances.then_some(seen)));
        Ok(listing("AutoScalingGroups", groups, "NextToken", token))
    }

    /// `members_at` is None to leave the instances out.
    fn describe_group(&self, id: GroupId, shown: &GroupListing, members_at: Option<Moment>) -> Value {
        let (group, spec) = (&self.groups[id], &self.groups[id].spec);
        let suspended = shown
            .suspended
            .iter()
            .map(|process| json!({ "ProcessName": process, "SuspensionReason": "User suspended" }));
        let tags = shown.tags.iter().map(|(key, tag)| {
            json!({
                "ResourceId": spec.name, "ResourceType": "auto-scaling-group",
                "Key": key, "Value": tag.value, "PropagateAtLaunch": tag.propagates,
            })
        });
        let attached = |kind, name: String| Vec::from_iter((spec.balancer == Some(kind)).then_some(name));
        let (source_key, source) = self.sources.member(&shown.source);
        let mut description = without_nulls(json!({
            "AutoScalingGroupName": spec.name,
            "AutoScalingGroupARN": group.arn,
            source_key: source,
            "MinSize": shown.sizes.min,
            "MaxSize": shown.sizes.max,
            "DesiredCapacity": shown.sizes.desired,
            "DefaultCooldown": DEFAULT_COOLDOWN,
            "AvailabilityZones": (0..group.zones().len()).map(zone_name).collect::<Value>(),
            "VPCZoneIdentifier": (0..group.zones().len()).map(subnet).collect::<Vec<_>>().join(","),
            "LoadBalancerNames": attached(Balancer::Classic, spec.name.clone()),
            "TargetGroupARNs": attached(Balancer::TargetGroup, group.target_group_arn()),
            "HealthCheckType": spec.health_check,
            "HealthCheckGracePeriod": spec.grace.longest() / SECOND,
            "CreatedTime": long_ago(0),
            "SuspendedProcesses": suspended.collect::<Value>(),
            "Tags": tags.collect::<Value>(),
            "TerminationPolicies": [spec.termination_policy],
            "NewInstancesProtectedFromScaleIn": spec.capacity_provider,
            "MaxInstanceLifetime": spec.max_lifetime.map(|lifetime| lifetime.longest() / SECOND),
            "WarmPoolConfiguration": pool_configuration(group),
            "WarmPoolSize": spec.warm_pool.map(|_| group.counts.warm),
        }));
        if let Some(seen) = members_at {
            let members = self.listed_members(id, seen).into_iter().filter(|(_, it)| !it.stage.is_warmed());
            description["Instances"] = members.map(|member| self.describe_member(member)).collect();
        }
        description
    }

    fn describe_member(&self, (id, shown): (InstanceId, Listing)) -> Value {
        let (instance, origin) = (&self.instances[id], &self.instances[id].origin);
        let mut description = json!({
            "InstanceId": instance.id,
            "InstanceType": instance.machine.now().instance_type,
            "AvailabilityZone": zone_name(instance.zone),
            "LifecycleState": shown.stage.name(),
            "HealthStatus": if shown.healthy { "Healthy" } else { "Unhealthy" },
            "ProtectedFromScaleIn": shown.protected,
        });
        if let Some(name) =
            origin.configuration.as_ref().filter(|name| self.sources.configurations.contains_key(*name))
        {
            description["LaunchConfigurationName"] = json!(name);
        }
        if let Some((template, version)) = origin.template {
            description["LaunchTemplate"] = self.sources.describe(template, version);
        }
        if let Some(weight) = origin.weight {
            description["WeightedCapacity"] = json!(weight.to_string());
        }
        description
    }

    pub(super) fn describe_members(&self, input: &Input, seen: Moment) -> Reply {
        let names = at_most(input, "InstanceIds", 50)?;
        let mut ids: Vec<_> = match names.as_slice() {
            [] => self.groups.iter().flat_map(|group| &group.members).collect(),
            names => names.iter().filter_map(|name| self.instances_by_id.get(*name)).collect(),
        };
        ids.sort_unstable();
        ids.dedup();
        let members = ids.into_iter().filter_map(|id| Some((id.0, (*id, self.listing(*id, seen)?))));
        let (page, token) = Paging::records(50, 50).page(input, members)?;
        let described = page.into_iter().map(|(id, shown)| {
            let (mut description, instance) = (self.describe_member((id, shown)), &self.instances[id]);
            description["AutoScalingGroupName"] =
                json!(instance.group.map(|group| &self.groups[group].spec.name));
            // Only this call writes the status in capitals.
            description["HealthStatus"] = json!(if shown.healthy { "HEALTHY" } else { "UNHEALTHY" });
            description
        });
        Ok(listing("AutoScalingInstances", described, "NextToken", token))
    }

    pub(super) fn describe_activities(&self, input: &Input) -> Reply {
        let group = &self.groups[self.required_group(input)?];
        let ids = at_most(input, "ActivityIds", 50)?;
        let newest_first =
            group.activities.iter().enumerate().rev().map(|(index, it)| (usize::MAX - index, it));
        let (page, token) =
            Paging::records(100, 100).page(input, newest_first.filter(|(_, it)| selects(&ids, &it.id)))?;
        Ok(listing(
            "Activities",
            page.into_iter().map(|it| self.describe_activity(group, it)),
            "NextToken",
            token,
        ))
    }

    pub(super) fn describe_activity(&self, group: &Group, activity: &Activity) -> Value {
        let stage = activity.instance.map(|instance| self.instances[instance].stage);
        let status = match (&activity.failure, activity.ended, stage) {
            (Some(_), _, None) => "Failed",
            (Some(_), ..) => "Cancelled",
            (_, Some(_), _) => "Successful",
            (.., Some(Stage::Pending)) => "PreInService",
            (.., Some(Stage::PendingWait)) => "MidLifecycleAction",
            (.., Some(Stage::TerminatingWait | Stage::ReturningWait)) => "MidTerminatingLifecycleAction",
            _ => "InProgress",
        };
        without_nulls(json!({
            "ActivityId": activity.id,
            "AutoScalingGroupName": group.spec.name,
            "Description": activity.description,
            "Cause": activity.cause,
            "StartTime": activity.started.timestamp(),
            "EndTime": activity.ended.map(|ended| ended.timestamp()),
            "StatusCode": status,
            "StatusMessage": activity.failure,
            "Progress": if activity.ended.is_some() { 100 } else { 30 },
        }))
    }

    pub(super) fn describe_refreshes(&self, input: &Input) -> Reply {
        let group = &self.groups[self.required_group(input)?];
        let ids = input.list("InstanceRefreshIds");
        let newest_first = group.refreshes.iter().rev().filter(|refresh| selects(&ids, &refresh.id));
        let (page, token) = Paging::records(50, 100).page(input, newest_first.enumerate())?;
        let remaining = group.replacement.as_ref().map_or(0, |replacement| replacement.remaining.len());
        let described = page.into_iter().map(|refresh| {
            without_nulls(json!({
                "InstanceRefreshId": refresh.id,
                "AutoScalingGroupName": group.spec.name,
                "Status": if refresh.ended.is_some() { "Successful" } else { "InProgress" },
                "StartTime": refresh.started.timestamp(),
                "EndTime": refresh.ended.map(|ended| ended.timestamp()),
                "InstancesToUpdate": if refresh.ended.is_some() { 0 } else { remaining },
            }))
        });
        Ok(listing("InstanceRefreshes", described, "NextToken", token))
    }

    pub(super) fn describe_warm_pool(&self, input: &Input, seen: Moment) -> Reply {
        let id = self.required_group(input)?;
        let warmed = self
            .listed_members(id, seen)
            .into_iter()
            .filter(|(_, it)| it.stage.is_warmed())
            .map(|it| (it.0.0, it));
        let (page, token) = Paging::records(50, 50).page(input, warmed)?;
        let mut reply =
            listing("Instances", page.into_iter().map(|it| self.describe_member(it)), "NextToken", token);
        reply["WarmPoolConfiguration"] = pool_configuration(&self.groups[id]).into();
        Ok(reply)
    }

    pub(super) fn describe_configurations(&self, input: &Input) -> Reply {
        let names = at_most(input, "LaunchConfigurationNames", 50)?;
        let chosen = self.sources.configurations.iter().filter(|(name, _)| selects(&names, name));
        let (page, token) = Paging::records(50, 100).page(input, chosen.enumerate())?;
        let described = page.into_iter().map(|(name, image)| {
            let owner = name.rsplit_once('-').and_then(|(group, _)| self.groups.iter().find(|it| it.spec.name == group));
            json!({
                "LaunchConfigurationName": name,
                "LaunchConfigurationARN": arn("autoscaling", format_args!("launchConfiguration:{image}:launchConfigurationName/{name}")),
                "ImageId": image,
                "InstanceType": owner.map_or("", Group::instance_type),
                "CreatedTime": long_ago(0),
            })
        });
        Ok(listing("LaunchConfigurations", described, "NextToken", token))
    }
}

pub(super) fn subnet(zone: usize) -> String {
    format!("subnet-{:017x}", zone + 1)
}

fn pool_configuration(group: &Group) -> Option<Value> {
    let pool = group.spec.warm_pool?;
    Some(json!({
        "MinSize": pool.size,
        "MaxGroupPreparedCapacity": 0,
        "PoolState": "Stopped",
        "InstanceReusePolicy": { "ReuseOnScaleIn": pool.reuse },
    }))
}
