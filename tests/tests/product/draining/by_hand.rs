//! `changeover drain`, `undrain` and `release`.

use changeover_tests::check;

use super::{first_instance, web};

const API: &str = r#"service = [{ name = "api", cluster = "prod", count = 6 }]"#;
const ENDLESS: &str = r#"task = [{ family = "export", on = "web/1", runs = "forever", stop = "90s" }]"#;
const TERMINATE: &str = r#"do = "terminate", instance = "web/1""#;

/// Each step is a time with either an event's keys or a command, which is given the id of `web/1`.
fn play(work: &str, steps: &[(&str, &str)], expect: &str) {
    let fleet = format!("{}\n{work}", web(&[]));
    let id = first_instance(&fleet);
    let event = |(at, step): &(&str, &str)| match step.contains('=') {
        true => format!(r#"{{ at = "{at}", {step} }}"#),
        false => format!(r#"{{ at = "{at}", do = "run", command = "{step} {id}" }}"#),
    };
    let events = steps.iter().map(event).collect::<Vec<_>>().join(", ");
    check(&format!("{fleet}\nevent = [{events}]\n[expect]\n\"tasks.killed\" = 0\n{expect}"));
}

#[test]
fn drain_moves_the_tasks_and_keeps_the_instance() {
    let expect = r#"
        "commands.0.ok" = true
        "services.api.moves" = 2
        "services.api.lowest_healthy" = 6
        "groups.web.draining" = 1
        "groups.web.originals" = 3"#;
    play(API, &[("1m", "drain")], expect);
}

#[test]
fn undrain_puts_it_back() {
    let expect = r#"
        "commands.1.ok" = true
        "groups.web.draining" = 0
        "groups.web.serving" = 3"#;
    play(API, &[("1m", "drain"), ("5m", "undrain")], expect);
}

#[test]
fn a_drain_right_after_an_undrain_holds() {
    play(API, &[("60s", "drain"), ("62s", "undrain"), ("64s", "drain")], r#""groups.web.draining" = 1"#);
}

#[test]
fn undrain_still_works_once_the_mode_is_off() {
    let off = r#"do = "tag", group = "web", tags = { "changeover:mode" = "off" }"#;
    play(API, &[("1m", "drain"), ("3m", off), ("5m", "undrain")], r#""groups.web.draining" = 0"#);
}

#[test]
fn a_termination_cannot_be_undrained() {
    let expect = r#"
        "commands.0.ok" = false
        "commands.0.output" = "contains cannot be taken back"
        "drains.released" = 1"#;
    play(API, &[("60s", TERMINATE), ("70s", "undrain")], expect);
}

#[test]
fn an_instance_drained_long_ago_goes_at_once_and_raises_no_alert() {
    let expect = r#"
        "drains.released" = 1
        "drains.longest_seconds" = "<= 3"
        "alerts.count" = 0"#;
    play(API, &[("1m", "drain"), ("30m", TERMINATE)], expect);
}

#[test]
fn release_stops_a_stuck_task_gracefully() {
    let expect = r#"
        "commands.0.output" = "contains family export to stop"
        "tasks.stopped" = 1
        "drains.released" = 1
        "drains.worst_lag_seconds" = "<= 3""#;
    play(ENDLESS, &[("1m", TERMINATE), ("5m", "release")], expect);
}

#[test]
fn release_empties_an_instance_drained_by_hand_without_terminating_it() {
    let expect = r#"
        "tasks.stopped" = 1
        "groups.web.originals" = 3"#;
    play(ENDLESS, &[("1m", "drain"), ("5m", "release")], expect);
}

#[test]
fn release_refuses_an_instance_that_is_not_draining() {
    let expect = r#"
        "commands.0.ok" = false
        "commands.0.output" = "contains is not draining"
        "tasks.stopped" = 0"#;
    play(ENDLESS, &[("1m", "release")], expect);
}
