use changeover_sim::scenario::{Balancer, Period, Placement, Process, Runs, Scenario};

use crate::{CLUSTER, Served, assumes, json, simulate};

const MIXED_CLUSTER: &str = r#"
[[group]]
name = "web"
desired = 3
min = 1
max = 9
zones = 2
cluster = "prod"
type = "c5.xlarge"
cpu = 4096
memory = 7000
suspended = ["ScheduledActions"]
tags = { "changeover:mode" = "drain", "Changeover:Batch" = " 2 ", "changeover:protected" = "skip", "changeover:standalone-tasks" = "stop" }
hook = [{ name = "backup", completes-after = "1m" }]
instance = [
  { zone = 2, tasks = { api = 4 }, outdated = true, tags = { "changeover:order" = "7" } },
  { zone = 2, tasks = { api = 1, edge = 1 }, memory = 5000, protected = true },
  { zone = 1, standby = true },
  { zone = 1, tasks = { edge = 1 }, outdated = true },
]

[[group]]
name = "batch"
desired = 1
cluster = "prod"
cpu = 1024
instance = [{ tasks = { api = 1 } }]

[[service]]
name = "api"
cluster = "prod"
count = 6
cpu = 300
memory = 700
deregistration = "45s"
stop = "100s"
min-healthy = 50
max-percent = 150
placement = "binpack"

[[service]]
name = "edge"
cluster = "prod"
count = 2
host-port = 443
distinct-instance = true
avoids-cordon = true

[[service]]
name = "logs"
cluster = "prod"
daemon = true
cpu = 64

[[task]]
family = "report"
on = "web/4"
runs = "forever"
memory = 900
awsvpc = true
"#;

fn saved(served: &Served, flags: &[&str]) -> (serde_json::Value, Scenario) {
    let verdict = served.verdict(&[&["--save", "saved.toml"], flags].concat());
    (verdict, Scenario::parse(&served.read("saved.toml")).unwrap())
}

#[test]
fn the_saved_fleet_is_laid_out_like_the_real_one() {
    let (verdict, copy) = saved(&Served::new(MIXED_CLUSTER), &["--pause", "10s"]);
    let (real, web) = (Scenario::parse(MIXED_CLUSTER).unwrap(), &copy.groups[0]);

    assert_eq!(web.instances, real.groups[0].instances);
    assert_eq!((web.min, web.desired, web.max, web.zones), (Some(1), 3, Some(9), 2));
    assert_eq!((web.instance_type.as_deref(), web.cpu, web.memory), (Some("c5.xlarge"), 4096, 7000));
    assert_eq!(web.suspended, [Process::ScheduledActions]);
    assert_eq!((&*web.tags["changeover:batch"], &*web.tags["changeover:pause"]), ("2", "10s"));
    assert_eq!(web.hooks.iter().map(|hook| &hook.name).collect::<Vec<_>>(), ["backup"]);
    assert_eq!((copy.groups[1].cpu, &copy.groups[1].instances), (1024, &real.groups[1].instances));

    let [api, edge, logs] = &copy.services[..] else { panic!("{:?}", copy.services) };
    assert_eq!((api.count, api.cpu, api.memory, api.placement), (Some(6), 300, 700, Placement::Binpack));
    assert_eq!((api.deregistration, api.stop), (Period::seconds(45), Period::seconds(100)));
    assert_eq!((api.min_healthy, api.max_percent), (50, 150));
    assert_eq!((edge.host_port, edge.distinct_instance, edge.avoids_cordon), (Some(443), true, true));
    assert_eq!((logs.daemon, logs.cpu), (true, 64));
    let [task] = &copy.tasks[..] else { panic!("{:?}", copy.tasks) };
    assert_eq!((&*task.family, &*task.on, task.memory, task.awsvpc), ("report", "web/4", 900, true));
    assert!(matches!(task.runs, Runs::For(runs) if runs.shortest() > 23 * 3_600_000));

    assert_eq!(
        (&verdict["outcome"], &verdict["terminated"]),
        (&"succeeded".into(), &2.into()),
        "{verdict:#}"
    );
    for words in ["--boot", "backup", "standalone task (report)", "other instances"] {
        assert!(assumes(&verdict, words), "{words} is not in {verdict:#}");
    }
}

#[test]
fn weights_and_the_balancer_are_copied() {
    let served = Served::new(
        r#"
        [[group]]
        name = "web"
        desired = 7
        weights = [1, 3]
        balancer = "classic"
        deregistration = "70s"
        instance = [{ weight = 3 }, { weight = 3 }, { weight = 1 }]
        "#,
    );
    let (verdict, copy) = saved(&served, &[]);
    let web = &copy.groups[0];
    assert_eq!(web.instances.iter().map(|it| it.weight.unwrap()).collect::<Vec<_>>(), [3, 3, 1]);
    assert_eq!((web.balancer, web.deregistration), (Some(Balancer::Classic), Period::seconds(70)));
    assert_eq!((&verdict["outcome"], &verdict["floor"]), (&"succeeded".into(), &7.into()));
}

#[test]
fn the_saved_scenario_plays_the_same_rollout() {
    let served = Served::new(CLUSTER);
    let verdict = served.verdict(&["--save", "saved.toml", "--boot", "1m..3m", "--seed", "5"]);
    let result = json(&simulate(&served.read("saved.toml"), &["--json"]).0);
    assert_eq!(result["rollouts"][0]["seconds"], verdict["seconds"]);
    assert_eq!(result["services"]["api"]["moves"], verdict["tasks_moved"]);
}

#[test]
fn no_foreign_tag_and_no_token_of_a_check_is_kept() {
    let served = Served::new(
        r#"
        [[group]]
        name = "web"
        desired = 2
        port = 8080
        reply = "hunter2"
        stack = "hunter2-stack"
        instance = [{ tags = { password = "hunter2" } }]
        [group.tags]
        database-password = "hunter2"
        "changeover:check-http" = "8080/health?token=hunter2"
        "changeover:check-reply" = "hunter2"
        "#,
    );
    let verdict = served.verdict(&["--save", "saved.toml", "--report", "report.html"]);
    assert_eq!(verdict["outcome"], "succeeded");
    for text in [served.read("saved.toml"), served.read("report.html"), verdict.to_string()] {
        assert!(!text.contains("hunter2") && !text.contains("password"), "{text}");
    }
}

#[test]
fn the_boot_time_comes_from_the_last_rollout() {
    let fleet = CLUSTER.replace("desired = 4", "desired = 4\nboot = \"5m\"");
    let fleet =
        fleet.replace("\"roll\"", "\"roll\", \"changeover:batch\" = \"4\", \"changeover:warmup\" = \"2m\"");
    let served =
        Served::new(&format!("{fleet}[[event]]\nat = \"1m\"\ndo = \"update-launch\"\ngroup = \"web\""));
    served.wait_until(|result| result["rollouts"][0]["outcome"] == "succeeded");
    let (verdict, copy) = saved(&served, &[]);
    assert!(assumes(&verdict, "of the last rollout"), "{verdict:#}");
    assert!((270_000..=330_000).contains(&copy.groups[0].boot.longest()), "{}", copy.groups[0].boot);
    assert_eq!(copy.services[0].pending, Some(Period::seconds(5)));
    assert!(!assumes(&verdict, "ECS shows no time"));
}
