use serde_json::json;

use super::*;

const LOGS: &str = "[[service]]\nname = 'logs'\ncluster = 'prod'\ndaemon = true";

#[test]
fn the_counts_read_zero_while_a_task_is_still_shutting_down() {
    let mut run = cluster(2, "", 2, "deregistration = '5m'");
    run.set_status("web/1", "DRAINING");
    run.wait(60);
    let input = json!({ "containerInstances": [run.host("web/1")] });
    let host = &run.ecs("DescribeContainerInstances", input)["containerInstances"][0];
    assert_eq!((&host["runningTasksCount"], &host["pendingTasksCount"]), (&json!(0), &json!(0)));
    assert!(run.tasks("web/1", "RUNNING").is_empty());
    assert_eq!(run.tasks("web/1", "STOPPED"), ["service:api DEACTIVATING"]);
    run.wait(3600);
    assert_eq!(run.tasks("web/1", "STOPPED"), ["service:api STOPPED"]);
    run.wait(300);
    assert!(run.tasks("web/1", "STOPPED").is_empty());
}

#[test]
fn daemons_stop_after_replicas_and_standalone_tasks_stay() {
    let job = "[[task]]\nfamily = 'job'\non = 'web/1'\nruns = '10m'";
    let mut run = cluster(2, "", 2, &format!("stop = '2m'\n{LOGS}\n{job}"));
    run.set_status("web/1", "DRAINING");
    run.wait(100);
    assert_eq!(run.tasks("web/1", "RUNNING"), ["service:logs RUNNING", "family:job RUNNING"]);
    run.wait(100);
    assert_eq!(run.tasks("web/1", "RUNNING"), ["family:job RUNNING"]);
    assert!(!run.fleet.is_quiet());
    run.wait(400);
    assert!(run.fleet.is_quiet());
    run.expect("'tasks.finished' = 1");
}

#[test]
fn a_drain_stalls_where_no_task_can_move() {
    let reasons = [
        ("", "memory = 3072"),
        ("", "max-percent = 100"),
        ("", "host-port = 80"),
        ("", "distinct-instance = true"),
        ("", "protected = '1h'"),
        ("gpu = 1", "gpu = 1"),
        ("type = 't3.micro'", "awsvpc = true"),
    ];
    for (group, service) in reasons {
        let mut run = cluster(2, group, 2, service);
        run.set_status("web/1", "DRAINING");
        run.wait(600);
        assert_eq!(run.tasks("web/1", "RUNNING"), ["service:api RUNNING"], "{service}");
    }
}

#[test]
fn a_stalled_drain_goes_on_once_there_is_room_or_protection_ends() {
    for service in ["memory = 3072", "protected = '11m'"] {
        let mut run = cluster(2, "max = 3", 2, service);
        run.set_status("web/1", "DRAINING");
        run.wait(600);
        run.act("resize", json!({ "group": "web", "desired": 3 }));
        run.wait(200);
        run.expect("'services.api.moves' = 1; 'services.api.lowest_healthy' = 2");
    }
}

#[test]
fn a_low_minimum_lets_tasks_stop_first() {
    let mut run = cluster(2, "", 2, "min-healthy = 50\nmax-percent = 100");
    run.set_status("web/1", "DRAINING");
    run.wait(60);
    run.expect("'services.api.lowest_healthy' = 1; 'services.api.healthy' = 2");
}

#[test]
fn a_crashing_replacement_leaves_the_old_task_and_the_drain_can_be_undone() {
    let mut run = cluster(1, "max = 2", 1, "");
    run.act("update-launch", json!({ "group": "web", "flaw": "crashes:api" }));
    run.act("resize", json!({ "group": "web", "desired": 2 }));
    run.set_status("web/1", "DRAINING");
    run.wait(600);
    assert!(run.tasks("web/2", "STOPPED").len() > 10);
    run.set_status("web/1", "ACTIVE");
    run.wait(60);
    assert!(run.tasks("web/2", "RUNNING").is_empty());
    run.expect("'services.api.lowest_healthy' = 1; 'services.api.moves' = 0");
}

#[test]
fn tasks_behind_a_dead_agent_are_replaced_and_look_alive_until_it_is_back() {
    let mut run = cluster(2, "", 2, "");
    run.act("disconnect-agent", json!({ "instance": "web/1", "for": "10m" }));
    run.set_status("web/1", "DRAINING");
    run.wait(500);
    assert_eq!(run.tasks("web/1", "STOPPED"), ["service:api RUNNING"]);
    assert_eq!(run.tasks("web/2", "RUNNING").len(), 2);
    run.wait(120);
    assert_eq!(run.tasks("web/1", "STOPPED"), ["service:api STOPPED"]);
}

#[test]
fn a_second_registration_is_listed_first_and_is_empty() {
    let mut run = cluster(1, "", 1, "");
    run.act("register-again", json!({ "instance": "web/1" }));
    assert!(run.tasks("web/1", "RUNNING").is_empty());
    assert_eq!(items(&run.ecs("ListContainerInstances", json!({}))["containerInstanceArns"]).len(), 2);
}

