//! The script's instances: the group's own, and the other hosts of its cluster.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::hook::{HOOK, MANAGED_DRAINING_HOOK};
use changeover_core::policy::PREFIX;
use changeover_core::{InstanceId, Lifecycle, Resources};
use changeover_sim::scenario::{
    Balancer, Group, HealthCheck, Hook, HookResult, Period, StartingInstance, Transition, WarmPool,
};
use serde::de::DeserializeOwned;

use super::cluster::{Cluster, Host};
use super::{RealGroup, Script, Variation, commonest, period};

/// What a target group has unless its owner changes it.
pub(super) const USUAL_DEREGISTRATION: Period = Period::seconds(300);
const USUAL_BOOT: Period = Period::seconds(120);
const HOOK_ANSWERS: Period = Period::seconds(30);
const MOST_ZONES: usize = 6;
const MOST_WEIGHTS: usize = 4;

/// One of the scenario's words, from AWS's spelling of it.
fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.into()).ok()
}

impl Script {
    pub(super) fn add_group(&mut self, real: &RealGroup, variation: &Variation, is_new_image: bool) {
        let (sizes, details) = (real.group.sizes, &real.details);
        let mut group = Group::new(&real.group.name, sizes.desired.0);
        (group.min, group.max) = (Some(sizes.min.0), Some(sizes.max.0));
        group.boot = variation.boot.unwrap_or_else(|| self.boot(real));
        group.suspended = real.group.suspended.iter().filter_map(|process| word(process)).collect();
        group.termination_policy =
            details.termination_policies.iter().find_map(|it| word(it)).unwrap_or_default();
        if details.has_elb_health_check {
            group.health_check = HealthCheck::Elb;
        }
        group.grace = period(details.grace_period);
        group.warm_pool = details.warm_pool.map(|(size, reuse)| WarmPool { size, reuse });
        self.add_balancer(real, &mut group);
        self.add_weights(real, &mut group);
        self.add_hooks(real, &mut group);
        group.capacity_provider =
            real.group.has_capacity_provider() && real.cluster.is_some() && group.weights.is_empty();
        if group.capacity_provider {
            self.assume(
                "The capacity provider has a target of 100%, termination protection and managed draining.",
            );
        }
        self.add_instances(real, &mut group, is_new_image);
        self.scenario.groups.push(group);
    }

    fn boot(&mut self, real: &RealGroup) -> Period {
        // A rollout times an instance until it counts as serving, which is after its warm-up.
        let timed = real.last.as_ref().ok().and_then(Option::as_ref).and_then(|last| {
            let boot = last.shortest_boot? - real.group.policy_with(&last.request.overrides).warmup;
            boot.is_positive().then(|| period(boot))
        });
        let source = match (timed, &real.last) {
            (Some(_), _) => "like the quickest of the last rollout".to_owned(),
            (None, Ok(_)) => "which is a guess, since no rollout has timed one".to_owned(),
            (None, Err(error)) => {
                format!("which is a guess, since the last rollout cannot be read ({error})")
            }
        };
        let boot = timed.unwrap_or(USUAL_BOOT);
        self.assume(format!("A new instance serves {boot} after its launch, {source}. Set it with --boot."));
        boot
    }

    fn add_balancer(&mut self, real: &RealGroup, group: &mut Group) {
        group.balancer = match real.group.balancers.first() {
            None => return,
            Some(changeover_core::Balancer::Classic(_)) => Some(Balancer::Classic),
            Some(changeover_core::Balancer::TargetGroup(_)) => Some(Balancer::TargetGroup),
        };
        group.deregistration = real.deregistration.as_ref().map_or_else(
            |error| {
                self.assume(format!(
                    "Deregistration takes {USUAL_DEREGISTRATION}, since the load balancer's delay cannot be read ({error})."
                ));
                USUAL_DEREGISTRATION
            },
            |delay| period(*delay),
        );
    }

