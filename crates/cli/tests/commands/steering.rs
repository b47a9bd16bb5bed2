//! roll, and the commands that steer a rollout or a drain.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::cloud::{Cloud, each};

const WEB: &str = r#"
    service = [{ name = "api", cluster = "prod", count = 4 }]
    [[group]]
    name = "web"
    desired = 2
    outdated = 2
    cluster = "prod"
    boot = "30s"
    tags = { "changeover:mode" = "drain", "changeover:prove-for" = "10s" }
"#;

#[test]
fn roll_needs_consent_and_then_follows_to_the_end() {
    let cloud = Cloud::serve(WEB, 60);
    cloud.run("roll web").gives(1, &["2 of 2 instances to replace", "Pass --yes"]);
    cloud.run("roll web --yes --alarms absent").gives(4, &["absent does not exist", "Nothing was started"]);
    assert_eq!(cloud.result()["outside_writes"], json!([]));

    let plan = cloud.json("plan web");
    cloud.run("roll web --yes").gives(0, &["has started", "of 2 replaced", "web: replaced 2 instances."]);
    let result = cloud.result();
    assert_eq!(result["groups"]["web"]["outdated"], 0);
    assert_eq!(result["groups"]["web"]["peak_desired"], plan["peak"]["desired"]);
    assert_eq!(result["groups"]["web"]["lowest_serving"], plan["lowest_serving"]);

    cloud.run("roll web").gives(0, &["nothing to replace"]);
    let (took, again) = (result["rollouts"][0]["seconds"].as_f64().unwrap(), cloud.json("plan web --all"));
    assert_eq!(again["timed"], true);
    assert!((again["expected_seconds"].as_f64().unwrap() - took).abs() < took / 10.0, "{took} {again:#}");
}

#[test]
fn orders_steer_a_rollout_and_history_says_who_gave_them() {
    let cloud = Cloud::serve(WEB, 60);
    cloud.run("abort web").gives(1, &["no rollout in progress"]);
    cloud.run("roll web -y --checkpoints 1 --approval yes").gives(5, &["changeover approve web"]);
    cloud.run("why web").gives(0, &["waiting for approval", "no set time"]);
    cloud.run("pause web").gives(0, &["pausing"]);
    cloud.until_phase("web", "paused");
    cloud.run("resume web").gives(0, &["resuming"]);
    cloud.until_phase("web", "awaiting-approval");
    cloud.run("abort web").gives(0, &["aborting"]);
    cloud.until_phase("web", "aborted");
    cloud.run("why web").gives(0, &["operator aborted it", "changeover retry web"]);
    cloud.run("retry web").gives(0, &["replaced 1 instance"]);

    let history = cloud.json("history web");
    assert_eq!(each(&history["rollouts"], "outcome"), ["succeeded", "aborted"]);
    assert_eq!(each(&history["rollouts"][1]["orders"], "verb"), ["pause", "resume", "abort"]);
    cloud.run("history web").gives(0, &["Paused   by operator", "--approval yes"]);
    cloud.run("history web --limit 1").gives(0, &["1 more"]);
}

#[test]
fn an_approved_rollout_goes_on_and_can_be_rolled_back() {
    let cloud = Cloud::serve(WEB, 60);
    cloud.run("roll web -y --detach --checkpoints 1 --approval yes").gives(0, &["status --watch web"]);
    cloud.until_phase("web", "awaiting-approval");
    let plan = cloud.json("plan web");
    assert_eq!([&plan["desired"], &plan["peak"]["desired"]], [2, 3], "the surge that is held counts once");
    cloud.run("approve web").gives(0, &["approved"]);
    cloud.until_phase("web", "up-to-date");
    cloud.run("rollback web").gives(0, &["rolled back"]);
    let result = cloud.result();
    assert_eq!(each(&result["rollouts"], "outcome"), ["succeeded", "rolled-back"]);
    assert_eq!(result["groups"]["web"]["terminated"], 4);
    assert!(result["outside_writes"].as_array().unwrap().iter().all(|it| it == "lambda:InvokeFunction"));
    let history = cloud.json("history web");
    let versions =
        |key| each(&history["rollouts"], key).iter().map(|it| it.chars().last().unwrap()).collect::<String>();
    assert_eq!([versions("from"), versions("to")], ["21", "12"]);
}

#[test]
fn a_signal_of_failure_fails_the_roll_that_follows() {
    let cloud = Cloud::serve(WEB, 20);
    let roll = cloud.command("roll web -y --check-signal yes").stdout(Stdio::piped()).spawn().unwrap();
    let status = cloud.until("status web", |status| status["instances"][0]["current"] == true);
    let id = status["instances"][0]["id"].as_str().unwrap();
    cloud.run(&format!("signal {id} --failed")).gives(0, &["it failed"]);
    let output = roll.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("{id} signalled that it failed")));
}

