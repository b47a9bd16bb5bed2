//! `check-tcp`, `check-http` and `check-reply`, as the probe function finds them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::{Gate, GateFailure, Member, Observation, Read};
use crate::rollout::Role;

pub struct Ports;

fn place<'a>(seen: &'a Observation, member: &Member) -> Option<(&'a String, IpAddr)> {
    let record = seen.rollout.instances.get(&member.id)?;
    Some((seen.rollout.vpcs.get(record.vpc?)?, record.address?))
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
        let mut by_vpc = BTreeMap::<String, Vec<_>>::new();
        for (member, (vpc, address)) in members.iter().filter_map(|it| Some((it, place(seen, it)?))) {
            by_vpc.entry(vpc.clone()).or_default().push((member.id.clone(), address));
        }
        Some(Read::Ports(by_vpc))
    }

    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure> {
        let setting = if seen.policy.check_tcp.is_some() { "check-tcp" } else { "check-http" };
        match seen.fleet.evidence.ports.get(&member.id) {
            Some(Ok(answer)) => answer.as_ref().map(|(setting, detail)| GateFailure::check(setting, detail)),
            Some(Err(unanswered)) => Some(GateFailure::check(setting, unanswered)),
            None => Some(GateFailure::check(setting, "its address is not known yet")),
        }
    }
}