    fn add_weights(&mut self, real: &RealGroup, group: &mut Group) {
        let launched =
            real.target.overrides.iter().flatten().filter_map(|line| line.weight.as_ref()?.parse().ok());
        for weight in real.instances.iter().map(|instance| instance.member.weight.0).chain(launched) {
            if !group.weights.contains(&weight) {
                group.weights.push(weight);
            }
        }
        if group.weights == [1] {
            group.weights.clear();
        } else if group.weights.len() > MOST_WEIGHTS {
            group.weights.truncate(MOST_WEIGHTS);
            self.assume(format!("Every instance has the nearest of the weights {:?}.", group.weights));
        }
        if group.weights.len() > 1 {
            self.assume(format!("New instances take the weights {:?} in turn.", group.weights));
        }
    }

    fn add_hooks(&mut self, real: &RealGroup, group: &mut Group) {
        let known = [Some(HOOK), Some(MANAGED_DRAINING_HOOK), real.policy.hook.as_deref()];
        let others: Vec<_> = real.hooks.iter().filter(|name| !known.contains(&Some(name.as_str()))).collect();
        group.hooks.extend(others.iter().map(|name| Hook {
            name: name.to_string(),
            on: Transition::Terminate,
            timeout: Period::seconds(3600),
            default_result: HookResult::Continue,
            completes_after: Some(HOOK_ANSWERS),
        }));
        self.assume_of(&others, |names| {
            format!("Other termination hooks ({names}) answer after {HOOK_ANSWERS}.")
        });
    }

    fn add_instances(&mut self, real: &RealGroup, group: &mut Group, is_new_image: bool) {
        let members = || real.instances.iter().map(|instance| &instance.member);
        let zones: BTreeSet<&String> = real.group.zones.iter().chain(members().map(|it| &it.zone)).collect();
        group.zones = zones.len().min(MOST_ZONES) as u32;
        if zones.len() > MOST_ZONES {
            self.assume(format!("The group's {} zones are folded into {MOST_ZONES}.", zones.len()));
        }
        for instance in &real.instances {
            let member = &instance.member;
            let zone = zones.iter().position(|zone| **zone == member.zone).unwrap_or(0) % MOST_ZONES;
            let layout = StartingInstance {
                zone: Some(zone as u32 + 1),
                weight: group.weights.iter().copied().min_by_key(|weight| weight.abs_diff(member.weight.0)),
                outdated: instance.outdated && !is_new_image,
                protected: member.protected && !group.capacity_provider,
                standby: member.lifecycle == Lifecycle::Standby,
                tags: instance
                    .order
                    .iter()
                    .map(|order| (format!("{PREFIX}order"), order.to_string()))
                    .collect(),
                ..StartingInstance::default()
            };
            self.add_instance(group, layout, &member.id);
        }
        let is_ready = |id: &InstanceId| {
            real.cluster.as_ref().is_none_or(|it| it.hosts.get(id).is_some_and(|host| host.active))
        };
        let unready =
            members().filter(|it| it.lifecycle == Lifecycle::Pending || !it.healthy || !is_ready(&it.id));
        let unready: Vec<&str> = unready.map(|member| member.id.0.as_str()).collect();
        self.assume_of(&unready, |ids| {
            format!("Instances that are not serving now ({ids}) start out healthy.")
        });
        let (capacity, desired) = (real.group.capacity(), real.group.sizes.desired);
        if capacity < desired {
            self.assume(format!(
                "The group has {capacity} of the {desired} that it wants, and the rest start out healthy."
            ));
        } else if capacity > desired && group.weights.is_empty() {
            self.assume(format!(
                "The group is scaling in from {capacity} to {desired}, and Auto Scaling chooses which go."
            ));
        }
        if real.last.as_ref().is_ok_and(|last| last.as_ref().is_some_and(|last| last.is_active())) {
            self.assume("The rollout that is in progress stops here, and the group keeps its present sizes.");
        }
    }

