//! What an operator sees and pays.

use changeover_sim::api::vpc;
use changeover_tests::requests::update;
use changeover_tests::{Options, check};
use serde_json::{Value, json};

use super::{Run, UPDATE, fleet, load, read};

const GATED: &str = "mode=roll checkpoints=1 approval=yes";
const APPROVE: &str = r#"{ at = "10m", do = "run", command = "approve web" }"#;

#[test]
fn a_rule_receives_the_start_the_wait_and_the_end() {
    let rule = "\nResources:
  Listener:
    Type: AWS::Events::Rule
    Properties:
      EventPattern: { source: [changeover], detail: { group: [web] } }
      Targets: [{ Id: alerts, Arn: !Ref AlertTopic }]\n";
    let stack = load(&read("infra/template.yaml").replacen("\nResources:\n", rule, 1), &[]);
    let run = Run::on(stack, &fleet("", GATED, &[UPDATE, APPROVE]), Options::default());
    let messages = run.outcome.result["alerts"].as_array().unwrap().iter();
    let events: Vec<Value> = messages.filter_map(|text| serde_json::from_str(text.as_str()?).ok()).collect();
    let seen: Vec<_> =
        events.iter().map(|event| [&event["detail-type"], &event["detail"]["outcome"]]).collect();
    assert_eq!(
        json!(seen),
        json!([["Rollout Started", null], ["Rollout Waiting", null], ["Rollout Ended", "succeeded"]])
    );
    let id = events[0]["detail"]["rollout"].as_str().unwrap();
    for detail in events.iter().map(|event| &event["detail"]) {
        assert_eq!(detail["rollout"], id);
        assert!(detail["execution"].as_str().unwrap().contains(":execution:changeover-rollout:web-"));
    }
    assert!(events[1]["detail"]["status"].as_str().unwrap().contains("waiting for approval"));
}

#[test]
fn a_set_that_spans_vpcs_is_checked_by_the_probe_in_each() {
    let node = |name: &str, vpc: u32| {
        let tags = "'changeover:set' = 'db', 'changeover:check-tcp' = '22', 'changeover:alert-after' = '1m'";
        format!("[[node]]\nname = '{name}'\ntype = 't2.micro'\nport = 22\nvpc = {vpc}\ntags = {{ {tags} }}\n")
    };
    let retype = "until = '20m'\nevent = [{ at = '1m', do = 'run', command = 'retype db --to t3.micro' }]\n";
    let text = [retype.to_owned(), node("a", 1), node("b", 2), node("c", 2)].concat();
    let result = check(&text).result;
    assert!(
        result["alerts"].to_string().contains(&format!("no probe function is deployed in {}", vpc(2))),
        "{result:#}"
    );
    assert_eq!(result["nodes"]["most_down"], 0);

    let second = format!(
        "\nResources:\n  Second:\n    Type: AWS::Serverless::Function\n    Properties: \
         {{ Handler: probe, FunctionName: changeover-probe-{}, Tags: {{ 'changeover:part': probe }} }}\n",
        vpc(2)
    );
    let stack = load(&read("infra/template.yaml").replacen("\nResources:\n", &second, 1), &[]);
    assert_eq!(
        Run::on(stack, &text, Options::default()).outcome.result["rollouts"][0]["outcome"],
        "succeeded"
    );
}

#[test]
fn logs_are_flat_json_with_the_group_instance_and_rollout_and_hold_the_metrics() {
    let file = tempfile::NamedTempFile::new().unwrap();
    // With only one subscriber, tracing lets another test's thread switch a span off for every thread.
    let _second = changeover_functions::log_to(std::io::sink);
    let logging = changeover_functions::log_to(file.reopen().unwrap());
    Run::of(&fleet("", GATED, &[UPDATE, APPROVE]), vec![update(61)]);
    drop(logging);
    let text = std::fs::read_to_string(file.path()).unwrap();
    assert!(!text.contains("/answer"), "the presigned URL is in the logs");
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let saying = |words: &str| {
        lines.iter().find(|line| line["message"].as_str().is_some_and(|it| it.contains(words))).expect(words)
    };
    let (plan, release) = (saying("0 of 3 replaced"), saying("released"));
    assert!(plan["group"] == "web" && plan["rollout"].is_string() && plan["level"] == "INFO", "{plan}");
    assert!(release["instance"].as_str().unwrap().starts_with("i-"), "{release}");

    let mut totals = std::collections::BTreeMap::<&str, f64>::new();
    for line in lines.iter().filter(|line| line["_aws"]["Timestamp"].is_u64()) {
        let directive = &line["_aws"]["CloudWatchMetrics"][0];
        assert_eq!((&directive["Namespace"], &directive["Dimensions"]), (&json!("changeover"), &json!([[]])));
        let name = directive["Metrics"][0]["Name"].as_str().unwrap();
        *totals.entry(name).or_default() += line[name].as_f64().unwrap();
    }
    for name in ["RolloutsStarted", "RolloutsWaiting", "RolloutsSucceeded", "Alerts"] {
        assert_eq!(totals.get(name), Some(&1.0), "{name} in {totals:?}");
    }
    let page = read("docs/operating.md");
    assert!(totals.keys().all(|name| page.contains(name)), "{totals:?} are not all documented");
}

#[test]
fn ten_idle_groups_cost_under_ten_cents_a_month() {
    let result = check(&read("tests/scenarios/stack/ten-idle-groups.toml")).result;
    let sweeps = result["usage"]["calls"]["autoscaling:DescribeAutoScalingGroups"].as_f64().unwrap();
    let month = result["usage"]["usd"].as_f64().unwrap() / sweeps * 730.0 * 60.0;
    assert!((0.01..0.10).contains(&month), "${month}: {}", result["usage"]);
}
