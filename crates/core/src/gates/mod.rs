//! The gates that an instance must pass to count as serving. Each kind has a file.
//!
//! They are judged in turn, and each sees only the members that have passed those before it. For each,
//! the engine reads what [`to_read`] names into the fleet's evidence, and then calls [`judge`].

mod auto_scaling;
pub mod daemons;
mod ecs_agent;
mod failure;
mod load_balancers;
mod ports;
pub mod scripts;
mod signal;

use std::collections::BTreeMap;
use std::net::IpAddr;

pub use self::failure::GateFailure;
use self::scripts::CheckStep;
use crate::planner::Observation;
use crate::policy::show_duration;
use crate::{Balancer, InstanceId, Member};

/// The gates that need no setting.
pub const BUILT_IN: &[&dyn Gate] =
    &[&auto_scaling::AutoScaling, &ecs_agent::EcsAgent, &daemons::Daemons, &load_balancers::LoadBalancers];

/// The owner's `check-` settings. Only a rollout asks these, since they can call functions.
pub const CHECKS: &[&dyn Gate] = &[&signal::Signal, &ports::Ports, &scripts::Scripts];

pub trait Gate {
    /// What `plan` and `doctor` call it. Empty if the group does not have this gate.
    fn names(&self, seen: &Observation) -> Vec<String>;

    fn applies_to(&self, _seen: &Observation, _member: &Member) -> bool {
        true
    }

    fn to_read(&self, _seen: &Observation, _members: &[&Member]) -> Option<Read> {
        None
    }

    /// Evidence that is missing must never pass an instance.
    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure>;
}

/// Something that a gate needs from AWS.
#[derive(Debug, PartialEq)]
pub enum Read {
    /// By container instance ARN.
    TasksOn(Vec<String>),
    Balancers(Vec<Balancer>),
    Instances(Vec<InstanceId>),
    /// The policy's ports on these instances, by VPC. Addresses repeat between VPCs, so each has its own probe.
    Ports(BTreeMap<String, Vec<(InstanceId, IpAddr)>>),
    Checks(Vec<(InstanceId, CheckStep)>),
}

fn subjects<'a>(gate: &dyn Gate, seen: &'a Observation) -> impl Iterator<Item = (usize, &'a Member)> {
    let members = if gate.names(seen).is_empty() { &[][..] } else { &seen.fleet.group.members };
    members.iter().enumerate().filter(move |(_, it)| it.gate.is_none() && gate.applies_to(seen, it))
}

pub fn to_read(gate: &dyn Gate, seen: &Observation) -> Option<Read> {
    let members: Vec<&Member> = subjects(gate, seen).map(|(_, member)| member).collect();
    if members.is_empty() { None } else { gate.to_read(seen, &members) }
}

pub fn judge(gate: &dyn Gate, seen: &mut Observation) {
    let failures: Vec<_> = subjects(gate, seen).map(|(index, it)| (index, gate.judge(seen, it))).collect();
    for (index, failure) in failures {
        seen.fleet.group.members[index].gate = failure;
    }
}

/// For when the evidence could not be read.
pub fn fail_all(seen: &mut Observation, error: &str) {
    judge(&auto_scaling::AutoScaling, seen);
    for member in &mut seen.fleet.group.members {
        member.gate.get_or_insert_with(|| GateFailure::check("its gates", error));
    }
}

/// All that a new instance must pass. The first is only that it runs.
pub fn names(seen: &Observation) -> Vec<String> {
    let warmup = seen.policy.warmup;
    let warmup = warmup.is_positive().then(|| format!("{} of warm-up", show_duration(warmup)));
    BUILT_IN.iter().chain(CHECKS).flat_map(|gate| gate.names(seen)).chain(warmup).collect()
}
