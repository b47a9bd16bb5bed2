//! Sample events. A sample's name says whether it asks for anything: see `events::expected`.

use std::path::Path;

use changeover_tests::files;
use serde_json::{Value, json};

const INSTANCE: &str = "i-00000000aaaaaaaaa";

fn bus(source: &str, kind: &str, detail: Value) -> Value {
    json!({ "version": "0", "source": source, "detail-type": kind, "time": "2026-01-05T00:00:00Z", "detail": detail })
}

fn sns(message: impl ToString) -> Value {
    json!({ "Records": [{ "Sns": { "Message": message.to_string(), "SomethingNew": 1 } }] })
}

fn action(transition: &str) -> Value {
    json!({
        "AutoScalingGroupName": "web",
        "LifecycleHookName": "changeover-drain",
        "LifecycleTransition": format!("autoscaling:EC2_INSTANCE_{transition}"),
        "EC2InstanceId": INSTANCE,
    })
}

fn update(request: Value, error: Option<&str>) -> Value {
    let mut detail = json!({ "eventName": "UpdateAutoScalingGroup", "requestParameters": request });
    detail["requestParameters"]["autoScalingGroupName"] = json!("web");
    if let Some(error) = error {
        detail["errorCode"] = json!(error);
    }
    bus("aws.autoscaling", "AWS API Call via CloudTrail", detail)
}

fn own() -> Vec<(&'static str, Value)> {
    let ended = json!({
        "Event": "autoscaling:EC2_INSTANCE_TERMINATE", "AutoScalingGroupName": "web", "EC2InstanceId": INSTANCE,
    });
    let empty = json!({
        "ec2InstanceId": INSTANCE, "status": "DRAINING", "runningTasksCount": 0, "pendingTasksCount": 0,
    });
    let (machine, template) =
        (json!({ "instance-id": INSTANCE }), json!({ "launchTemplate": { "version": "2" } }));
    let scaling = |kind, detail| bus("aws.autoscaling", kind, detail);
    vec![
        ("sns-lifecycle-terminating", sns(action("TERMINATING"))),
        ("sns-lifecycle-launching", sns(action("LAUNCHING"))),
        ("sns-test", sns(json!({ "Event": "autoscaling:TEST_NOTIFICATION", "AutoScalingGroupName": "web" }))),
        ("sns-notification", sns(&ended)),
        ("sns-text", sns("hello")),
        (
            "asg-terminate-lifecycle",
            scaling("EC2 Instance-terminate Lifecycle Action", action("TERMINATING")),
        ),
        ("asg-launch-lifecycle", scaling("EC2 Instance-launch Lifecycle Action", action("LAUNCHING"))),
        ("asg-terminated", scaling("EC2 Instance Terminate Successful", ended)),
        ("ecs-zero-counts", bus("aws.ecs", "ECS Container Instance State Change", empty)),
        ("ecs-no-instance", bus("aws.ecs", "ECS Container Instance State Change", json!({}))),
        ("ecs-task", bus("aws.ecs", "ECS Task State Change", json!({ "lastStatus": "STOPPED" }))),
        ("ec2-spot", bus("aws.ec2", "EC2 Spot Instance Interruption Warning", machine.clone())),
        ("ec2-rebalance", bus("aws.ec2", "EC2 Instance Rebalance Recommendation", machine)),
        ("cloudtrail-template", update(template.clone(), None)),
        ("cloudtrail-failed", update(template, Some("AccessDenied"))),
        ("cloudtrail-size", update(json!({ "maxSize": 5 }), None)),
        ("sfn-other", bus("aws.states", "Step Functions Execution Status Change", json!({ "input": "{}" }))),
        ("cfn-delete", json!({ "RequestType": "Delete", "ResourceProperties": {} })),
        ("bare-object", json!({})),
        ("bare-null", Value::Null),
        ("bare-records", json!({ "Records": [7] })),
    ]
}

/// Ours and those in the folder `EVENT_SAMPLES`, all made to speak of `instance`, its group and its hook.
pub fn about(instance: &str) -> Vec<(String, Value)> {
    let mut samples: Vec<_> = own().into_iter().map(|(name, event)| (name.to_owned(), event)).collect();
    if let Some(folder) = std::env::var_os("EVENT_SAMPLES") {
        let paths = files(Path::new(&folder), "json");
        assert!(!paths.is_empty(), "EVENT_SAMPLES holds no .json file");
        for path in paths {
            let event = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            samples.push((path.file_name().unwrap().to_string_lossy().into_owned(), event));
        }
    }
    samples.iter_mut().for_each(|(_, event)| point_at(event, instance));
    samples
}

fn point_at(value: &mut Value, instance: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| point_at(item, instance)),
        Value::Object(members) => {
            for (key, member) in members {
                match key.to_lowercase().as_str() {
                    "autoscalinggroupname" => *member = json!("web"),
                    "lifecyclehookname" => *member = json!("changeover-drain"),
                    _ => point_at(member, instance),
                }
            }
        }
        Value::String(text) if text.starts_with("i-") => *text = instance.to_owned(),
        Value::String(text) => {
            if let Ok(mut message @ Value::Object(_)) = serde_json::from_str(text) {
                point_at(&mut message, instance);
                *text = message.to_string();
            }
        }
        _ => {}
    }
}
