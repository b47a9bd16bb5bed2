//! Holds the shipped rights to what the scenarios use.

use std::collections::{BTreeMap, BTreeSet};

use changeover::simulation::{self, stack};
use changeover_tests::{Options, Outcome, complaint, requests, scenario};
use serde_json::json;

type Test = fn(&[&Outcome]);

pub const TESTS: [(&str, Test); 2] = [
    ("rights/every-granted-action-is-used", every_granted_action_is_used),
    ("rights/the-policies-name-every-write-of-a-command", the_policies_name_every_write_of_a_command),
];

/// Rights that AWS checks on the way to something else, where the simulator cannot see it.
const CHECKED_IMPLICITLY: [(&str, &str, &str); 4] = [
    ("TargetPolicy", "ssm:GetParameters", "EC2 resolves an image's alias"),
    ("RepointFunction", "ec2:CreateTags", "Auto Scaling checks a launch template's tags"),
    ("BatchStepFunction", "kms:CreateGrant", "EC2 starts an instance with an encrypted volume"),
    ("", "sqs:SendMessage", "Lambda hands over a failed event; SAM grants it with the destination"),
];

/// A scenario file cannot play CloudFormation's part.
fn with_cloudformation() -> Outcome {
    let text = r#"
        event = [
            { at = "1m", do = "update-launch", group = "web" },
            { at = "1s", do = "resize", group = "short", desired = 2, max = 2 },
        ]

        [[group]]
        name = "web"
        desired = 2
        launch = "ssm-alias"
        warm-pool = { size = 1 }
        tags = { "changeover:mode" = "roll", "changeover:warmup" = "1m" }

        [[group]]
        name = "joining"
        desired = 2
        outdated = 2
        cluster = "prod"
        balancer = "target-group"
        health-check = "elb"
        tags = { "changeover:mode" = "roll" }

        [[group]]
        name = "short"
        desired = 1
        balancer = "classic"
        suspended = ["Launch"]
        tags = { "changeover:mode" = "drain" }
    "#;
    let wait =
        |second, group| requests::request("custom-resource", second, "Create", json!({ "Group": group }));
    let injections =
        vec![requests::update(30), wait(31, "joining"), wait(32, "short"), requests::delete_stack(120)];
    simulation::run(&scenario(text), Options { injections, ..Options::default() })
}

fn every_granted_action_is_used(outcomes: &[&Outcome]) {
    let extra = with_cloudformation();
    assert_eq!(complaint(&extra), None);
    let outcomes = outcomes.iter().copied().chain([&extra]);
    let used: BTreeSet<_> = outcomes.flat_map(|outcome| outcome.rights_used.iter().cloned()).collect();

    let stack = stack();
    let (mut grants, mut attachments) = (BTreeMap::new(), BTreeMap::new());
    // The simulated Auto Scaling publishes a hook's message without taking on the role.
    for (id, role) in stack.roles.iter().filter(|(id, _)| *id != "HookRole") {
        for (policy, action) in role.granted() {
            let is_used = used.contains(&(id.clone(), action.to_owned()));
            *grants.entry((policy, action)).or_insert(false) |= is_used;
            if action != "sqs:SendMessage" {
                *attachments.entry((id.as_str(), policy)).or_insert(false) |= is_used;
            }
        }
    }
    for (policy, action, reason) in CHECKED_IMPLICITLY {
        let before = grants.len();
        grants.retain(|grant, _| !(grant.0.starts_with(policy) && grant.1 == action));
        assert!(grants.len() < before, "{action} is excused ({reason}), but no longer granted");
    }
    let unused: Vec<_> =
        grants.iter().chain(&attachments).filter(|(_, used)| !**used).map(|it| it.0).collect();
    assert!(unused.is_empty(), "no scenario uses these: {unused:?}");
}

fn the_policies_name_every_write_of_a_command(outcomes: &[&Outcome]) {
    let policies = include_str!("../../../infra/policies/template.yaml");
    let writes = outcomes.iter().flat_map(|outcome| outcome.result["outside_writes"].as_array().unwrap());
    let missing: BTreeSet<_> =
        writes.filter_map(|it| it.as_str()).filter(|it| !policies.contains(it)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
