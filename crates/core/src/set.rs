//! Plain instances that share a `changeover:set` tag. A set is a group named `set:NAME`, which no
//! Auto Scaling group can be called, so that it shares the planner, lock and controls.

use std::collections::BTreeMap;

use crate::policy::{INSTANCE_TAGS, PREFIX, Problem};
use crate::{
    Ec2Instance, Group, GroupKind, InstanceType, Lifecycle, Member, Origin, Sizes, Source, Target, Units,
};

const SET: &str = "set:";

pub fn set_name(set: &str) -> String {
    format!("{SET}{}", set.trim().trim_start_matches(SET).to_lowercase())
}

pub fn is_set(name: &str) -> bool {
    name.starts_with(SET)
}

/// The sets that these instances make up.
pub fn sets_of(instances: Vec<Ec2Instance>) -> Vec<Group> {
    let mut sets: BTreeMap<String, Vec<Ec2Instance>> = BTreeMap::new();
    for instance in instances {
        if let Some(name) = instance.tag("set").filter(|name| !name.is_empty()).map(set_name) {
            sets.entry(name).or_default().push(instance);
        }
    }
    sets.into_iter().map(|(name, instances)| group(name, instances)).collect()
}

/// A setting on any member holds for the set.
fn group(name: String, instances: Vec<Ec2Instance>) -> Group {
    let mut tags: BTreeMap<String, String> = BTreeMap::new();
    let mut problems = Vec::new();
    for (key, value) in instances.iter().flat_map(|it| &it.tags) {
        let (key, value) = (key.trim().to_lowercase(), value.trim());
        match (key.strip_prefix(PREFIX).filter(|name| !INSTANCE_TAGS.contains(name)), tags.get(&key)) {
            (None, _) => {}
            (Some("check-signal"), _) => {
                let reason = "User data does not run again after a restart. Use another check.";
                problems.push(Problem::new(key, value, reason));
            }
            (Some("max-age" | "repair-after"), _) => {
                problems.push(Problem::new(
                    key,
                    value,
                    "Plain instances are never replaced. Remove the tag.",
                ));
            }
            (_, Some(first)) if !first.eq_ignore_ascii_case(value) => {
                let reason = format!("Another instance of the set says {first:?}. Make them agree.");
                problems.push(Problem::new(key, value, reason));
            }
            _ => drop(tags.insert(key, value.to_owned())),
        }
    }
    problems.dedup();
    tags.entry(format!("{PREFIX}mode")).or_insert("roll".into());
    tags.insert(format!("{PREFIX}strategy"), "stateful".into());
    tags.insert(format!("{PREFIX}suspend"), "none".into());
    let (count, members) = (instances.len() as u32, instances.iter().map(member).collect());
    let (sizes, kind) = (Sizes::new(count, count, count), GroupKind::Set(instances, problems));
    Group { arn: name.clone(), name, sizes, tags, members, kind, ..Group::default() }
}

fn member(instance: &Ec2Instance) -> Member {
    let (id, instance_type) = (instance.id.clone(), instance.instance_type.clone());
    let source = Some(Source::Types([(id.clone(), instance_type.clone())].into()));
    Member {
        id,
        zone: instance.zone.clone(),
        weight: Units(1),
        lifecycle: if instance.state == "running" { Lifecycle::InService } else { Lifecycle::Pending },
        busy: false,
        healthy: true,
        protected: false,
        origin: Origin { source, instance_type },
        gate: None,
    }
}

/// A set in a stack that has no right to stop instances. An Auto Scaling group stays as it is.
pub fn forbidden(mut group: Group) -> Group {
    if let GroupKind::Set(_, problems) = &mut group.kind {
        let reason = "changeover may not stop or retype instances. Deploy its stack with AllowSets=true.";
        problems.push(Problem::new(format!("{PREFIX}set"), group.name.trim_start_matches(SET), reason));
    }
    group
}

/// Empty for an Auto Scaling group.
pub fn instances(group: &Group) -> &[Ec2Instance] {
    match &group.kind {
        GroupKind::Set(instances, _) => instances,
        GroupKind::AutoScaling(_) => &[],
    }
}

fn tagged_type(instance: &Ec2Instance) -> Option<String> {
    instance.tag("instance-type").filter(|name| !name.is_empty()).map(str::to_lowercase)
}

/// One that is asked for by name and has no new type is only stopped and started.
pub fn wanted_type(instance: &Ec2Instance) -> String {
    tagged_type(instance).unwrap_or_else(|| instance.instance_type.clone())
}

pub fn target(instances: &[Ec2Instance]) -> Target {
    let wanted = instances.iter().filter_map(|it| Some((it.id.clone(), tagged_type(it)?)));
    Target::of(Source::Types(wanted.collect()))
}

/// What else AWS says about changing an instance to a type.
#[derive(Clone, Debug, Default)]
pub struct RetypeFacts {
    pub present: Option<InstanceType>,
    /// None if there is no such type.
    pub wanted: Option<InstanceType>,
    pub is_offered: bool,
    pub has_stop_protection: bool,
    pub cluster: Option<String>,
}

/// Why an instance must not be stopped and changed to type `to`, as the end of a sentence about it.
pub fn refusal(instance: &Ec2Instance, to: &str, facts: &RetypeFacts) -> Option<String> {
    let (architecture, zone) = (&instance.architecture, &instance.zone);
    let wanted = facts.wanted.clone().unwrap_or_default();
    let cluster = facts.cluster.as_deref().unwrap_or_default();
    let reasons: [(bool, &str); 13] = [
        (
            instance.tags.contains_key("aws:autoscaling:groupName"),
            "is a member of an Auto Scaling group, which would replace it",
        ),
        (instance.is_spot, "is a Spot Instance, which cannot change type"),
        (instance.has_instance_store_root, "has an instance store root volume, and cannot be stopped"),
        (instance.can_hibernate, "has hibernation enabled, and cannot change type"),
        (
            instance.has_dynamic_address,
            "has a public address that a stop would change; give it an Elastic IP address",
        ),
        (instance.state == "stopped", "is stopped, so nothing would show that the new type works"),
        (facts.wanted.is_none(), &format!("cannot become {to}, which is no instance type")),
        (
            facts.present.as_ref().is_none_or(|present| present.has_instance_store),
            "has instance store volumes, whose data a stop erases",
        ),
        (
            !wanted.architectures.contains(architecture),
            &format!("has the architecture {architecture}, which {to} cannot run"),
        ),
        (wanted.needs_ena && !instance.has_ena, &format!("lacks ENA support, which {to} needs")),
        (!facts.is_offered, &format!("is in {zone}, where {to} is not offered")),
        (facts.has_stop_protection, "has stop protection"),
        (
            facts.cluster.is_some(),
            &format!("is an ECS container instance of cluster {cluster}, which cannot change type"),
        ),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why.to_owned())
}
