//! Times the dearest decision of a rollout of 1,000 full instances and 10,000 tasks: choosing a batch for 100
//! new instances, by predicting where ECS would put each of its tasks. Prints the result as JSON.

use std::collections::BTreeMap;
use std::time::Instant;

use changeover_core::planner::Observation;
use changeover_core::policy::Policy;
use changeover_core::rollout::{Action, PendingStep, Request, Rollout, Step};
use changeover_core::time::seconds;
use changeover_core::{
    Cluster, Ec2Instance, Fleet, Group, Host, HostStatus, InstanceId, Lifecycle, Member, Needs, Origin,
    Placement, Port, Room, Service, Sizes, Source, Stage, Target, Task, TaskDetails, Units,
};
use jiff::Timestamp;

const OLD: u32 = 1_000;
const BATCH: u32 = 100;
/// The CPU and memory of each of ten services. One task of each fills an instance.
const TASKS: [(u32, u32); 10] = [
    (2048, 1024),
    (1024, 4096),
    (1024, 2048),
    (1024, 512),
    (512, 4096),
    (512, 2048),
    (512, 1024),
    (512, 512),
    (768, 768),
    (256, 256),
];
const CPU: u32 = 8192;
const MEMORY: u32 = 16384;
const RUNS: usize = 101;

fn source(is_old: bool) -> Source {
    Source::Configuration(if is_old { "web-1" } else { "web-2" }.into())
}

fn member(number: u32) -> Member {
    Member {
        id: InstanceId(format!("i-{number:017x}")),
        zone: format!("zone-{}", number % 3),
        weight: Units(1),
        lifecycle: Lifecycle::InService,
        busy: false,
        healthy: true,
        protected: false,
        origin: Origin { source: Some(source(number < OLD)), instance_type: "m5.large".into() },
        gate: None,
    }
}

/// Each old instance runs one task of every service.
fn cluster(members: &[Member]) -> Cluster {
    let strategies = [Placement::Zones, Placement::Instances, Placement::BinpackMemory];
    let service = |(number, (cpu, memory)): (usize, (u32, u32))| {
        let (needs, placement) = (Needs { cpu, memory, ..Needs::default() }, vec![strategies[number % 3]]);
        let service =
            Service { desired: OLD, running: OLD, max_percent: 200, needs, placement, ..Service::default() };
        (format!("service-{number}"), service)
    };
    let services: BTreeMap<_, _> = TASKS.into_iter().enumerate().map(service).collect();
    let names = || services.keys().cloned().collect();
    let (service_names, needs_read, lives_read, stopped) = (names(), names(), names(), Some(Vec::new()));
    let mut cluster =
        Cluster { service_names, needs_read, lives_read, stopped, services, ..Cluster::default() };
    for Member { id, origin, zone, .. } in members {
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
        let (cpu, memory) = if tasks.is_empty() { (CPU, MEMORY) } else { (0, 0) };
        for task in &tasks {
            let details = TaskDetails { task: task.clone(), ..TaskDetails::default() };
            cluster.service_tasks.entry(task.family.clone()).or_default().push((id.clone(), details));
        }
        let ports_taken = [22, 2375, 2376, 51678, 51679].map(Port::Tcp).into();
        let mut host = Host {
            arn,
            zone: Some(zone.clone()),
            instance: id.clone(),
            status: HostStatus::Active,
            connected: true,
            counted_tasks: tasks.len() as u32,
            room: Room { cpu, memory, ports_taken, ..Room::default() },
            ..Host::default()
        };
        (host.registered.cpu, host.registered.memory) = (CPU, MEMORY);
        cluster.hosts.insert(id.clone(), host);
        cluster.tasks.insert(id.clone(), tasks);
    }
    cluster
}

fn fleet(size: u32) -> Fleet {
    let members: Vec<Member> = (0..size).map(member).collect();
    let (cluster, suspended) = (Some(cluster(&members)), ["AZRebalance".into()].into());
    let group = Group { sizes: Sizes::new(size, size, size), members, suspended, ..Group::default() };
    Fleet { group, target: Target::of(source(false)), cluster, ..Fleet::default() }
}

fn turn(seen: &mut Observation) -> Step {
    let described =
        |id| (id, Ec2Instance { launched: Some(Timestamp::UNIX_EPOCH), ..Ec2Instance::default() });
    let described = seen.rollout.undescribed(&seen.fleet, &seen.policy).into_iter().map(described).collect();
    seen.rollout.note_members(&seen.fleet, &described, &seen.policy, seen.now);
    assert!(seen.track());
    let step = seen.decide();
    seen.commit(&step);
    step
}

/// Only the planner writes a record, so this goes through its stored form.
fn with_proof(rollout: &Rollout, fleet: &Fleet) -> Rollout {
    let mut stored = serde_json::json!(rollout);
    stored["progress"]["proved"] = fleet.cluster.iter().flat_map(|it| it.service_names.clone()).collect();
    serde_json::from_value(stored).expect("the record is whole")
}

fn main() {
    let (policy, now) = (Policy::read([("changeover:mode", "roll")]), Timestamp::UNIX_EPOCH + seconds(3600));
    let rollout = Rollout::new("web", Request::default(), None, None, 0, now);
    let mut first = Observation { rollout, fleet: fleet(OLD), policy: policy.clone(), now };
    turn(&mut first);
    let surge = first.rollout.claim_step(now).expect("the first step is the surge");
    first.rollout.end_step(now, &PendingStep { ended: Some(now), done: surge.actions.len(), ..surge });
    let fleet = fleet(OLD + BATCH);
    let surged = with_proof(&first.rollout, &fleet);

    let time = |_| {
        let (rollout, fleet, policy) = (surged.clone(), fleet.clone(), policy.clone());
        let (mut seen, began) =
            (Observation { rollout, fleet, policy, now: now + seconds(120) }, Instant::now());
        let step = turn(&mut seen);
        let taken = began.elapsed();
        let is_batch =
            |action: &Action| matches!(action, Action::Drain(ids, _) if ids.len() > BATCH as usize / 4);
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
