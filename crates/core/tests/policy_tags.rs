//! Tags and flags, as people type them.

use std::collections::BTreeMap;

use changeover_core::policy::*;
use jiff::SignedDuration;
use proptest::prelude::{ProptestConfig, prop_assert, proptest};
use proptest::test_runner::RngSeed;

fn read(settings: &[(&str, &str)]) -> Policy {
    let tags: Vec<_> = settings.iter().map(|(name, value)| (format!("{PREFIX}{name}"), *value)).collect();
    Policy::read(tags.iter().map(|(key, value)| (key.as_str(), *value)))
}

#[track_caller]
fn clean(settings: &[(&str, &str)]) -> Policy {
    let policy = read(settings);
    assert_eq!(policy.problems, [], "{settings:?}");
    policy
}

#[track_caller]
fn only_problem(policy: &Policy) -> String {
    assert_eq!(policy.problems.len(), 1, "{:?}", policy.problems);
    policy.problems[0].to_string()
}

fn flags(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

#[test]
fn every_setting_reaches_its_own_field() {
    let tags = [
        ("mode", "roll"),
        ("strategy", "blue-green"),
        ("batch", "2"),
        ("max-surge", "30%"),
        ("max-unavailable", "4"),
        ("min-in-service", "5"),
        ("pause", "1m"),
        ("checkpoints", "1 25%"),
        ("bake", "2m"),
        ("approval", "yes"),
        ("ready-timeout", "30m"),
        ("warmup", "4m"),
        ("prove-for", "5m"),
        ("timeout", "6h"),
        ("max-failures", "7"),
        ("on-failure", "rollback"),
        ("alarms", "Web-5xx"),
        ("check-tcp", "22"),
        ("check-http", "8080/Healthz?deep=1"),
        ("check-reply", "All OK"),
        ("check-document", "changeover-Ready"),
        ("check-function", "changeover-ready:live"),
        ("check-signal", "yes"),
        ("drain-document", "changeover-Leave"),
        ("suspend", "HealthCheck"),
        ("protected", "skip"),
        ("standby", "replace"),
        ("window", "Sat"),
        ("after", "Staging"),
        ("soak", "11m"),
        ("max-age", "2d"),
        ("repair-after", "12m"),
        ("cordon", "yes"),
        ("drain-timeout", "8m"),
        ("alert-after", "9m"),
        ("standalone-tasks", "10m"),
        ("ignore-tasks", "Logs-*"),
        ("cluster", "Prod"),
        ("hook", "My/hook"),
    ];
    assert_eq!(tags.len(), SETTINGS.len());
    let minutes = SignedDuration::from_mins;
    let expected = Policy {
        mode: Some(Mode::Roll),
        strategy: Strategy::BlueGreen,
        batch: Some(Count::Exactly(2)),
        max_surge: Some(Count::Percent(30)),
        max_unavailable: Some(Count::Exactly(4)),
        min_in_service: Some(Count::Exactly(5)),
        pause: minutes(1),
        checkpoints: vec![Count::Exactly(1), Count::Percent(25)],
        bake: minutes(2),
        approval: true,
        ready_timeout: minutes(30),
        warmup: minutes(4),
        prove_for: minutes(5),
        timeout: Some(minutes(360)),
        max_failures: 7,
        on_failure: Some(OnFailure::Rollback),
        alarms: vec!["Web-5xx".into()],
        check_tcp: Some(22),
        check_http: Some(HttpCheck { port: 8080, path: "/Healthz?deep=1".into() }),
        check_reply: Some("All OK".into()),
        check_document: Some("changeover-Ready".into()),
        check_function: Some("changeover-ready:live".into()),
        check_signal: true,
        drain_document: Some("changeover-Leave".into()),
        suspend: vec!["HealthCheck".into()],
        protected: Handling::Skip,
        standby: Handling::Replace,
        after: vec!["Staging".into()],
        soak: minutes(11),
        max_age: Some(minutes(48 * 60)),
        repair_after: Some(minutes(12)),
        window: "Sat".parse().ok(),
        cordon: true,
        drain_timeout: minutes(8),
        alert_after: minutes(9),
        standalone_tasks: Standalone::StopAfter(minutes(10)),
        ignore_tasks: vec!["Logs-*".into()],
        cluster: Some("Prod".into()),
        hook: Some("My/hook".into()),
        problems: vec![],
    };
    assert_eq!(read(&tags), expected);
}

#[test]
fn untidy_values_read_like_clean_ones() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("mode", "roll", &[" Roll ", "ROLL\r\n", "\u{feff}roll"]),
        ("strategy", "blue-green", &["BlueGreen", "blue/green", "Blue Green", "blue_green"]),
        ("batch", "25%", &[" 25 % ", "25\u{a0}%", "25.0%"]),
        ("batch", "3", &["03", "3.0"]),
        ("pause", "5m", &["5 min", "PT5M", "pt5m", "5M", "300s", "5  Minutes", "PT300S"]),
        ("pause", "90m", &["1h30m", "1h 30m", "1.5h", "1 hour, 30 minutes", "PT1H30M"]),
        ("bake", "48h", &["2d", "2 days", "P2D"]),
        ("bake", "0s", &["0", "PT0S"]),
        ("approval", "yes", &["Yes", "TRUE", "on", "1"]),
        ("checkpoints", "1 25% 50%", &["1,25%,50%", "1, 25 %, 50 %", " 1  25 % 50% ,"]),
        ("alarms", "a b", &["a,b", "a, b,", "a\tb a"]),
        ("suspend", "AZRebalance HealthCheck", &["azrebalance,healthcheck", "az-rebalance health_check"]),
        ("check-http", "80/up", &["/up", ":80/up", "80 /up"]),
        ("check-http", "8080/", &["8080"]),
        ("standalone-tasks", "stop", &["Stop"]),
    ];
    for (name, tidy, untidy) in cases {
        for value in *untidy {
            assert_eq!(clean(&[(name, value)]), clean(&[(name, tidy)]), "{name}={value:?}");
        }
    }
}

