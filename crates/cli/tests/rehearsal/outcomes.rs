use crate::{CLUSTER, Served, assumes, complaint, json};

#[test]
fn the_text_gives_the_time_the_cost_and_each_service() {
    let output = Served::new(CLUSTER).rehearse(&["--boot", "90 seconds"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(0), "{text}");
    for words in
        ["would succeed in", "4 launched, 4 terminated, 6 at the peak", "0 killed", "Cost", "\napi  "]
    {
        assert!(text.contains(words), "{words} is not in\n{text}");
    }
}

#[test]
fn flags_win_over_the_tags() {
    let served = Served::new(CLUSTER);
    let (usual, wide) = (served.verdict(&[]), served.verdict(&["--batch", "100%"]));
    assert_eq!((&usual["peak_instances"], &wide["peak_instances"]), (&6.into(), &8.into()));
    assert!(wide["seconds"].as_u64() < usual["seconds"].as_u64());
}

#[test]
fn a_full_cluster_shows_the_capacity_that_is_borrowed() {
    let hosts = "desired = 2\ninstance = [{ tasks = { index = 1, cron = 1 } }, { tasks = { api = 2 } }]";
    let service = |name, memory| {
        format!("[[service]]\nname = '{name}'\ncluster = 'prod'\ncount = 1\nmemory = {memory}\n")
    };
    let api = CLUSTER.replace("desired = 4", hosts).replace("count = 8", "count = 2\nmemory = 2048");
    let served = Served::new(&(api + &service("index", 3072) + &service("cron", 1024)));
    let text = String::from_utf8(served.rehearse(&["--strategy", "blue-green"]).stdout).unwrap();
    assert!(text.contains("3 above the desired capacity at the most, and none at the end"), "{text}");
    let verdict = served.verdict(&["--batch", "1"]);
    assert_eq!((&verdict["peak_extra"], &verdict["kept_extra"]), (&1.into(), &0.into()), "{verdict:#}");
}

#[test]
fn only_outdated_instances_are_replaced_unless_all_are_asked_for() {
    let served = Served::new(&CLUSTER.replace("desired = 4", "desired = 4\noutdated = 1"));
    let verdict = served.verdict(&[]);
    assert_eq!((&verdict["terminated"], &verdict["alerts"]), (&1.into(), &serde_json::json!([])));
    assert_eq!(served.verdict(&["--all"])["terminated"], 4);
}

#[test]
fn instances_past_max_age_are_replaced_with_the_outdated_ones() {
    let served = Served::new(&CLUSTER.replace("desired = 4", "desired = 4\noutdated = 1"));
    assert_eq!(served.verdict(&["--max-age", "1h"])["terminated"], 4);
    assert_eq!(served.verdict(&["--max-age", "300d"])["terminated"], 1);
}

#[test]
fn a_bad_image_fails_or_rolls_back_with_the_service_whole() {
    let served = Served::new(CLUSTER);
    for (on_failure, outcome) in [("halt", "failed"), ("rollback", "rolled-back"), ("pause", "waiting")] {
        let output = served.rehearse(&["--json", "--flaw", "crashes:api", "--on-failure", on_failure]);
        let verdict = json(&output);
        assert_eq!(
            (output.status.code(), verdict["outcome"].as_str()),
            (Some(2), Some(outcome)),
            "{verdict:#}"
        );
        assert_eq!(verdict["services"]["api"]["lowest_healthy"], 8);
    }
}

#[test]
fn a_rollout_that_needs_a_person_is_reported_as_waiting() {
    let verdict = Served::new(&CLUSTER.replace("desired = 4", "desired = 4\nprotected = 1")).verdict(&[]);
    assert_eq!((&verdict["outcome"], &verdict["terminated"]), (&"waiting".into(), &3.into()));
    let reason = verdict["reason"].as_str().unwrap();
    assert!(reason.contains("protected"), "{reason}");
}

#[test]
fn approvals_and_windows_are_passed_and_owned_up_to() {
    let flags = ["--approval", "yes", "--bake", "85m", "--window", "Sat 03:00-04:00 UTC"];
    let verdict = Served::new(CLUSTER).verdict(&flags);
    assert_eq!(verdict["outcome"], "succeeded", "{verdict:#}");
    assert!((170 * 60..190 * 60).contains(&verdict["seconds"].as_u64().unwrap()), "{verdict:#}");
    assert!(assumes(&verdict, "approved at once") && assumes(&verdict, "opens at 2026-01-10 03:00"));
}

#[test]
fn a_firing_alarm_stops_the_rehearsal_as_it_would_the_rollout() {
    let served = Served::new(&format!("{CLUSTER}[[alarm]]\nname = \"errors\"\nstate = \"ALARM\""));
    let verdict = served.verdict(&["--alarms", "errors"]);
    assert_eq!(verdict["terminated"], 0);
    assert!(verdict["outcome"] != "succeeded" && verdict["reason"].as_str().unwrap().contains("errors"));
}

#[test]
fn a_standalone_task_is_waited_for_unless_it_is_ignored() {
    let served =
        Served::new(&format!("{CLUSTER}[[task]]\nfamily = \"report\"\non = \"web/1\"\nruns = \"forever\""));
    let verdict = served.verdict(&[]);
    assert!(
        verdict["outcome"] == "waiting" && verdict["reason"].as_str().unwrap().contains("report"),
        "{verdict:#}"
    );
    assert_eq!(served.verdict(&["--ignore-tasks", "family:rep*"])["outcome"], "succeeded");
    let text = String::from_utf8(served.rehearse(&["--standalone-tasks", "stop"]).stdout).unwrap();
    assert!(text.contains("1 of report, because"), "{text}");
}

#[test]
fn a_rehearsal_needs_neither_a_stack_nor_a_tag() {
    let served = Served::new(&CLUSTER.replace("changeover:mode", "team"));
    let verdict = served.verdict(&["--stack", "absent"]);
    assert_eq!((&verdict["outcome"], &verdict["terminated"]), (&"succeeded".into(), &4.into()));
}

#[test]
fn a_flaw_that_shows_later_is_rehearsed_too() {
    let verdict =
        json(&Served::new(CLUSTER).rehearse(&["--json", "--flaw", "crashes:api", "--after", "90s"]));
    assert_eq!(verdict["outcome"], "rolled-back", "{verdict:#}");
    assert!(verdict["services"]["api"]["lowest_healthy"].as_u64() < Some(8), "{verdict:#}");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let served = Served::new(&format!("{CLUSTER}[[group]]\nname = \"empty\"\ndesired = 0"));
    for (flags, words) in [
        (&["--flaw", "crashes:apl"][..], "Did you mean api?"),
        (&["--flaw", "unhealthy"], "has neither"),
        (&["--flaw", "no-agent", "--after", "5m"], "--after needs --flaw crashes:SERVICE"),
        (&["--batch", "lots"], "--batch"),
        (&["--save", "absent/saved.toml"], "cannot write absent/saved.toml"),
    ] {
        let complaint = complaint(&served.rehearse(flags));
        assert!(complaint.contains(words), "{complaint}");
    }
    assert!(complaint(&served.run(&["rehearse", "wbe"])).contains("wbe"));
    assert!(complaint(&served.run(&["rehearse", "empty"])).contains("has no instances"));
}

#[test]
fn a_cluster_that_cannot_be_read_is_an_error_and_not_an_empty_cluster() {
    let denial = "[[event]]\nat = \"0s\"\ndo = \"fail-calls\"\noperation = \"DescribeTasks\"\ncode = \"AccessDeniedException\"\nfor = \"70h\"";
    let served = Served::new(&format!("{CLUSTER}{denial}"));
    served.wait_until(|result| result["seconds"].as_f64() > Some(1.0));
    assert!(complaint(&served.rehearse(&[])).contains("DescribeTasks"));
}

#[test]
fn a_rollout_that_does_harm_is_no_success() {
    let served = Served::new("group = [{ name = 'web', desired = 1, port = 80 }]");
    for (flags, status, outcome, words) in [
        (&["--warmup", "10s"][..], 2, "harmful", "would fall to 0, below the floor of 1"),
        (&["--warmup", "3m", "--flaw", "unhealthy"], 2, "harmful", "left on the flawed image"),
        (&["--warmup", "3m"], 0, "succeeded", "replaced 1"),
    ] {
        let output = served.rehearse(&[&["--json"], flags].concat());
        let verdict = json(&output);
        assert_eq!((output.status.code(), verdict["outcome"].as_str()), (Some(status), Some(outcome)));
        assert!(verdict["reason"].as_str().unwrap().contains(words), "{verdict:#}");
    }
}

#[test]
fn a_group_that_is_scaling_in_is_said_to_be() {
    // The real one cannot scale in, so that it is still found in this state.
    let group = "[[group]]\nname = 'web'\ndesired = 0\nmax = 1\nbalancer = 'classic'\ninstance = [{ protected = true }]";
    let verdict = Served::new(group).verdict(&[]);
    assert!(assumes(&verdict, "scaling in from 1 to 0") && verdict["outcome"] != "failed", "{verdict:#}");

    let output =
        Served::new(&format!("{}\nsuspended = ['Terminate']", group.replace("protected = true", "")))
            .rehearse(&["--json"]);
    assert!(json(&output)["reason"].as_str().unwrap().contains("Terminate"), "{output:?}");
}
