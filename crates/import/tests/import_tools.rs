//! What each tool's settings and defaults become.

mod imported;

use imported::{check, groups};

#[test]
fn a_template_gives_each_group_its_own_tags() {
    let file = include_str!("samples/stack.yaml");
    check(
        file,
        &[
            "mode=roll; batch=2; min-in-service=4; ready-timeout=15m; check-signal=yes; suspend=HealthCheck AZRebalance; !MinSuccessfulInstancesPercent; !Stack rollback",
            "mode=roll; batch=10%; max-surge=10%; ready-timeout=1h 7m; warmup=2m; alarms=Worker errors prod,; standby=wait; !Stack rollback",
            "mode=drain",
        ],
    );
    let web = &groups(file)[0];
    assert_eq!(web.name.as_deref(), Some("Web"));
    assert!(web.notes.iter().any(|note| note.ends_with("defaults: Batch, Minutes, Stage.")), "{web}");
}

#[test]
fn pause_time_is_a_pause_without_signals_and_a_timeout_with_them() {
    for (settings, tags) in [
        ("", ""),
        ("PauseTime: PT90S", "pause=1m 30s; "),
        ("WaitOnResourceSignals: true", "ready-timeout=15m; check-signal=yes; "),
        ("WaitOnResourceSignals: !Ref Unknown, PauseTime: PT1M", "?WaitOnResourceSignals; ?PauseTime; "),
    ] {
        check(
            &format!("AutoScalingRollingUpdate: {{{settings}}}"),
            &[&format!("mode=roll; batch=1; min-in-service=0; {tags}!Stack rollback")],
        );
    }
}

#[test]
fn processes_that_a_rollout_needs_are_not_suspended() {
    check(
        "AutoScalingRollingUpdate: {SuspendProcesses: [Terminate, HealthCheck]}",
        &[
            "mode=roll; batch=1; min-in-service=0; suspend=HealthCheck AZRebalance; !SuspendProcesses Terminate; !Stack rollback",
        ],
    );
}

#[test]
fn will_replace_takes_precedence_over_a_rolling_update() {
    let file = |replace: &str| {
        format!(
            "UpdatePolicy: {{AutoScalingReplacingUpdate: {{WillReplace: {replace}}}, AutoScalingRollingUpdate: {{MaxBatchSize: 3}}}}\n\
         CreationPolicy: {{ResourceSignal: {{Count: 2, Timeout: PT20M}}}}"
        )
    };
    check(
        &file("true"),
        &[
            "mode=roll; strategy=blue-green; ready-timeout=25m; check-signal=yes; !AutoScalingRollingUpdate; !Stack rollback",
        ],
    );
    check(&file("'false'"), &["mode=roll; batch=3; min-in-service=0; !Stack rollback"]);
    check(&file("!Ref Unknown"), &["mode=drain; ?WillReplace"]);
}

#[test]
fn a_refresh_in_a_stack_inherits_from_its_group() {
    check(
        "UpdatePolicy: {AutoScalingInstanceRefresh: {Strategy: Rolling}}\n\
         Properties:\n  DefaultInstanceWarmup: -1\n  HealthCheckGracePeriod: 300\n  \
         InstanceMaintenancePolicy: {MinHealthyPercentage: 80, MaxHealthyPercentage: 130}",
        &[
            "mode=roll; batch=50%; max-surge=30%; max-unavailable=20%; ready-timeout=1h 10m; warmup=5m; standby=wait; !Stack rollback",
        ],
    );
}

#[test]
fn template_values_that_cannot_be_known_are_named_and_get_no_default() {
    for (value, reason) in [
        ("!Ref Open", "Open has no default"),
        ("{Ref: Stored}", "Systems Manager"),
        ("!ImportValue batch", "ImportValue"),
        ("{'Fn::GetAtt': [a, b]}", "GetAtt"),
        ("'{{resolve:ssm:batch}}'", "filled in"),
        ("!If [InEurope, 1, 2]", "AWS::Region"),
        ("!If [Circle, 1, 2]", "do not settle"),
        ("lots", "not a whole number"),
        ("2.5", "not a whole number"),
    ] {
        let file = format!(
            "Parameters: {{Open: {{Type: Number}}, Stored: {{Type: 'AWS::SSM::Parameter::Value<String>', Default: '7'}}}}\n\
             Conditions: {{InEurope: !Equals [!Ref 'AWS::Region', eu-west-1], Circle: !Not [!Condition Circle]}}\n\
             Resources: {{Web: {{UpdatePolicy: {{AutoScalingRollingUpdate: {{MaxBatchSize: {value}}}}}}}}}"
        );
        check(&file, &["mode=roll; min-in-service=0; ?MaxBatchSize; !Stack rollback"]);
        let found = &groups(&file)[0].unread[0].reason;
        assert!(found.contains(reason), "{value}: {found}");
    }
}

#[test]
fn misspelt_settings_and_values_that_changeover_refuses_are_named() {
    check(
        "AutoScalingRollingUpdate: {MaxBatchSize: 0, MinInstancesInService: 1, PauseTme: PT1M}",
        &["mode=roll; min-in-service=1; ?changeover:batch=0; ?PauseTme; !Stack rollback"],
    );
}

