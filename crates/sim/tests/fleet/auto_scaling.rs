use serde_json::json;

use super::*;

#[test]
fn a_launch_starts_ten_seconds_after_a_gap_and_is_in_service_before_it_serves() {
    let mut run = web(1, "max = 2");
    run.scaling("SetDesiredCapacity", json!({ "DesiredCapacity": "2" })).unwrap();
    run.wait(9);
    run.expect("'groups.web.launched' = 0");
    run.wait(1);
    assert_eq!(run.state("web/2"), "Pending");
    run.wait(30);
    assert_eq!(run.state("web/2"), "InService");
    run.expect("'groups.web.serving' = 1");
    run.wait(60);
    run.expect("'groups.web.serving' = 2");
}

#[test]
fn the_balancer_comes_before_the_hook_and_the_instance_leaves_after_it() {
    let mut run = web(1, "balancer = 'target-group'");
    run.put_hook();
    run.terminate("web/1", false).unwrap();
    run.wait(29);
    assert_eq!(run.state("web/1"), "Terminating");
    assert!(
        run.release("web/1")
            .unwrap_err()
            .message
            .starts_with("No active Lifecycle Action found with instance ID")
    );
    run.wait(1);
    assert_eq!(run.state("web/1"), "Terminating:Wait");
    run.release("web/1").unwrap();
    assert_eq!(run.state("web/1"), "Terminating:Proceed");
    run.wait(30);
    assert_eq!(run.state("web/1"), Value::Null);
}

#[test]
fn a_hook_sends_a_test_message_and_then_each_action_both_ways() {
    let mut run = web(1, "");
    run.put_hook();
    run.terminate("web/1", false).unwrap();
    let (mut messages, mut details) = (Vec::<Value>::new(), Vec::new());
    for notice in run.fleet.take_notices() {
        match notice {
            Notice::Sns { message, .. } => messages.push(serde_json::from_str(&message).unwrap()),
            Notice::Bus { detail_type, detail, .. } if detail_type.ends_with("Lifecycle Action") => {
                details.push(detail)
            }
            Notice::Bus { .. } | Notice::Forwarded { .. } => {}
        }
    }
    assert_eq!(messages[0]["Event"], "autoscaling:TEST_NOTIFICATION");
    assert_eq!(messages[1]["EC2InstanceId"], run.id("web/1"));
    assert_eq!(messages[1]["LifecycleActionToken"], details[0]["LifecycleActionToken"]);
    assert_eq!(text(&details[0]["LifecycleActionToken"]).len(), 36);
}

#[test]
fn heartbeats_cannot_hold_an_instance_past_48_hours() {
    let mut run = web(1, "");
    run.put_hook();
    run.terminate("web/1", false).unwrap();
    let beat = json!({ "LifecycleHookName": HOOK, "InstanceId": run.id("web/1") });
    while run.scaling("RecordLifecycleActionHeartbeat", beat.clone()).is_ok() {
        run.wait(1000);
    }
    run.expect("'drains.timed_out' = 1; 'drains.longest_seconds' = 172800");
}

#[test]
fn every_hook_must_end_and_deleting_one_ends_it() {
    let mut run = web(1, "[[group.hook]]\nname = 'other'");
    run.put_hook();
    run.terminate("web/1", false).unwrap();
    run.release("web/1").unwrap();
    assert_eq!(run.state("web/1"), "Terminating:Wait");
    run.scaling("DeleteLifecycleHook", json!({ "LifecycleHookName": "other" })).unwrap();
    assert_eq!(run.state("web/1"), "Terminating:Proceed");
}

#[test]
fn a_repeated_decrement_counts_again_until_the_minimum_refuses_it() {
    let mut run = web(4, "min = 2");
    run.put_hook();
    run.terminate("web/1", true).unwrap();
    run.terminate("web/1", true).unwrap();
    assert!(
        run.terminate("web/1", true)
            .unwrap_err()
            .message
            .starts_with("Currently, desiredSize equals minSize (2)")
    );
    run.expect("'groups.web.desired' = 2; 'groups.web.serving' = 2");
}

#[test]
fn a_replacement_can_be_made_to_wait_for_the_drain() {
    for (setting, launched) in [(true, 1), (false, 0)] {
        let mut run = web(1, &format!("[aws]\nreplace-while-draining = {setting}"));
        run.put_hook();
        run.terminate("web/1", false).unwrap();
        run.wait(60);
        run.expect(&format!("'groups.web.launched' = {launched}"));
        run.release("web/1").unwrap();
        run.wait(60);
        run.expect("'groups.web.launched' = 1");
    }
}

#[test]
fn raising_the_minimum_lifts_desired_and_lowering_it_does_not_restore_it() {
    let mut run = web(2, "max = 5");
    run.scaling("UpdateAutoScalingGroup", json!({ "MinSize": "4" })).unwrap();
    run.scaling("UpdateAutoScalingGroup", json!({ "MinSize": "2" })).unwrap();
    assert!(run.scaling("UpdateAutoScalingGroup", json!({ "DesiredCapacity": "6" })).is_err());
    run.expect("'groups.web.desired' = 4");
}

#[test]
fn scale_in_takes_from_the_fullest_zone_even_a_new_instance() {
    let mut run = web(2, "zones = 2\nmax = 3\nprotected = 1");
    run.act("update-launch", json!({ "group": "web" }));
    run.act("resize", json!({ "group": "web", "desired": 3 }));
    run.wait(120);
    run.act("resize", json!({ "group": "web", "desired": 2 }));
    run.expect("'groups.web.terminated_order' = ['web/3']");
}

