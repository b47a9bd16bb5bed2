use serde_json::json;

use super::*;

#[test]
fn tasks_are_killed_when_nothing_drains() {
    let mut run = cluster(3, "", 6, "[[service]]\nname = 'logs'\ncluster = 'prod'\ndaemon = true");
    run.terminate("web/1", false).unwrap();
    run.wait(300);
    run.expect("'tasks.killed' = 3; 'services.api.lowest_healthy' = 4; 'services.api.healthy' = 6; 'services.logs.healthy' = 3");
}

#[test]
fn careless_terminations_lose_capacity() {
    let mut run = web(6, "balancer = 'target-group'");
    run.act("update-launch", json!({ "group": "web" }));
    for number in 1..=6 {
        run.terminate(&format!("web/{number}"), false).unwrap();
        run.wait(40);
    }
    run.wait(300);
    run.expect(
        "'groups.web.lowest_serving' = 3; 'groups.web.serving' = 6; 'groups.web.outdated' = 0; 'groups.web.launched' = 6;
         'groups.web.replaced_in_seconds' = 230; 'groups.web.peak_instances' = 7; 'groups.web.originals' = 0",
    );
}

#[test]
fn a_hook_that_nobody_answers_times_out_and_kills_the_tasks() {
    let mut run = cluster(2, "", 2, "");
    run.put_hook();
    run.terminate("web/1", false).unwrap();
    run.wait(1799);
    assert!(!run.fleet.is_quiet());
    run.expect("'tasks.killed' = 0; 'groups.web.draining' = 1; 'drains.longest_seconds' = 1799");
    run.wait(60);
    assert!(run.fleet.is_quiet());
    run.expect(
        "'tasks.killed' = 1; 'drains.timed_out' = 1; 'drains.released' = 0; 'drains.worst_lag_seconds' = 0",
    );
}

#[test]
fn a_drain_loses_nothing_and_its_lag_runs_from_the_last_task() {
    let mut run = cluster(2, "", 2, "");
    run.put_hook();
    run.terminate("web/1", false).unwrap();
    run.set_status("web/1", "DRAINING");
    // ECS reacts in 2 s, the new task takes 20 s, ECS reacts again, and the old task takes 10 s.
    run.wait(34 + 7);
    run.release("web/1").unwrap();
    run.expect(
        "'tasks.killed' = 0; 'services.api.lowest_healthy' = 2; 'services.api.moves' = 1;
         'drains.released' = 1; 'drains.longest_seconds' = 41; 'drains.worst_lag_seconds' = 7",
    );
}

#[test]
fn the_first_twenty_seconds_of_draining_are_no_lag() {
    let mut run = web(1, "cluster = 'prod'");
    run.put_hook();
    run.terminate("web/1", false).unwrap();
    run.wait(2);
    run.set_status("web/1", "DRAINING");
    run.wait(25);
    run.release("web/1").unwrap();
    run.expect("'drains.worst_lag_seconds' = 7");
}

#[test]
fn no_hook_holds_a_reclaimed_spot_instance() {
    let mut run = cluster(2, "", 2, "");
    run.put_hook();
    run.act("spot-interruption", json!({ "instance": "web/1" }));
    assert_eq!(run.events("EC2 Spot Instance Interruption Warning")[0]["instance-id"], run.id("web/1"));
    run.wait(119);
    run.expect("'tasks.killed' = 0");
    run.wait(70);
    run.expect("'tasks.killed' = 1");
    assert_eq!(run.state("web/1"), "Terminating:Wait");
}

#[test]
fn a_flawed_instance_is_in_service_and_does_not_serve() {
    for (setting, flaw) in
        [("cluster = 'prod'", "no-agent"), ("balancer = 'classic'", "unhealthy"), ("port = 22", "unhealthy")]
    {
        let mut run = web(1, &format!("max = 2\n{setting}"));
        run.act("update-launch", json!({ "group": "web", "flaw": flaw }));
        run.act("resize", json!({ "group": "web", "desired": 2 }));
        run.wait(600);
        assert_eq!(run.state("web/2"), "InService");
        run.expect("'groups.web.instances' = 2; 'groups.web.serving' = 1");
    }
}

#[test]
fn a_seed_gives_the_same_run_and_another_seed_another() {
    let trace = |seed: u64| {
        let mut run = Run::new(&format!(
            "seed = {seed}\n[[group]]\nname = 'web'\ndesired = 5\ncluster = 'prod'\nboot = '60s..150s'\n\
             [[event]]\nat = '1m'\ndo = 'instance-refresh'\ngroup = 'web'"
        ));
        run.wait(3600);
        (run.fleet.take_timeline(), run.fleet.take_notices(), run.fleet.result())
    };
    assert_eq!(trace(1), trace(1));
    assert_ne!(trace(1).0, trace(2).0);
}

#[test]
fn a_thousand_instances_can_be_drained_and_replaced_without_harm() {
    let logs = "[[service]]\nname = 'logs'\ncluster = 'prod'\ndaemon = true\ncpu = 64\nmemory = 128";
    // Its calls take no time.
    let rate = "[aws]\nauto-scaling-rate = 1000";
    let mut run =
        cluster(1000, "boot = '60s..150s'", 5000, &format!("deregistration = '30s'\n{logs}\n{rate}"));
    run.put_hook();
    run.act("update-launch", json!({ "group": "web" }));
    let ids: Vec<String> = run.starting.iter().map(|(_, id)| id.clone()).collect();
    for batch in ids.chunks(100) {
        let input = json!({ "InstanceIds": batch, "ShouldDecrementDesiredCapacity": false });
        run.scaling("TerminateInstanceInAutoScalingGroup", input).unwrap();
        let hosts =
            run.ecs("ListContainerInstances", json!({ "filter": format!("ec2InstanceId in {batch:?}") }));
        for ten in items(&hosts["containerInstanceArns"]).chunks(10) {
            run.ecs(
                "UpdateContainerInstancesState",
                json!({ "containerInstances": ten, "status": "DRAINING" }),
            );
        }
        run.wait(200);
        for id in batch {
            let input =
                json!({ "LifecycleHookName": HOOK, "InstanceId": id, "LifecycleActionResult": "CONTINUE" });
            run.scaling("CompleteLifecycleAction", input).unwrap();
        }
        run.fleet.take_notices();
    }
    run.expect(
        "'tasks.killed' = 0; 'services.api.lowest_healthy' = 5000; 'services.logs.healthy' = 1000;
         'groups.web.outdated' = 0; 'groups.web.most_draining' = 100; 'groups.web.lowest_serving' = 900",
    );
}
