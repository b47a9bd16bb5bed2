//! Where ECS places a service's tasks, and what it reports of them.

use serde_json::json;

use super::*;

fn free_memory(run: &mut Run, name: &str) -> u64 {
    let input = json!({ "containerInstances": [run.host(name)] });
    let host = &run.ecs("DescribeContainerInstances", input)["containerInstances"][0];
    let memory = items(&host["remainingResources"]).iter().find(|it| it["name"] == "MEMORY");
    memory.unwrap()["integerValue"].as_u64().unwrap()
}

#[test]
fn under_one_reading_only_the_task_announces_the_end_of_a_slow_stop() {
    for is_early in [true, false] {
        let rest = format!("deregistration = '5m'\nmemory = 512\n[aws]\nfrees-at-stop-request = {is_early}");
        let mut run = cluster(2, "", 2, &rest);
        let before = free_memory(&mut run, "web/1");
        run.set_status("web/1", "DRAINING");
        run.wait(120);
        assert_eq!(run.tasks("web/1", "STOPPED"), ["service:api DEACTIVATING"]);
        assert_eq!(free_memory(&mut run, "web/1") - before, if is_early { 512 } else { 0 });
        run.fleet.take_notices();
        run.wait(300);
        assert_eq!(run.tasks("web/1", "STOPPED"), ["service:api STOPPED"]);
        assert_eq!(run.events("ECS Container Instance State Change").is_empty(), is_early);
    }
}

#[test]
fn a_task_takes_its_reservation_and_not_its_limit() {
    let free = |rest| free_memory(&mut cluster(1, "", 1, rest), "web/1");
    assert_eq!(free("memory = 3072\nmemory-reservation = 512"), free("memory = 512"));
}

#[test]
fn a_service_does_not_move_to_another_capacity_providers_instance() {
    let other = "[[group]]\nname = 'other'\ndesired = 1\ncluster = 'prod'";
    for (strategy, left) in [("capacity-provider = 'web'", 1), ("", 0)] {
        let mut run = cluster(1, &format!("max = 1\ncapacity-provider = true\n{other}"), 1, strategy);
        run.set_status("web/1", "DRAINING");
        run.wait(600);
        assert_eq!(run.tasks("web/1", "RUNNING").len(), left, "{strategy}");
    }
}

#[test]
fn a_service_whose_tasks_never_start_is_tried_less_and_less_often() {
    let mut run = cluster(1, "", 1, "");
    run.act("crash-service", json!({ "service": "api", "for": "3h", "at-start": true }));
    let mut stops_within = |seconds| {
        run.wait(seconds);
        run.events("ECS Task State Change").iter().filter(|it| it["lastStatus"] == "STOPPED").count()
    };
    assert!(stops_within(600) >= 5);
    stops_within(3000);
    assert!((2..=3).contains(&stops_within(3600)));
}
