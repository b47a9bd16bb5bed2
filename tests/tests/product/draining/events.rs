//! Every sample event goes through the real handlers.

use changeover_sim::time::Moment;
use changeover_tests::{Injection, Options};
use serde_json::Value;

use super::{check_with, first_instance, samples, web};

const FUNCTIONS: [&str; 3] = ["lifecycle-hook", "drain-events", "trigger"];

/// A hook holds `web/1` and the group has a new image, but no event says so. Until the next sweep,
/// a sample that is misread starts a drain or a rollout.
const RIPE: &str = r#"
    until = "80s"
    group = [{ name = "web", desired = 3, cluster = "prod", tags = { "changeover:mode" = "roll" } }]
    service = [{ name = "api", cluster = "prod", count = 6 }]
    faults = { lose-event = 1.0 }
    event = [
        { at = "65s", do = "terminate", instance = "web/1" },
        { at = "65s", do = "update-launch", group = "web" },
    ]"#;

/// The function that a sample is for, and the call that it must lead to. None for a trap.
fn expected(name: &str) -> Option<(&'static str, &'static str)> {
    const DRAIN: &str = "ecs:UpdateContainerInstancesState";
    let starts = |prefix| name.starts_with(prefix);
    if starts("sns-lifecycle-terminating") || starts("asg-terminate-lifecycle") {
        Some(("lifecycle-hook", DRAIN))
    } else if starts("ec2-spot") {
        Some(("drain-events", DRAIN))
    } else if starts("cloudtrail") && !name.contains("failed") && !name.contains("size") {
        Some(("trigger", "states:StartExecution"))
    } else {
        None
    }
}

/// Sends each sample to each function. Returns a label and the writes of each invocation.
fn send(
    text: &str,
    second: u64,
    functions: &[&str],
    samples: &[(String, Value)],
) -> Vec<(String, Vec<String>)> {
    let pairs =
        || samples.iter().flat_map(|sample| functions.iter().map(move |function| (sample, *function)));
    let inject = |(((_, event), function), index): ((&(String, Value), &str), u64)| Injection {
        at: Moment(second * 1000 + index * 20),
        function: function.to_owned(),
        event: event.clone(),
    };
    let outcome = check_with(
        text,
        Options { injections: pairs().zip(0..).map(inject).collect(), ..Options::default() },
    );
    let replies = pairs().zip(outcome.replies).map(|(((name, _), function), reply)| {
        let label = format!("{name} to {function}");
        let reply = reply.unwrap_or_else(|| panic!("{label} got no reply"));
        assert!(reply.outcome.is_ok(), "{label}: {:?}", reply.outcome);
        (label, reply.writes)
    });
    replies.collect()
}

#[test]
fn no_trap_is_an_error_or_leads_to_a_write() {
    let mut traps = samples::about(&first_instance(RIPE));
    traps.retain(|(name, _)| expected(name).is_none());
    for (label, writes) in send(RIPE, 70, &FUNCTIONS, &traps) {
        assert!(writes.is_empty(), "{label} led to {writes:?}");
    }
}

#[test]
fn in_the_same_fleet_every_other_sample_is_acted_on() {
    for sample in samples::about(&first_instance(RIPE)) {
        let Some((function, call)) = expected(&sample.0) else { continue };
        for (label, writes) in send(RIPE, 70, &[function], &[sample]) {
            assert!(writes.iter().any(|write| write == call), "{label} led only to {writes:?}");
        }
    }
}

fn slow_drain(until: &str, released: u32) -> String {
    format!(
        r#"
        until = "{until}"
        {}
        service = [{{ name = "api", cluster = "prod", count = 3, deregistration = "3m" }}]
        event = [{{ at = "10s", do = "terminate", instance = "web/1" }}]
        expect = {{ "tasks.killed" = 0, "tasks.stopped" = 0, "drains.released" = {released} }}"#,
        web(&[])
    )
}

#[test]
fn no_sample_releases_an_instance_whose_counts_read_zero() {
    let text = slow_drain("2m", 0);
    send(&text, 70, &FUNCTIONS, &samples::about(&first_instance(&text)));
}

#[test]
fn the_sweeper_takes_any_event() {
    // These are fifty sweeps a second.
    let text = format!("until = '1m'\naws = {{ auto-scaling-rate = 1000 }}\n{}", web(&[]));
    for (label, writes) in send(&text, 10, &["sweeper"], &samples::about("i-0")) {
        assert!(writes.is_empty(), "{label} led to {writes:?}");
    }
}

#[test]
fn a_message_that_comes_after_the_release_changes_nothing() {
    let text = slow_drain("8m", 1);
    let samples = samples::about(&first_instance(&text));
    for second in [235, 400] {
        for (label, writes) in send(&text, second, &FUNCTIONS[..2], &samples) {
            // A heartbeat is how changeover asks whether the hook still holds the instance.
            assert!(writes.iter().all(|write| write.ends_with("Heartbeat")), "{label} led to {writes:?}");
        }
    }
}

#[test]
fn one_termination_in_both_forms_is_one_drain_and_one_completion() {
    let calls = &check_with(&slow_drain("5m", 1), Options::default()).result["usage"]["calls"];
    assert_eq!(calls["ecs:UpdateContainerInstancesState"], 1);
    assert_eq!(calls["autoscaling:CompleteLifecycleAction"], 1);
}
