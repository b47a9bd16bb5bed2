use serde_json::json;

use super::*;

#[test]
fn a_capacity_provider_drains_scales_out_for_tasks_and_scales_in_when_idle() {
    let mut run = cluster(2, "min = 0\nmax = 5\ncapacity-provider = true", 2, "memory = 3072");
    run.terminate("web/1", true).unwrap();
    run.wait(300);
    run.expect("'tasks.killed' = 0; 'services.api.lowest_healthy' = 2; 'groups.web.desired' = 2; 'groups.web.originals' = 1");
    run.act("resize", json!({ "group": "web", "desired": 4 }));
    run.wait(14 * 60);
    run.expect("'groups.web.instances' = 4");
    run.wait(5 * 60);
    run.expect("'groups.web.instances' = 2; 'groups.web.desired' = 2; 'services.api.moves' = 1");
}

#[test]
fn managed_protection_keeps_busy_hosts_through_a_scale_in() {
    let mut run = cluster(2, "min = 0\ncapacity-provider = true", 2, "");
    run.act("resize", json!({ "group": "web", "desired": 1 }));
    run.wait(600);
    run.expect("'groups.web.instances' = 2");
}

#[test]
fn a_scaling_policy_keeps_pulling_within_the_bounds() {
    let mut run = web(4, "min = 3\nmax = 6");
    run.act("scaling-policy", json!({ "group": "web", "desired": 1 }));
    run.act("resize", json!({ "group": "web", "desired": 6 }));
    run.wait(60);
    run.expect("'groups.web.desired' = 3");
}

#[test]
fn a_suspended_scheduled_action_is_skipped() {
    for (suspended, desired) in [("[]", 2), ("['ScheduledActions']", 1)] {
        let mut run = web(1, &format!("suspended = {suspended}"));
        run.act("scheduled-action", json!({ "group": "web", "min": 2, "max": 2 }));
        run.expect(&format!("'groups.web.desired' = {desired}"));
    }
}

#[test]
fn rebalancing_launches_before_it_terminates() {
    let mut run = web(4, "zones = 1");
    run.act("add-zone", json!({ "group": "web" }));
    run.wait(600);
    run.expect("'groups.web.zones' = [2, 2]; 'groups.web.launched' = 2; 'groups.web.peak_instances' = 5; 'groups.web.peak_desired' = 4");
}

#[test]
fn an_uneven_starting_fleet_is_left_alone() {
    let mut run = web(2, "zones = 2\n[[group.instance]]\nzone = 2");
    run.wait(600);
    run.expect("'groups.web.zones' = [0, 2]; 'groups.web.launched' = 0");
}

#[test]
fn instances_past_their_lifetime_go_one_at_a_time() {
    let mut run = web(3, "max-lifetime = '24h'");
    assert!(!run.fleet.is_quiet());
    run.wait(25 * 3600);
    run.expect("'groups.web.originals' = 0; 'groups.web.launched' = 3; 'groups.web.lowest_serving' = '>= 1'");
}

#[test]
fn a_refresh_shows_its_new_source_only_on_success_and_locks_it_meanwhile() {
    let mut run = web(2, "");
    run.act("instance-refresh", json!({ "group": "web", "new-image": true }));
    run.wait(100);
    assert_eq!(
        run.scaling("DescribeInstanceRefreshes", json!({})).unwrap()["InstanceRefreshes"][0]["Status"],
        "InProgress"
    );
    assert_eq!(run.group()["LaunchTemplate"]["Version"], "1");
    assert!(
        run.scaling("UpdateAutoScalingGroup", json!({ "LaunchTemplate": { "LaunchTemplateName": "web" } }))
            .is_err()
    );
    run.wait(1200);
    assert_eq!(run.group()["LaunchTemplate"]["Version"], "2");
    run.expect("'groups.web.outdated' = 0; 'groups.web.launched' = 2");
}

