//! Whether the group can hold the tasks once every instance is a new one.
//!
//! Only what is certain counts: the bounds here take each resource alone, and hold for any placement.

use super::{InstanceView, PlanContext};
use crate::rollout::{Decision, Inspection, Role};
use crate::text::counted;
use crate::{Cluster, Host, HostStatus, Needs, Units};

struct Resource {
    unit: &'static str,
    /// None where there is no limit.
    offered: fn(&Host) -> Option<u32>,
    needed: fn(&Needs) -> u32,
}

const RESOURCES: [Resource; 4] = [
    Resource { unit: "MiB of memory", offered: |host| Some(host.registered.memory), needed: |it| it.memory },
    Resource { unit: "CPU units", offered: |host| Some(host.registered.cpu), needed: |it| it.cpu },
    Resource { unit: "GPUs", offered: |host| Some(host.registered.gpus), needed: |it| it.gpus },
    Resource {
        unit: "network interfaces",
        offered: |host| host.interfaces,
        needed: |it| it.interface.into(),
    },
];

impl Resource {
    fn size(&self, host: &Host) -> u64 {
        (self.offered)(host).unwrap_or(u32::MAX).into()
    }

    fn largest(&self, views: &[InstanceView]) -> u64 {
        views.iter().filter_map(|view| view.host).map(|host| self.size(host)).max().unwrap_or(0)
    }

    /// Whether the tasks could fit on `count` instances of this size, and the cluster's hosts that stay.
    fn suffices(&self, cx: &PlanContext, cluster: &Cluster, size: u64, count: u32) -> bool {
        let need =
            |name: &str| cluster.services.get(name).map_or(0, |it| u64::from((self.needed)(&it.needs)));
        let free = size.saturating_sub(cluster.daemons.iter().map(|name| need(name)).sum());
        let others = cluster.hosts.values().filter(|host| {
            host.status == HostStatus::Active && cx.get(&host.instance).is_none_or(|it| is_kept(it))
        });
        let hosts: Vec<(u64, u64)> =
            others.map(|host| (self.size(host), 1)).chain([(free, count.into())]).collect();
        let tasks = cx.rollout.services().filter_map(|(name, record)| {
            let service = cluster.services.get(name).filter(|service| !service.daemon)?;
            Some((need(name), u64::from(service.desired.min(record.healthy)))).filter(|(need, _)| *need > 0)
        });
        let tasks: Vec<(u64, u64)> = tasks.collect();
        let total = |items: &[(u64, u64)]| items.iter().map(|(each, count)| each * count).sum::<u64>();
        // An instance holds a whole number of the tasks that are at least so large.
        let have_places = |(least, _): &(u64, u64)| {
            let large = tasks.iter().filter(|(need, _)| need >= least).map(|(_, count)| count);
            large.sum::<u64>() <= hosts.iter().map(|(size, count)| size / least * count).sum()
        };
        total(&tasks) <= total(&hosts) && tasks.iter().all(have_places)
    }
}

fn is_kept(view: &InstanceView) -> bool {
    view.is_present() && view.role != Role::New && !view.is_due()
}

/// Fails as soon as a new instance of each type has registered, if they are too small.
pub fn check(cx: &PlanContext) -> Option<Decision> {
    let cluster =
        cx.fleet.cluster.as_ref().filter(|_| cx.rollout.baseline.is_some() && !cx.rollout.progress.fits)?;
    let has_joined = |it: &InstanceView| it.host.is_some_and(|host| host.status != HostStatus::Registering);
    let (new, old) =
        (cx.all(|it| it.role == Role::New && has_joined(it)), cx.all(|it| it.is_due() && has_joined(it)));
    let is_seen = |name: &String| new.iter().any(|it| it.member.origin.instance_type == *name);
    let mut lines = cx.fleet.target.overrides.iter().flatten();
    if new.is_empty() || old.is_empty() || !lines.all(|line| line.instance_type.as_ref().is_some_and(is_seen))
    {
        return None;
    }
    let is_trunked = |it: &InstanceView| it.host.is_some_and(|host| host.trunked);
    let may_have_fewer_interfaces = !new.iter().any(is_trunked)
        && old.iter().any(|it| is_trunked(it) || !is_seen(&it.member.origin.instance_type));
    let smaller = || RESOURCES.iter().filter(|resource| resource.largest(&new) < resource.largest(&old));
    if !may_have_fewer_interfaces && smaller().next().is_none() {
        return Some(Decision::NoteFits);
    }
    let names = || cx.rollout.services().map(|(name, _)| name.to_owned());
    if names().any(|name| !cluster.needs_read.contains(&name)) {
        return Some(Inspection::Needs(names().collect()).into());
    }

    let kept = cx.units(|it| is_kept(it) && it.is_capacity());
    let count = |units: Units, views: &[InstanceView]| {
        (units - kept).0.div_ceil(views.iter().map(|it| it.member.weight.0).min().unwrap_or(1))
    };
    let (desired, max) = (cx.sizes.baseline.desired, cx.sizes.baseline.max);
    let suffices = |it: &Resource, views: &[InstanceView], units| {
        it.suffices(cx, cluster, it.largest(views), count(units, views))
    };
    for resource in smaller().filter(|it| suffices(it, &old, desired) && !suffices(it, &new, desired)) {
        match cx.fleet.has_scaling_policy {
            None if suffices(resource, &new, max) => return Some(Inspection::ScalingPolicies.into()),
            Some(true) if suffices(resource, &new, max) => {}
            _ => {
                let (all, size, unit) =
                    (counted(count(desired, &new), "new instance"), resource.largest(&new), resource.unit);
                let before = Some(resource.largest(&old)).filter(|size| *size < u32::MAX.into());
                let before = before.map_or("are trunked".into(), |size| format!("offer {size}"));
                return Some(Decision::Fail(format!(
                    "the cluster's tasks cannot fit on {all}, which offer {size} {unit} each, where the old ones {before}"
                )));
            }
        }
    }
    Some(Decision::NoteFits)
}
