//! Each gate, on an instance that the rollout has launched.

use changeover_core::gates::scripts::{CheckStep, FunctionReply, after_command, after_function};
use changeover_core::gates::{self, BUILT_IN, CHECKS, GateFailure, Read};
use changeover_core::planner::Observation;
use changeover_core::rollout::{Check, Wait};
use changeover_core::time::seconds;
use changeover_core::{CommandState, Ec2Instance, InstanceId, Service, Stage, Task, TaskDetails};

use crate::cases::{group, until};
use crate::ecs::Ecs;
use crate::run::{Event, Run, policy};

const ADDRESS: [u8; 4] = [127, 0, 0, 2];

fn new() -> InstanceId {
    "i-2".into()
}

/// One old instance, and a new one that has just passed its load balancer.
fn booted(settings: &str) -> Run {
    let mut run = group(1, 1, settings);
    (0..3).for_each(|_| run.happen(&Event::Plan));
    run.world.scale(0);
    run.world.boot(0);
    run
}

fn observe(run: &mut Run) -> Observation {
    let mut seen = run.observe();
    let described = Ec2Instance {
        launched: Some(seen.now),
        address: Some(ADDRESS.into()),
        vpc: Some("vpc-1".into()),
        ..Ec2Instance::default()
    };
    seen.rollout.note_members(&seen.fleet, &[(new(), described)].into(), &seen.policy, seen.now);
    seen
}

/// What the new instance fails, once `evidence` has been added.
fn failure(run: &mut Run, evidence: impl Fn(&mut Observation)) -> Option<String> {
    let mut seen = observe(run);
    evidence(&mut seen);
    seen.fleet.group.members[1].gate = None;
    BUILT_IN.iter().chain(CHECKS).for_each(|gate| gates::judge(*gate, &mut seen));
    seen.fleet.group.members[1].gate.as_ref().map(GateFailure::to_string)
}

fn reads(seen: &Observation) -> Vec<Read> {
    CHECKS.iter().filter_map(|gate| gates::to_read(*gate, seen)).collect()
}

#[test]
fn no_gate_is_passed_without_evidence() {
    for setting in [
        "check-signal=yes",
        "check-tcp=22",
        "check-http=80/",
        "check-document=changeover-a",
        "check-function=changeover-a",
    ] {
        assert!(failure(&mut booted(setting), |_| {}).is_some(), "{setting}");
    }
    assert_eq!(failure(&mut booted(""), |_| {}), None);
    assert!(failure(&mut booted(""), |seen| seen.fleet.evidence.balancers.clear()).is_some());
}

#[test]
fn an_instance_must_be_healthy_in_auto_scaling() {
    let found = failure(&mut booted(""), |seen| seen.fleet.group.members[1].healthy = false);
    assert_eq!(found.unwrap(), "is unhealthy in Auto Scaling");
}

#[test]
fn a_host_needs_its_agent_and_the_daemons_of_the_old_hosts() {
    let mut run = booted("");
    run.ecs = Ecs::new(&run.world, &[9]);
    let mut with_daemon = |connected: bool, task: Option<(Stage, Option<bool>)>| {
        failure(&mut run, |seen| {
            let cluster = seen.fleet.cluster.as_mut().unwrap();
            cluster.daemons.insert("logs".into());
            cluster.services.insert("logs".into(), Service { daemon: true, ..Service::default() });
            cluster.hosts.get_mut(&new()).unwrap().connected = connected;
            seen.fleet.evidence.tasks.extend(task.map(|(stage, healthy)| {
                let task = Task { host: new().0, group: "service:logs".into(), stage, ..Task::default() };
                TaskDetails { task, healthy, ..TaskDetails::default() }
            }));
        })
    };
    assert_eq!(with_daemon(false, None).unwrap(), "has a disconnected ECS agent");
    for task in [None, Some((Stage::Starting, None)), Some((Stage::Running, Some(false)))] {
        assert_eq!(with_daemon(true, task).unwrap(), "does not run ECS daemon logs");
    }
    assert_eq!(with_daemon(true, Some((Stage::Running, None))), None);
}

#[test]
fn a_signal_is_read_in_any_case() {
    let signalled = |value: &str| {
        let tagged = Ec2Instance {
            tags: [("changeover:signal".into(), value.into())].into(),
            ..Ec2Instance::default()
        };
        failure(&mut booted("check-signal=yes"), |seen| {
            seen.fleet.evidence.instances = [(new(), tagged.clone())].into()
        })
    };
    assert_eq!(signalled(" Ready "), None);
    assert_eq!(signalled("FAILED").unwrap(), "signalled that it failed");
    assert!(signalled("soon").unwrap().contains("neither ready nor failed"));
}

#[test]
fn only_new_instances_are_probed_unless_the_group_is_stateful() {
    let mut run = booted("check-tcp=22");
    assert_eq!(
        reads(&observe(&mut run)),
        [Read::Ports([("vpc-1".into(), vec![(new(), ADDRESS.into())])].into())]
    );
    let answer = |seen: &mut Observation| seen.fleet.evidence.ports = [(new(), Ok(None))].into();
    assert_eq!(failure(&mut run, answer), None);

    run.policy = policy("check-signal=yes check-function=changeover-a strategy=stateful");
    let [Read::Instances(signals), Read::Checks(checks)] = &reads(&observe(&mut run))[..] else { panic!() };
    assert_eq!((signals.len(), checks.len()), (1, 2));
}

#[test]
fn a_document_is_recorded_before_it_is_sent_and_is_sent_once() {
    let mut run = booted("check-document=changeover-a check-function=changeover-b");
    let (mut seen, sent) = (observe(&mut run), run.world.now);
    let running = Check::Running { sent, failed_before: None, by_function: false };
    assert_eq!(reads(&seen), [Read::Checks(vec![(new(), CheckStep::Record(running.clone()))])]);
    seen.fleet.evidence.checks.insert(new(), running.clone());
    seen.track();
    assert_eq!(seen.rollout.checks_to_send(&run.rollout), [(new(), sent)]);
    assert_eq!(seen.rollout.checks_to_send(&seen.rollout), []);

    let after =
        |state, second| after_command(state, sent, running.clone(), &seen.policy, sent + seconds(second));
    assert_eq!(after(CommandState::NotFound, 59), CheckStep::Record(running.clone()));
    assert!(matches!(after(CommandState::NotFound, 60), CheckStep::Record(Check::Failed { .. })));
    let succeeded = CommandState::Succeeded { output: "leader\r\n changeover:last \r\n".into() };
    assert_eq!(after(succeeded, 5), CheckStep::Invoke { function: "changeover-b".into(), last: true });
    let reply = |ready| Ok(FunctionReply { ready, last: false, reason: None });
    assert_eq!(after_function(reply(true), true, sent), Check::Passed { at: sent, last: true });
    assert!(matches!(after_function(reply(false), true, sent), Check::Failed { .. }));
}

#[test]
fn a_mistyped_check_passes_no_instance() {
    let mut run = booted("check-document=changeover-a");
    run.policy = policy("check-document=chngeover-a");
    until(&mut run, |wait| matches!(wait, Wait::BadTags(_)));
    run.policy = policy("check-document=changeover-a");
    assert!(failure(&mut run, |_| {}).unwrap().contains("check-document"));
}
