use changeover_sim::expect::judge;
use serde_json::json;

use super::*;

const GROUP: &str = "[[group]]\nname = 'web'\ndesired = 2\ncluster = 'prod'\n";
const EVENT: &str = "[[event]]\nat = '1m'\n";
const SERVICE: &str = "[[service]]\nname = 'api'\n";

#[test]
fn a_bad_file_gets_its_line_and_the_cause() {
    let cases = [
        ("colour = 'red'".to_owned(), 5, "colour"),
        ("boot = 'soon'".to_owned(), 5, "`soon` is not a duration"),
        ("boot = '2m..1m'".to_owned(), 5, "ends before it starts"),
        ("min = 3".to_owned(), 5, "min 3 is above desired 2"),
        ("zones = 0".to_owned(), 5, "zones is from 1 to 6"),
        ("max = ".to_owned(), 5, "string"),
        (GROUP.to_owned(), 6, "`web` is used twice"),
        (format!("{EVENT}do = 'explode'"), 7, "unknown variant `explode`"),
        (format!("{EVENT}do = 'resize'\ngroup = 'web'\ndesird = 1"), 9, "desird"),
        (format!("{EVENT}do = 'resize'\ngroup = 'web'\ndesired = 'one'"), 9, "invalid type"),
        (format!("{EVENT}do = 'terminate'"), 5, "missing field `instance`"),
        (format!("{EVENT}do = 'update-launch'\ngroup = 'wbe'"), 8, "no group `wbe`; the nearest is `web`"),
        (format!("{EVENT}do = 'update-launch'\ngroup = 'web'\nflaw = 'crashes:api'"), 9, "no service `api`"),
        (format!("{EVENT}do = 'terminate'\ninstance = 'web/3'"), 8, "web starts with 2"),
        (format!("{SERVICE}cluster = 'test'\ncount = 1"), 7, "no cluster `test`"),
        (format!("{SERVICE}cluster = 'prod'"), 5, "needs a count"),
        (format!("{SERVICE}cluster = 'prod'\ncount = 17"), 8, "only 16 of the 17 tasks"),
        (format!("{SERVICE}cluster = 'prod'\ncount = 4000000000"), 8, "limit of 100,000 tasks"),
        ("[[group]]\nname = 'big'\ndesired = 4000000000".to_owned(), 7, "limit of 10,000 instances"),
        ("[faults]\nthrottle = 20".to_owned(), 6, "probability"),
        ("[expect]\n'a' = 1\n'tasks.killed' = '<= few'".to_owned(), 7, "not a comparison"),
        ("[expect]\ntasks.killed = 0".to_owned(), 6, "in quotes"),
    ];
    for (rest, line, cause) in cases {
        let error = Scenario::parse(&format!("{GROUP}{rest}")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line {line}: ")) && error.contains(cause), "{rest}\n{error}");
    }
}

#[test]
fn a_file_over_a_megabyte_is_refused_unread() {
    assert!(Scenario::parse(&"x".repeat(1_000_001)).unwrap_err().to_string().contains("limit of 1 MB"));
}

#[test]
fn a_file_reads_the_same_however_it_was_typed_or_saved() {
    let clean = Scenario::parse(&format!("{GROUP}boot = '60s..300s'\n")).unwrap();
    for boot in ["1 min .. 5 min", "PT1M..PT5M", " 60S..5M "] {
        let saved = format!("\u{feff}{GROUP}boot = '{boot}'\n").replace('\n', "\r\n");
        assert_eq!(Scenario::parse(&saved).unwrap(), clean);
    }
}

#[test]
fn a_scenario_with_a_layout_is_followed_and_can_be_saved() {
    let text = format!(
        "{GROUP}boot = '1m..2m'\n[[group.instance]]\nzone = 3\noutdated = true\ntasks = {{ api = 3 }}\n\
         {SERVICE}cluster = 'prod'\ncount = 3\n[[task]]\nfamily = 'job'\non = 'web/2'\nruns = 'forever'\n\
         {EVENT}do = 'tag'\ngroup = 'web'\ntags = {{ a = 'b' }}\n[expect]\n'tasks.killed' = 0"
    );
    let scenario = Scenario::parse(&text).unwrap();
    assert_eq!(Scenario::parse(&toml::to_string(&scenario).unwrap()).unwrap(), scenario);
    let mut run = Run::new(&text);
    assert_eq!(run.tasks("web/1", "RUNNING").len(), 3);
    run.wait(60);
    assert_eq!(run.group()["Tags"][0]["Value"], "b");
    run.expect("'groups.web.zones' = [0, 1, 1]; 'groups.web.outdated' = 1");
}

#[test]
fn the_manuals_example_is_a_valid_scenario() {
    let manual = include_str!("../../../../docs/scenarios.md");
    let example = manual.split("```toml").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert_eq!(Scenario::parse(example).unwrap().groups[0].name, "web");
}

#[test]
fn expectations_compare_search_count_and_miss() {
    let result =
        json!({ "alerts": ["No room for Billing"], "groups": { "a.b": { "seconds": 3.0, "none": null } } });
    let misses = |line: &str| judge(&Scenario::parse(&format!("[expect]\n{line}")).unwrap(), &result);
    for line in [
        "alerts = 'contains billing'",
        "'alerts.count' = 1",
        "'alerts.0' = 'contains ROOM'",
        "'groups.a.b.seconds' = 3",
    ] {
        assert_eq!(misses(line), [], "{line}");
    }
    assert_eq!(
        misses("'groups.a.b.seconds' = '< 3'")[0].to_string(),
        "groups.a.b.seconds is 3.0, wanted \"< 3\""
    );
    assert_eq!(misses("'groups.a.b.none' = '<= 3'").len(), 1);
    assert_eq!(misses("'alerts.1' = 0")[0].actual, None);
}
