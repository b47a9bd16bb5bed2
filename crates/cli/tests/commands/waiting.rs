//! wait. It distrusts its first seconds, so all of its cases run at once.

use std::thread;

use serde_json::json;

use crate::cloud::Cloud;

#[test]
fn each_way_of_ending_has_its_own_exit_status() {
    let cases = [
        ("done", "", 0, "done"),
        ("failing", r#""changeover:ready-timeout" = "2m","#, 3, "failed"),
        ("alarmed", r#""changeover:alarms" = "absent","#, 4, "blocked"),
        (
            "careful",
            r#""changeover:checkpoints" = "1", "changeover:approval" = "yes","#,
            5,
            "awaiting-approval",
        ),
        ("restless", r#""changeover:bake" = "20h","#, 6, "superseded"),
        ("slow", r#""changeover:bake" = "20h","#, 7, "under-way"),
    ];
    let change = |group: &str, seconds: u32| {
        let flaw = if group == "failing" { "flaw = 'unhealthy'" } else { "" };
        format!("[[event]]\nat = '{seconds}s'\ndo = 'update-launch'\ngroup = '{group}'\n{flaw}\n")
    };
    let mut scenario = String::new();
    for (group, tags, ..) in cases {
        scenario += &format!(
            "[[group]]\nname = '{group}'\ndesired = 2\nbalancer = 'target-group'\n\
             tags = {{ {tags} 'changeover:mode' = 'roll' }}\n{}",
            change(group, 5)
        );
    }
    scenario.extend((1..100).map(|minute| change("restless", minute * 60)));
    let cloud = Cloud::serve(&scenario, 30);
    thread::scope(|scope| {
        for (group, _, status, state) in cases {
            let (cloud, timeout) = (&cloud, if group == "slow" { "15s" } else { "3m" });
            scope.spawn(move || {
                let ran = cloud.run(&format!("wait {group} --timeout {timeout} --json"));
                assert_eq!(ran.gives(status, &[group]).json()["state"], state);
            });
        }
        cloud.run("wait carefull").gives(1, &["Did you mean careful?"]);
        cloud.run("wait done --timeout 5").gives(2, &["needs a unit"]);
    });
    let result = cloud.result();
    assert_eq!(result["groups"]["done"]["outdated"], 0);
    assert_eq!(result["outside_writes"], json!([]));
}
