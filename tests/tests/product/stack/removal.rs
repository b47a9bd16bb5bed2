//! Deleting changeover's own stack.

use changeover_tests::requests::{delete_stack, request};
use serde_json::json;

use super::{Run, UPDATE, fleet};

#[test]
fn deleting_the_stack_at_any_point_of_a_rollout_leaves_the_group_as_it_was() {
    for second in [30, 59, 62, 100, 170, 200, 260, 330] {
        let run = Run::of(&fleet("", "mode=roll", &[UPDATE]), vec![delete_stack(second)]);
        let answered = run.answered("SUCCESS", "hooks are removed");
        let left =
            ["min", "desired", "max", "instances", "draining", "suspended", "hooks"].map(|key| run.web(key));
        assert_eq!(json!(left), json!([3, 3, 3, 3, 0, [], []]), "deleted at {second} s");
        assert_eq!(run.outcome.result["tasks"]["killed"], 0, "deleted at {second} s");
        assert_eq!(run.outcome.result["usage"]["function_errors"], 0, "deleted at {second} s");
        // The functions go once it has answered, so nothing may be left for them to do.
        let rolled = run.outcome.result["rollouts"][0]["seconds"].as_u64().unwrap_or(0);
        assert!(rolled == 0 || 60 + rolled <= answered, "deleted at {second} s");
    }
}

#[test]
fn no_rollout_starts_while_the_stack_is_being_deleted() {
    let run = Run::of(&fleet("", "mode=roll", &[UPDATE]), vec![delete_stack(10)]);
    assert_eq!(run.outcome.result["rollouts"], json!([]));
}

#[test]
fn a_drain_is_finished_first_or_else_the_deletion_fails_and_the_hook_stays() {
    let terminate = r#"{ at = "1m", do = "terminate", instance = "web/1" }"#;
    let busy = |runs: &str| {
        fleet(
            &format!("[[task]]\nfamily = 'report'\non = 'web/1'\nruns = '{runs}'"),
            "mode=drain",
            &[terminate],
        )
    };
    let run = Run::of(&busy("10m"), vec![delete_stack(90)]);
    assert!(run.answered("SUCCESS", "") > 600);
    assert_eq!((&run.outcome.result["tasks"]["finished"], run.web("hooks")), (&json!(1), &json!([])));

    let run = Run::of(&busy("2h"), vec![delete_stack(90)]);
    assert!(run.answered("FAILED", "web: an instance is still draining") < 90 + 3600);
    assert_eq!(
        (&run.outcome.result["tasks"]["killed"], run.web("hooks")),
        (&json!(0), &json!(["changeover-drain"]))
    );
}

#[test]
fn a_rollout_that_cannot_restore_its_group_fails_the_deletion_with_the_repairs() {
    let untag = r#"{ at = "2m", do = "untag", group = "web", keys = ["changeover:mode"] }"#;
    let run =
        Run::of(&fleet("", "mode=roll", &[UPDATE, untag]).replace("70m", "10m"), vec![delete_stack(300)]);
    run.answered("FAILED", "aws autoscaling update-auto-scaling-group");
}

#[test]
fn an_update_of_the_stack_removes_nothing() {
    let run = Run::of(&fleet("", "mode=roll", &[UPDATE]), vec![request("removal", 100, "Update", json!({}))]);
    run.answered("SUCCESS", "");
    assert_eq!((run.web("outdated"), run.web("hooks")), (&json!(0), &json!(["changeover-drain"])));
}

#[test]
fn a_hook_that_cannot_be_removed_fails_the_deletion_with_the_command() {
    let untag = r#"{ at = "2m", do = "untag", group = "web", keys = ["changeover:mode"] }"#;
    let run = Run::of(&fleet("", "mode=roll", &[untag]).replace("70m", "10m"), vec![delete_stack(300)]);
    run.answered("FAILED", "aws autoscaling delete-lifecycle-hook");
}
