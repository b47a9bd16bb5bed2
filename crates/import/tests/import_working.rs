//! A policy that worked in the other tool still works as tags.

mod imported;

use std::path::Path;

use changeover_core::policy::{Count, Mode, Policy, parse_duration};
use changeover_import::{Group, import_path};
use imported::{groups, summary};

fn policy(group: &Group) -> Policy {
    Policy::read(group.tags.iter().map(|tag| (tag.key.as_str(), tag.value.as_str())))
}

fn stack(properties: &str, rolling: &str) -> String {
    format!(
        "Resources:\n  Web:\n    Properties: {{{properties}}}\n    \
         UpdatePolicy: {{AutoScalingRollingUpdate: {{{rolling}}}}}\n"
    )
}

fn terraform(body: &str) -> String {
    format!("resource \"aws_autoscaling_group\" \"web\" {{\nhealth_check_grace_period = 0\n{body}\n}}\n")
}

fn asks_for_a_gate(group: &Group) -> bool {
    group.notes.iter().any(|note| note.contains("load balancer"))
}

#[test]
fn an_instance_has_as_long_to_boot_as_it_had() {
    let hook = "LifecycleTransition: 'autoscaling:EC2_INSTANCE_LAUNCHING'";
    let hook_of = |group: &str| {
        format!(
            "  Hook: {{Type: 'AWS::AutoScaling::LifecycleHook', Properties: {{{hook}, AutoScalingGroupName: !Ref {group}}}}}"
        )
    };
    for (file, time) in [
        (stack("", "PauseTime: PT40M"), "45m"),
        (stack("", "PauseTime: PT1M"), "15m"),
        (stack("", "PauseTime: PT40M, WaitOnResourceSignals: true"), "45m"),
        (stack("", "PauseTime: PT1M, WaitOnResourceSignals: true"), "15m"),
        (stack("HealthCheckGracePeriod: 1800", "PauseTime: PT1M"), "35m"),
        (stack(&format!("LifecycleHookSpecificationList: [{{{hook}, HeartbeatTimeout: 600}}]"), "PauseTime: PT20M"), "35m"),
        (stack("", "") + &hook_of("Web"), "65m"),
        (stack("", "") + &hook_of("Other"), "15m"),
        (stack("", "") + &hook_of("Web").replace("LAUNCHING", "TERMINATING"), "15m"),
        ("Properties: {HealthCheckGracePeriod: 1800}\nUpdatePolicy: {AutoScalingReplacingUpdate: {WillReplace: true}}".into(), "35m"),
        ("rolling_updates: {pause_time: 1500}".into(), "30m"),
        ("ec2_asg: {replace_all_instances: yes, wait_timeout: 1200}".into(), "25m"),
        ("ec2_asg: {replace_all_instances: yes, wait_timeout: 1200, target_group_arns: [a]}".into(), "45m"),
        ("- ec2_asg: {name: a, health_check_period: 1800}\n- ec2_asg: {name: a, replace_all_instances: yes}".into(), "35m"),
        ("InstanceWarmup: 1800".into(), "95m"),
        (
            terraform("instance_refresh {}")
                + "resource \"aws_autoscaling_lifecycle_hook\" \"boot\" {\nheartbeat_timeout = 600\n\
                   autoscaling_group_name = aws_autoscaling_group.web.name\n\
                   lifecycle_transition = \"autoscaling:EC2_INSTANCE_LAUNCHING\"\n}",
            "75m",
        ),
    ] {
        assert_eq!(policy(&groups(&file)[0]).ready_timeout, parse_duration(time).unwrap(), "{file}");
    }
}

#[test]
fn a_grace_period_that_is_not_settled_is_named_and_leaves_the_import_complete() {
    let group = &groups(stack("HealthCheckGracePeriod: !Ref Open", ""))[0];
    assert!(
        group.unread.is_empty() && group.notes.iter().any(|note| note.contains("grace period")),
        "{group}"
    );
}

#[test]
fn a_bake_is_left_out_if_the_longer_time_may_be_unread() {
    for times in ["CheckpointDelay: !Ref Open, BakeTime: 60", "CheckpointDelay: 60, BakeTime: !Ref Open"] {
        let group = &groups(format!("{{CheckpointPercentages: [50, 100], {times}}}"))[0];
        assert!(!summary(group).contains("bake=") && group.unread.len() == 1, "{group}");
    }
}

