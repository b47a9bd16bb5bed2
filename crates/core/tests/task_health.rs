//! When a task counts as healthy.

use changeover_core::{
    Balancer, BalancerHealth, Cluster, Service, Stage, TargetHealth, Targets, Task, TaskDefinition,
    TaskDetails,
};
use jiff::Timestamp;

const NOW: Timestamp = Timestamp::constant(40, 0);

fn running(addresses: &[&str], host_ports: &[i32]) -> TaskDetails {
    TaskDetails {
        task: Task { group: "service:api".into(), stage: Stage::Running, ..Task::default() },
        addresses: addresses.iter().map(ToString::to_string).collect(),
        host_ports: host_ports.to_vec(),
        started: Some(Timestamp::UNIX_EPOCH),
        ..TaskDetails::default()
    }
}

fn cluster(has_health_check: bool, balancers: &[Balancer]) -> Cluster {
    Cluster {
        services: [("api".into(), Service { balancers: balancers.to_vec(), ..Service::default() })].into(),
        definitions: [(String::new(), TaskDefinition { has_health_check, ..TaskDefinition::default() })]
            .into(),
        ..Cluster::default()
    }
}

#[test]
fn a_health_check_that_has_not_answered_is_no_proof() {
    let is_healthy =
        |cluster: Cluster| cluster.is_healthy(&"i-1".into(), &running(&[], &[]), &[].into(), NOW);
    assert!(!is_healthy(cluster(true, &[])));
    assert!(is_healthy(cluster(false, &[])));
    assert!(!is_healthy(Cluster { definitions: [].into(), ..cluster(false, &[]) }));
}

#[test]
fn a_task_that_nothing_checks_must_run_for_forty_seconds() {
    let just_started = TaskDetails { started: Some(Timestamp::constant(1, 0)), ..running(&[], &[]) };
    assert!(!cluster(false, &[]).is_healthy(&"i-1".into(), &just_started, &[].into(), NOW));
}

#[test]
fn a_task_must_be_healthy_on_its_own_port_or_address() {
    let target = |port, state: &str| TargetHealth { port: Some(port), state: state.into() };
    let targets = Targets::from([
        ("i-1".into(), vec![target(32768, "healthy"), target(32769, "initial")]),
        ("127.0.0.7".into(), vec![target(80, "healthy")]),
    ]);
    let balancer = [Balancer::TargetGroup("api".into())];
    let (cluster, health) =
        (cluster(false, &balancer), BalancerHealth::from([(balancer[0].clone(), Ok(targets))]));
    let is_healthy =
        |instance: &str, task: TaskDetails| cluster.is_healthy(&instance.into(), &task, &health, NOW);
    assert!(is_healthy("i-1", running(&[], &[32768])));
    assert!(!is_healthy("i-1", running(&[], &[32769])));
    assert!(is_healthy("i-2", running(&["127.0.0.7"], &[])));
    assert!(!is_healthy("i-2", running(&["127.0.0.8"], &[])));
}

#[test]
fn a_balancer_that_was_not_read_passes_no_task() {
    let balancer = [Balancer::Classic("api".into())];
    for health in [[].into(), [(balancer[0].clone(), Err("denied".into()))].into()] {
        assert!(!cluster(false, &balancer).is_healthy(&"i-1".into(), &running(&[], &[]), &health, NOW));
    }
}
