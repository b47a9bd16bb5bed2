//! How instances differ from what their group would launch now.

use std::collections::BTreeMap;
use std::fmt::Debug;

use aws_sdk_autoscaling::types::LaunchConfiguration;
use aws_sdk_ec2::types::ResponseLaunchTemplateData;
use changeover_core::fleet::{InstanceId, Member};
use changeover_core::launch::{Source, Target};
use changeover_engine::{Engine, Error, Result, Unless};
use serde::Serialize;

/// Instances that were launched alike.
#[derive(Debug, Serialize)]
pub struct Cohort {
    pub launched_from: String,
    pub instances: Vec<InstanceId>,
    pub differences: Vec<Difference>,
    /// False if their launch source is gone, so that only the image and the type could be compared.
    pub compared_in_full: bool,
}

/// Both values are None for a field that is only said to have changed.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, PartialEq)]
enum Value {
    Shown(String),
    /// Too long to show, or it may hold a secret.
    Hidden(String),
}

/// What a launch source sets, under names that templates and configurations share.
#[derive(Clone, Default)]
struct Fields(BTreeMap<&'static str, Value>);

const IMAGE: &str = "image";
const TYPE: &str = "instance_type";

macro_rules! hide {
    ($fields:ident, $source:ident: $($field:ident)+) => {
        $($fields.hide(stringify!($field), $source.$field.as_ref());)+
    };
}

impl Fields {
    fn show(&mut self, name: &'static str, value: Option<impl ToString>) {
        let text = value.map(|value| value.to_string()).filter(|text| !text.is_empty());
        self.0.extend(text.map(|text| (name, Value::Shown(text))));
    }

    /// AWS gives an absent list or text as empty in some replies, and leaves it out of others.
    fn hide(&mut self, name: &'static str, value: Option<impl Debug>) {
        let text = value.map(|value| format!("{value:?}")).filter(|text| text != "[]" && text != "\"\"");
        self.0.extend(text.map(|text| (name, Value::Hidden(text))));
    }

    fn show_set(&mut self, name: &'static str, mut items: Vec<String>) {
        items.sort();
        self.show(name, Some(items.join(" ")));
    }

    fn of_template(data: &ResponseLaunchTemplateData) -> Fields {
        let mut fields = Fields::default();
        let profile = data.iam_instance_profile().and_then(|profile| profile.arn().or(profile.name()));
        fields.show(IMAGE, data.image_id());
        fields.show(TYPE, data.instance_type());
        fields.show("key_name", data.key_name());
        fields.show("instance_profile", profile);
        fields.show("ebs_optimized", data.ebs_optimized().filter(|on| *on));
        fields.show("monitoring", data.monitoring().and_then(|it| it.enabled()).filter(|on| *on));
        fields.show_set("security_groups", [data.security_group_ids(), data.security_groups()].concat());
        hide!(fields, data: user_data block_device_mappings network_interfaces metadata_options placement
            tag_specifications instance_market_options credit_specification cpu_options kernel_id ram_disk_id
            capacity_reservation_specification license_specifications hibernation_options enclave_options
            instance_requirements private_dns_name_options maintenance_options disable_api_termination
            disable_api_stop instance_initiated_shutdown_behavior network_performance_options
            secondary_interfaces operator);
        fields
    }

    fn of_configuration(data: &LaunchConfiguration) -> Fields {
        let mut fields = Fields::default();
        fields.show(IMAGE, data.image_id());
        fields.show(TYPE, data.instance_type());
        fields.show("key_name", data.key_name());
        fields.show("instance_profile", data.iam_instance_profile());
        fields.show("ebs_optimized", data.ebs_optimized().filter(|on| *on));
        fields.show("monitoring", data.instance_monitoring().and_then(|it| it.enabled()).filter(|on| *on));
        fields.show("spot_price", data.spot_price());
        fields.show("public_address", data.associate_public_ip_address());
        fields.show("tenancy", data.placement_tenancy());
        fields.show_set("security_groups", data.security_groups().to_vec());
        hide!(fields, data: user_data block_device_mappings metadata_options kernel_id ramdisk_id);
        fields
    }

    fn differences(&self, new: &Fields) -> Vec<Difference> {
        let mut names: Vec<&str> = self.0.keys().chain(new.0.keys()).copied().collect();
        names.sort_by_key(|name| (*name != IMAGE, *name != TYPE, *name));
        names.dedup();
        let difference = |name: &str| {
            let values = [self.0.get(name), new.0.get(name)];
            let [old, new] = values.map(|value| match value {
                Some(Value::Shown(text)) => Some(text.clone()),
                _ => None,
            });
            (values[0] != values[1]).then(|| Difference { field: name.replace('_', " "), old, new })
        };
        names.into_iter().filter_map(difference).collect()
    }
}

/// None if the source has been deleted.
async fn fields_of(engine: &Engine, source: &Source) -> Result<Option<Fields>> {
    let (id, version, image) = match source {
        Source::Template { id, version, image } => (id, version, image),
        Source::Types(_) => return Ok(Some(Fields::default())),
        Source::Configuration(name) => {
            return Ok(engine.launch_configuration(name).await?.as_ref().map(Fields::of_configuration));
        }
    };
    let gone = |error: &Error| matches!(error, Error::Refused(_)) || error.code().contains("NotFound");
    let found = engine.template_version(id, &version.to_string(), false).await.unless(gone)?;
    let mut fields = found.and_then(|version| version.launch_template_data().map(Fields::of_template));
    if let Some(fields) = &mut fields {
        fields.show(IMAGE, image.as_ref().map(|image| &image.id));
    }
    Ok(fields)
}

pub async fn cohorts(engine: &Engine, target: &Target, members: &[&Member]) -> Result<Vec<Cohort>> {
    let machines =
        engine.machines(&members.iter().map(|member| member.id.clone()).collect::<Vec<_>>()).await?;
    let mut alike: BTreeMap<_, Vec<&Member>> = BTreeMap::new();
    for member in members {
        let image = machines.get(&member.id).and_then(|machine| machine.facts.image.as_deref());
        alike.entry((&member.origin.source, &member.origin.instance_type, image)).or_default().push(member);
    }
    let mut cohorts: Vec<Cohort> = Vec::new();
    for ((source, instance_type, image), members) in alike {
        let launched_from = match source {
            Some(source) => fields_of(engine, source).await?,
            None => None,
        };
        let wanted = target.sources_for(instance_type).first().copied();
        let mut new = fields_of(engine, wanted.unwrap_or(&target.base)).await?.unwrap_or_default();
        if let Some(lines) = target.overrides.as_ref().filter(|lines| !lines.is_empty()) {
            let offered: Vec<&str> = lines.iter().filter_map(|line| line.instance_type.as_deref()).collect();
            new.show(TYPE, Some(wanted.map_or_else(|| offered.join(" or "), |_| instance_type.clone())));
        }
        if let Source::Types(types) = &target.base {
            new.show(IMAGE, image);
            new.show(TYPE, Some(types.get(&members[0].id).unwrap_or(instance_type)));
        }
        let compared_in_full = launched_from.is_some();
        let mut old = launched_from.unwrap_or_else(|| new.clone());
        // What the instance really runs wins over an alias or an override in its source.
        old.show(IMAGE, image);
        old.show(TYPE, Some(instance_type));
        let (launched_from, differences) = (members[0].origin.to_string(), old.differences(&new));
        let instances = members.iter().map(|member| member.id.clone());
        match cohorts.iter_mut().find(|it| it.launched_from == launched_from && it.differences == differences)
        {
            Some(same) => same.instances.extend(instances),
            None => {
                cohorts.push(Cohort {
                    launched_from,
                    instances: instances.collect(),
                    differences,
                    compared_in_full,
                });
            }
        }
    }
    Ok(cohorts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(user_data: &str, groups: [&str; 2]) -> Fields {
        let data = ResponseLaunchTemplateData::builder().image_id("ami-1").user_data(user_data);
        Fields::of_template(&data.security_group_ids(groups[0]).security_group_ids(groups[1]).build())
    }

    #[test]
    fn user_data_is_only_said_to_have_changed() {
        let found =
            template("secret-1", ["sg-1", "sg-2"]).differences(&template("secret-2", ["sg-2", "sg-1"]));
        assert_eq!(found, [Difference { field: "user data".into(), old: None, new: None }]);
    }

    #[test]
    fn a_configuration_is_compared_with_a_template_field_by_field() {
        let old = LaunchConfiguration::builder()
            .image_id("ami-0")
            .user_data("same")
            .key_name("")
            .ebs_optimized(false);
        let old = Fields::of_configuration(&old.security_groups("sg-1").security_groups("sg-2").build());
        let image =
            Difference { field: "image".into(), old: Some("ami-0".into()), new: Some("ami-1".into()) };
        assert_eq!(old.differences(&template("same", ["sg-1", "sg-2"])), [image]);
    }
}