#[test]
fn a_cordon_keeps_tasks_off_a_host() {
    let mut run = cluster(3, "", 3, "avoids-cordon = true\nplacement = 'binpack'");
    let cordon = json!({ "name": "changeover.cordoned", "targetId": run.host("web/2") });
    run.ecs("PutAttributes", json!({ "attributes": [cordon] }));
    run.set_status("web/1", "DRAINING");
    run.wait(60);
    assert_eq!(run.tasks("web/3", "RUNNING").len(), 2);
}

#[test]
fn stop_task_takes_the_stop_time_and_counts_once() {
    let mut run =
        web(1, "cluster = 'prod'\n[[task]]\nfamily = 'job'\non = 'web/1'\nruns = 'forever'\nstop = '1m'");
    let task = json!({ "task": run.ecs("ListTasks", json!({}))["taskArns"][0] });
    run.ecs("StopTask", task.clone());
    run.ecs("StopTask", task);
    run.wait(59);
    assert_eq!(run.tasks("web/1", "STOPPED"), ["family:job STOPPING"]);
    run.wait(1);
    assert_eq!(run.tasks("web/1", "STOPPED"), ["family:job STOPPED"]);
    run.expect("'tasks.stopped' = 1; 'tasks.finished' = 0");
}

#[test]
fn lists_page_and_batches_have_limits_and_failures() {
    let mut run = cluster(1, "", 150, "cpu = 1\nmemory = 1");
    let first = run.ecs("ListTasks", json!({}));
    let second = run.ecs("ListTasks", json!({ "nextToken": first["nextToken"] }));
    assert_eq!((items(&first["taskArns"]).len(), items(&second["taskArns"]).len()), (100, 50));
    assert!(second.get("nextToken").is_none());
    let described = run.ecs("DescribeTasks", json!({ "tasks": [first["taskArns"][0], "unknown"] }));
    assert_eq!(described["tasks"][0]["healthStatus"], "HEALTHY");
    assert_eq!(described["failures"][0]["reason"], "MISSING");
    let eleven = json!({ "cluster": "prod", "containerInstances": vec!["x"; 11], "status": "DRAINING" });
    assert_eq!(
        run.call(Service::Ecs, "UpdateContainerInstancesState", eleven).unwrap_err().code,
        "InvalidParameterException"
    );
    assert_eq!(run.call(Service::Ecs, "ListTasks", json!({})).unwrap_err().code, "ClusterNotFoundException");
}

#[test]
fn reads_get_a_burst_of_100_and_then_20_a_second() {
    let mut run = cluster(1, "", 1, "");
    for allowed in [100, 20] {
        let replies: Vec<_> =
            (0..150).map(|_| run.call(Service::Ecs, "ListTasks", json!({ "cluster": "prod" }))).collect();
        assert_eq!(replies.iter().flatten().count(), allowed);
        assert_eq!(replies[allowed].as_ref().unwrap_err().code, "ThrottlingException");
        run.wait(1);
    }
}

#[test]
fn a_stale_read_misses_a_task_that_was_just_placed() {
    let mut run = cluster(2, "", 1, "");
    run.wait(60);
    run.set_status("web/1", "DRAINING");
    run.wait(5);
    let mut count = |staleness| {
        let reply = run.fleet.call(Service::Ecs, "ListTasks", &json!({ "cluster": "prod" }), staleness);
        items(&reply.unwrap()["taskArns"]).len()
    };
    assert_eq!((count(0), count(10_000)), (2, 1));
}

#[test]
fn a_scenario_can_make_calls_or_their_items_fail_for_a_while() {
    let mut run = cluster(1, "", 1, "");
    let tasks = json!({ "tasks": run.ecs("ListTasks", json!({}))["taskArns"] });
    run.act("fail-calls", json!({ "operation": "ListTasks", "code": "ServerException", "for": "1m" }));
    run.act("fail-calls", json!({ "operation": "DescribeTasks", "code": "MISSING", "for": "1m" }));
    assert_eq!(run.call(Service::Ecs, "ListTasks", json!({})).unwrap_err().status, 500);
    assert_eq!(run.ecs("DescribeTasks", tasks)["tasks"], json!([]));
    run.wait(60);
    assert_eq!(run.tasks("web/1", "RUNNING").len(), 1);
}

#[test]
fn the_container_instance_event_has_no_counts_and_a_rising_version() {
    let mut run = cluster(1, "", 1, "");
    run.set_status("web/1", "DRAINING");
    run.set_status("web/1", "ACTIVE");
    let events = run.events("ECS Container Instance State Change");
    assert_eq!(events[0]["status"], "DRAINING");
    assert!(events[0].get("runningTasksCount").is_none());
    assert!(events[0]["version"].as_u64() < events[1]["version"].as_u64());
}

#[test]
fn container_instances_can_be_listed_by_when_they_registered() {
    let mut run = cluster(2, "", 1, "");
    let mut count = |since: &str| {
        let reply =
            run.ecs("ListContainerInstances", json!({ "filter": format!("registeredAt >= {since}") }));
        items(&reply["containerInstanceArns"]).len()
    };
    assert_eq!((count("2018-06-18T22:28:28Z"), count("2118-06-18T22:28:28Z")), (2, 0));
}