#[test]
fn zones_are_still_not_rebalanced_during_a_rollout() {
    for (processes, suspended) in [
        ("AlarmNotification", "AlarmNotification AZRebalance"),
        ("AZRebalance", "AZRebalance"),
        ("Launch", "AZRebalance"),
    ] {
        let group = &groups(stack("", &format!("SuspendProcesses: [{processes}]")))[0];
        assert_eq!(policy(group).suspend.join(" "), suspended);
    }
}

#[test]
fn protection_that_the_tool_ignored_does_not_hold_a_rollout() {
    for (file, replaces) in [
        (stack("NewInstancesProtectedFromScaleIn: true", ""), true),
        (stack("NewInstancesProtectedFromScaleIn: false", ""), false),
        ("ec2_asg: {replace_all_instances: yes, protected_from_scale_in: yes}".into(), true),
    ] {
        assert_eq!(summary(&groups(&file)[0]).contains("protected=replace"), replaces, "{file}");
    }
}

#[test]
fn only_a_group_that_shows_no_load_balancer_is_asked_for_a_gate() {
    let attachment = |group: &str| {
        terraform("instance_refresh {}")
            + &format!(
                "resource \"aws_autoscaling_attachment\" \"a\" {{\nelb = aws_elb.a.id\nautoscaling_group_name = aws_autoscaling_group.{group}.id\n}}"
            )
    };
    for (file, asks) in [
        (stack("", ""), true),
        (stack("TargetGroupARNs: []", ""), true),
        (stack("TargetGroupARNs: [!Ref 'AWS::NoValue']", ""), true),
        (stack("TrafficSources: [{Type: vpc-lattice, Identifier: a}]", ""), true),
        (stack("TrafficSources: [{Type: elbv2, Identifier: a}]", ""), false),
        (stack("TargetGroupARNs: [!Ref Pool]", ""), false),
        (stack("LoadBalancerNames: !Ref Names", ""), false),
        (
            "- ec2_asg: {name: a, load_balancers: [b]}\n- ec2_asg: {name: a, replace_all_instances: yes}"
                .into(),
            false,
        ),
        (terraform("instance_refresh {}\ntarget_group_arns = aws_lb_target_group.a[*].arn"), false),
        (attachment("web"), false),
        (attachment("web2"), true),
    ] {
        assert_eq!(asks_for_a_gate(&groups(&file)[0]), asks, "{file}");
    }
}

/// `IMPORT_SAMPLES` may name a folder with an `instance-refresh.tf` and a `long-pause.yaml`, to check as well.
#[test]
fn a_refresh_with_a_checkpoint_and_a_long_pause_carry_over() {
    let mut refreshes = groups(terraform(
        "instance_refresh {\npreferences {\nmin_healthy_percentage = 80\ninstance_warmup = 2 * 60\n\
         checkpoint_percentages = [25, 100]\ncheckpoint_delay = 10 * 60\n}\n}",
    ));
    let mut pauses =
        groups(stack("LoadBalancerNames: [front]", "PauseTime: PT30M, SuspendProcesses: [HealthCheck]"));
    if let Some(folder) = std::env::var_os("IMPORT_SAMPLES") {
        refreshes.extend(import_path(&Path::new(&folder).join("instance-refresh.tf")).unwrap().groups);
        pauses.extend(import_path(&Path::new(&folder).join("long-pause.yaml")).unwrap().groups);
    }
    let time = |text| parse_duration(text).unwrap();
    for group in &refreshes {
        let policy = policy(group);
        assert_eq!(
            (policy.mode, policy.max_unavailable),
            (Some(Mode::Roll), Some(Count::Percent(20))),
            "{group}"
        );
        assert_eq!((policy.warmup, policy.bake), (time("2m"), time("10m")), "{group}");
        assert_eq!(policy.checkpoints, [Count::Percent(25)], "{group}");
    }
    for group in &pauses {
        assert!(policy(group).ready_timeout >= time("30m"), "{group}");
        assert!(policy(group).suspend.contains(&"AZRebalance".to_owned()), "{group}");
        assert!(!asks_for_a_gate(group), "{group}");
    }
}
