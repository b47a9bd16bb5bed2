//! What the commands say around a bad image.

use crate::cloud::Cloud;

const HALTS: &str = r#"
    stack = { AllowTemplateRollback = false }
    group = [{ name = "web", desired = 2, cluster = "prod", boot = "30s", tags = { "changeover:mode" = "roll" } }]
    service = [{ name = "api", cluster = "prod", count = 4 }]
"#;

#[test]
fn plan_and_doctor_say_beforehand_that_there_is_no_way_back() {
    let cloud = Cloud::serve(&HALTS.replace("desired = 2", "desired = 2, outdated = 2"), 1);
    let words = ["could not be rolled back", "AllowTemplateRollback=false"];
    cloud.run("doctor web").gives(0, &words);
    cloud.run("plan web").gives(2, &words);
}

#[test]
fn a_group_that_launches_a_failed_source_is_a_problem() {
    let flaw = r#"event = [{ at = "10s", do = "update-launch", group = "web", flaw = "crashes:api" }]"#;
    let cloud = Cloud::serve(&format!("{HALTS}{flaw}"), 60);
    cloud.until_phase("web", "failed");
    cloud.run("status web").gives(0, &["the group still launches"]);
    cloud.run("doctor web").gives(2, &["keeps dying", "1 problem"]);
    cloud.run("rollback web").gives(1, &["cannot be rolled back"]);
}

const STUCK: &str = r#"
    group = [{ name = "web", desired = 1, cluster = "prod", tags = { "changeover:mode" = "drain" } }]
    service = [{ name = "api", cluster = "prod", count = 2 }]
"#;

fn stuck_drain() -> (Cloud, String) {
    let cloud = Cloud::serve(STUCK, 20);
    let id = cloud.json("status web")["instances"][0]["id"].as_str().unwrap().to_owned();
    assert!(!cloud.run(&format!("release {id}")).gives(1, &["is not draining"]).out.contains("This stops"));
    cloud.run(&format!("drain {id}")).gives(0, &[]);
    (cloud, id)
}

#[test]
fn release_shows_what_it_stops_and_needs_no_terminal() {
    let (cloud, id) = stuck_drain();
    cloud
        .run(&format!("release {id}"))
        .gives(0, &["of service api", "api would be left with 0 of 2 healthy tasks"]);
    assert_eq!(cloud.result()["tasks"]["stopped"], 2);
    cloud.run("history web").gives(0, &[&format!("{id} was released by operator")]);
}

/// util-linux's `script` supplies the terminal.
#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_release_asks_first() {
    use std::io::Write;
    use std::process::Stdio;

    let (cloud, id) = stuck_drain();
    for (answer, stopped) in [("\n", 0), ("Yes\n", 2)] {
        let mut script = cloud.program("/usr/bin/script");
        script.args(["-qec", &format!("{} release {id}", crate::cloud::CHANGEOVER), "/dev/null"]);
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(answer.as_bytes()).unwrap();
        let shown = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(shown.contains(&format!("Release {id}? [y/N]")), "{shown}");
        assert_eq!(cloud.result()["tasks"]["stopped"], stopped, "{shown}");
    }
}
