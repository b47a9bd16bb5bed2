//! Times the dearest decision of a rollout of 1,000 instances and 10,000 tasks: choosing a whole
//! batch of 100, and finding room for each of its tasks. Prints the result as JSON.

use std::collections::BTreeMap;
use std::time::Instant;

use changeover_core::cluster::{Cluster, Host, HostStatus, Needs, Port, Room, Service, Stage, Task};
use changeover_core::fleet::{Fleet, InstanceId, Member, Phase, Sizes};
use changeover_core::launch::{Origin, Source, Target};
use changeover_core::policy::Policy;
use changeover_core::rollout::{Action, Census, Facts, Request, Rollout, Step, decide, track};
use changeover_core::time::seconds;
use jiff::Timestamp;

const OLD: u32 = 1_000;
const BATCH: u32 = 100;
const SERVICES: u32 = 10;
const RUNS: usize = 101;

fn source(is_old: bool) -> Source {
    Source::Configuration(if is_old { "web-1" } else { "web-2" }.into())
}

fn member(number: u32) -> Member {
    Member {
        id: InstanceId(format!("i-{number:017x}")),
        zone: format!("zone-{}", number % 3),
        weight: 1,
        phase: Phase::InService,
        healthy: true,
        protected: false,
        origin: Origin { source: Some(source(number < OLD)), instance_type: "m5.large".into() },
        gate: None,
    }
}

/// Each old instance runs one task of every service.
fn cluster(members: &[Member]) -> Cluster {
    let needs = Needs { cpu: 256, memory: 512, ..Needs::default() };
    let service = Service { desired: OLD, running: OLD, max_percent: 200, needs, ..Service::default() };
    let services: BTreeMap<_, _> =
        (0..SERVICES).map(|it| (format!("service-{it}"), service.clone())).collect();
    let mut cluster =
        Cluster { service_names: services.keys().cloned().collect(), services, ..Cluster::default() };
    for Member { id, origin, .. } in members {
        let arn = format!("arn:aws:ecs:us-east-1:123456789012:container-instance/prod/{id}");
        let here = cluster.service_names.iter().filter(|_| origin.source == Some(source(true)));
        let task = |name: &String| Task {
            arn: format!("{arn}/{name}"),
            host: arn.clone(),
            family: name.clone(),
            group: format!("service:{name}"),
            stage: Stage::Running,
            asked_to_stop: false,
        };
        let tasks: Vec<Task> = here.map(task).collect();
        let free = 16 - tasks.len() as u32;
        let ports_taken = [22, 2375, 2376, 51678, 51679].map(Port::Tcp).into();
        let host = Host {
            arn,
            instance: id.clone(),
            instance_type: None,
            status: HostStatus::Active,
            connected: true,
            counted_tasks: tasks.len() as u32,
            room: Room { cpu: free * 256, memory: free * 512, ports_taken, ..Room::default() },
            trunked: false,
            cordoned: false,
        };
        cluster.hosts.insert(id.clone(), host);
        cluster.tasks.insert(id.clone(), tasks);
    }
    cluster
}

fn fleet(size: u32) -> Fleet {
    let members: Vec<Member> = (0..size).map(member).collect();
    Fleet {
        cluster: Some(cluster(&members)),
        suspended: ["AZRebalance".into()].into(),
        ..Fleet::new(Sizes { min: size, desired: size, max: size }, Target::of(source(false)), members)
    }
}

fn turn(rollout: &mut Rollout, fleet: &Fleet, policy: &Policy, now: Timestamp) -> Step {
    let facts = |id| (id, Facts { launched: Some(Timestamp::UNIX_EPOCH), ..Facts::default() });
    rollout.enrol(fleet, &rollout.strangers(fleet, policy).into_iter().map(facts).collect(), policy, now);
    assert!(track(rollout, fleet, policy, now));
    let step = decide(rollout, fleet, policy, now);
    rollout.status = Census::take(fleet, rollout, policy, now).sentence(&step);
    rollout.commit(&step, fleet, now);
    step
}

fn main() {
    let (policy, now) = (Policy::read([("changeover:mode", "roll")]), Timestamp::UNIX_EPOCH + seconds(3600));
    let mut surged = Rollout::new("1".into(), "web", "web-1".into(), Request::default(), now);
    turn(&mut surged, &fleet(OLD), &policy, now);
    let surge = surged.doing.as_mut().expect("the first step is the surge");
    (surge.claimed, surge.ended, surge.done) = (Some(now), Some(now), surge.actions.len());
    let fleet = fleet(OLD + BATCH);
    surged.progress.proved = fleet.cluster.iter().flat_map(|it| it.service_names.clone()).collect();

    let time = |_| {
        let (mut rollout, began) = (surged.clone(), Instant::now());
        let step = turn(&mut rollout, &fleet, &policy, now + seconds(120));
        let taken = began.elapsed();
        let is_batch =
            |action: &Action| matches!(action, Action::Drain(ids, _) if ids.len() == BATCH as usize);
        assert!(matches!(&step, Step::Act { actions, .. } if actions.iter().any(is_batch)), "{step:?}");
        taken.as_secs_f64() * 1e3
    };
    let mut times: Vec<f64> = (0..RUNS).map(time).collect();
    times.sort_by(f64::total_cmp);
    println!(
        "{}",
        serde_json::json!({ "milliseconds": times[RUNS / 2], "worst_milliseconds": times[RUNS - 1] })
    );
}
