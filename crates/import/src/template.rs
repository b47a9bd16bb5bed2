//! Finds the groups in a CloudFormation or Heat template, or in a piece cut from one.

use serde_norway::{Mapping, Value};

use crate::document::{entries, get};
use crate::reader::{Reader, Section};
use crate::resolve::type_of;
use crate::{Group, cloudformation, heat};

const AWS_POLICIES: [&str; 3] =
    ["AutoScalingRollingUpdate", "AutoScalingReplacingUpdate", "AutoScalingInstanceRefresh"];

/// A tool's name, and what reads one kind of its resources.
type Kind = (&'static str, fn(&mut Reader, &mut Section));

const AWS_GROUP: Kind = ("CloudFormation", cloudformation::read);
const HEAT_SCALING_GROUP: Kind = ("Heat", heat::read_properties);
const HEAT_GROUP: Kind = ("Heat", heat::read_update_policy);

pub(crate) fn groups(document: &Value) -> Vec<Group> {
    if let Some(resources) = get(document, "Resources") {
        return among(document, resources);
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
    group(document, None, &resource).map_or_else(|| among(document, document), |group| vec![group])
}

fn among(template: &Value, resources: &Value) -> Vec<Group> {
    entries(resources)
        .flat_map(|(name, resource)| match resource.as_sequence().and_then(|arguments| arguments.last()) {
            Some(repeated) if name.starts_with("Fn::ForEach::") => among(template, repeated),
            _ => group(template, Some(name), resource).into_iter().collect(),
        })
        .collect()
}

fn group(template: &Value, name: Option<String>, resource: &Value) -> Option<Group> {
    let (source, read) = kind_of(resource)?;
    let mut reader = Reader::new(template, name, source);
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
