//! Past a limit a rollout is refused before it changes anything, and draining goes on.

use std::collections::BTreeMap;

use changeover_tests::check;

fn roll(desired: u32, other_groups: u32, expectations: &str) {
    let other = |it| {
        format!("[[group]]\nname = 'other-{it}'\ndesired = 0\ntags = {{ 'changeover:mode' = 'drain' }}\n")
    };
    let others: String = (0..other_groups).map(other).collect();
    check(&format!(
        r#"
        until = "3m"
        event = [{{ at = "10s", do = "update-launch", group = "web" }}, {{ at = "20s", do = "terminate", instance = "web/1" }}]

        {others}

        [[group]]
        name = "web"
        desired = {desired}
        balancer = "target-group"
        tags = {{ "changeover:mode" = "roll" }}

        [expect]
        "drains.released" = ">= 1"
        {expectations}
        "#
    ));
}

fn refused(desired: u32, words: &str) -> String {
    format!(
        r#"
        "rollouts.0.outcome" = "failed"
        "rollouts.0.reason" = "contains {words}"
        "rollouts.0.seconds" = "<= 3"
        "groups.web.peak_desired" = {desired}
        "#
    )
}

#[test]
fn a_group_of_2001_is_refused() {
    roll(2001, 0, &refused(2001, "2001 instances, and the limit is 2000. Split the group"));
}

#[test]
fn a_stack_rolls_with_500_groups_and_refuses_with_501() {
    roll(2, 499, r#""groups.web.peak_desired" = 3"#);
    roll(2, 500, &refused(2, "501 groups and sets, and the limit is 500"));
}

#[test]
fn an_idle_sweep_of_500_groups_makes_no_call_for_settings_that_they_do_not_use() {
    let group = |it| {
        format!(
            "[[group]]\nname = 'g{it}'\ndesired = 1\ncluster = 'prod'\ntags = {{ 'changeover:mode' = 'roll' }}\n"
        )
    };
    let groups: String = (0..500).map(group).collect();
    let calls = |until: &str| {
        let usage = check(&format!("until = '{until}'\n{groups}")).result["usage"]["calls"].clone();
        serde_json::from_value::<BTreeMap<String, u32>>(usage).unwrap()
    };
    let (before, after) = (calls("3m"), calls("4m"));
    let sweep = after
        .iter()
        .map(|(call, count)| (call.as_str(), count - before[call]))
        .filter(|(_, count)| *count > 0);
    // Auto Scaling throttles so many reads of hooks, and each of those is made again.
    let sweep = sweep.map(|(call, count)| (call, count.min(500)));
    let expected = [
        ("autoscaling:DescribeAutoScalingGroups", 5),
        ("autoscaling:DescribeLifecycleHooks", 500),
        ("dynamodb:Query", 3),
        ("ec2:DescribeInstances", 1),
        ("ec2:DescribeLaunchTemplateVersions", 500),
    ];
    assert_eq!(Vec::from_iter(sweep), expected);
}