#[test]
fn untidy_keys_read_like_clean_ones() {
    for key in
        ["Changeover:Max-Surge", " changeover : max-surge ", "CHANGEOVER:MAX_SURGE", "changeover:maxSurge"]
    {
        assert_eq!(Policy::read([(key, "2")]), clean(&[("max-surge", "2")]), "{key}");
        assert_eq!(tag([("Name", "web"), (key, " 2 ")], "max-surge"), Some("2"));
    }
    assert_eq!(tag([("Changeover:Set", "a"), ("changeover:set", "b")], "set"), Some("b"));
    assert_eq!(tag([("other:set", "a")], "set"), None);
}

#[test]
fn a_bad_value_keeps_the_default_and_says_what_to_write() {
    let long = "a".repeat(257);
    for (name, value, advice) in [
        ("strategy", "statefull", "Did you mean stateful?"),
        ("on-failure", "rolback", "Did you mean rollback?"),
        ("approval", "yse", "Did you mean yes?"),
        ("standalone-tasks", "stp", "Did you mean stop?"),
        ("suspend", "AZRebalancing", "Did you mean AZRebalance?"),
        ("suspend", "HealthCheck launch", "with Launch suspended"),
        ("suspend", "Terminate", "with Terminate suspended"),
        ("suspend", "AddToLoadBalancer", "with AddToLoadBalancer suspended"),
        ("suspend", "", "write none"),
        ("batch", "0", "The least is 1"),
        ("batch", "-1", "whole number"),
        ("batch", "", "whole number"),
        ("batch", "101%", "at most 100%"),
        ("batch", "99999999999", "The most is"),
        ("checkpoints", "1 half", "whole number"),
        ("pause", "300", "Did you mean 300s or 300m?"),
        ("pause", "P5M", "Months"),
        ("pause", "-5m", "negative"),
        ("pause", "5ms", "whole number of seconds"),
        ("bake", "366d", "at most 365 days"),
        ("ready-timeout", "0", "more than 0s"),
        ("drain-timeout", "47h31m", "The most is 47h 30m"),
        ("check-tcp", "0", "1 to 65535"),
        ("check-tcp", "65536", "1 to 65535"),
        ("check-http", "http://localhost/up", "own address"),
        ("check-http", "80//localhost/up", "own address"),
        ("check-http", "80@localhost/up", "a port"),
        ("check-http", "80/\\localhost", "Percent-encode"),
        ("check-http", "80/a\r\nb", "Percent-encode"),
        ("check-document", "AWS-RunShellScript", "starts with changeover-"),
        ("drain-document", "changeover-a b", "one document"),
        ("check-function", "Changeover-ready", "starts with changeover-"),
        ("cluster", "a,b", "one cluster"),
        ("alarms", &long, "at most 256 characters"),
    ] {
        let policy = read(&[(name, value)]);
        let message = only_problem(&policy);
        assert!(message.starts_with(&format!("changeover:{name}={value:?}: ")), "{message}");
        assert!(message.contains(advice), "{message}");
        assert_eq!(Policy { problems: vec![], ..policy }, Policy::default());
    }
}

