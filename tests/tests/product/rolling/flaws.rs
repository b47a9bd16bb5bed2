//! A bad image costs nothing but time.

use changeover_tests::check;

fn with_default_settings(flaw: &str, placement: &str) {
    let outcome = check(&format!(
        r#"
        until = "90m"
        group = [{{ name = "web", desired = 5, cluster = "prod", balancer = "target-group", health-check = "ELB", tags = {{ "changeover:mode" = "roll" }} }}]
        service = [
            {{ name = "api", cluster = "prod", count = 10, placement = "{placement}", deregistration = "20s" }},
            {{ name = "billing", cluster = "prod", count = 1, placement = "{placement}" }},
            {{ name = "logs", cluster = "prod", daemon = true, cpu = 64, memory = 128 }},
        ]
        event = [{{ at = "1m", do = "update-launch", group = "web", flaw = "{flaw}" }}]

        [expect]
        "rollouts.count" = 1
        "rollouts.0.outcome" = "rolled-back"
        "groups.web.flawed" = 0
        "groups.web.launches_flawed" = false
        "tasks.killed" = 0
        "services.api.lowest_healthy" = ">= 10"
        "services.billing.lowest_healthy" = 1
        "groups.web.lowest_serving" = ">= 5"
        "groups.web.desired" = 5
        "groups.web.draining" = 0
        "#
    ));
    let alert = outcome.result["alerts"][0].as_str().unwrap();
    for part in ["of image ami-", "Terraform", "changeover retry web", "#/v2/executions/details/arn:"] {
        assert!(alert.contains(part), "{alert}");
    }
}

#[test]
fn an_image_that_never_serves_loses_no_task() {
    for flaw in ["no-capacity", "no-agent", "unhealthy", "crashes:logs"] {
        with_default_settings(flaw, "spread");
    }
}

#[test]
fn an_image_that_crashes_one_service_loses_no_task() {
    for flaw in ["crashes:api", "crashes:billing"] {
        with_default_settings(flaw, "spread");
        with_default_settings(flaw, "binpack");
    }
}

#[test]
fn no_alert_suggests_releasing_tasks_that_have_no_successor() {
    let outcome = check(
        r#"
        until = "1h"
        service = [{ name = "api", cluster = "prod", count = 2, start = "20m" }]
        event = [{ at = "1m", do = "terminate", instance = "web/1" }]
        group = [{ name = "web", desired = 2, cluster = "prod", tags = { "changeover:mode" = "roll", "changeover:alert-after" = "2m" } }]
        expect = { alerts = "contains api" }
        "#,
    );
    assert!(
        !outcome.result["alerts"].to_string().contains("changeover release"),
        "{}",
        outcome.result["alerts"]
    );
}
