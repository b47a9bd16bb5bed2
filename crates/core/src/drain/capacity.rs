//! Whether the tasks of a group that is going to zero have anywhere else to run.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Drain, TaskKind};
use crate::policy::Policy;
use crate::time::passed;
use crate::{Ec2Instances, Group, InstanceId, Lifecycle, Units};

fn is_emptying(group: &Group) -> bool {
    group.deleting || group.sizes.desired == Units::ZERO
}

/// The services whose tasks wait for a place, with their cluster, if the group is going to zero.
pub fn services_losing_hosts<'a>(
    drain: &'a Drain,
    group: &Group,
    policy: &'a Policy,
) -> Option<(&'a str, BTreeSet<&'a str>)> {
    let waiting = || drain.tasks_of(&[TaskKind::Replica], policy).filter(|it| !it.is_told_to_stop());
    let first = waiting().next().filter(|_| drain.hook.is_some() && is_emptying(group))?;
    Some((
        &drain.registration_of(&first.task)?.cluster,
        waiting().filter_map(|it| it.task.service()).collect(),
    ))
}

/// The group behind each capacity provider, which names it by ARN or by name. None if one has no group,
/// so that ECS finds instances for it elsewhere.
pub fn provider_groups(named: &[Option<String>], groups: &[Group]) -> Option<Vec<Group>> {
    let names: Vec<&String> = named.iter().map(Option::as_ref).collect::<Option<_>>()?;
    Some(groups.iter().filter(|it| names.contains(&&it.arn) || names.contains(&&it.name)).cloned().collect())
}

/// The instances that are no place for tasks, since their groups are going to zero.
pub fn instances_going(groups: &[Group]) -> BTreeSet<&InstanceId> {
    let members = groups.iter().filter(|group| is_emptying(group)).flat_map(|group| &group.members);
    members.filter(|member| member.lifecycle != Lifecycle::Standby).map(|member| &member.id).collect()
}

#[derive(Debug, PartialEq, Eq)]
pub enum Coming {
    Yes,
    /// Only if one of these instances [`may_be_booting`].
    IfBooting(Vec<InstanceId>),
}

/// Whether capacity is on its way to a cluster with no active host. `clusters` has those of the groups
/// that are known to have one.
///
/// A group that replaces this one shows its cluster only once an instance has joined. So for as long as
/// a boot may take, any group that is launching could be it.
pub fn coming(
    drain: &Drain,
    cluster: &str,
    groups: &[Group],
    clusters: &BTreeMap<String, String>,
    policy: &Policy,
    now: Timestamp,
) -> Coming {
    let cluster_of = |group: &Group| clusters.get(&group.name).cloned().or(group.policy().cluster);
    let staying = || groups.iter().filter(|group| !is_emptying(group));
    if staying().any(|group| cluster_of(group).as_deref() == Some(cluster)) {
        return Coming::Yes;
    }
    if passed(drain.began, policy.ready_timeout, now) {
        return Coming::IfBooting(Vec::new());
    }
    // A capacity provider scales its group up from zero once tasks are waiting.
    let can_scale = |it: &&Group| it.has_capacity_provider() && !it.deleting && it.sizes.max > Units::ZERO;
    if groups.iter().filter(can_scale).any(|group| cluster_of(group).is_none_or(|name| name == cluster)) {
        return Coming::Yes;
    }
    let mut in_service = Vec::new();
    for group in staying().filter(|group| cluster_of(group).is_none()) {
        let members = || group.members.iter().filter(|member| member.lifecycle == Lifecycle::InService);
        if members().map(|member| member.weight).sum::<Units>() < group.sizes.desired {
            return Coming::Yes;
        }
        in_service.extend(members().map(|member| member.id.clone()));
    }
    Coming::IfBooting(in_service)
}

pub fn may_be_booting(id: &InstanceId, described: &Ec2Instances, policy: &Policy, now: Timestamp) -> bool {
    described.get(id).and_then(|it| it.launched).is_none_or(|at| !passed(at, policy.ready_timeout, now))
}
