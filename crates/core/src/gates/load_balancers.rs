//! The instance is healthy in each load balancer that is attached to the group.

use super::{Gate, GateFailure, Member, Observation, Read};

pub struct LoadBalancers;

impl Gate for LoadBalancers {
    fn names(&self, seen: &Observation) -> Vec<String> {
        let balancers = seen.fleet.group.balancers_to_pass(seen.fleet.cluster.is_some());
        Vec::from_iter((!balancers.is_empty()).then(|| "load balancer health".into()))
    }

    fn to_read(&self, seen: &Observation, _: &[&Member]) -> Option<Read> {
        Some(Read::Balancers(seen.fleet.group.balancers.clone()))
    }

    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure> {
        seen.fleet.group.balancers.iter().find_map(|balancer| {
            let state = match seen.fleet.evidence.balancers.get(balancer) {
                None => "unknown".into(),
                Some(Err(error)) => format!("unknown ({error})"),
                // With dynamic ports an instance serves if any of its tasks does.
                Some(Ok(targets)) => match targets.get(&member.id.0).map_or(&[][..], Vec::as_slice) {
                    own if own.iter().any(|target| target.is_healthy()) => return None,
                    [.., last] => last.state.clone(),
                    [] => "not registered".into(),
                },
            };
            Some(GateFailure::Balancer { name: balancer.name().to_owned(), state })
        })
    }
}
