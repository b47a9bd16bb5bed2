//! What a launch template or configuration sets, in a form that can be compared and shown.

use std::collections::BTreeMap;
use std::fmt::Debug;

use aws_sdk_autoscaling::types::LaunchConfiguration;
use aws_sdk_ec2::types::ResponseLaunchTemplateData;
use changeover_core::Source;
use serde::Serialize;

use super::Aws;
use crate::{Error, Result, Unless};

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

/// Under names that templates and configurations share.
#[derive(Clone, Default)]
pub struct LaunchSettings(BTreeMap<&'static str, Value>);

pub const IMAGE: &str = "image";
pub const TYPE: &str = "instance_type";

macro_rules! hide {
    ($fields:ident, $source:ident: $($field:ident)+) => {
        $($fields.hide(stringify!($field), $source.$field.as_ref());)+
    };
}

impl LaunchSettings {
    pub fn show(&mut self, name: &'static str, value: Option<impl ToString>) {
        let text = value.map(|value| value.to_string()).filter(|text| !text.is_empty());
        self.0.extend(text.map(|text| (name, Value::Shown(text))));
    }

    /// AWS gives an absent list or text as empty in some replies, and leaves it out of others.
    fn hide(&mut self, name: &'static str, value: Option<impl Debug>) {
        let text = value.map(|value| format!("{value:?}")).filter(|text| text != "[]" && text != "\"\"");
        self.0.extend(text.map(|text| (name, Value::Hidden(text))));
    }

    pub fn get(&self, name: &str) -> Option<&String> {
        if let Value::Shown(text) = self.0.get(name)? { Some(text) } else { None }
    }

    fn show_set(&mut self, name: &'static str, mut items: Vec<String>) {
        items.sort();
        self.show(name, Some(items.join(" ")));
    }

    pub fn of_template(data: &ResponseLaunchTemplateData) -> LaunchSettings {
        let mut fields = LaunchSettings::default();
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

    pub fn of_configuration(data: &LaunchConfiguration) -> LaunchSettings {
        let mut fields = LaunchSettings::default();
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

    pub fn differences(&self, new: &LaunchSettings) -> Vec<Difference> {
        let mut names: Vec<&str> = self.0.keys().chain(new.0.keys()).copied().collect();
        names.sort_by_key(|name| (*name != IMAGE, *name != TYPE, *name));
        names.dedup();
        names.retain(|name| self.0.get(name) != new.0.get(name));
        let difference = |name: &str| Difference {
            field: name.replace('_', " "),
            old: self.get(name).cloned(),
            new: new.get(name).cloned(),
        };
        names.into_iter().map(difference).collect()
    }
}

impl Aws {
    /// None if the source has been deleted.
    pub async fn launch_settings(&self, source: &Source) -> Result<Option<LaunchSettings>> {
        let (id, version, image) = match source {
            Source::Template { id, version, image } => (id, version, image),
            Source::Types(_) => return Ok(Some(LaunchSettings::default())),
            Source::Configuration(name) => {
                return Ok(self
                    .launch_configuration(name)
                    .await?
                    .as_ref()
                    .map(LaunchSettings::of_configuration));
            }
        };
        let gone = |error: &Error| matches!(error, Error::NoSuchTemplate(_));
        let found = self.template_version(id, &version.to_string(), false).await.unless(gone)?;
        let mut fields = found.and_then(|it| it.launch_template_data().map(LaunchSettings::of_template));
        fields.iter_mut().for_each(|fields| fields.show(IMAGE, image.as_ref().map(|image| &image.id)));
        Ok(fields)
    }
}
