//! How soon, how long, and at what cost.

use changeover_tests::{Options, check};

use super::{check_with, web};

fn one_job(runs: &str, faults: &str, expect: &str) -> String {
    format!(
        r#"
        {}
        task = [{{ family = "export", on = "web/1", runs = "{runs}" }}]
        service = [{{ name = "api", cluster = "prod", count = 6, stop = "1s..3m" }}]
        event = [{{ at = "1m..2m", do = "terminate", instance = "web/1" }}]
        faults = {{ {faults} }}
        expect = {{ "tasks.killed" = 0, "drains.released" = 1, "drains.timed_out" = 0, {expect} }}"#,
        web(&[])
    )
}

fn with_seeds(text: &str) {
    for seed in 1..=10 {
        check_with(text, Options { seed: Some(seed), ..Options::default() });
    }
}

#[test]
fn an_instance_is_released_within_3_seconds_of_its_last_task() {
    with_seeds(&one_job("1m..5m", "", r#""drains.worst_lag_seconds" = "<= 3""#));
}

#[test]
fn it_is_released_within_125_seconds_when_every_event_is_lost() {
    with_seeds(&one_job("1m..5m", "lose-event = 1.0", r#""drains.worst_lag_seconds" = "<= 125""#));
}

#[test]
fn a_drain_of_40_hours_survives_on_short_invocations() {
    let expect = r#""drains.longest_seconds" = ">= 144000", "drains.worst_lag_seconds" = "<= 3", "alerts.count" = 1, "usage.longest_invocation_seconds" = "<= 3""#;
    check(&one_job("40h5m", "", expect));
}

/// All calls in a run that drains `drained` of `size` instances.
fn calls(size: u32, drained: u32) -> f64 {
    let terminate =
        |n| format!(r#"{{ at = "{n}m", do = "terminate", instance = "web/{n}", decrement = true }},"#);
    let outcome = check(&format!(
        r#"
        until = "6m"
        group = [{{ name = "web", desired = {size}, min = 1, cluster = "prod", tags = {{ "changeover:mode" = "drain" }} }}]
        service = [
            {{ name = "api", cluster = "prod", count = {}, deregistration = "30s" }},
            {{ name = "logs", cluster = "prod", daemon = true, cpu = 64, memory = 128 }},
        ]
        event = [{}]
        expect = {{ "tasks.killed" = 0, "drains.released" = {drained} }}"#,
        size * 3,
        (1..=drained).map(terminate).collect::<String>()
    ));
    outcome.result["usage"]["api_calls"].as_f64().unwrap()
}

#[test]
fn calls_per_instance_are_the_same_in_clusters_of_10_and_of_1000() {
    let [small, large] = [10, 1000].map(|size| (calls(size, 3) - calls(size, 0)) / 3.0);
    println!("calls per drained instance: {small:.1} among 10, {large:.1} among 1,000");
    assert!(small <= 50.0, "{small}");
    assert!(small > 0.0 && (large / small - 1.0).abs() <= 0.2, "{small} against {large}");
}