#[test]
fn heat_has_three_spellings_of_a_rolling_update() {
    check(
        include_str!("samples/heat.yaml"),
        &[
            "mode=roll; batch=2; min-in-service=3; pause=1m 30s",
            "mode=roll; batch=1; min-in-service=1; pause=1s; !batch_create",
            "mode=roll; batch=3; min-in-service=2; pause=1m",
        ],
    );
    check(
        "resources: {web: {type: 'OS::Heat::AutoScalingGroup'}}",
        &["mode=roll; batch=1; min-in-service=0"],
    );
    check("rolling_updates: {min_in_service: {get_attr: [a, b]}}", &["mode=roll; batch=1; ?min_in_service"]);
}

#[test]
fn a_playbook_is_searched_through_its_blocks() {
    check(
        include_str!("samples/playbook.yaml"),
        &[
            "mode=roll; batch=2; ready-timeout=15m; !lc_check",
            "mode=drain; batch=1; ready-timeout=15m; !replace_instances",
        ],
    );
}

#[test]
fn every_way_to_write_an_ansible_task_reads_alike() {
    for task in [
        "- ec2_asg: name='web' replace_all_instances=True replace_batch_size=3",
        "- action: {module: ec2_asg, replace_all_instances: 'yes', replace_batch_size: '3'}",
        "- ec2_asg:\n  args: {replace_all_instances: on, replace_batch_size: 3}",
        "- module_defaults: {amazon.aws.autoscaling_group: {replace_batch_size: 3}}\n  block: [ec2_asg: {replace_all_instances: 1}]",
        "- vars: {a: &a {replace_batch_size: 3}, b: &b {<<: *a}}\n  ec2_asg: {<<: *b, replace_all_instances: true}",
        "ec2_asg: {replace_all_instances: true, replace_batch_size: 3}",
    ] {
        check(task, &["mode=roll; batch=3; ready-timeout=15m"]);
    }
}

#[test]
fn jinja_placeholders_are_named_and_get_no_default() {
    for task in [
        "- ec2_asg: {replace_all_instances: yes, replace_batch_size: '{{ size | default(2) }}'}",
        "- ec2_asg:\n    replace_all_instances: yes\n    replace_batch_size: {{ size }}",
        "- ec2_asg: replace_batch_size={{ size }} replace_all_instances=yes",
    ] {
        check(task, &["mode=roll; ready-timeout=15m; ?replace_batch_size"]);
    }
    check(
        "- ec2_asg: {replace_all_instances: '{{ roll }}'}",
        &["mode=drain; batch=1; ready-timeout=15m; ?replace_all_instances"],
    );
    check("- ec2_asg: '{{ arguments }}'", &["mode=drain; ?The task's arguments"]);
}

#[test]
fn every_refresh_preference_is_carried_over() {
    check(
        include_str!("samples/refresh.json"),
        &[
            "mode=drain; batch=30%; max-surge=20%; max-unavailable=10%; checkpoints=20% 50%; bake=15m; ready-timeout=1h 6m; warmup=1m; on-failure=rollback; alarms=web-5xx,Web latency; protected=replace; standby=skip",
        ],
    );
}

#[test]
fn a_refresh_reads_alike_from_every_source() {
    for file in [
        r#"{"MinHealthyPercentage": 75}"#,
        r#"{"InstanceRefreshes": [{"Status": "Successful", "Preferences": {"MinHealthyPercentage": 75}}, {}]}"#,
        "- amazon.aws.autoscaling_instance_refresh: {name: web, state: started, preferences: {min_healthy_percentage: 75}}",
    ] {
        check(
            file,
            &[
                "mode=drain; batch=25%; max-surge=0%; max-unavailable=25%; ready-timeout=1h 5m; standby=wait; !SkipMatching off",
            ],
        );
    }
}

#[test]
fn any_healthy_percentages_give_tags_that_can_move_and_keep_the_floor() {
    for least in [0, 1, 50, 90, 99, 100] {
        for most in ["null", "100", "101", "150", "200"] {
            let group =
                &groups(format!("{{MinHealthyPercentage: {least}, MaxHealthyPercentage: {most}}}"))[0];
            let tags = group.tags.iter().map(|tag| (tag.key.as_str(), tag.value.as_str()));
            let budgets = changeover_core::policy::Policy::read(tags).budgets(changeover_core::Units(100));
            assert_eq!(budgets.floor.0, least, "{group}");
        }
    }
}

#[test]
fn what_a_rollout_cannot_do_of_a_refresh_is_named() {
    check(
        "Strategy: ReplaceRootVolume\nDesiredConfiguration: {}\n\
         Preferences: {CheckpointPercentages: [20], AlarmSpecification: {Alarms: ['a, b', c, !GetAtt D.Name]}}",
        &[
            "mode=drain; batch=10%; max-surge=0%; max-unavailable=10%; checkpoints=20%; bake=1h; ready-timeout=1h 5m; alarms=c; standby=wait; ?Alarms; !Strategy; !DesiredConfiguration; !CheckpointPercentages; !Alarm \"a, b\"; !SkipMatching off",
        ],
    );
}
