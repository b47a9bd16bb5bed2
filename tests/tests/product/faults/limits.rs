//! Past a limit a rollout is refused before it changes anything, and draining goes on.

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
