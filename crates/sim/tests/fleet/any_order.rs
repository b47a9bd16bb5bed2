use serde_json::json;

use super::*;

const GROUPS: [&str; 4] = [
    "balancer = 'target-group'\nhealth-check = 'ELB'",
    "capacity-provider = true\nlaunch = 'configuration'",
    "warm-pool = { size = 2, reuse = true }\nlaunch = 'ssm-alias'",
    "weights = [1, 2]\n[[group.hook]]\nname = 'setup'\non = 'launch'\ncompletes-after = '10s..2m'",
];
const TASKS: &str = "deregistration = '0s..1m'\n[[service]]\nname = 'logs'\ncluster = 'prod'\ndaemon = true\n\
                     [[task]]\nfamily = 'job'\non = 'web/1'\nruns = '1m..20m'";

/// Does one thing to one instance. AWS would refuse many of these, which is fine.
fn meddle(run: &mut Run, rng: &mut fastrand::Rng) {
    let instances = run.fleet.snapshot().instances;
    let Some(instance) = rng.choice(&instances) else { return };
    let (name, id) = (&instance.name, &instance.id);
    let events = [
        json!({ "update-launch": { "group": "web", "flaw": rng.choice([None, Some("no-agent"), Some("crashes:api")]) } }),
        json!({ "resize": { "group": "web", "desired": rng.u32(1..9) } }),
        json!({ "terminate": { "instance": name, "decrement": rng.bool() } }),
        json!({ "disconnect-agent": { "instance": name, "for": "10s..10m" } }),
        json!({ "spot-interruption": { "instance": name } }),
        json!({ "power-off": { "instance": name } }),
        json!({ "mark-unhealthy": { "instance": name } }),
    ];
    match rng.usize(..12) {
        index @ ..7 => drop(run.fleet.apply(&serde_json::from_value(events[index].clone()).unwrap())),
        7 => drop(run.release(name)),
        8 => drop(run.call(Service::Ec2, "StopInstances", json!({ "InstanceId": [id] }))),
        9 => drop(run.scaling(
            "EnterStandby",
            json!({ "InstanceIds": [id], "ShouldDecrementDesiredCapacity": false }),
        )),
        _ => {
            let hosts =
                run.ecs("ListContainerInstances", json!({ "filter": format!("ec2InstanceId == {id}") }));
            if hosts["containerInstanceArns"] != json!([]) {
                run.set_status(name, if rng.bool() { "DRAINING" } else { "ACTIVE" });
            }
        }
    }
}

#[test]
fn the_running_counts_match_the_listings_after_any_order_of_events() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut run = cluster(5, &format!("min = 0\nmax = 9\n{}", GROUPS[seed as usize % 4]), 8, TASKS);
        run.put_hook();
        for _ in 0..40 {
            meddle(&mut run, &mut rng);
            run.wait(rng.u64(1..120));

            let arns = run.ecs("ListTasks", json!({ "serviceName": "api" }))["taskArns"].take();
            let tasks = if arns == json!([]) {
                arns
            } else {
                run.ecs("DescribeTasks", json!({ "tasks": arns }))["tasks"].take()
            };
            let healthy = items(&tasks).iter().filter(|task| task["healthStatus"] == "HEALTHY").count();
            assert_eq!(run.fleet.result()["services"]["api"]["healthy"], healthy, "seed {seed}");
        }
        run.act("update-launch", json!({ "group": "web" }));
        run.act("delete-group", json!({ "group": "web" }));
        run.wait(50 * 3600);
        assert_eq!(run.group(), Value::Null, "seed {seed}");
        assert!(run.fleet.is_quiet(), "seed {seed}");
        run.expect("'groups.web.instances' = 0; 'groups.web.warm' = 0; 'services.logs.healthy' = 0");
    }
}
