use super::table::create;
use super::*;

async fn note_pings(aws: Aws, event: Value) -> Reply {
    if event == "go" {
        return aws.ping().await;
    }
    aws.note_time();
    Ok(Value::Null)
}

#[test]
fn events_are_lost_repeated_and_delayed() {
    assert!(run("faults.lose-event = 1.0", note_pings).1.is_empty());
    assert_eq!(run("faults.repeat-event = 1.0", note_pings).1, [2025, 2025]);
    assert!((2026..=301_025).contains(&run("faults.delay-event = 1.0", note_pings).1[0].as_u64().unwrap()));
}

#[test]
fn a_throttled_call_does_nothing_and_one_whose_reply_is_lost_takes_effect() {
    let (outcome, pings) = run("faults.throttle = 1.0", note_pings);
    assert_eq!((code(reply(&outcome)), pings.len()), ("ThrottlingException".to_owned(), 0));
    let (outcome, pings) = run("faults.lost-reply = 1.0", note_pings);
    assert_eq!((code(reply(&outcome)), pings.len()), ("Lost".to_owned(), 1));
}

#[test]
fn a_handler_dies_after_the_chosen_call_and_never_sees_its_reply() {
    let options = Options { crash_after_call: Some(2), ..injecting() };
    let (outcome, notes) = run_with("", options, async |aws, event| {
        for sk in ["a", "b", "c"].into_iter().filter(|_| event == "go") {
            aws.note(code(create(&aws, sk).await));
        }
        Ok(Value::Null)
    });
    assert_eq!(notes, ["ok"]);
    assert_eq!(code(reply(&outcome)), "Lambda.Unknown");
    assert_eq!(outcome.result["usage"]["write_units"], 2.0);
}

#[test]
fn a_seed_gives_the_same_run_byte_for_byte() {
    let run = |seed| {
        let faults = "faults = { throttle = 0.2, lost-reply = 0.2, crash = 0.2, repeat-event = 0.3, delay-event = 0.5 }";
        let options = Options { seed: Some(seed), ..Options::default() };
        let (outcome, notes) = run_with(faults, options, async |aws, event| {
            aws.note_time();
            if event["source"] == "aws.events" { aws.ping().await } else { create(&aws, "lock").await }
        });
        format!("{} {:?} {notes:?}", outcome.result, outcome.timeline)
    };
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}
