//! The repoint function sets only what it has seen, and says when there is no way back.

use changeover::simulation::{stack, start};
use changeover_sim::Simulation;
use changeover_sim::api::Service;
use changeover_sim::time::{MINUTE, Moment};
use changeover_tests::{Injection, Options, Outcome, run, scenario};
use serde_json::{Value, json};

fn fleet(launch: &str, more: &str) -> String {
    format!(
        r#"
        until = "1h"
        group = [
            {{ name = "web", desired = 2, cluster = "prod", launch = "{launch}", tags = {{ "changeover:mode" = "roll" }} }},
            {{ name = "other", desired = 0 }},
        ]
        service = [{{ name = "api", cluster = "prod", count = 2 }}]
        event = [{{ at = "2m", do = "update-launch", group = "web", flaw = "crashes:api" }}]
        {more}
        "#
    )
}

fn started(launch: &str, until: u64) -> Simulation {
    let mut simulation = start(&scenario(&fleet(launch, "")), Options::default()).unwrap();
    simulation.run_until(Moment(until * MINUTE));
    simulation
}

fn template_of(simulation: &mut Simulation, group: &str) -> Value {
    let all = simulation.call(Service::AutoScaling, "DescribeAutoScalingGroups", json!({})).unwrap();
    let found =
        all["AutoScalingGroups"].as_array().unwrap().iter().find(|it| it["AutoScalingGroupName"] == group);
    found.unwrap()["LaunchTemplate"]["LaunchTemplateId"].clone()
}

#[track_caller]
fn assert_halted(outcome: &Outcome, why: &str) {
    let (result, alert) = (&outcome.result, outcome.result["alerts"].to_string());
    assert_eq!(result["rollouts"][0]["outcome"], "failed");
    assert!(alert.contains(why) && !alert.contains("changeover rollback"), "{alert}");
    assert_eq!([&result["groups"]["web"]["desired"], &result["services"]["api"]["healthy"]], [2, 2]);
}

#[test]
fn a_source_that_someone_wrote_into_the_record_is_refused() {
    let mut simulation = started("template", 3);
    let [own, foreign] = ["web", "other"].map(|group| template_of(&mut simulation, group));
    let table = stack().outputs["Table"].clone();
    let key = json!({ "kind": { "S": "rollout" }, "name": { "S": "web" } });
    let read = json!({ "TableName": table, "Key": key, "ConsistentRead": true });
    let mut item = simulation.call(Service::DynamoDb, "GetItem", read).unwrap()["Item"].take();
    let mut body: Value = item["body"]["S"].as_str().unwrap().parse().unwrap();
    body["previous"]["base"]["template"]["id"] = foreign;
    (item["body"]["S"], item["write"]["S"]) = (body.to_string().into(), "forged".into());
    simulation.call(Service::DynamoDb, "PutItem", json!({ "TableName": table, "Item": item })).unwrap();

    simulation.run_until(Moment(30 * MINUTE));
    assert_eq!(template_of(&mut simulation, "web"), own);
    assert_halted(&simulation.finish(), "has never seen the group use");
}

#[test]
fn it_takes_nothing_but_a_managed_groups_name() {
    let events =
        [json!({ "group": "web", "version": 1 }), json!({ "group": "other" }), json!({ "group": "web" })];
    let injections =
        events.map(|event| Injection { at: Moment(MINUTE), function: "repoint".into(), event }).into();
    let outcome =
        start(&scenario(&fleet("template", "")), Options { injections, ..Options::default() }).unwrap().run();
    let [Some(extra), Some(unmanaged), Some(idle)] = &outcome.replies[..] else {
        panic!("{:?}", outcome.replies)
    };
    assert_eq!(extra.outcome.as_ref().unwrap_err().name, "BadEvent");
    assert!(unmanaged.outcome.as_ref().unwrap()["refused"].as_str().unwrap().contains("changeover:mode"));
    assert_eq!(idle.outcome.as_ref().unwrap()["refused"], Value::Null);
    assert!(outcome.replies.iter().flatten().all(|reply| reply.writes.is_empty()), "{:?}", outcome.replies);
}

#[test]
fn it_adds_no_version_that_another_group_would_launch() {
    let mut simulation = started("ssm-alias", 1);
    let template = json!({ "LaunchTemplateId": template_of(&mut simulation, "web"), "Version": "$Latest" });
    let update = json!({ "AutoScalingGroupName": "other", "LaunchTemplate": template });
    simulation.call(Service::AutoScaling, "UpdateAutoScalingGroup", update).unwrap();
    let outcome = simulation.run();
    assert_halted(&outcome, "which group other would launch as $Latest");
    assert_eq!(outcome.result["usage"]["calls"]["CreateLaunchTemplateVersion"], Value::Null);
}

#[test]
fn an_instance_role_that_it_may_not_pass_halts_the_rollout_at_once() {
    let outcome =
        run(&fleet("template", r#"stack = { InstanceRoleArns = "arn:aws:iam::123456789012:role/jobs" }"#));
    assert_halted(&outcome, "iam:PassRole");
    assert!(outcome.result["rollouts"][0]["seconds"].as_u64().unwrap() < 400);
}

#[test]
fn a_later_alert_does_not_suggest_the_rollback_that_was_refused() {
    let text = fleet("template", r#"stack = { InstanceRoleArns = "arn:aws:iam::123456789012:role/jobs" }"#)
        .replace("event = [", r#"event = [{ at = "20m", do = "mark-unhealthy", instance = "web/2" }, "#);
    let alert = run(&text).result["alerts"][1].to_string();
    assert!(alert.contains("has launched") && alert.contains("cannot be rolled back"), "{alert}");
}
