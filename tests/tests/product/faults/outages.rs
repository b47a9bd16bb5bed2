//! P11. Each operation that changeover uses fails in turn, for an hour.

use std::collections::BTreeSet;

use changeover_sim::time::{MINUTE, Moment};
use changeover_tests::{Options, check, complaint, in_parallel, scenario};
use serde_json::{Value, json};

use super::assert_no_complaints;

const LONG_DRAIN: &str = r#"
until = "90m"
group = [{ name = "web", desired = 2, cluster = "prod", tags = { "changeover:mode" = "drain" } }]
service = [{ name = "api", cluster = "prod", count = 2 }]
task = [{ family = "job", on = "web/1", runs = "70m" }]

[[event]]
at = "1m"
do = "terminate"
instance = "web/1"
"#;

const STOPPED_ROLLOUT: &str = r#"
until = "90m"

[[group]]
name = "web"
desired = 2
boot = "30s"
balancer = "target-group"
deregistration = "10s"
tags = { "changeover:mode" = "roll", "changeover:warmup" = "1m", "changeover:prove-for" = "10m", "changeover:alarms" = "errors" }

[[alarm]]
name = "errors"

[[event]]
at = "10s"
do = "update-launch"
group = "web"
"#;

/// Without a record nothing may be changed, and no alert is sent. The stack's own alarm tells of that.
const TABLE: [&str; 2] = ["GetItem", "PutItem"];

/// Those that a run without faults uses, and those that any run could.
fn operations(texts: &[&str]) -> BTreeSet<String> {
    let results = texts.iter().map(|text| check(text).result["usage"]["calls"].clone());
    let actions: Vec<String> =
        results.flat_map(|calls| calls.as_object().unwrap().keys().cloned().collect::<Vec<_>>()).collect();
    actions
        .iter()
        .map(|action| action.split_once(':').unwrap().1.replace("InvokeFunction", "Invoke"))
        .collect()
}

/// The result after 40 minutes and at the end, and what the run missed.
fn with_outage(text: &str, operation: &str, code: &str, from: &str) -> (Value, Value, Option<String>) {
    let outage = format!(
        "[[event]]\nat = '{from}'\ndo = 'fail-calls'\noperation = '{operation}'\ncode = '{code}'\nfor = '1h'\n"
    );
    // A run in which nothing can happen would otherwise end before the outage does.
    let outage = format!("{outage}[[event]]\nat = '65m'\ndo = 'alarm'\nname = 'later'\nstate = 'OK'\n");
    let mut simulation =
        changeover::simulation::start(&scenario(&format!("{text}{outage}")), Options::default()).unwrap();
    simulation.run_until(Moment(40 * MINUTE));
    let meanwhile = simulation.result();
    let outcome = simulation.run();
    (meanwhile, outcome.result.clone(), complaint(&outcome))
}

fn each_outage(
    text: &str,
    starts: &[&str],
    judge: impl Fn(&str, &Value, &Value) -> Option<&'static str> + Sync,
) {
    let mut cases = Vec::new();
    for operation in operations(&[text, LONG_DRAIN]) {
        for code in ["AccessDenied", "InternalFailure"] {
            cases.extend(starts.iter().map(|from| (operation.clone(), code, *from)));
        }
    }
    assert!(cases.len() >= 40, "{cases:?}");
    assert_no_complaints(in_parallel(&cases, |(operation, code, from)| {
        let (meanwhile, end, complaint) = with_outage(text, operation, code, from);
        let missed = complaint.or(judge(operation, &meanwhile, &end).map(str::to_owned));
        missed.map(|missed| format!("{missed}, with {code} for {operation} from {from}"))
    }));
}

#[test]
fn a_long_drain_loses_nothing() {
    let moving_needs =
        ["ListContainerInstances", "DescribeContainerInstances", "UpdateContainerInstancesState"];
    each_outage(LONG_DRAIN, &["50s", "3m"], |operation, meanwhile, end| {
        let alerts = meanwhile["alerts"].to_string();
        if meanwhile["services"]["api"]["moves"] == 0
            && !moving_needs.contains(&operation)
            && !TABLE.contains(&operation)
        {
            Some("the service's task did not move")
        } else if operation == "RecordLifecycleActionHeartbeat" {
            (!alerts.contains("cannot be kept alive")).then_some("the hook ran out with no warning")
        } else if [
            &end["tasks"]["killed"],
            &end["tasks"]["finished"],
            &end["drains"]["timed_out"],
            &end["drains"]["released"],
        ] != [0, 1, 0, 1]
        {
            Some("the job did not finish, or its instance was not released")
        } else {
            let is_silent = !alerts.contains("has been draining");
            (is_silent && operation != "Publish" && !TABLE.contains(&operation))
                .then_some("no alert told of the drain")
        }
    });
}

