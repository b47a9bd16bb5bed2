//! What the fleet shows through CloudWatch, CloudFormation and CloudTrail.

use serde_json::{Value, json};

use super::{Paging, Reply, at_most, epoch_seconds, last_part, listing, selects};
use crate::api::{ApiError, Input, REGION};
use crate::fleet::alarms::{Alarm, alarm_arn};
use crate::fleet::group::{Group, Life};
use crate::fleet::replacement::Replacer;
use crate::fleet::setup::stack_arn;
use crate::fleet::{Fleet, arn};
use crate::scenario::TrailEvents;

const TRAIL: &str = "management-events";

fn kind(alarm: &Alarm) -> &'static str {
    match alarm.any_of.is_empty() {
        _ if alarm.is_log => "LogAlarm",
        true => "MetricAlarm",
        false => "CompositeAlarm",
    }
}

fn alarm_types<'a>(input: &Input<'a>) -> Vec<&'a str> {
    Some(input.list("AlarmTypes")).filter(|types| !types.is_empty()).unwrap_or(vec!["MetricAlarm"])
}

fn logical_id(group: &Group) -> &str {
    group.tags.get("aws:cloudformation:logical-id").map_or("", |tag| &tag.value)
}

impl Fleet {
    /// Composite and log alarms are left out unless the call asks for them, and an unknown name is just absent.
    pub(super) fn describe_alarms(&self, input: &Input) -> Reply {
        let (names, state) = (at_most(input, "AlarmNames", 100)?, input.str("StateValue"));
        let types = alarm_types(input);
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
                "StateTransitionedTimestamp": epoch_seconds(alarm.since.timestamp()),
                "StateUpdatedTimestamp": epoch_seconds(alarm.since.timestamp()),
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

    /// Only changes of state, newest first. Without `AlarmTypes`, only those of metric alarms.
    pub(super) fn describe_alarm_history(&self, input: &Input) -> Reply {
        let (names, from) = (input.list("AlarmName"), input.value("StartDate").and_then(Value::as_f64));
        if input.str("HistoryItemType").is_some_and(|wanted| wanted != "StateUpdate") {
            return Err(ApiError::not_modelled("an alarm's history of actions or settings"));
        }
        let types = alarm_types(input);
        let alarms =
            self.alarms.iter().filter(|(name, alarm)| selects(&names, name) && types.contains(&kind(alarm)));
        let mut changes: Vec<_> = alarms
            .flat_map(|(name, it)| it.history.iter().map(move |change| (change, name, kind(it))))
            .collect();
        changes.retain(|((at, ..), ..)| epoch_seconds(at.timestamp()).as_f64() >= from);
        changes.sort_by_key(|((at, ..), ..)| std::cmp::Reverse(*at));
        let (page, token) = Paging::records(100, 100).page(input, changes.into_iter().enumerate())?;
        let items = page.into_iter().map(|((at, old, new), name, kind)| {
            let data = json!({ "version": "1.0", "oldState": { "stateValue": old }, "newState": { "stateValue": new } });
            json!({
                "AlarmName": name,
                "AlarmType": kind,
                "Timestamp": epoch_seconds(at.timestamp()),
                "HistoryItemType": "StateUpdate",
                "HistoryData": data.to_string(),
            })
        });
        Ok(listing("AlarmHistoryItems", items, "NextToken", token))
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
            "HasCustomEventSelectors": self.aws.trail_events != TrailEvents::All,
        });
        Ok(json!({ "trailList": self.aws.cloudtrail.then_some(trail).into_iter().collect::<Value>() }))
    }

    fn trail(&self, input: &Input, key: &str) -> Result<(), ApiError> {
        match last_part(input.required_str(key)?) {
            TRAIL if self.aws.cloudtrail => Ok(()),
            name => Err(ApiError::new("TrailNotFoundException", format!("Unknown trail: {name}"))),
        }
    }

    pub(super) fn get_trail_status(&self, input: &Input) -> Reply {
        self.trail(input, "Name").map(|()| json!({ "IsLogging": true }))
    }

    /// A trail has basic selectors or advanced ones, and both kinds are shown here.
    pub(super) fn get_event_selectors(&self, input: &Input) -> Reply {
        self.trail(input, "TrailName")?;
        let basic = |kind: &str| json!({ "EventSelectors": [{ "ReadWriteType": kind, "IncludeManagementEvents": true }] });
        let advanced = |fields: [(&str, &str); 2]| {
            let fields = fields.map(|(field, value)| json!({ "Field": field, "Equals": [value] }));
            json!({ "AdvancedEventSelectors": [{ "FieldSelectors": fields }] })
        };
        Ok(match self.aws.trail_events {
            TrailEvents::All => basic("All"),
            TrailEvents::Reads => basic("ReadOnly"),
            TrailEvents::Writes => advanced([("eventCategory", "Management"), ("readOnly", "false")]),
            TrailEvents::Data => advanced([("eventCategory", "Data"), ("resources.type", "AWS::S3::Object")]),
        })
    }
}
