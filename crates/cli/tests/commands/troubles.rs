//! What the commands say of a group that is in trouble, although nothing is outdated.

use serde_json::json;

use crate::cloud::{Cloud, Ran, each};

const EMPTY: &str = r#"
    [[group]]
    name = "web"
    desired = 0
    max = 2
    boot = "10s"
    tags = { "changeover:mode" = "drain", "changeover:ready-timeout" = "1m" }
"#;

/// The group's first instances come from a flawed image.
fn flawed(group: &str, flaw: &str) -> Cloud {
    let events = format!(
        "event = [{{ at = '1s', do = 'update-launch', group = 'web', flaw = '{flaw}' }}, \
         {{ at = '2s', do = 'resize', group = 'web', desired = 2 }}]"
    );
    let cloud = Cloud::serve(&format!("{events}{group}"), 60);
    cloud.until_phase("web", "degraded");
    cloud
}

#[test]
fn a_group_whose_instances_do_not_work_is_not_up_to_date() {
    let in_cluster = EMPTY.replace("tags = {", "cluster = 'prod'\ntags = { 'changeover:cluster' = 'prod',");
    for (group, flaw, words) in [
        (EMPTY.to_owned(), "no-capacity", "has 0 of the 2 that it wants, and its launches are failing"),
        (in_cluster, "no-agent", "did not join ECS cluster prod"),
        (
            format!("{EMPTY}cluster = 'prod'\ncapacity-provider = true"),
            "no-agent",
            "did not join any ECS cluster",
        ),
        (format!("{EMPTY}balancer = 'classic'"), "unhealthy", "load balancer target in"),
    ] {
        let cloud = flawed(&group, flaw);
        for command in ["status", "status web", "why web"] {
            assert!(!cloud.run(command).gives(0, &[words]).out.contains("up to date"));
        }
        let doctor = cloud.run("doctor web");
        assert!(doctor.out.contains(words) && !doctor.out.contains("target group"), "{}", doctor.out);
    }
}

#[test]
fn a_deleted_launch_template_is_explained() {
    let gone = "[[event]]\nat = '0s'\ndo = 'fail-calls'\noperation = 'DescribeLaunchTemplateVersions'\n\
                code = 'InvalidLaunchTemplateId.NotFound'\nfor = '9h'";
    let cloud = Cloud::serve(&format!("{}{gone}", EMPTY.replace("desired = 0", "desired = 1")), 20);
    cloud.until_phase("web", "degraded");
    for (command, status) in
        [("status", 0), ("status web", 0), ("why web", 0), ("doctor web", 2), ("plan web", 1)]
    {
        let ran = cloud.run(command);
        let Ran { out, err, .. } = ran.gives(status, &["launch template is gone"]);
        assert!(!format!("{out}{err}").contains("DescribeLaunchTemplateVersions"));
    }
}

#[test]
fn doctor_passes_only_a_trail_that_logs_writes() {
    for (events, level) in [("all", "fine"), ("writes", "fine"), ("reads", "warning"), ("data", "warning")] {
        let cloud = Cloud::serve(&format!("aws = {{ trail-events = '{events}' }}{EMPTY}"), 1);
        assert_eq!(cloud.json("doctor")["account"][1]["level"], level, "{events}");
    }
}

#[test]
fn doctor_finds_a_hook_that_has_outlived_its_tag() {
    let untag = "event = [{ at = '1s', do = 'untag', group = 'web', keys = ['changeover:mode'] }]";
    let cloud = Cloud::serve(&format!("{untag}{EMPTY}"), 20);
    cloud.until_phase("web", "unmanaged");
    cloud.run("doctor").gives(2, &["delete-lifecycle-hook"]);
}

#[test]
fn a_name_with_a_dash_is_printed_as_it_must_be_typed() {
    let cloud = Cloud::serve(
        "group = [{ name = '-web', desired = 1, outdated = 1, tags = { 'changeover:mode' = 'drain' } }]",
        1,
    );
    let why = cloud.run("why -- -web");
    let (_, command) = why.out.split_once("To see what would change: changeover ").unwrap();
    cloud.run(command.split_once(". ").unwrap().0).gives(2, &["1 of 1 instance to replace"]);
    assert_eq!(each(&cloud.json("status")["groups"], "group"), ["-web"]);
    assert_eq!(cloud.result()["outside_writes"], json!([]));
}

#[test]
fn doctor_lists_the_records_once_for_all_groups() {
    let queries = |count: usize| {
        let groups: String = (0..count).map(|index| EMPTY.replace("web", &format!("web{index}"))).collect();
        let cloud = Cloud::serve(&groups, 1);
        assert_eq!(each(&cloud.json("doctor")["groups"], "group").len(), count);
        let calls = &cloud.result()["outside_calls"];
        ["dynamodb:Query", "autoscaling:DescribeAutoScalingGroups"]
            .map(|action| calls[action].as_u64().unwrap())
    };
    let [records, groups] = queries(1);
    // Drains change by the second, so they are read as each group's turn comes.
    assert_eq!(queries(8), [records + 7, groups]);
}