    fn add_instance(&mut self, group: &mut Group, layout: StartingInstance, id: &InstanceId) {
        group.instances.push(layout);
        self.real_ids.insert(format!("{}/{}", group.name, group.instances.len()), id.clone());
    }

    /// Sizes the group's instances, and adds the hosts to which their tasks could also move.
    pub(super) fn add_hosts(&mut self, real: &RealGroup, cluster: &Cluster) {
        let own: BTreeSet<&InstanceId> = real.group.members.iter().map(|member| &member.id).collect();
        let hosts: Vec<&Host> = own.iter().filter_map(|id| cluster.hosts.get(id)).collect();
        let (kind, resources) = self.new_host(real, cluster, &hosts);
        let trunked = hosts.iter().any(|host| host.trunked);
        equip(&mut self.scenario.groups[0], cluster, &kind, resources, trunked);

        let mut others: BTreeMap<_, Vec<&InstanceId>> = BTreeMap::new();
        for (id, host) in cluster.hosts.iter().filter(|(id, host)| host.active && !own.contains(id)) {
            others.entry((&host.instance_type, host.trunked, host.registered)).or_default().push(id);
        }
        if !others.is_empty() {
            let count: usize = others.values().map(Vec::len).sum();
            self.assume(format!(
                "The cluster's other instances, {count} in all, stay as they are and take tasks."
            ));
        }
        for (index, ((kind, trunked, resources), ids)) in others.into_iter().enumerate() {
            let mut group =
                Group::new(format!("beside-{:.200}-{}", real.group.name, index + 1), ids.len() as u32);
            equip(&mut group, cluster, kind, resources, trunked);
            ids.into_iter().for_each(|id| self.add_instance(&mut group, StartingInstance::default(), id));
            self.scenario.groups.push(group);
        }
    }

    /// The type of a new instance, and what it offers to tasks.
    fn new_host(&mut self, real: &RealGroup, cluster: &Cluster, own: &[&Host]) -> (String, Resources) {
        let shape = |host: &&Host| (host.instance_type.clone(), host.registered);
        let is_new_type = |host: &&Host| Some(&host.instance_type) == real.new_type.as_ref();
        let alike = commonest(own.iter().copied().filter(is_new_type).map(|host| shape(&host)))
            .or_else(|| commonest(cluster.hosts.values().filter(is_new_type).map(|host| shape(&host))));
        if let Some(known) = alike {
            return known;
        }
        let usual = Group::new("", 0);
        let usual = Resources { cpu: usual.cpu, memory: usual.memory, gpus: 0 };
        let (basis, (kind, resources)) = match real.new_type.clone().zip(real.new_resources) {
            Some(described) => ("by EC2's figures for its type", described),
            None => match commonest(own.iter().map(shape)) {
                Some(present) => ("like most of the present ones", present),
                None => ("which is a guess, since none has joined the cluster", (String::new(), usual)),
            },
        };
        let Resources { cpu, memory, .. } = resources;
        self.assume(format!("A new instance offers {cpu} CPU units and {memory} MiB, {basis}."));
        (kind, resources)
    }
}

fn equip(group: &mut Group, cluster: &Cluster, kind: &str, resources: Resources, trunked: bool) {
    // The type decides only how many network interfaces there are, and those go by size.
    let same_size = format!("m5.{}", kind.split_once('.').map_or("large", |(_, size)| size));
    let larger = if kind.contains("xlarge") || kind.contains("metal") { "m5.4xlarge" } else { "t3.medium" };
    let known = [kind, &same_size].into_iter().find(|name| Group::knows_type(name));
    group.instance_type = Some(known.unwrap_or(larger).to_owned());
    group.cluster = Some(cluster.name.clone());
    (group.cpu, group.memory, group.gpu) = (resources.cpu, resources.memory, resources.gpus);
    group.trunking = trunked;
}