fn is_restored(result: &Value) -> bool {
    let web = &result["groups"]["web"];
    json!([web["min"], web["desired"], web["max"], web["suspended"], web["originals"]])
        == json!([2, 2, 2, [], 2])
}

/// `needs` are the operations that restoring cannot do without.
fn is_restored_without_all_but(text: &str, from: &str, stop: &str, needs: &[&str]) {
    let text = format!("{text}[[event]]\nat = '{stop}'\ndo = 'stop-execution'\ngroup = 'web'\n");
    let always = [
        "DescribeAutoScalingGroups",
        "Query",
        "StartExecution",
        "UpdateAutoScalingGroup",
        "ResumeProcesses",
        "TerminateInstanceInAutoScalingGroup",
    ];
    each_outage(&text, &[from], |operation, meanwhile, end| {
        let web = &end["groups"]["web"];
        if !is_restored(end) || web["instances"] != 2 || web["draining"] != 0 || end["tasks"]["killed"] != 0 {
            Some("the group was never restored")
        } else if end["alerts"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it.to_string().contains("was stopped"))
            .count()
            != 1
        {
            Some("the end was not announced once")
        } else if is_restored(meanwhile) || TABLE.contains(&operation) {
            None
        } else if always.contains(&operation) || needs.contains(&operation) {
            (meanwhile["alerts"] == json!([])).then_some("restoring waited with no alert")
        } else {
            Some("restoring waited for a call that it does not need")
        }
    });
}

#[test]
fn a_stopped_rollout_restores_its_group() {
    is_restored_without_all_but(STOPPED_ROLLOUT, "40s", "50s", &[]);
}

#[test]
fn a_stopped_rollout_restores_its_cluster() {
    let services = "service = [{ name = 'api', cluster = 'prod', count = 4 }, { name = 'logs', cluster = 'prod', daemon = true }]";
    let text =
        format!("{services}\n{}", STOPPED_ROLLOUT.replace("balancer = \"target-group\"", "cluster = 'prod'"));
    // The old instance is DRAINING by then, and must take its tasks back before the new one goes.
    let needs = ["ListContainerInstances", "DescribeContainerInstances", "UpdateContainerInstancesState"];
    is_restored_without_all_but(&text, "4m", "250s", &needs);
}

#[test]
fn the_next_rollout_does_not_wait_for_the_last_to_be_announced() {
    for operation in ["Publish", "PutEvents"] {
        let events = "[[event]]\nat = '50s'\ndo = 'run'\ncommand = 'abort web'\n[[event]]\nat = '5m'\ndo = 'run'\ncommand = 'retry web'\n";
        let (meanwhile, end, complaint) =
            with_outage(&format!("{STOPPED_ROLLOUT}{events}"), operation, "AccessDenied", "40s");
        assert_eq!(complaint, None);
        assert_eq!(meanwhile["groups"]["web"]["outdated"], 0, "{operation}");
        assert_eq!(
            [&end["rollouts"][0]["outcome"], &end["rollouts"][1]["outcome"]],
            ["aborted", "succeeded"]
        );
        let ends =
            end["events"].as_array().unwrap().iter().filter(|it| it.to_string().contains("Rollout Ended"));
        assert_eq!((ends.count(), end["alerts"].as_array().unwrap().len()), (2, 1), "{operation}");
    }
}

/// ECS stops the worker at once, so with no listing it has gone before the drain has seen it.
#[test]
fn a_service_that_left_unseen_needs_proof() {
    let text = r#"
until = "15m"
group = [{ name = "web", desired = 1, cluster = "prod", tags = { "changeover:mode" = "roll" } }]
service = [{ name = "worker", cluster = "prod", count = 1, start = "3m", stop = "0s", min-healthy = 0, max-percent = 100 }]
expect = { "rollouts.0.outcome" = "rolled-back", "groups.web.launched" = 1 }

[[event]]
at = "1s"
do = "update-launch"
group = "web"
flaw = "crashes:worker"
"#;
    let timeline = check(text).timeline;
    let at = timeline.iter().find(|entry| entry.to_string().ends_with("is draining")).unwrap().at.0;
    check(&format!(
        "{text}[[event]]\nat = '{at}ms'\ndo = 'fail-calls'\noperation = 'ListTasks'\ncode = 'ServerException'\nfor = '30s'"
    ));
}
