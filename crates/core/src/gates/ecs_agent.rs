//! The instance has joined the group's cluster, and its agent is connected. With `repair-after`, it is not impaired either.

use super::{Gate, GateFailure, Member, Observation};
use crate::HostStatus;

pub struct EcsAgent;

impl Gate for EcsAgent {
    fn names(&self, seen: &Observation) -> Vec<String> {
        seen.fleet.cluster.iter().map(|cluster| format!("ECS agent in {}", cluster.name)).collect()
    }

    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure> {
        let cluster = seen.fleet.cluster.as_ref()?;
        match cluster.hosts.get(&member.id).filter(|host| host.status != HostStatus::Registering) {
            None => Some(GateFailure::NotJoined { cluster: cluster.name.clone() }),
            Some(host) if !host.connected => Some(GateFailure::AgentDisconnected),
            Some(host) => {
                (host.impaired && seen.policy.repair_after.is_some()).then_some(GateFailure::Impaired)
            }
        }
    }
}
