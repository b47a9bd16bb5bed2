//! What the `request` and `operator` functions take from those who may invoke them.

use changeover_sim::time::{Moment, SECOND};
use changeover_tests::Injection;
use serde_json::{Value, json};

use super::{Run, UPDATE, fleet};

const GATED: &str = "mode=drain checkpoints=1 approval=yes";

fn ask(function: &str, second: u64, command: Value, more: Value) -> Injection {
    let mut request = json!({ "by": "pipeline", "id": second, "scope": "outdated", "overrides": {} });
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Injection {
        at: Moment(second * SECOND),
        function: function.into(),
        event: json!({ "command": command, "request": request }),
    }
}

/// Each reply, and whether it came with a write.
fn replies(tags: &str, requests: Vec<Injection>) -> (Run, Vec<(String, bool)>) {
    let run = Run::of(&fleet("", tags, &[UPDATE]).replace("70m", "20m"), requests);
    let replies = run.outcome.replies.iter().map(|it| it.as_ref().unwrap());
    let replies = replies
        .map(|it| {
            (it.outcome.as_ref().map_or_else(|it| it.name.clone(), Value::to_string), !it.writes.is_empty())
        })
        .collect();
    (run, replies)
}

#[test]
fn ci_starts_a_rollout_and_cannot_steer_it() {
    let mut requests = vec![ask("request", 70, json!({ "roll": "web" }), json!({}))];
    let orders =
        ["approve", "abort", "pause", "resume", "rollback"].map(|verb| json!({ "order": ["web", verb] }));
    let by_hand = ["drain", "undrain", "release"].map(|action| json!({ "by_hand": ["i-1", action] }));
    let commands = orders.into_iter().chain(by_hand).chain([json!({ "rollback": "web" })]);
    requests.extend(commands.zip(600..).map(|(command, second)| ask("request", second, command, json!({}))));
    let (run, replies) = replies(GATED, requests);
    assert!(replies[0].0.starts_with(r#"{"done""#), "{replies:?}");
    assert!(
        replies[1..].iter().all(|(reply, wrote)| reply.contains("needs_operator") && !wrote),
        "{replies:?}"
    );
    assert!(run.outcome.result["rollouts"][0]["reason"].as_str().unwrap().contains("waiting for approval"));
}

#[test]
fn ci_cannot_get_round_an_approval_with_flags() {
    for (tags, function, flags, starts) in [
        (GATED, "request", json!({ "approval": "no" }), false),
        (GATED, "request", json!({ "checkpoints": "100%" }), false),
        ("mode=drain approval=yse", "request", json!({ "approval": "no" }), false),
        (GATED, "operator", json!({ "approval": "no" }), true),
        ("mode=drain", "request", json!({ "warmup": "10s" }), true),
    ] {
        let (run, replies) =
            replies(tags, vec![ask(function, 70, json!({ "roll": "web" }), json!({ "overrides": flags }))]);
        assert_eq!(*run.web("outdated") == 0, starts, "{tags} {flags}: {replies:?}");
        assert_eq!(replies[0].0.contains("needs_operator"), !starts);
    }
}

#[test]
fn a_request_that_the_command_would_not_send_changes_nothing() {
    let roll = || json!({ "roll": "web" });
    let cases = [
        (roll(), json!({ "overrides": { "mode": "roll" } }), "mode is no setting"),
        (roll(), json!({ "overrides": { "Hook": "other" } }), "Hook is no setting"),
        (roll(), json!({ "overrides": { "batch": "lots" } }), "--batch"),
        (roll(), json!({ "by": "a\nb" }), "on one line"),
        (roll(), json!({ "scope": { "instances": vec!["i-1"; 2001] } }), "at most 2000"),
        (json!({ "rollback": "web" }), json!({ "scope": "all" }), "only roll takes flags"),
        (json!({ "roll": "é".repeat(5000) }), json!({}), "1 to 255"),
        (json!({ "resize": "web" }), json!({}), "BadEvent"),
    ];
    let requests = cases
        .iter()
        .zip(70..)
        .map(|((command, more, _), second)| ask("operator", second, command.clone(), more.clone()));
    let (run, replies) = replies("mode=drain", requests.collect());
    for ((.., words), (reply, wrote)) in cases.iter().zip(&replies) {
        assert!(reply.contains(words) && !wrote, "{words}: {reply}");
    }
    assert_eq!(run.outcome.result["rollouts"], json!([]));
}

#[test]
fn a_request_that_is_sent_again_is_carried_out_once() {
    let roll = |second| ask("request", second, json!({ "roll": "web" }), json!({ "id": 7, "scope": "all" }));
    let (run, replies) = replies("mode=drain", vec![roll(70), roll(70), roll(80), roll(1100)]);
    assert!(replies.iter().all(|(reply, _)| reply.starts_with(r#"{"done""#)), "{replies:?}");
    assert_eq!(
        (run.outcome.result["rollouts"].as_array().unwrap().len(), run.web("launched")),
        (1, &json!(3))
    );
}
