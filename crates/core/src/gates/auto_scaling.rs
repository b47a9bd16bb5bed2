//! The instance is InService and healthy.

use super::{Gate, GateFailure, Member, Observation};
use crate::Lifecycle;

pub struct AutoScaling;

impl Gate for AutoScaling {
    fn names(&self, seen: &Observation) -> Vec<String> {
        vec![if seen.fleet.group.is_set() { "running in EC2" } else { "Auto Scaling health" }.into()]
    }

    fn judge(&self, _: &Observation, member: &Member) -> Option<GateFailure> {
        match member.lifecycle {
            Lifecycle::InService => (!member.healthy).then_some(GateFailure::Unhealthy),
            _ => Some(GateFailure::Launching),
        }
    }
}
