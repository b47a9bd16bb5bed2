//! What Auto Scaling refuses, puts off or reports late.

use serde_json::json;

use super::*;

const LAUNCH_HOOK: &str =
    "max = 2\n[[group.hook]]\nname = 'bootstrap'\non = 'launch'\ncompletes-after = '20m'";

fn grow(run: &mut Run, desired: u32) {
    run.scaling("SetDesiredCapacity", json!({ "DesiredCapacity": desired })).unwrap();
}

#[test]
fn an_instance_in_a_launch_hook_can_be_abandoned_and_terminated_only_under_one_reading() {
    let held = |refuses: bool| {
        let mut run = web(1, &format!("{LAUNCH_HOOK}\n[aws]\nbusy-refuses-termination = {refuses}"));
        grow(&mut run, 2);
        run.wait(120);
        assert_eq!(run.state("web/2"), "Pending:Wait");
        run
    };
    assert!(held(false).terminate("web/2", true).is_ok());
    let mut run = held(true);
    assert_eq!(run.terminate("web/2", true).unwrap_err().code, "ScalingActivityInProgress");
    let id = run.id("web/2");
    let abandon =
        json!({ "LifecycleHookName": "bootstrap", "InstanceId": id, "LifecycleActionResult": "ABANDON" });
    run.scaling("CompleteLifecycleAction", abandon).unwrap();
    run.wait(300);
    run.expect("'groups.web.terminated' = 1");
}

#[test]
fn an_instance_that_is_entering_standby_cannot_be_terminated() {
    let mut run = web(2, "min = 0\nbalancer = 'target-group'\nderegistration = '5m'");
    let input = json!({ "InstanceIds": [run.id("web/1")], "ShouldDecrementDesiredCapacity": true });
    run.scaling("EnterStandby", input).unwrap();
    run.wait(60);
    assert_eq!(run.state("web/1"), "EnteringStandby");
    assert_eq!(run.terminate("web/1", false).unwrap_err().code, "ScalingActivityInProgress");
    run.wait(300);
    assert!(run.terminate("web/1", false).is_ok());
}

#[test]
fn a_held_instance_pauses_simple_scaling_and_not_target_tracking() {
    for (is_simple, desired) in [(true, 2), (false, 3)] {
        let mut run = web(2, "max = 4");
        run.put_hook();
        run.terminate("web/1", false).unwrap();
        run.wait(30);
        run.act("scaling-policy", json!({ "group": "web", "desired": 3, "simple": is_simple }));
        run.wait(900);
        assert_eq!(run.group()["DesiredCapacity"], desired);
        run.release("web/1").unwrap();
        run.wait(420);
        assert_eq!(run.group()["DesiredCapacity"], 3);
    }
}

#[test]
fn a_stale_read_shows_the_sizes_of_minutes_ago() {
    let mut run = web(1, "max = 3\n[aws]\nstaleness = '5m'");
    run.wait(600);
    grow(&mut run, 3);
    run.wait(200);
    let mut desired = |seconds: u64| {
        let reply =
            run.fleet.call(Service::AutoScaling, "DescribeAutoScalingGroups", &json!({}), seconds * SECOND);
        let group = &reply.unwrap()["AutoScalingGroups"][0];
        (group["DesiredCapacity"].clone(), items(&group["Instances"]).len())
    };
    assert_eq!([desired(290), desired(0)], [(json!(1), 1), (json!(3), 3)]);
}

#[test]
fn calls_beyond_the_burst_are_throttled_until_the_bucket_refills() {
    let mut run = web(1, "[aws]\nauto-scaling-rate = 2");
    let read = |run: &mut Run| run.call(Service::AutoScaling, "DescribeAutoScalingGroups", json!({}));
    assert_eq!((0..30).filter(|_| read(&mut run).is_ok()).count(), 10);
    assert_eq!(read(&mut run).unwrap_err().code, "Throttling");
    run.wait(1);
    assert_eq!((0..30).filter(|_| read(&mut run).is_ok()).count(), 2);
}

#[test]
fn launches_stop_at_the_vcpu_quota_and_go_round_a_zone_that_has_no_capacity() {
    let mut run = web(2, "max = 6\nzones = 2\n[aws]\nvcpu-quota = 8");
    run.act("zone-outage", json!({ "zone": 2, "for": "1h" }));
    grow(&mut run, 6);
    run.wait(900);
    let group = run.group();
    let mut zones: Vec<&str> =
        items(&group["Instances"]).iter().map(|it| text(&it["AvailabilityZone"])).collect();
    zones.sort_unstable();
    assert_eq!(zones, ["us-east-1a", "us-east-1a", "us-east-1a", "us-east-1b"]);
}