#[test]
fn a_bad_mode_still_drains() {
    for tags in [&[("mode", "rol")][..], &[("mode", "")], &[("mode", "off"), ("Mode", "roll")]] {
        let policy = read(tags);
        assert_eq!((policy.mode, policy.problems.len()), (Some(Mode::Drain), 1), "{tags:?}");
    }
}

#[test]
fn a_misspelt_key_names_the_nearest() {
    for (key, meant) in [
        ("changeover:max-unavailble", "max-unavailable"),
        ("changeover:batch-size", "batch"),
        ("changeover:surge", "max-surge"),
        ("changeover:alarm", "alarms"),
        ("changeover:instance-typ", "instance-type"),
        ("changover:mode", "mode"),
        ("change-over:bake", "bake"),
        ("changeover/mode", "mode"),
        ("changeover_max_surge", "max-surge"),
    ] {
        assert_eq!(
            only_problem(&Policy::read([(key, "1")])),
            format!("{key}=\"1\": There is no such setting. Did you mean changeover:{meant}?")
        );
    }
}

#[test]
fn instance_tags_and_those_of_other_tools_are_left_alone() {
    let keys = [
        "Name",
        "mode",
        "aws:cloudformation:stack-name",
        "takeover:mode",
        "changeowner:team",
        "changeover",
        "changeover-team",
        "changeover:order",
        "changeover:signal",
        "changeover:set",
        "Changeover:Instance-Type",
    ];
    assert_eq!(Policy::read(keys.map(|key| (key, "x"))), Policy::default());
}

#[test]
fn two_spellings_of_a_key_must_agree() {
    assert_eq!(clean(&[("pause", "5m"), ("Pause", "PT5M")]).pause, SignedDuration::from_mins(5));
    let policy = read(&[("batch", "2"), ("Batch", "9")]);
    assert_eq!(policy.batch, None);
    assert_eq!(
        only_problem(&policy),
        r#"changeover:batch="2": "changeover:Batch" says "9". Remove one of the two."#
    );
    assert_eq!(policy, read(&[("Batch", "9"), ("batch", "2")]));
}

