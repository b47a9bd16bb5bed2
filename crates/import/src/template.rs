//! Finds the groups in a CloudFormation or Heat template, or in a piece cut from one.

use serde_norway::{Mapping, Value};

use crate::budget::Budget;
use crate::document::{entries, get};
use crate::reader::{Reader, Section};
use crate::report::Group;
use crate::resolve::type_of;
use crate::{cloudformation, heat};

const AWS_POLICIES: [&str; 3] =
    ["AutoScalingRollingUpdate", "AutoScalingReplacingUpdate", "AutoScalingInstanceRefresh"];

/// A tool's name, and what reads one kind of its resources.
type Kind = (&'static str, fn(&mut Reader, &mut Section));

/// The resource to which a lifecycle hook belongs, and the hook's properties.
type Hook<'a> = (&'a str, &'a Value);

const AWS_GROUP: Kind = ("CloudFormation", cloudformation::read);
const HEAT_SCALING_GROUP: Kind = ("Heat", heat::read_properties);
const HEAT_GROUP: Kind = ("Heat", heat::read_update_policy);

pub(crate) fn groups(document: &Value, budget: &Budget) -> Vec<Group> {
    if let Some(resources) = get(document, "Resources") {
        return among(document, resources, budget);
    }
    let holds = |names: &[&str]| names.iter().any(|name| get(document, name).is_some());
    let under = |key: &str| Value::Mapping(Mapping::from_iter([(key.into(), document.clone())]));
    let resource = if holds(&AWS_POLICIES) || holds(&["RollingUpdate"]) {
        under("UpdatePolicy")
    } else if holds(&["rolling_updates"]) {
        under("Properties")
    } else {
        document.clone()
    };
    group(document, None, &resource, &[], budget)
        .map_or_else(|| among(document, document, budget), |group| vec![group])
}

fn among(template: &Value, resources: &Value, budget: &Budget) -> Vec<Group> {
    let hooks: Vec<Hook> = entries(resources).filter_map(|(_, resource)| hook(resource)).collect();
    entries(resources)
        .flat_map(|(name, resource)| match resource.as_sequence().and_then(|arguments| arguments.last()) {
            Some(repeated) if name.starts_with("Fn::ForEach::") => among(template, repeated, budget),
            _ => group(template, Some(name), resource, &hooks, budget).into_iter().collect(),
        })
        .collect()
}

fn hook(resource: &Value) -> Option<Hook<'_>> {
    type_of(resource).filter(|kind| kind == "AWS::AutoScaling::LifecycleHook")?;
    let properties = get(resource, "Properties")?;
    let group = get(properties, "AutoScalingGroupName")?;
    Some((get(group, "Ref").unwrap_or(group).as_str()?, properties))
}

fn group(
    template: &Value,
    name: Option<String>,
    resource: &Value,
    hooks: &[Hook],
    budget: &Budget,
) -> Option<Group> {
    let (source, read) = kind_of(resource)?;
    let mut reader = Reader::new(template, name.clone(), source, budget)?;
    reader.read_launch(get(resource, "Properties").unwrap_or(&Value::Null));
    for (_, hook) in hooks.iter().filter(|(group, _)| Some(*group) == name.as_deref()) {
        reader.read_hook(hook);
    }
    read(&mut reader, &mut Section::of(resource));
    Some(reader.finish())
}

fn kind_of(resource: &Value) -> Option<Kind> {
    let holds =
        |section: &str, name: &str| get(resource, section).and_then(|section| get(section, name)).is_some();
    match type_of(resource).as_deref() {
        Some("AWS::AutoScaling::AutoScalingGroup") => Some(AWS_GROUP),
        Some("OS::Heat::AutoScalingGroup") => Some(HEAT_SCALING_GROUP),
        Some("OS::Heat::InstanceGroup") => Some(HEAT_GROUP),
        // A resource group may repeat anything, such as ports or volumes.
        Some("OS::Heat::ResourceGroup") => get(resource, "UpdatePolicy").map(|_| HEAT_GROUP),
        Some(_) => None,
        None if AWS_POLICIES.iter().any(|policy| holds("UpdatePolicy", policy)) => Some(AWS_GROUP),
        None if holds("UpdatePolicy", "RollingUpdate") => Some(HEAT_GROUP),
        None => holds("Properties", "rolling_updates").then_some(HEAT_SCALING_GROUP),
    }
}
