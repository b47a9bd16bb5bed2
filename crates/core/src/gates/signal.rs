//! `check-signal`: the instance has tagged itself as ready.

use super::{Gate, GateFailure, Member, Observation, Read};

pub struct Signal;

impl Gate for Signal {
    fn names(&self, seen: &Observation) -> Vec<String> {
        Vec::from_iter(seen.policy.check_signal.then(|| "a signal".into()))
    }

    fn applies_to(&self, seen: &Observation, member: &Member) -> bool {
        seen.may_be_booting(member)
    }

    fn to_read(&self, _: &Observation, members: &[&Member]) -> Option<Read> {
        Some(Read::Instances(members.iter().map(|member| member.id.clone()).collect()))
    }

    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure> {
        let signal = seen.fleet.evidence.instances.get(&member.id).and_then(|it| it.tag("signal"));
        let detail = match signal.map(str::to_lowercase).as_deref() {
            Some("ready") => return None,
            Some("failed") => return Some(GateFailure::SignalledFailure),
            Some(_) => "its changeover:signal tag is neither ready nor failed",
            None => "it has not signalled",
        };
        Some(GateFailure::check("check-signal", detail))
    }
}