#[test]
fn an_instance_is_drained_by_hand_and_put_back() {
    let cloud = Cloud::serve(WEB, 60);
    let id = cloud.json("status web")["instances"][0]["id"].as_str().unwrap().to_owned();
    cloud.run(&format!("drain {id}")).gives(0, &[&id]);
    cloud.until("status web", |status| status["instances"][0]["state"] == "drained");
    cloud.run(&format!("why {id}")).gives(0, &[&format!("changeover undrain {id}")]);
    cloud.run(&format!("undrain {id}")).gives(0, &["takes tasks again"]);
    assert_eq!(cloud.result()["groups"]["web"]["draining"], 0);
    assert_eq!(each(&cloud.json("history web")["by_hand"], "action"), ["undrain", "drain"]);
}

#[test]
fn retype_shows_its_plan_and_changes_a_set_one_instance_at_a_time() {
    let node = |name: &str| {
        format!(
            "[[node]]\nname = '{name}'\ntype = 't2.micro'\nboot = '20s'\n\
             tags = {{ 'changeover:set' = 'ring', 'changeover:warmup' = '30s' }}\n"
        )
    };
    let cloud = Cloud::serve(&[node("a"), node("b")].concat(), 60);
    cloud.run("retype ring --to t3.micro").gives(1, &["t2.micro → t3.micro", "Pass --yes"]);
    cloud.run("retype ring --to t4g.micro -y").gives(4, &["t4g.micro cannot run", "Nothing was started"]);
    cloud.run("retype rign --to t3.micro").gives(1, &["changeover:set=rign", "Did you mean set:ring?"]);
    assert_eq!(cloud.result()["outside_writes"], json!([]));

    cloud.run("retype Ring --to T3.micro -y").gives(0, &["retyped 2 instances"]);
    let nodes = &cloud.result()["nodes"];
    assert_eq!([&nodes["a"]["type"], &nodes["b"]["type"]], ["t3.micro"; 2]);
    assert_eq!(nodes["most_down"], 1);
    cloud.run("status set:ring").gives(0, &["up to date", "instance type t3.micro"]);
    cloud.run("history SET:ring").gives(0, &["retyped 2 instances"]);
    cloud.run("plan set:ring").gives(0, &["nothing to replace"]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_the_rollout_running_and_says_so() {
    let cloud = Cloud::serve(WEB, 20);
    for (line, following, farewell) in [
        ("roll web --yes --bake 1h", "replaced;", "The rollout goes on"),
        ("status web --watch", "rolling: ", "goes on"),
        ("status web --watch --json", r#""phase":"rolling""#, "goes on"),
        ("status --watch", "rolling", "goes on"),
    ] {
        let mut child = cloud.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(following)), "{line}");
        let interrupt = format!("kill -INT {}", child.id());
        assert!(cloud.program("/bin/sh").args(["-c", &interrupt]).status().unwrap().success());
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130), "{line}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(farewell), "{line}");
    }
    assert_eq!(each(&cloud.result()["rollouts"], "outcome"), ["running"]);
}

/// util-linux's `script` supplies the terminal.
#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_roll_asks_and_draws_within_80_by_24() {
    use crate::cloud::{CHANGEOVER, Ran};

    let cloud = Cloud::serve(&WEB.replace("= 2\n", "= 20\n"), 40);
    let answering = |answer: &str, no_color: bool| {
        let typed = cloud.home.path().join("typed");
        std::fs::write(&typed, answer).unwrap();
        let line = format!("/bin/stty cols 80 rows 24; exec '{CHANGEOVER}' roll web --batch 10");
        let mut script = cloud.program("/usr/bin/script");
        script
            .args(["-qec", &line, "/dev/null"])
            .env("TERM", "xterm")
            .envs(no_color.then_some(("NO_COLOR", "1")));
        Ran::of(script.stdin(std::fs::File::open(typed).unwrap()))
    };
    let declined = answering("\n", true);
    assert!(!declined.gives(1, &["Roll web? [y/N]", "nothing was started"]).out.contains('\u{1b}'));

    let rolled = answering(" Y \n", false);
    rolled.gives(0, &["\u{1b}[32m", "Progress", "… ", "replaced 20 instances"]);
    let (_, pictures) = rolled.out.split_once("\u{1b}[0J").unwrap();
    for picture in pictures.split("\u{1b}[0J") {
        let fits = picture.trim_end().lines().count() < 24
            && picture.lines().all(|it| console::measure_text_width(it) < 80);
        assert!(fits, "{picture}");
    }
}
