//! `check-tcp`, `check-http` and `check-reply`, as the probe function finds them.

use std::net::IpAddr;

use super::{Gate, GateFailure, Member, Observation, Read};
use crate::rollout::Role;

pub struct Ports;

fn address(seen: &Observation, member: &Member) -> Option<IpAddr> {
    seen.rollout.instances.get(&member.id)?.address
}

impl Gate for Ports {
    fn names(&self, seen: &Observation) -> Vec<String> {
        let tcp = seen.policy.check_tcp.map(|port| format!("TCP port {port}"));
        let http =
            seen.policy.check_http.iter().map(|check| format!("HTTP {} on port {}", check.path, check.port));
        tcp.into_iter().chain(http).collect()
    }

    /// A probe is cheap, so a new instance is watched to the end.
    fn applies_to(&self, seen: &Observation, member: &Member) -> bool {
        seen.is_checked(member) || (seen.rollout.role(member) == Role::New && !seen.rollout.is_rolling_back())
    }

    fn to_read(&self, seen: &Observation, members: &[&Member]) -> Option<Read> {
        let addresses = members.iter().filter_map(|member| address(seen, member)).collect();
        Some(Read::Ports(members.first()?.id.clone(), addresses))
    }

    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure> {
        let evidence = &seen.fleet.evidence;
        let setting = if seen.policy.check_tcp.is_some() { "check-tcp" } else { "check-http" };
        let unanswered = evidence.probe_error.as_deref().unwrap_or("its address is not known yet");
        match address(seen, member).and_then(|address| evidence.ports.get(&address)) {
            Some(answer) => answer.as_ref().map(|(setting, detail)| GateFailure::check(setting, detail)),
            None => Some(GateFailure::check(setting, unanswered)),
        }
    }
}
