//! A new instance runs the daemon services that old ones run. A daemon that is placed only on another
//! group's instances is thus not waited for.

use super::{Gate, GateFailure, Member, Observation, Read};
use crate::Stage;

pub struct Daemons;

/// Leaves out those that have been deleted since.
fn required(seen: &Observation) -> impl Iterator<Item = &String> {
    seen.fleet.cluster.iter().flat_map(|cluster| {
        cluster
            .daemons
            .iter()
            .filter(|name| cluster.services.get(*name).is_some_and(|service| service.daemon))
    })
}

impl Gate for Daemons {
    fn names(&self, seen: &Observation) -> Vec<String> {
        required(seen).map(|name| format!("daemon {name}")).collect()
    }

    fn applies_to(&self, seen: &Observation, member: &Member) -> bool {
        seen.rollout.instances.get(&member.id).is_some_and(|record| record.booting)
    }

    fn to_read(&self, seen: &Observation, members: &[&Member]) -> Option<Read> {
        let hosts =
            members.iter().filter_map(|member| seen.host(member)).filter(|host| host.counted_tasks > 0);
        Some(Read::TasksOn(hosts.map(|host| host.arn.clone()).collect()))
    }

    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure> {
        let host = seen.host(member)?;
        let runs = |name: &str| {
            let mut tasks = seen.fleet.evidence.tasks.iter().filter(|it| it.task.host == host.arn);
            tasks.any(|it| {
                it.task.service() == Some(name)
                    && it.task.stage == Stage::Running
                    && it.healthy != Some(false)
            })
        };
        required(seen)
            .find(|name| !runs(name))
            .map(|name| GateFailure::DaemonNotRunning { service: name.clone() })
    }
}
