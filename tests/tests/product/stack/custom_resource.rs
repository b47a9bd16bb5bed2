//! `Custom::ChangeoverRollout`.

use std::sync::Arc;

use changeover::simulation::stack;
use changeover_tests::Options;
use changeover_tests::requests::{STACK_ID, request, update};
use serde_json::json;

use super::{BAD_UPDATE, Run, UPDATE, fleet};

#[test]
fn success_comes_only_after_the_last_old_instance_even_if_only_the_sweeper_notices() {
    let text = fleet("[aws]\ncloudtrail = false\n[faults]\nstale-read = 0.5", "mode=roll", &[UPDATE]);
    let run = Run::of(&text, vec![update(61)]);
    let second = run.answered("SUCCESS", "every instance runs");
    let rolled = run.outcome.result["rollouts"][0]["seconds"].as_u64().unwrap();
    assert!(
        (60 + rolled..60 + rolled + 100).contains(&second),
        "{second} s, and the rollout took {rolled} s"
    );
    assert_eq!(run.web("outdated"), 0);
    assert!(run.outcome.result["usage"]["longest_invocation_seconds"].as_f64().unwrap() < 10.0);
    let answer = &run.answers[0].1;
    assert_eq!(answer["PhysicalResourceId"], "given-earlier");
    assert_eq!((&answer["StackId"], &answer["RequestId"]), (&json!(STACK_ID), &json!("request-61")));
}

#[test]
fn a_failed_rollout_fails_the_stack() {
    let run = Run::of(&fleet("", "mode=roll ready-timeout=3m", &[BAD_UPDATE]), vec![update(61)]);
    run.answered("FAILED", "has not joined ECS cluster prod");
}

#[test]
fn a_stack_that_is_rolling_back_is_never_failed_again() {
    let mut stack = (*stack()).clone();
    stack.neighbours.insert(STACK_ID.into(), "UPDATE_ROLLBACK_IN_PROGRESS".into());
    let options = Options { injections: vec![update(600)], ..Options::default() };
    let run = Run::on(Arc::new(stack), &fleet("", "mode=roll ready-timeout=3m", &[BAD_UPDATE]), options);
    assert_eq!(run.answered("SUCCESS", "rolling back"), 600);
}

#[test]
fn it_waits_through_an_approval() {
    let approve = r#"{ at = "15m", do = "run", command = "approve web" }"#;
    let run =
        Run::of(&fleet("", "mode=roll checkpoints=1 approval=yes", &[UPDATE, approve]), vec![update(61)]);
    assert!(run.answered("SUCCESS", "") > 900);
}

#[test]
fn the_deployment_that_opts_a_group_in_asks_for_its_rollout() {
    let opt_in = r#"{ at = "62s", do = "tag", group = "web", tags = { "changeover:mode" = "roll" } }"#;
    let create = || vec![request("custom-resource", 63, "Create", json!({ "Group": "web" }))];
    let run = Run::of(&fleet("", "", &[UPDATE, opt_in]), create());
    run.answered("SUCCESS", "every instance runs");
    assert_eq!((run.web("outdated"), run.web("launched")), (&json!(0), &json!(3)));

    let run = Run::of(&fleet("", "", &[BAD_UPDATE, opt_in]), create());
    run.answered("FAILED", "rolled back");
    assert_eq!((run.web("originals"), run.web("launches_flawed")), (&json!(3), &json!(false)));

    Run::of(&fleet("", "mode=drain", &[UPDATE]), create()).answered("FAILED", "rolls only when asked");
}

#[test]
fn a_sound_rollout_that_outlasts_it_is_not_reversed() {
    let slow = fleet("", "mode=roll pause=30m", &[UPDATE]).replace("70m", "90m");
    let run = Run::of(&slow, vec![update(61)]);
    assert!((61 + 3000..61 + 3400).contains(&run.answered("SUCCESS", "the rollout goes on")));
    assert_eq!(run.web("outdated"), 0);
    let gated = fleet("", "mode=roll checkpoints=1 approval=yes", &[UPDATE]);
    Run::of(&gated, vec![update(61)]).answered("SUCCESS", "changeover approve web");

    let strict =
        request("custom-resource", 61, "Update", json!({ "Group": "web", "FailOnTimeout": " True" }));
    Run::of(&slow, vec![strict]).answered("FAILED", "nearly up");
}

