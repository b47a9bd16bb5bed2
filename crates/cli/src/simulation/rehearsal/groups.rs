//! The script's instances: the group's own, and the other hosts of its cluster.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::fleet::{InstanceId, Phase};
use changeover_core::policy::PREFIX;
use changeover_engine::HOOK;
use changeover_sim::scenario::{
    Balancer, Group, HealthCheck, Hook, HookResult, Period, StartingInstance, Transition, WarmPool,
};
use serde::de::DeserializeOwned;

use super::cluster::{Cluster, Host, Resources};
use super::{Script, Survey, Trial, commonest, period};

/// What a target group has unless its owner changes it.
pub(super) const USUAL_DEREGISTRATION: Period = Period::seconds(300);
const USUAL_BOOT: Period = Period::seconds(120);
const HOOK_ANSWERS: Period = Period::seconds(30);
const MANAGED_DRAINING_HOOK: &str = "ecs-managed-draining-termination-hook";
const MOST_ZONES: usize = 6;
const MOST_WEIGHTS: usize = 4;

/// One of the scenario's words, from AWS's spelling of it.
fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.into()).ok()
}

impl Script {
    pub(super) fn add_group(&mut self, survey: &Survey, trial: &Trial, is_new_image: bool) {
        let (real, described) = (&survey.group, &survey.group.described);
        let mut group = Group::new(&real.name, real.sizes.desired);
        (group.min, group.max) = (Some(real.sizes.min), Some(real.sizes.max));
        group.boot = trial.boot.unwrap_or_else(|| self.boot(survey));
        group.suspended = real.suspended.iter().filter_map(|process| word(process)).collect();
        group.termination_policy =
            described.termination_policies().iter().find_map(|policy| word(policy)).unwrap_or_default();
        if described.health_check_type().is_some_and(|kinds| kinds.contains("ELB")) {
            group.health_check = HealthCheck::Elb;
        }
        group.grace =
            Period::seconds(described.health_check_grace_period().unwrap_or(0).unsigned_abs().into());
        group.warm_pool = described.warm_pool_configuration().map(|pool| WarmPool {
            size: described.warm_pool_size().unwrap_or(0).unsigned_abs(),
            reuse: pool.instance_reuse_policy().and_then(|policy| policy.reuse_on_scale_in()) == Some(true),
        });
        self.add_balancer(survey, &mut group);
        self.add_weights(survey, &mut group);
        self.add_hooks(survey, &mut group);
        group.capacity_provider = real.tags.contains_key("AmazonECSManaged")
            && survey.cluster.is_some()
            && group.weights.is_empty();
        if group.capacity_provider {
            self.assume(
                "The capacity provider has a target of 100%, termination protection and managed draining.",
            );
        }
        self.add_instances(survey, &mut group, is_new_image);
        self.scenario.groups.push(group);
    }

