//! Rollouts that outlast one execution.

use changeover_tests::check;

#[test]
fn a_rollout_that_needs_more_history_than_an_execution_holds_finishes() {
    // A poll is three transitions and nine history events, so 8,400 transitions are over 25,000.
    check(
        r#"
        group = [{ name = "web", desired = 1, tags = { "changeover:mode" = "roll", "changeover:warmup" = "24h" } }]
        event = [{ at = "1m", do = "update-launch", group = "web" }]
        [expect]
        "rollouts.count" = 1
        "rollouts.0.outcome" = "succeeded"
        "groups.web.launched" = 1
        "groups.web.desired" = 1
        "usage.transitions" = "> 8400"
        "usage.most_history_events" = "< 20000"
        "#,
    );
}
