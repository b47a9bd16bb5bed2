//! Several groups at once: their waves, freezes and ages.

use serde_json::json;

use crate::cloud::{Cloud, each};

const WAVES: &str = r#"
event = [{ at = "5s", do = "update-launch", group = "web" }]

[[group]]
name = "web"
desired = 2
balancer = "target-group"
tags = { "changeover:mode" = "roll", "changeover:after" = "x-staging", "changeover:soak" = "1h", "changeover:alert-after" = "1m" }

[[group]]
name = "x-staging"
desired = 1
balancer = "target-group"
tags = { "changeover:mode" = "roll" }

[[group]]
name = "other"
desired = 1
"#;

#[test]
fn a_group_that_waits_for_another_says_so_and_roll_lets_it_go() {
    let cloud = Cloud::serve(WAVES, 30);
    let waiting = cloud.until_phase("web", "blocked")["rollout"]["id"].clone();
    let all = &cloud.json("status")["groups"];
    assert_eq!(each(all, "group"), ["x-staging", "web", "other"]);
    assert_eq!(
        (&all[1]["wave"], &all[1]["after"], &all[2]["wave"]),
        (&json!(2), &json!(["x-staging"]), &json!(null))
    );
    cloud
        .run("status")
        .gives(0, &["WAVE", "x-staging + 1h", "waiting for group x-staging, which goes first"]);
    cloud.run("why web").gives(0, &["changeover status x-staging", "changeover roll web"]);
    let ended = cloud.run("wait --all --json").gives(4, &[]).json();
    assert_eq!(
        (each(&ended["groups"], "group"), each(&ended["groups"], "state")),
        (vec!["web", "x-staging"], vec!["blocked", "done"])
    );
    cloud.run("rehearse web").gives(0, &[]);
    cloud.run("roll web --yes").gives(0, &["does not wait for x-staging", "replaced 2 instances"]);
    assert_eq!(each(&cloud.json("history web")["rollouts"], "id"), [waiting]);
    cloud.run("wait web x-staging").gives(0, &["web: every instance runs", "x-staging: every instance runs"]);
    cloud.run("wait web --all").gives(2, &["cannot be used with"]);
}

const AGED: &str = r#"
event = [{ at = "1s", do = "run", command = "pause --all" }, { at = "2s", do = "impair-runtime", instance = "hosts/2" }]

[[group]]
name = "web"
desired = 2
balancer = "target-group"
tags = { "changeover:mode" = "roll" }

[[group]]
name = "hosts"
desired = 3
cluster = "prod"
tags = { "changeover:mode" = "roll", "changeover:repair-after" = "5m" }
"#;

#[test]
fn plan_and_history_give_the_reason_for_each_replacement_and_a_freeze_shows() {
    let cloud = Cloud::serve(AGED, 60);
    cloud.until_phase("web", "paused");
    cloud.run("status").gives(0, &["paused by operator until it is resumed"]);
    cloud.run("doctor web").gives(0, &["changeover resume web"]);
    cloud.run("plan web --max-age 2d").gives(0, &["nothing to replace"]);
    cloud.run("plan web --max-age 20h").gives(2, &["2 of 2 instances", "max-age", "The group is paused"]);
    let plan = cloud.until("plan hosts", |plan| plan["changes"] == true);
    assert_eq!(each(&plan["order"], "reason"), ["impaired"]);
    cloud.run("resume --all").gives(0, &["Every group: resuming"]);
    cloud.run("roll web --max-age 20h --yes").gives(0, &["replaced 2 instances"]);
    cloud.run("history web").gives(0, &["(max-age)"]);
    let history = cloud.until("history hosts", |history| history["rollouts"][0]["outcome"] == "succeeded");
    let repaired = json!({ "count": 1, "instances": [plan["order"][0]["instance"]] });
    assert_eq!(
        (&history["rollouts"][0]["replacements"]["impaired"], &history["rollouts"][0]["by"]),
        (&repaired, &json!("changeover:repair-after"))
    );
}
