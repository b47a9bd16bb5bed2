//! A new instance runs the daemon services that old ones run. A daemon that is placed only on another
//! group's instances is thus not waited for.

use jiff::SignedDuration;

use super::{Gate, GateFailure, Member, Observation, Read};
use crate::{Host, InstanceId, Stage, TaskDetails};

pub struct Daemons;

/// An instance's tasks are read this long after it has joined at the latest.
const LONGEST_UNREAD: SignedDuration = SignedDuration::from_secs(30);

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
        let may_pass = |host: &&Host| {
            let soonest =
                host.registered_at.zip(seen.rollout.progress.daemons_start_in).map(|(at, span)| at + span);
            host.counted_tasks > 0 && soonest.is_none_or(|at| at <= seen.now)
        };
        let hosts = members.iter().filter_map(|member| seen.host(member)).filter(may_pass);
        Some(Read::TasksOn(hosts.map(|host| host.arn.clone()).collect()))
    }

    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure> {
        let host = seen.host(member)?;
        let runs = |name: &str| {
            tasks_on(seen, host).any(|it| {
                it.task.service() == Some(name)
                    && it.task.stage == Stage::Running
                    && it.healthy != Some(false)
            })
        };
        required(seen)
            .find(|name| !runs(name) && !is_crowded_out(seen, host, name))
            .map(|name| GateFailure::DaemonNotRunning { service: name.clone() })
    }
}

fn tasks_on<'a>(seen: &'a Observation, host: &'a Host) -> impl Iterator<Item = &'a TaskDetails> {
    seen.fleet.evidence.tasks.iter().filter(|it| it.task.host == host.arn)
}

/// Whether the host could hold all its daemons, but other tasks have taken this one's room. That says
/// nothing of the image.
fn is_crowded_out(seen: &Observation, host: &Host, name: &str) -> bool {
    let needs = |name: &str| seen.fleet.cluster.as_ref().and_then(|it| Some(&it.services.get(name)?.needs));
    let all = || required(seen).filter_map(|name| needs(name));
    let has_size = all().map(|it| it.cpu).sum::<u32>() <= host.registered.cpu
        && all().map(|it| it.memory).sum::<u32>() <= host.registered.memory;
    let is_full = needs(name).is_some_and(|it| it.cpu > host.room.cpu || it.memory > host.room.memory);
    let is_listed = tasks_on(seen, host).count() >= host.counted_tasks.max(1) as usize;
    has_size && is_full && is_listed && tasks_on(seen, host).all(|it| it.task.service() != Some(name))
}

/// An instance that has just passed the gates without this daemon.
pub fn first_crowded_out(seen: &Observation) -> Option<(InstanceId, String)> {
    let mut passing =
        seen.fleet.group.members.iter().filter(|it| it.gate.is_none() && Daemons.applies_to(seen, it));
    passing.find_map(|member| {
        let host = seen.host(member)?;
        Some((member.id.clone(), required(seen).find(|name| is_crowded_out(seen, host, name))?.clone()))
    })
}

/// The least time that a daemon has taken to run on an instance that had just joined.
pub fn quickest_start(seen: &Observation) -> Option<SignedDuration> {
    let hosts = seen
        .fleet
        .group
        .members
        .iter()
        .filter(|it| Daemons.applies_to(seen, it))
        .filter_map(|it| seen.host(it));
    let starts = hosts.flat_map(|host| {
        let daemons =
            tasks_on(seen, host).filter(|it| required(seen).any(|name| it.task.service() == Some(name)));
        daemons.filter_map(|it| Some(it.started?.duration_since(host.registered_at?).min(LONGEST_UNREAD)))
    });
    starts.chain(seen.rollout.progress.daemons_start_in).min()
}
