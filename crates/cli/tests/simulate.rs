//! `demo` and `simulate`, as processes.

use std::process::Output;

use assert_cmd::cargo::cargo_bin_cmd;

const FAULTY: &str = r#"
group = [{ name = "web", desired = 3, cluster = "prod", boot = "60s..150s", tags = { "changeover:mode" = "roll" } }]
service = [{ name = "api", cluster = "prod", count = 6 }]
event = [{ at = "1m", do = "update-launch", group = "web" }]
faults = { throttle = 0.1, lost-reply = 0.05, crash = 0.03, stale-read = 0.2, lose-event = 0.2, delay-event = 0.2 }
"#;

fn simulate(text: &str, flags: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("web.toml"), text).unwrap();
    cargo_bin_cmd!("changeover")
        .current_dir(&folder)
        .args(["simulate", "web.toml"])
        .args(flags)
        .output()
        .unwrap()
}

#[test]
fn without_a_terminal_the_demo_prints_a_line_per_event_and_a_summary() {
    let output = cargo_bin_cmd!("changeover").arg("demo").assert().success();
    let text = String::from_utf8(output.get_output().stdout.clone()).unwrap();
    assert!(!text.contains('\x1b'));
    assert_eq!(text.matches("powers off").count(), 12, "{text}");
    for words in [
        "of 12 replaced; ",
        "of simulated time",
        "Lowest capacity  web: 12 serving",
        "Tasks killed     0",
        "Cost ",
    ] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
}

#[test]
fn a_seed_gives_the_same_run_byte_for_byte_and_another_does_not() {
    let run = |seed: &str| simulate(FAULTY, &["--logs", "--seed", seed]).stdout;
    let first = run("7");
    assert!(first == run("7"));
    assert!(first != run("8"));
}

#[test]
fn a_missed_expectation_exits_with_one_and_json_stays_clean() {
    let text = "group = [{ name = \"web\", desired = 1 }]\n[expect]\n\"groups.web.instances\" = 2\n";
    let output = simulate(text, &["--json"]);
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["groups"]["web"]["instances"],
        1
    );
}

#[test]
fn a_bad_file_exits_with_two_and_gets_its_line_and_cause() {
    let output = simulate("[[group]]\nname = \"web\"\ndesierd = 3\n", &[]);
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(error.contains("line 3") && error.contains("desierd"), "{error}");
}

#[test]
fn the_demo_of_a_flaw_is_rolled_back_with_the_service_whole() {
    let output = cargo_bin_cmd!("changeover").args(["demo", "--flaw"]).assert().success();
    let text = String::from_utf8(output.get_output().stdout.clone()).unwrap();
    for words in ["web: rolled-back", "service api keeps dying", "api: 24 healthy", "Tasks killed     0"] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
}

#[test]
fn a_parameter_that_the_template_lacks_is_a_bad_file() {
    let output = simulate(&format!("{FAULTY}stack = {{ AllowTemplateRolback = false }}"), &[]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("`AllowTemplateRollback`"), "{output:?}");
}

#[test]
fn an_empty_file_is_no_passing_scenario() {
    let output = simulate("", &[]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("no [[group]]"));
}
