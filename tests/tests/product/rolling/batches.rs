//! Which instances go, and how many at a time.

use changeover_tests::{Options, check, in_parallel, scenario};
use serde_json::{Value, json};

/// Each row has `size`, `batch`, `min_in_service`, and `batches`: the group's size during each of
/// OpenStack Heat's batches, and the members replaced in it. `HEAT_BATCHES` names a file of more.
fn heat_rows() -> Vec<Value> {
    let mut rows =
        vec![json!({ "size": 6, "batch": 3, "min_in_service": 5, "batches": [[8, 3], [8, 3], [6, 0]] })];
    if let Some(path) = std::env::var_os("HEAT_BATCHES") {
        let table: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        rows.extend(table["rows"].as_array().unwrap().iter().cloned());
    }
    rows
}

#[test]
fn with_heats_settings_it_stays_between_heats_floor_and_peak() {
    in_parallel(&heat_rows(), |row| {
        let batches: Vec<(u64, u64)> = serde_json::from_value(row["batches"].clone()).unwrap();
        let floor = batches.iter().map(|(size, replaced)| size - replaced).min().unwrap();
        let peak = batches.iter().map(|(size, _)| *size).max().unwrap();
        let (size, batch, least) = (&row["size"], &row["batch"], &row["min_in_service"]);
        check(&format!(
            r#"
            event = [{{ at = "1m", do = "update-launch", group = "web" }}]
            [[group]]
            name = "web"
            desired = {size}
            boot = "40s..80s"
            balancer = "target-group"
            tags = {{ "changeover:mode" = "roll", "changeover:batch" = "{batch}", "changeover:min-in-service" = "{least}" }}
            [expect]
            "rollouts.0.outcome" = "succeeded"
            "groups.web.outdated" = 0
            "groups.web.lowest_serving" = ">= {floor}"
            "groups.web.peak_desired" = "<= {peak}"
            "#
        ));
    });
}

const GROUP: &str = r#"group = [{ name = "web", desired = 4, balancer = "target-group", outdated = 3, tags = { "changeover:mode" = "drain" } }]"#;

#[test]
fn named_instances_are_replaced_and_no_others() {
    let mut simulation = changeover::simulation::start(&scenario(GROUP), Options::default()).unwrap();
    simulation.run_until(changeover_sim::time::Moment(0));
    let ids: Vec<String> =
        simulation.frame().fleet.instances.iter().map(|instance| instance.id.clone()).collect();
    check(&format!(
        r#"{GROUP}
        event = [{{ at = "1m", do = "run", command = "roll web --instances {},{}" }}]
        [expect]
        "rollouts.0.outcome" = "succeeded"
        "groups.web.terminated_order" = ["web/1", "web/4"]
        "groups.web.outdated" = 2
        "groups.web.lowest_serving" = 4
        "#,
        ids[0],
        ids[3].to_uppercase()
    ));
}

#[test]
fn an_instance_that_proves_a_service_goes_first_then_an_empty_one_and_the_busiest_last() {
    check(
        r#"
        service = [{ name = "api", cluster = "prod", count = 6 }]
        event = [{ at = "1m", do = "update-launch", group = "web" }]
        [[group]]
        name = "web"
        desired = 3
        zones = 1
        cluster = "prod"
        tags = { "changeover:mode" = "roll" }
        instance = [{ tasks = { api = 5 } }, { tasks = { api = 1 } }, { tasks = { api = 0 } }]
        [expect]
        "groups.web.terminated_order" = ["web/2", "web/3", "web/1"]
        "#,
    );
}
