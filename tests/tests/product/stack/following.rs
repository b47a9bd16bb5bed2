//! What a waiter is told, in each way that a change can go.

use std::pin::Pin;

use changeover::simulation::handlers::Handlers;
use changeover::simulation::stack;
use changeover_core::status::{State, WaitProgress};
use changeover_engine::status::follow;
use changeover_sim::{Code, Failure, Simulation};
use changeover_tests::{Options, scenario};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{BAD_UPDATE, UPDATE, fleet};

/// Adds the command `follow GROUP`. `dead` names a function that does nothing.
struct Following {
    handlers: Handlers,
    dead: &'static str,
}

impl Code for Following {
    fn invoke(&self, function: usize, event: Value) -> Pin<Box<dyn Future<Output = Result<Value, Failure>>>> {
        if stack().functions[function].handler == self.dead
            && self.handlers.operator.now() > changeover_sim::time::START
        {
            return Box::pin(async { Ok(Value::Null) });
        }
        self.handlers.invoke(function, event)
    }

    fn run(&self, line: &str) -> Pin<Box<dyn Future<Output = Result<String, String>>>> {
        let Some(group) = line.strip_prefix("follow ").map(str::to_owned) else {
            return self.handlers.run(line);
        };
        let engine = self.handlers.operator.clone();
        Box::pin(async move {
            let mut progress = WaitProgress::default();
            loop {
                let status =
                    follow(&engine, &group, &mut progress).await.map_err(|error| error.to_string())?;
                if status.state != State::UnderWay {
                    return Ok(json!({ "state": status.state, "sentence": status.sentence() }).to_string());
                }
                engine.aws.sleep(SignedDuration::from_secs(10)).await;
            }
        })
    }
}

#[track_caller]
fn told_without(dead: &'static str, text: &str, state: State, words: &str) -> Value {
    let text = text.replace("70m", "30m");
    let mut simulation = Simulation::new(&scenario(&text), stack(), Options::default()).unwrap();
    simulation
        .deploy(Following { handlers: Handlers::new(&stack(), &simulation.connection()).unwrap(), dead });
    let result = simulation.run().result;
    let commands = result["commands"].as_array().unwrap();
    let command = commands
        .iter()
        .find(|it| it["line"].as_str().unwrap().starts_with("follow"))
        .expect("it never ended");
    let output = command["output"].as_str().unwrap();
    let status: Value = serde_json::from_str(output).expect(output);
    assert_eq!(status["state"], json!(state), "{status}");
    assert!(status["sentence"].as_str().unwrap().contains(words), "{status}");
    result
}

#[track_caller]
fn told(text: &str, state: State, words: &str) -> Value {
    told_without("", text, state, words)
}

const FOLLOW: &str = r#"{ at = "61s", do = "run", command = "follow web" }"#;
const FOLLOW_LATE: &str = r#"{ at = "20m", do = "run", command = "follow web" }"#;

#[test]
fn a_group_with_nothing_outdated_is_done_and_nothing_is_written() {
    let result = told(&fleet("", "mode=roll", &[FOLLOW]), State::Done, "every instance runs");
    assert_eq!(result["outside_writes"], json!([]));
}

#[test]
fn a_rollout_that_will_not_start_is_blocked() {
    told(&fleet("", "mode=drain", &[UPDATE, FOLLOW]), State::Blocked, "rolls only when asked");
    told(&fleet("", "mode=off", &[UPDATE, FOLLOW]), State::Blocked, "does not manage");
    told(&fleet("", "", &[UPDATE, FOLLOW]), State::Blocked, "does not manage");
    told(&fleet("", "mode=roll bacth=2", &[UPDATE, FOLLOW]), State::Blocked, "changeover:batch");
    told(&fleet("outdated = 2", "mode=roll", &[FOLLOW]), State::Blocked, "changeover roll web");
    told(&fleet("launch = 'public-alias'", "mode=roll", &[UPDATE, FOLLOW]), State::Blocked, "AWS moved");
}

#[test]
fn a_change_that_changeover_never_notices_is_blocked_in_the_end() {
    let text = fleet("[aws]\ncloudtrail = false", "mode=roll", &[UPDATE, FOLLOW]);
    told_without("sweeper", &text, State::Blocked, "sweeper");
}

#[test]
fn a_rollout_that_was_asked_for_is_followed_in_drain_mode() {
    let roll = r#"{ at = "2m", do = "run", command = "roll web" }"#;
    let follow = r#"{ at = "121s", do = "run", command = "follow web" }"#;
    told(&fleet("", "mode=drain", &[UPDATE, roll, follow]), State::Done, "every instance runs");
}

#[test]
fn waits_for_a_person_are_told_apart() {
    let gated = fleet("", "mode=roll checkpoints=1 approval=yes", &[UPDATE, FOLLOW]);
    told(&gated, State::AwaitingApproval, "changeover approve web");
    let pause = r#"{ at = "2m", do = "run", command = "pause web" }"#;
    told(&fleet("", "mode=roll", &[UPDATE, FOLLOW, pause]), State::Blocked, "changeover resume web");
    told(&fleet("protected = 1", "mode=roll alert-after=2m", &[UPDATE, FOLLOW]), State::Blocked, "protected");
    let stalled = fleet("", "mode=roll ready-timeout=3m on-failure=pause", &[BAD_UPDATE, FOLLOW]);
    told(&stalled, State::Failed, "paused because");
}

#[test]
fn instances_that_the_settings_skip_do_not_keep_it_from_being_done() {
    told(&fleet("protected = 1", "mode=roll protected=skip", &[UPDATE, FOLLOW]), State::Done, "skipped 1");
}

#[test]
fn a_failure_is_a_failure_however_late_the_waiter_comes() {
    for follow in [FOLLOW, FOLLOW_LATE] {
        told(
            &fleet("", "mode=roll ready-timeout=3m", &[BAD_UPDATE, follow]),
            State::Failed,
            "changeover retry web",
        );
        let text = fleet("", "mode=roll ready-timeout=3m on-failure=rollback", &[BAD_UPDATE, follow]);
        told(&text, State::Failed, "rolled back");
    }
}

#[test]
fn an_alarm_in_the_last_bake_fails_it_although_nothing_is_outdated() {
    let alarm = r#"{ at = "19m", do = "alarm", name = "errors", state = "ALARM" }"#;
    let text = fleet("", "mode=roll bake=30m alarms=errors", &[UPDATE, alarm, FOLLOW_LATE]);
    assert_eq!(told(&text, State::Failed, "alarm errors fired")["groups"]["web"]["outdated"], 0);
}

#[test]
fn a_second_change_supersedes_the_first() {
    let again = r#"{ at = "3m", do = "update-launch", group = "web" }"#;
    told(&fleet("", "mode=roll", &[UPDATE, FOLLOW, again]), State::Superseded, "version 3");
}

#[test]
fn a_set_is_followed_until_it_is_retyped() {
    let text = r#"
        node = [{ name = "db", type = "m5.large", tags = { "changeover:set" = "db", "changeover:warmup" = "1m" } }]
        event = [
            { at = "1m", do = "tag", node = "db", tags = { "changeover:instance-type" = "m5.xlarge" } },
            { at = "61s", do = "run", command = "follow set:db" },
        ]
    "#;
    assert_eq!(told(text, State::Done, "every instance runs")["nodes"]["db"]["type"], "m5.xlarge");
}