    fn boot(&mut self, survey: &Survey) -> Period {
        // A rollout times an instance until it counts as serving, which is after its warm-up.
        let timed = survey.last.as_ref().ok().and_then(Option::as_ref).and_then(|last| {
            let boot = last.shortest_boot? - survey.group.policy_with(&last.request.overrides).warmup;
            boot.is_positive().then(|| period(boot))
        });
        let source = match (timed, &survey.last) {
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

    fn add_balancer(&mut self, survey: &Survey, group: &mut Group) {
        let described = &survey.group.described;
        group.balancer = match (described.target_group_arns(), described.load_balancer_names()) {
            ([], []) => return,
            ([], _) => Some(Balancer::Classic),
            _ => Some(Balancer::TargetGroup),
        };
        group.deregistration = survey.deregistration.as_ref().map_or_else(
            |error| {
                self.assume(format!(
                    "Deregistration takes {USUAL_DEREGISTRATION}, since the load balancer's delay cannot be read ({error})."
                ));
                USUAL_DEREGISTRATION
            },
            |delay| period(*delay),
        );
    }

    fn add_weights(&mut self, survey: &Survey, group: &mut Group) {
        let launched =
            survey.target.overrides.iter().flatten().filter_map(|line| line.weight.as_ref()?.parse().ok());
        for weight in survey.instances.iter().map(|instance| instance.member.weight).chain(launched) {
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

    fn add_hooks(&mut self, survey: &Survey, group: &mut Group) {
        let known = [Some(HOOK), Some(MANAGED_DRAINING_HOOK), survey.policy.hook.as_deref()];
        let others: Vec<_> =
            survey.hooks.iter().filter(|name| !known.contains(&Some(name.as_str()))).collect();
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

    fn add_instances(&mut self, survey: &Survey, group: &mut Group, is_new_image: bool) {
        let members = || survey.instances.iter().map(|instance| &instance.member);
        let zones: BTreeSet<&String> =
            survey.group.described.availability_zones().iter().chain(members().map(|it| &it.zone)).collect();
        group.zones = zones.len().min(MOST_ZONES) as u32;
        if zones.len() > MOST_ZONES {
            self.assume(format!("The group's {} zones are folded into {MOST_ZONES}.", zones.len()));
        }
        for instance in &survey.instances {
            let member = &instance.member;
            let zone = zones.iter().position(|zone| **zone == member.zone).unwrap_or(0) % MOST_ZONES;
            let layout = StartingInstance {
                zone: Some(zone as u32 + 1),
                weight: group.weights.iter().copied().min_by_key(|weight| weight.abs_diff(member.weight)),
                outdated: instance.outdated && !is_new_image,
                protected: member.protected && !group.capacity_provider,
                standby: member.phase == Phase::Standby,
                tags: instance
                    .order
                    .iter()
                    .map(|order| (format!("{PREFIX}order"), order.to_string()))
                    .collect(),
                ..StartingInstance::default()
            };
            self.enlist(group, layout, &member.id);
        }
        let is_ready = |id: &InstanceId| {
            survey.cluster.as_ref().is_none_or(|it| it.hosts.get(id).is_some_and(|host| host.active))
        };
        let unready = members().filter(|it| it.phase == Phase::Launching || !it.healthy || !is_ready(&it.id));
        let unready: Vec<&str> = unready.map(|member| member.id.0.as_str()).collect();
        self.assume_of(&unready, |ids| {
            format!("Instances that are not serving now ({ids}) start out healthy.")
        });
        if survey.last.as_ref().is_ok_and(|last| last.as_ref().is_some_and(|last| last.is_active())) {
            self.assume("The rollout that is in progress stops here, and the group keeps its present sizes.");
        }
    }

    fn enlist(&mut self, group: &mut Group, layout: StartingInstance, id: &InstanceId) {
        group.instances.push(layout);
        self.real_ids.insert(format!("{}/{}", group.name, group.instances.len()), id.clone());
    }

    /// Sizes the group's instances, and adds the hosts to which their tasks could also move.
    pub(super) fn add_hosts(&mut self, survey: &Survey, cluster: &Cluster) {
        let own: BTreeSet<&InstanceId> = survey.group.members.iter().map(|member| &member.id).collect();
        let hosts: Vec<&Host> = own.iter().filter_map(|id| cluster.hosts.get(id)).collect();
        let (kind, resources) = self.new_host(survey, cluster, &hosts);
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
                Group::new(format!("beside-{:.200}-{}", survey.group.name, index + 1), ids.len() as u32);
            equip(&mut group, cluster, kind, resources, trunked);
            ids.into_iter().for_each(|id| self.enlist(&mut group, StartingInstance::default(), id));
            self.scenario.groups.push(group);
        }
    }

    /// The type of a new instance, and what it offers to tasks.
    fn new_host(&mut self, survey: &Survey, cluster: &Cluster, own: &[&Host]) -> (String, Resources) {
        let shape = |host: &&Host| (host.instance_type.clone(), host.registered);
        let is_new_type = |host: &&Host| Some(&host.instance_type) == survey.new_type.as_ref();
        let alike = commonest(own.iter().copied().filter(is_new_type).map(|host| shape(&host)))
            .or_else(|| commonest(cluster.hosts.values().filter(is_new_type).map(|host| shape(&host))));
        if let Some(known) = alike {
            return known;
        }
        let usual = Group::new("", 0);
        let usual = Resources { cpu: usual.cpu, memory: usual.memory, gpus: 0 };
        let (basis, (kind, resources)) = match survey.new_type.clone().zip(survey.new_resources) {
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
