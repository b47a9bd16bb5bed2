//! When a task counts as healthy.

use changeover_core::cluster::{Stage, Task};
use changeover_engine::aws::balancers::TargetState;
use changeover_engine::aws::ecs::DescribedTask;

fn running(addresses: &[&str], host_ports: &[i32]) -> DescribedTask {
    let text = String::new;
    DescribedTask {
        task: Task {
            arn: text(),
            host: text(),
            family: text(),
            group: text(),
            stage: Stage::Running,
            asked_to_stop: false,
        },
        definition: text(),
        healthy: None,
        addresses: addresses.iter().map(ToString::to_string).collect(),
        host_ports: host_ports.to_vec(),
    }
}

fn target(id: &str, port: i32, state: &str) -> TargetState {
    TargetState { id: id.into(), port: Some(port), state: state.into() }
}

#[test]
fn a_health_check_that_has_not_answered_is_no_proof() {
    assert!(!running(&[], &[]).is_healthy(true, "i-1", &[]));
    assert!(running(&[], &[]).is_healthy(false, "i-1", &[]));
}

#[test]
fn a_task_must_be_healthy_on_its_own_port_or_address() {
    let targets = [vec![
        target("i-1", 32768, "healthy"),
        target("i-1", 32769, "initial"),
        target("127.0.0.7", 80, "healthy"),
    ]];
    assert!(running(&[], &[32768]).is_healthy(false, "i-1", &targets));
    assert!(!running(&[], &[32769]).is_healthy(false, "i-1", &targets));
    assert!(running(&["127.0.0.7"], &[]).is_healthy(false, "i-2", &targets));
    assert!(!running(&["127.0.0.8"], &[]).is_healthy(false, "i-2", &targets));
}
