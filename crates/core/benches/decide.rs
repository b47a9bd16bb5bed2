//! Times the dearest decision of a rollout of 1,000 instances and 10,000 tasks: choosing a whole
//! batch of 100, and finding room for each of its tasks. Prints the result as JSON.

use std::collections::BTreeMap;
use std::time::Instant;

use changeover_core::planner::Observation;
use changeover_core::policy::Policy;
use changeover_core::rollout::{Action, PendingStep, Request, Rollout, Step};
use changeover_core::time::seconds;
use changeover_core::{
    Cluster, Ec2Instance, Fleet, Group, Host, HostStatus, InstanceId, Lifecycle, Member, Needs, Origin, Port,
    Room, Service, Sizes, Source, Stage, Target, Task, Units,
};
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
            status: HostStatus::Active,
            connected: true,
            counted_tasks: tasks.len() as u32,
            room: Room { cpu: free * 256, memory: free * 512, ports_taken, ..Room::default() },
            ..Host::default()
        };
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
