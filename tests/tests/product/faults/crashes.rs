//! Kills the handler after the first call, then after the second, and so on through all of them.

use changeover_tests::{Options, check, complaint, in_parallel, scenario};

use super::assert_no_complaints;

const ROLLOUT: &str = r#"
until = "12m"

[[group]]
name = "web"
desired = 2
min = 1
max = 2
zones = 1
boot = "20s"
cluster = "prod"
tags = { "changeover:mode" = "roll", "changeover:prove-for" = "5s" }

[[service]]
name = "api"
cluster = "prod"
count = 2
start = "4s"
stop = "2s"

[[event]]
at = "1s"
do = "update-launch"
group = "web"

[expect]
"rollouts.count" = 1
"rollouts.0.outcome" = "succeeded"
"groups.web.outdated" = 0
"groups.web.launched" = 2
"groups.web.lowest_serving" = 2
"groups.web.most_draining" = 1
"groups.web.min" = 1
"groups.web.desired" = 2
"groups.web.max" = 2
"groups.web.suspended" = []
"services.api.lowest_healthy" = 2
"tasks.killed" = 0
"#;

const DRAIN: &str = r#"
until = "6m"

[[group]]
name = "web"
desired = 2
min = 1
cluster = "prod"
tags = { "changeover:mode" = "drain" }

[[service]]
name = "api"
cluster = "prod"
count = 2

[[service]]
name = "logs"
cluster = "prod"
daemon = true

[[task]]
family = "export"
on = "web/1"
runs = "70s"

[[event]]
at = "1s"
do = "terminate"
instance = "web/1"
decrement = true

[expect]
"drains.released" = 1
"groups.web.instances" = 1
"services.api.lowest_healthy" = 2
"tasks.finished" = 1
"tasks.killed" = 0
"#;

/// With nothing to replace, the pass that first sees the copy of the old version also ends the rollback.
const POINTED_BACK: &str = r#"
until = "6m"
event = [
    { at = "1s", do = "update-launch", group = "web", image = "weekly" },
    { at = "1s", do = "update-launch", group = "staging", image = "weekly" },
    { at = "20s", do = "alarm", name = "errors", state = "ALARM" },
]

[[group]]
name = "staging"
desired = 1
balancer = "target-group"
tags = { "changeover:mode" = "roll", "changeover:alarms" = "errors" }

[[group]]
name = "web"
desired = 1
balancer = "target-group"
launch = "ssm-alias"
tags = { "changeover:mode" = "roll", "changeover:after" = "staging" }

[[alarm]]
name = "errors"

[expect]
"rollouts.count" = "<= 2"
"groups.web.launched" = 0
"#;

fn survives_a_crash_after_each_call(text: &str) {
    let calls: Vec<u64> = (1..=check(text).result["usage"]["api_calls"].as_u64().unwrap()).collect();
    println!("{} calls", calls.len());
    let scenario = scenario(text);
    assert_no_complaints(in_parallel(&calls, |call| {
        let options = Options { crash_after_call: Some(*call), ..Options::default() };
        let outcome = changeover::simulation::run(&scenario, options);
        assert!(
            outcome.timeline.iter().any(|entry| entry.to_string().contains("the handler died")),
            "{call}"
        );
        complaint(&outcome).map(|complaint| format!("{complaint}, with a crash after call {call}"))
    }));
}

#[test]
fn a_rollout_survives_a_crash_after_each_call() {
    survives_a_crash_after_each_call(ROLLOUT);
}

#[test]
fn a_drain_survives_a_crash_after_each_call() {
    survives_a_crash_after_each_call(DRAIN);
}

#[test]
fn a_group_that_is_pointed_back_starts_no_rollout_after_any_crash() {
    assert_eq!(check(POINTED_BACK).result["rollouts"][0]["outcome"], "rolled-back");
    survives_a_crash_after_each_call(POINTED_BACK);
}
