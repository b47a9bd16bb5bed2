//! Having enough of the cluster read to say where its tasks can go.

use std::collections::BTreeSet;

use super::{InstanceView, PlanContext, ids};
use crate::drain::Drain;
use crate::fit::{FreeCapacity, Leaving};
use crate::rollout::Inspection;
use crate::{Cluster, Host, HostStatus, InstanceId, Task};

/// How many instances are read to choose among, where the first do not surely fit.
pub const CANDIDATES: usize = 32;

fn drain_of<'a>(cx: &PlanContext<'a>, host: &Host) -> Option<&'a Drain> {
    cx.fleet.drains.get(&host.instance).filter(|drain| drain.is_wanted())
}

pub fn leaving_hosts<'a>(cx: &PlanContext<'a>, cluster: &'a Cluster) -> impl Iterator<Item = &'a Host> {
    cluster.hosts.values().filter(|host| {
        host.status == HostStatus::Draining
            || drain_of(cx, host).is_some()
            || cx.get(&host.instance).is_some_and(InstanceView::is_draining)
    })
}

/// As they have been read, or else as its drain remembers them.
fn tasks_on<'a>(cx: &PlanContext<'a>, cluster: &'a Cluster, host: &Host) -> Vec<&'a Task> {
    match cluster.tasks.get(&host.instance) {
        Some(tasks) => tasks.iter().collect(),
        None => drain_of(cx, host).into_iter().flat_map(|it| it.tasks.values()).map(|it| &it.task).collect(),
    }
}

/// The room, by what has been read so far. A failed image has none for a service that was sent to it and gave no proof.
pub fn as_read<'a>(cx: &PlanContext<'a>, cluster: &'a Cluster) -> FreeCapacity<'a> {
    let to_move = |host: &'a Host| {
        (
            &host.instance,
            cluster.to_move(tasks_on(cx, cluster, host)).take(host.counted_tasks as usize).collect(),
        )
    };
    let leaving: Leaving = leaving_hosts(cx, cluster).map(to_move).collect();
    let ignored =
        cluster.tasks.values().flatten().filter(|task| cx.policy.ignores(&task.family, &task.group));
    let ignored: BTreeSet<&str> = ignored.filter_map(Task::service).collect();
    let services = cluster.services.keys().map(String::as_str).filter(|name| !ignored.contains(name));
    FreeCapacity::avoiding(
        cluster,
        services,
        &leaving,
        (&ids(&cx.failed_instances()), |name| cx.may_die(name)),
    )
}

/// Enough to tell whether the tasks of `hosts` surely fit elsewhere. An error says what to read first.
pub fn roughly<'a>(
    cx: &PlanContext<'a>,
    cluster: &'a Cluster,
    hosts: &[InstanceView],
) -> Result<FreeCapacity<'a>, Inspection> {
    read_needs(cx, cluster, hosts).map(|()| as_read(cx, cluster))
}

/// With where each task of their services runs, and of those that are on the move.
pub fn exactly<'a>(
    cx: &PlanContext<'a>,
    cluster: &'a Cluster,
    hosts: &[InstanceView],
) -> Result<FreeCapacity<'a>, Inspection> {
    read_needs(cx, cluster, hosts)?;
    let replicas = cluster.services.iter().filter(|(_, it)| !it.daemon);
    read_tasks(cluster, replicas.map(|(name, _)| name.as_str())).map(|()| as_read(cx, cluster))
}

/// An error asks for the tasks of those services whose tasks have not been read.
pub fn read_tasks<'a>(cluster: &Cluster, names: impl Iterator<Item = &'a str>) -> Result<(), Inspection> {
    let unread: Vec<String> =
        names.filter(|name| !cluster.service_tasks.contains_key(*name)).map(str::to_owned).collect();
    if unread.is_empty() { Ok(()) } else { Err(Inspection::Tasks(unread)) }
}

fn read_needs(cx: &PlanContext, cluster: &Cluster, hosts: &[InstanceView]) -> Result<(), Inspection> {
    let is_unknown = |host: &&Host| {
        host.counted_tasks > 0 && drain_of(cx, host).is_none_or(|it| it.last_listing.is_none())
    };
    let hosts = hosts.iter().filter_map(|it| it.host).chain(leaving_hosts(cx, cluster).filter(is_unknown));
    let unread: BTreeSet<&InstanceId> =
        hosts.map(|host| &host.instance).filter(|id| !cluster.tasks.contains_key(id)).collect();
    if !unread.is_empty() {
        return Err(Inspection::Hosts(unread.into_iter().cloned().collect()));
    }
    unread_needs(cluster).map_or(Ok(()), Err)
}

pub fn unread_needs(cluster: &Cluster) -> Option<Inspection> {
    let unread: Vec<String> =
        cluster.services.keys().filter(|name| !cluster.needs_read.contains(*name)).cloned().collect();
    (!unread.is_empty()).then_some(Inspection::Needs(unread))
}
