use std::fs;

use crate::{CLUSTER, Served, json, simulate};

const NEW_IMAGE: &str = "[[event]]\nat = \"1m\"\ndo = \"update-launch\"\ngroup = \"web\"\n";

fn page(scenario: &str) -> String {
    let (output, folder) = simulate(scenario, &["--report", "report.html"]);
    fs::read_to_string(folder.path().join("report.html")).unwrap_or_else(|_| panic!("{output:?}"))
}

fn lanes(page: &str) -> usize {
    page.matches("<g transform").count()
}

/// The value under a headline figure's label.
fn figure<'a>(page: &'a str, label: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("<dt>{label}</dt>")).unwrap_or_else(|| panic!("no {label}"));
    rest.split(['>', '<']).nth(2).unwrap()
}

#[test]
fn a_simulation_has_a_lane_for_each_instance_and_a_chart_for_each_service() {
    let page = page(&format!("{CLUSTER}{NEW_IMAGE}"));
    assert_eq!(lanes(&page), 8);
    assert_eq!((figure(&page, "Lowest capacity"), figure(&page, "Tasks killed")), ("4", "0"));
    for words in
        ["web/1: Serving, outdated", "web/8: Starting", "Draining", "the floor is 4", "fewest 8 of 8"]
    {
        assert!(page.contains(words), "no {words}");
    }
    assert!(!page.contains("http:") && !page.contains("https:") && !page.contains("<script"));
}

#[test]
fn drawing_a_run_does_not_change_it() {
    let scenario = format!("{}{NEW_IMAGE}", CLUSTER.replace("desired = 4", "desired = 4\nboot = \"1m..3m\""));
    let plain = json(&simulate(&scenario, &["--json"]).0);
    let drawn = json(&simulate(&scenario, &["--json", "--report", "report.html"]).0);
    for key in ["rollouts", "groups", "services", "drains"] {
        assert_eq!(drawn[key], plain[key]);
    }
}

#[test]
fn harm_and_missed_expectations_stand_out() {
    let loss =
        "[[event]]\nat = \"1m\"\ndo = \"power-off\"\ninstance = \"web/1\"\n[expect]\n\"tasks.killed\" = 0";
    let page = page(&format!("{CLUSTER}{loss}"));
    assert_eq!((figure(&page, "Lowest capacity"), figure(&page, "Tasks killed")), ("3", "2"));
    assert!(page.contains("<b class=\"bad\">missed</b>") && page.contains("\"bad\">fewest 6 of 8"));
}

#[test]
fn names_stay_text() {
    let scenario = format!("{CLUSTER}{NEW_IMAGE}").replace("\"web\"", "'<b>\"web\"&'");
    let page = page(&scenario.replace("\"api\"", "'\"><em>api'"));
    assert!(!page.contains("<b>\"web") && !page.contains("<em>") && !page.contains("\"web\""));
    assert!(page.contains("&#60;b&#62;&#34;web&#34;&#38;/1") && page.contains("&#60;em&#62;api"));
}

#[test]
fn a_rehearsal_names_the_real_instances_and_what_it_assumed() {
    let served = Served::new(CLUSTER);
    served.rehearse(&["--report", "report.html"]);
    let page = served.read("report.html");
    assert_eq!((page.matches("<li>i-").count(), page.matches("<li>web/").count()), (4, 4));
    assert!(page.contains("<h2>Assumed</h2>") && page.contains("--boot"));
}

#[test]
fn history_draws_each_rollout_from_the_scaling_activities() {
    let second = NEW_IMAGE.replace("1m", "25m");
    let served = Served::new(&format!("{CLUSTER}{NEW_IMAGE}{second}"));
    served.wait_until(|result| result["rollouts"][1]["outcome"] == "succeeded");
    let output = served.run(&["history", "web", "--report", "report.html"]);
    assert!(output.status.success(), "{output:?}");
    let page = served.read("report.html");
    let rollouts: Vec<&str> = page.split("<article>").skip(1).collect();
    assert_eq!(rollouts.len(), 2);
    for rollout in rollouts {
        assert_eq!((lanes(rollout), rollout.matches(": In service, new").count()), (8, 4));
        assert_eq!((figure(rollout, "Instances replaced"), figure(rollout, "Fewest in service")), ("4", "4"));
    }
    assert!(page.contains("What AWS does not keep"));
    assert_eq!(served.result()["outside_writes"], serde_json::json!([]));
}