#[test]
fn settings_that_contradict_each_other_are_a_problem() {
    for (tags, blamed) in [
        (&[("max-surge", "0")][..], "max-surge"),
        (&[("max-surge", "0%"), ("max-unavailable", "0")], "max-surge"),
        (&[("max-surge", "0"), ("min-in-service", "100%")], "max-surge"),
        (&[("strategy", "stateful"), ("max-surge", "1")], "max-surge"),
        (&[("strategy", "stateful"), ("max-unavailable", "0")], "max-unavailable"),
        (&[("strategy", "stateful"), ("min-in-service", "100%")], "min-in-service"),
        (&[("check-reply", "imok")], "check-reply"),
        (&[("check-reply", "imok"), ("check-tcp", "ssh")], "check-tcp"),
    ] {
        assert!(only_problem(&read(tags)).starts_with(&format!("changeover:{blamed}=")), "{tags:?}");
    }
    clean(&[("max-surge", "0"), ("min-in-service", "2")]);
    clean(&[("max-surge", "0"), ("strategy", "stateful")]);
}

#[test]
fn approval_without_checkpoints_waits_after_the_first_instance() {
    assert_eq!(clean(&[("approval", "yes")]).checkpoints, [Count::Exactly(1)]);
}

#[test]
fn commas_allow_spaces_in_alarm_names() {
    assert_eq!(clean(&[("alarms", "High CPU, Web 5xx")]).alarms, ["High CPU", "Web 5xx"]);
    assert_eq!(clean(&[("alarms", "High CPU,")]).alarms, ["High CPU"]);
}

#[test]
fn suspend_none_suspends_nothing() {
    assert!(clean(&[("suspend", "None")]).suspend.is_empty());
}

#[test]
fn flags_win_over_tags_even_bad_ones() {
    let tags = [("changeover:Batch", "lots"), ("changeover:window", "Sun"), ("changeover:bake", "1h")];
    let policy = Policy::with_overrides(tags, &flags(&[("batch", "4"), ("window", "")]));
    assert_eq!(policy, clean(&[("batch", "4"), ("bake", "1h")]));
}

#[test]
fn a_bad_flag_is_named_as_a_flag() {
    let problem = |name| only_problem(&Policy::with_overrides([], &flags(&[(name, "5")])));
    assert!(problem("pause").starts_with("--pause=\"5\": "));
    assert!(problem("bach").ends_with("Did you mean --batch?"));
}

#[test]
fn tasks_are_ignored_by_family_or_group() {
    let policy = clean(&[("ignore-tasks", "logs-*, service:metrics")]);
    assert!(policy.ignores("logs-shipper", "family:logs-shipper"));
    assert!(policy.ignores("statsd", "service:metrics"));
    assert!(!policy.ignores("audit-logs-api", "service:metrics-api"));
}

#[test]
fn a_gate_or_a_warmup_is_a_check_and_an_alarm_is_not() {
    for tag in [
        ("check-tcp", "22"),
        ("check-http", "80"),
        ("check-document", "changeover-a"),
        ("check-function", "changeover-a"),
        ("check-signal", "yes"),
        ("warmup", "1s"),
    ] {
        assert!(clean(&[tag]).has_check(), "{tag:?}");
    }
    assert!(!clean(&[("alarms", "a"), ("warmup", "0s"), ("check-signal", "no")]).has_check());
}

#[test]
fn durations_are_shown_in_whole_seconds() {
    let shown = [5_400_000, 61_999, 999, -5_000, 169_200_000]
        .map(|ms| show_duration(SignedDuration::from_millis(ms)));
    assert_eq!(shown, ["1h 30m", "1m 1s", "0s", "0s", "47h"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_shown_duration_reads_back(seconds in 0..=365 * 86_400_i64) {
        let duration = SignedDuration::from_secs(seconds);
        prop_assert!(parse_duration(&show_duration(duration)) == Ok(duration));
    }

    #[test]
    fn any_value_is_taken_or_else_changes_nothing(value in "[-0-9%:/, .hmPTé–]{0,12}|\\PC{0,20}") {
        for setting in SETTINGS.iter().filter(|setting| !["mode", "max-surge", "check-reply"].contains(&setting.name)) {
            let policy = read(&[(setting.name, &value)]);
            let unchanged = Policy { problems: policy.problems.clone(), ..Policy::default() };
            prop_assert!(policy.problems.is_empty() || policy == unchanged);
        }
    }
}
