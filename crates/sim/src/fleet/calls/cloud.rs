//! What the fleet shows through CloudWatch, CloudFormation and CloudTrail.

use serde_json::{Value, json};

use super::{Paging, Reply, at_most, last_part, selects};
use crate::api::{ApiError, Input, REGION};
use crate::fleet::alarms::{Alarm, alarm_arn};
use crate::fleet::group::{Group, Life};
use crate::fleet::replacement::Replacer;
use crate::fleet::setup::stack_arn;
use crate::fleet::{Fleet, arn};

const TRAIL: &str = "management-events";

fn kind(alarm: &Alarm) -> &'static str {
    match alarm.any_of.is_empty() {
        _ if alarm.is_log => "LogAlarm",
        true => "MetricAlarm",
        false => "CompositeAlarm",
    }
}

fn logical_id(group: &Group) -> &str {
    group.tags.get("aws:cloudformation:logical-id").map_or("", |tag| &tag.value)
}

impl Fleet {
    /// Composite and log alarms are left out unless the call asks for them, and an unknown name is just absent.
    pub(super) fn describe_alarms(&self, input: &Input) -> Reply {
        let (names, state) = (at_most(input, "AlarmNames", 100)?, input.str("StateValue"));
        let types =
            Some(input.list("AlarmTypes")).filter(|types| !types.is_empty()).unwrap_or(vec!["MetricAlarm"]);
        let chosen = self.alarms.iter().filter(|(name, alarm)| {
            selects(&names, name)
                && types.contains(&kind(alarm))
                && state.is_none_or(|state| json!(alarm.state) == state)
        });
        let (page, token) = Paging::records(50, 100).page(input, chosen.enumerate())?;
        let (mut metric, mut composite, mut log) = (Vec::new(), Vec::new(), Vec::new());
        for (name, alarm) in page {
            let mut description = json!({
                "AlarmName": name,
                "AlarmArn": alarm_arn(name),
                "StateValue": alarm.state,
                "ActionsEnabled": true,
                "AlarmActions": alarm.action.as_slice(),
                "StateReason": format!("The scenario set this state at {}.", alarm.since),
            });
            if alarm.is_log {
                log.push(description);
            } else if alarm.any_of.is_empty() {
                metric.push(description);
            } else {
                let parts: Vec<_> =
                    alarm.any_of.iter().map(|part| format!("ALARM({})", json!(part))).collect();
                description["AlarmRule"] = parts.join(" OR ").into();
                composite.push(description);
            }
        }
        Ok(
            json!({ "MetricAlarms": metric, "CompositeAlarms": composite, "LogAlarms": log, "NextToken": token }),
        )
    }

    fn stack(&self, input: &Input) -> Result<Vec<&Group>, ApiError> {
        let name = input.required_str("StackName")?;
        let is_named = |stack: &String| stack == name || stack_arn(stack) == name;
        let groups: Vec<_> =
            self.groups.iter().filter(|group| group.spec.stack.as_ref().is_some_and(is_named)).collect();
        if groups.is_empty() {
            Err(input.invalid(format!("Stack '{name}' does not exist")))
        } else {
            Ok(groups)
        }
    }

    pub(super) fn describe_stack_resource(&self, input: &Input) -> Reply {
        let resource = input.required_str("LogicalResourceId")?;
        let group = self.stack(input)?.into_iter().find(|group| logical_id(group) == resource);
        let group = group
            .ok_or_else(|| input.invalid(format!("Resource {resource} does not exist for this stack")))?;
        let status = match group.life {
            Life::Live if group.replacement.as_ref().is_some_and(|it| it.by == Replacer::Stack) => {
                "UPDATE_IN_PROGRESS"
            }
            Life::Live => "UPDATE_COMPLETE",
            Life::Emptying => "DELETE_IN_PROGRESS",
            Life::Deleted => "DELETE_COMPLETE",
        };
        Ok(json!({ "StackResourceDetail": {
            "StackName": group.spec.stack,
            "StackId": group.spec.stack.as_deref().map(stack_arn),
            "LogicalResourceId": resource,
            "PhysicalResourceId": group.spec.name,
            "ResourceType": "AWS::AutoScaling::AutoScalingGroup",
            "ResourceStatus": status,
            "LastUpdatedTimestamp": self.now.timestamp(),
        }}))
    }

    pub(super) fn get_template(&self, input: &Input) -> Reply {
        input.ignore(&["TemplateStage"]);
        let resources = self.stack(input)?.into_iter().map(|group| {
            let mut resource = json!({
                "Type": "AWS::AutoScaling::AutoScalingGroup",
                "Properties": { "AutoScalingGroupName": group.spec.name },
            });
            if group.has_update_policy {
                resource["UpdatePolicy"] = json!({ "AutoScalingRollingUpdate": {} });
            }
            (logical_id(group), resource)
        });
        Ok(json!({ "TemplateBody": json!({ "Resources": resources.collect::<Value>() }).to_string() }))
    }

    pub(super) fn describe_trails(&self, input: &Input) -> Reply {
        input.ignore(&["includeShadowTrails"]);
        let trail = json!({
            "Name": TRAIL,
            "TrailARN": arn("cloudtrail", format_args!("trail/{TRAIL}")),
            "HomeRegion": REGION,
            "IsMultiRegionTrail": true,
        });
        Ok(json!({ "trailList": self.aws.cloudtrail.then_some(trail).into_iter().collect::<Value>() }))
    }

    pub(super) fn get_trail_status(&self, input: &Input) -> Reply {
        match last_part(input.required_str("Name")?) {
            TRAIL if self.aws.cloudtrail => Ok(json!({ "IsLogging": true })),
            name => Err(ApiError::new("TrailNotFoundException", format!("Unknown trail: {name}"))),
        }
    }
}
