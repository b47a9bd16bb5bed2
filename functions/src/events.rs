//! Reducing a payload to the group or instance that it is about.

use aws_lambda_events::eventbridge::EventBridgeEvent;
use changeover_core::drain::EndedTask;
use changeover_core::rollout::{ExecutionStatus, Resize};
use changeover_core::set::set_name;
use changeover_core::{InstanceId, Units, policy};
use changeover_engine::rollout::EndedExecution;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Hook {
        group: String,
        hook: String,
        instance: InstanceId,
        is_from_bus: bool,
    },
    AgentDisconnected(InstanceId),
    TaskStopped(EndedTask),
    SpotNotice(InstanceId),
    Timer(InstanceId),
    GroupChanged(String),
    ExecutionEnded(String, EndedExecution),
    /// The one thing that no later read can show: which sizes a call wrote.
    Resized(String, Resize),
    LaunchSourceChanged,
    /// With a few words on what it was.
    Nothing(&'static str),
}

const UNKNOWN: Event = Event::Nothing("an unknown event");

/// The body of a hook's message, which is the same through SNS and EventBridge.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct LifecycleAction {
    auto_scaling_group_name: String,
    lifecycle_hook_name: String,
    lifecycle_transition: String,
    #[serde(rename = "EC2InstanceId")]
    instance: InstanceId,
}

/// Accepts any JSON.
pub fn decode(event: &Value) -> Vec<Event> {
    // Only the message is read: a full SNS type would refuse a delivery for a field that is not used.
    match event["Records"].as_array() {
        Some(records) => {
            records.iter().map(|record| notification(record["Sns"]["Message"].as_str())).collect()
        }
        None => {
            let main = EventBridgeEvent::<Value>::deserialize(event).ok().and_then(from_bus);
            let events: Vec<Event> = main.into_iter().chain(resize(&event["detail"])).collect();
            if events.is_empty() { vec![UNKNOWN] } else { events }
        }
    }
}

fn notification(message: Option<&str>) -> Event {
    match message.and_then(|message| serde_json::from_str::<Value>(message).ok()) {
        Some(body) if body["Event"] == "autoscaling:TEST_NOTIFICATION" => {
            Event::Nothing("a test notification")
        }
        Some(body) => {
            lifecycle_action(&body, false).unwrap_or(Event::Nothing("a notification that is not from a hook"))
        }
        None => Event::Nothing("a message that is not JSON"),
    }
}

fn lifecycle_action(body: &Value, is_from_bus: bool) -> Option<Event> {
    let action = LifecycleAction::deserialize(body).ok()?;
    Some(match action.lifecycle_transition.as_str() {
        "autoscaling:EC2_INSTANCE_TERMINATING" => Event::Hook {
            group: action.auto_scaling_group_name,
            hook: action.lifecycle_hook_name,
            instance: action.instance,
            is_from_bus,
        },
        _ => Event::Nothing("a launch hook"),
    })
}

fn from_bus(event: EventBridgeEvent<Value>) -> Option<Event> {
    let detail = &event.detail;
    let instance = |key: &str| detail[key].as_str().map(InstanceId::from);
    match (event.source.as_str(), event.detail_type.as_str()) {
        (
            "aws.autoscaling",
            "EC2 Instance-terminate Lifecycle Action" | "EC2 Instance-launch Lifecycle Action",
        ) => lifecycle_action(detail, true),
        ("aws.ecs", "ECS Container Instance State Change") => Some(match instance("ec2InstanceId")? {
            instance if detail["agentConnected"] == false => Event::AgentDisconnected(instance),
            _ => Event::Nothing("a change to an instance whose agent is connected"),
        }),
        ("aws.ecs", "ECS Task State Change") if detail["lastStatus"] == "STOPPED" => {
            Some(Event::TaskStopped(EndedTask {
                arn: detail["taskArn"].as_str()?.to_owned(),
                host: detail["containerInstanceArn"].as_str()?.to_owned(),
                told_to_stop: detail["stoppingAt"]
                    .as_str()
                    .or(detail["stoppedAt"].as_str())
                    .and_then(|at| at.parse().ok()),
            }))
        }
        ("aws.ec2", "EC2 Spot Instance Interruption Warning") => {
            instance("instance-id").map(Event::SpotNotice)
        }
        ("changeover", "Look Again") => instance("instance").map(Event::Timer),
        ("aws.tag", "Tag Change on Resource") => {
            let tags = detail["tags"]
                .as_object()?
                .iter()
                .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
            policy::tag(tags, "set").map(|set| Event::GroupChanged(set_name(set)))
        }
        ("aws.ssm", "Parameter Store Change") => Some(Event::LaunchSourceChanged),
        ("aws.states", "Step Functions Execution Status Change") => {
            let input: Value = serde_json::from_str(detail["input"].as_str()?).ok()?;
            let status = match detail["status"].as_str()? {
                "SUCCEEDED" => ExecutionStatus::Succeeded,
                "ABORTED" => ExecutionStatus::Stopped,
                "FAILED" | "TIMED_OUT" => ExecutionStatus::Failed,
                _ => ExecutionStatus::Running,
            };
            let ended = EndedExecution { name: detail["name"].as_str()?.to_owned(), status };
            Some(Event::ExecutionEnded(input["group"].as_str()?.trim().to_owned(), ended))
        }
        (_, "AWS API Call via CloudTrail") if detail.get("errorCode").is_some() => {
            Some(Event::Nothing("a call that failed"))
        }
        (_, "AWS API Call via CloudTrail") => {
            api_call(detail["eventName"].as_str()?, &detail["requestParameters"])
        }
        _ => None,
    }
}

fn resize(call: &Value) -> Option<Event> {
    let request = &call["requestParameters"];
    let size = |key: &str| Units::deserialize(&request[key]).ok();
    let values = ["minSize", "desiredCapacity", "maxSize"].map(size);
    let resizes = matches!(call["eventName"].as_str()?, "UpdateAutoScalingGroup" | "SetDesiredCapacity");
    let (group, at) = (request["autoScalingGroupName"].as_str()?, call["eventTime"].as_str()?.parse().ok()?);
    (resizes && values != [None; 3] && call.get("errorCode").is_none())
        .then(|| Event::Resized(group.to_owned(), Resize { at, values }))
}

fn api_call(name: &str, request: &Value) -> Option<Event> {
    let group = |name: &Value| name.as_str().map(|name| Event::GroupChanged(name.to_owned()));
    let sets_source = ["launchConfigurationName", "launchTemplate", "mixedInstancesPolicy"]
        .iter()
        .any(|key| request.get(key).is_some());
    match name {
        "CreateAutoScalingGroup" | "UpdateAutoScalingGroup" if sets_source => {
            group(&request["autoScalingGroupName"])
        }
        "CreateOrUpdateTags" | "DeleteTags" => group(&request["tags"][0]["resourceId"]),
        "CreateLaunchTemplateVersion" | "ModifyLaunchTemplate" => Some(Event::LaunchSourceChanged),
        _ => None,
    }
}
