//! No error, stale read or crash leads to an early release.

use changeover_tests::{Options, check};

use crate::{check_with, web};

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

fn scale_in(faults: &str, lag: u32) -> String {
    format!(
        r#"
        until = "8m"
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
        expect = {{ "tasks.killed" = 0, "drains.released" = 2, "drains.worst_lag_seconds" = "<= {lag}" }}"#,
        web(&[])
    )
}

#[test]
fn stale_reads_hide_no_task_and_do_not_leave_the_release_to_the_sweeper() {
    for seed in 1..=20 {
        check_with(&scale_in("stale-read = 0.5", 20), Options { seed: Some(seed), ..Options::default() });
    }
}

#[test]
fn a_handler_may_die_after_any_call() {
    let text = scale_in("", 125);
    let calls = check(&text).result["usage"]["api_calls"].as_u64().unwrap();
    for call in 1..=calls {
        check_with(&text, Options { crash_after_call: Some(call), ..Options::default() });
    }
}
