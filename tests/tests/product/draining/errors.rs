//! No error, stale read or crash leads to an early release.

use changeover_tests::{Options, check};

use super::{check_with, web};

#[test]
fn no_ecs_error_throttle_or_failed_item_leads_to_a_release() {
    let batches =
        ["DescribeContainerInstances", "UpdateContainerInstancesState", "DescribeTasks", "DescribeServices"];
    let calls = batches.iter().chain(&["ListContainerInstances", "ListTasks"]);
    let errors = calls.flat_map(|call| ["ServerException", "ThrottlingException"].map(|code| (*call, code)));
    let others = [("ListTasks", "ClusterNotFoundException"), ("DescribeTasks", "AccessDeniedException")];
    for (call, code) in errors.chain(batches.map(|call| (call, "MISSING"))).chain(others) {
        // From before the hook fires, and from when the tasks are known. It outlasts every doubt.
        for from in ["50s", "70s"] {
            check(&format!(
                r#"
                until = "30m"
                {}
                service = [{{ name = "api", cluster = "prod", count = 3, stop = "24m" }}]
                event = [
                    {{ at = "1m", do = "terminate", instance = "web/1" }},
                    {{ at = "{from}", do = "fail-calls", operation = "{call}", code = "{code}", for = "23m" }},
                ]
                expect = {{ "tasks.killed" = 0, "tasks.stopped" = 0, "drains.longest_seconds" = ">= 1440" }}"#,
                web(&[])
            ));
        }
    }
}

fn scale_in(faults: &str) -> String {
    format!(
        r#"
        until = "5m"
        {}
        service = [
            {{ name = "api", cluster = "prod", count = 4, start = "2s..20s", stop = "1s..40s" }},
            {{ name = "logs", cluster = "prod", daemon = true, cpu = 64, memory = 128 }},
        ]
        event = [
            {{ at = "60s", do = "terminate", instance = "web/1", decrement = true }},
            {{ at = "61s..70s", do = "terminate", instance = "web/2", decrement = true }},
        ]
        faults = {{ {faults} }}
        expect = {{ "tasks.killed" = 0, "drains.released" = 2, "drains.worst_lag_seconds" = "<= 125" }}"#,
        web(&[])
    )
}

#[test]
fn stale_reads_hide_no_task_and_seldom_leave_the_release_to_the_sweeper() {
    let text = scale_in("stale-read = 0.5");
    let lags = (1..=20).map(|seed| {
        let outcome = check_with(&text, Options { seed: Some(seed), ..Options::default() });
        outcome.result["drains"]["worst_lag_seconds"].as_f64().unwrap()
    });
    let late: Vec<f64> = lags.filter(|lag| *lag > 25.0).collect();
    println!("lags over 25 s in 20 runs: {late:?}");
    assert!(late.len() <= 2);
}

#[test]
fn a_handler_may_die_after_any_call() {
    let text = scale_in("");
    let calls = check(&text).result["usage"]["api_calls"].as_u64().unwrap();
    for call in 1..=calls {
        check_with(&text, Options { crash_after_call: Some(call), ..Options::default() });
    }
}