#[test]
fn a_group_in_which_nothing_works_fails_it() {
    let resize = r#"{ at = "2m", do = "resize", group = "web", desired = 1, max = 1 }"#;
    let broken = UPDATE.replace(" }", r#", flaw = "no-capacity" }"#);
    let text = fleet("", "mode=roll", &[&broken, resize]).replace(" = 3", " = 0").replace("70m", "9m");
    Run::of(&text, vec![update(240)]).answered("FAILED", "its launches are failing");
}

#[test]
fn it_answers_before_its_time_is_up() {
    let text = fleet("", "mode=roll alarms=absent", &[UPDATE]);
    let second = Run::of(&text, vec![update(61)]).answered("FAILED", "alarm absent does not exist");
    assert!((61 + 3000..61 + 3400).contains(&second), "{second}");

    let brief = request("custom-resource", 61, "Update", json!({ "Group": "web", "ServiceTimeout": "120" }));
    let second = Run::of(&text.replace("70m", "5m"), vec![brief]).answered("FAILED", "nearly up");
    assert!(second < 61 + 120, "{second}");
}

#[test]
fn it_answers_in_time_while_aws_keeps_failing() {
    let outage = r#"{ at = "1m", do = "fail-calls", operation = "DescribeAutoScalingGroups", code = "Throttling", for = "1h" }"#;
    let brief = request("custom-resource", 70, "Create", json!({ "Group": "web", "ServiceTimeout": 300 }));
    let run = Run::of(&fleet("", "mode=roll", &[outage]).replace("70m", "8m"), vec![brief]);
    assert!(run.answered("FAILED", "DescribeAutoScalingGroups") < 70 + 300);
}

#[test]
fn it_answers_although_functions_die() {
    for seed in 1..=3 {
        let text = fleet("[faults]\ncrash = 0.03\nlost-reply = 0.01", "mode=roll", &[UPDATE]);
        // Lambda delivers the request again if the first try dies.
        let injections =
            [61, 121, 241].map(|at| changeover_tests::Injection { at: update(at).at, ..update(61) });
        let run = Run::on(
            stack(),
            &text,
            Options { seed: Some(seed), injections: injections.into(), ..Options::default() },
        );
        run.answered("SUCCESS", "every instance runs");
    }
}

#[test]
fn bad_properties_are_answered_and_so_is_the_delete_that_follows() {
    for (properties, reason) in [
        (json!(null), "The property Group"),
        (json!({ "group": "web" }), "The property Group"),
        (json!({ "Group": ["web"] }), "The property Group"),
        (json!({ "Group": "é".repeat(5000) }), "The property Group"),
        (json!({ "Group": "wbe" }), "no Auto Scaling group named wbe"),
    ] {
        let text = fleet("", "mode=roll", &[]).replace("70m", "2m");
        let run = Run::of(&text, vec![request("custom-resource", 1, "Create", properties.clone())]);
        run.answered("FAILED", reason);
        assert_eq!(run.answers[0].1["PhysicalResourceId"], "Rollout");
        Run::of(&text, vec![request("custom-resource", 1, "Delete", properties)]).answered("SUCCESS", "");
    }
}

#[test]
fn its_function_cannot_be_made_to_remove_the_hooks() {
    let mut delete = request("custom-resource", 1, "Delete", json!({}));
    delete.event["ResourceType"] = "Custom::ChangeoverRemoval".into();
    let run = Run::of(&fleet("", "mode=roll", &[]), vec![delete]);
    assert_eq!(run.web("hooks"), &json!(["changeover-drain"]));
}