#[test]
fn suspended_processes_hold_launches_and_scale_in_but_not_a_request() {
    let mut run = web(3, "min = 0\nsuspended = ['Launch', 'Terminate']");
    run.act("resize", json!({ "group": "web", "desired": 2 }));
    run.expect("'groups.web.instances' = 3");
    run.terminate("web/1", false).unwrap();
    run.terminate("web/2", false).unwrap();
    run.wait(60);
    run.expect("'groups.web.instances' = 1");
    run.scaling("ResumeProcesses", json!({})).unwrap();
    run.wait(10);
    run.expect("'groups.web.instances' = 2; 'groups.web.suspended' = []");
}

#[test]
fn a_failed_launch_is_an_activity_and_no_change() {
    let mut run = web(1, "max = 2");
    run.act("update-launch", json!({ "group": "web", "flaw": "no-capacity" }));
    run.act("resize", json!({ "group": "web", "desired": 2 }));
    run.wait(600);
    let activity = run.scaling("DescribeScalingActivities", json!({})).unwrap()["Activities"][0].take();
    assert_eq!(activity["StatusCode"], "Failed");
    assert!(text(&activity["StatusMessage"]).contains("capacity"));
    assert_eq!(run.fleet.last_change(), Moment(0));
}

#[test]
fn every_way_of_launching_can_be_updated_and_replaced() {
    for launch in ["template", "latest", "default", "ssm-alias", "public-alias", "mixed", "configuration"] {
        let mut run = web(2, &format!("launch = '{launch}'"));
        run.expect("'groups.web.outdated' = 0");
        run.act("update-launch", json!({ "group": "web" }));
        run.expect("'groups.web.outdated' = 2");
        run.terminate("web/1", false).unwrap();
        run.terminate("web/2", false).unwrap();
        run.wait(100);
        run.expect("'groups.web.outdated' = 0; 'groups.web.serving' = 2");
    }
}

#[test]
fn a_group_shows_its_alias_and_an_instance_its_number() {
    let mut run = web(1, "launch = 'latest'");
    run.act("update-launch", json!({ "group": "web" }));
    let logged = run.events("AWS API Call via CloudTrail");
    assert_eq!(
        logged.iter().map(|it| text(&it["eventName"])).collect::<Vec<_>>(),
        ["CreateLaunchTemplateVersion"]
    );
    let group = run.group();
    assert_eq!(group["LaunchTemplate"]["Version"], "$Latest");
    assert_eq!(group["Instances"][0]["LaunchTemplate"]["Version"], "1");
}

#[test]
fn an_instance_of_a_deleted_configuration_names_none() {
    let mut run = web(1, "launch = 'configuration'\n[aws]\ncloudtrail = false");
    run.act("update-launch", json!({ "group": "web", "launch": "template" }));
    assert_eq!(run.fleet.take_notices(), []);
    let instance = &run.group()["Instances"][0];
    assert!(instance.get("LaunchConfigurationName").or(instance.get("LaunchTemplate")).is_none());
}

#[test]
fn going_back_to_a_good_image_heals_later_launches() {
    let mut run = web(1, "launch = 'ssm-alias'\nport = 22");
    let versions = json!({ "LaunchTemplateName": "web", "ResolveAlias": "true" });
    let versions = run.call(Service::Ec2, "DescribeLaunchTemplateVersions", versions).unwrap();
    let good = &versions["launchTemplateVersionSet"][0]["launchTemplateData"]["imageId"];
    run.act("update-launch", json!({ "group": "web", "flaw": "unhealthy" }));
    let pinned = json!({ "LaunchTemplateName": "web", "SourceVersion": "1", "LaunchTemplateData": { "ImageId": good } });
    run.call(Service::Ec2, "CreateLaunchTemplateVersion", pinned).unwrap();
    let update = json!({ "LaunchTemplate": { "LaunchTemplateName": "web", "Version": "2" } });
    run.scaling("UpdateAutoScalingGroup", update).unwrap();
    run.expect("'groups.web.outdated' = 0");
    run.terminate("web/1", false).unwrap();
    run.wait(100);
    run.expect("'groups.web.serving' = 1");
}

#[test]
fn leaving_standby_raises_the_desired_capacity() {
    let mut run = web(2, "max = 3\nstandby = 1");
    run.expect("'groups.web.instances' = 3; 'groups.web.serving' = 2");
    run.scaling("ExitStandby", json!({ "InstanceIds": [run.id("web/1")] })).unwrap();
    run.expect("'groups.web.desired' = 3; 'groups.web.serving' = 3");
}

#[test]
fn weighted_sizes_are_units() {
    let mut run = web(6, "weights = [1, 2]");
    run.expect("'groups.web.instances' = 4; 'groups.web.lowest_serving_units' = 6");
    assert_eq!(run.group()["Instances"][1]["WeightedCapacity"], "2");
}

#[test]
fn a_parameter_that_is_not_modelled_is_refused_before_it_takes_effect() {
    let mut run = web(1, "max = 2");
    let error =
        run.scaling("UpdateAutoScalingGroup", json!({ "MinSize": "2", "PlacementGroup": "x" })).unwrap_err();
    assert_eq!(error.message, "the simulator does not model the parameter PlacementGroup");
    assert_eq!(run.scaling("AttachInstances", json!({})).unwrap_err().code, "NotModelled");
    run.expect("'groups.web.min' = 1");
}

#[test]
fn iam_sees_the_group_of_a_terminated_instance_with_its_tags() {
    let run = web(1, "tags = { team = 'a' }");
    let input = json!({ "InstanceId": run.id("web/1") });
    let resources = run.fleet.resources(Service::AutoScaling, "TerminateInstanceInAutoScalingGroup", &input);
    assert!(resources[0].arn.ends_with(":autoScalingGroupName/web"));
    assert_eq!(resources[0].tags["team"], "a");
}