#[test]
fn a_rolling_update_does_not_wait_for_hooks() {
    let mut run = web(3, "stack = 'app'");
    let resource = json!({ "StackName": "app", "LogicalResourceId": "Groupweb" });
    let status = |run: &mut Run| {
        let reply = run.call(Service::CloudFormation, "DescribeStackResource", resource.clone());
        reply.unwrap()["StackResourceDetail"]["ResourceStatus"].take()
    };
    run.put_hook();
    run.act("stack-rolling-update", json!({ "group": "web" }));
    assert_eq!(status(&mut run), "UPDATE_IN_PROGRESS");
    run.wait(600);
    assert_eq!(status(&mut run), "UPDATE_COMPLETE");
    run.expect("'groups.web.most_draining' = 3");
}

#[test]
fn a_balancer_health_check_replaces_an_instance_that_never_passes() {
    let mut run = web(1, "balancer = 'target-group'\nhealth-check = 'ELB'\ngrace = '2m'");
    run.act("update-launch", json!({ "group": "web", "flaw": "unhealthy" }));
    run.act("mark-unhealthy", json!({ "instance": "web/1" }));
    run.wait(200);
    run.expect("'groups.web.terminated_order' = ['web/1', 'web/2']");
}

#[test]
fn a_warm_pool_hands_out_an_old_image_and_refills_with_the_new() {
    let mut run = web(1, "max = 2\nwarm-pool = { size = 1 }");
    run.act("update-launch", json!({ "group": "web" }));
    let warm = run.scaling("DescribeWarmPool", json!({})).unwrap()["Instances"][0].take();
    assert_eq!(warm["LifecycleState"], "Warmed:Stopped");
    let input = json!({ "InstanceId": warm["InstanceId"], "ShouldDecrementDesiredCapacity": false });
    assert!(run.call(Service::AutoScaling, "TerminateInstanceInAutoScalingGroup", input).is_err());
    run.act("resize", json!({ "group": "web", "desired": 2 }));
    run.wait(200);
    run.expect("'groups.web.outdated' = 2; 'groups.web.warm' = 1; 'groups.web.warm_outdated' = 0");
}

#[test]
fn scale_in_with_reuse_holds_the_instance_on_its_way_to_the_pool() {
    let mut run = web(1, "min = 0\nwarm-pool = { size = 1, reuse = true }");
    run.put_hook();
    run.act("resize", json!({ "group": "web", "desired": 0 }));
    assert_eq!(run.events("EC2 Instance-terminate Lifecycle Action")[0]["Destination"], "WarmPool");
    assert_eq!(run.state("web/1"), "Warmed:Pending:Wait");
    assert_eq!(run.group()["Instances"], json!([]));
    run.release("web/1").unwrap();
    run.expect("'groups.web.instances' = 0; 'groups.web.warm' = 1");
}

#[test]
fn a_launch_hook_holds_an_instance_out_of_service() {
    let mut run = web(0, "max = 1\n[[group.hook]]\nname = 'setup'\non = 'launch'\ncompletes-after = '5m'");
    run.act("resize", json!({ "group": "web", "desired": 1 }));
    run.wait(300);
    assert_eq!(run.state("web/1"), "Pending:Wait");
    run.wait(60);
    run.expect("'groups.web.serving' = 1");
}

#[test]
fn a_group_is_deleted_once_its_hooks_have_ended() {
    let mut run = web(1, "");
    run.put_hook();
    run.act("delete-group", json!({ "group": "web" }));
    run.wait(60);
    assert_eq!(run.group()["MaxSize"], 0);
    run.release("web/1").unwrap();
    run.wait(30);
    assert_eq!(run.group(), Value::Null);
}

#[test]
fn a_composite_alarm_follows_its_parts_and_must_be_asked_for() {
    let mut run = Run::new("[[alarm]]\nname = 'any'\nany-of = ['errors']");
    run.act("alarm", json!({ "name": "errors", "state": "ALARM" }));
    let mut describe =
        |input| run.call(Service::CloudWatch, "DescribeAlarms", input).unwrap()["CompositeAlarms"].take();
    assert_eq!(describe(json!({ "AlarmNames": ["any"] })), json!([]));
    assert_eq!(describe(json!({ "AlarmTypes": ["CompositeAlarm"] }))[0]["StateValue"], "ALARM");
}
