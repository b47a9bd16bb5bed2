//! Resolving what a group would launch now.

use aws_sdk_autoscaling::types::LaunchTemplateSpecification;
use aws_sdk_ec2::types::LaunchTemplateVersion;
use changeover_core::launch::{Image, Override, Source, Target};

use super::groups::Group;
use super::owned;
use crate::{During, Engine, Error, Result};

const ALIAS: &str = "resolve:ssm:";

pub(crate) fn image_of(version: &LaunchTemplateVersion) -> Option<&str> {
    version.launch_template_data()?.image_id()
}

impl Engine {
    pub async fn target(&self, group: &Group) -> Result<Target> {
        if group.is_set() {
            return Ok(group.wanted_types());
        }
        let described = &group.described;
        if let Some(mixed) = described.mixed_instances_policy().and_then(|policy| policy.launch_template())
            && let Some(base) = mixed.launch_template_specification()
        {
            let base = self.resolve(base).await?;
            let mut overrides = Vec::new();
            for line in mixed.overrides() {
                let mut source = match line.launch_template_specification() {
                    Some(own) => self.resolve(own).await?,
                    None => base.clone(),
                };
                if let (Source::Template { image, .. }, Some(id)) = (&mut source, line.image_id()) {
                    *image = Some(Image { id: id.to_owned(), public: false });
                }
                let (instance_type, weight) = (line.instance_type.clone(), line.weighted_capacity.clone());
                overrides.push(Override { instance_type, weight, source });
            }
            return Ok(Target { base, overrides: Some(overrides) });
        }
        match (described.launch_template(), described.launch_configuration_name()) {
            (Some(template), _) => Ok(Target::of(self.resolve(template).await?)),
            (None, Some(name)) => Ok(Target::of(Source::Configuration(name.to_owned()))),
            (None, None) => Err(Error::reply("DescribeAutoScalingGroups", "the group has no launch source")),
        }
    }

    async fn resolve(&self, template: &LaunchTemplateSpecification) -> Result<Source> {
        let id = template.launch_template_id().unwrap_or_default();
        let found = self.template_version(id, template.version().unwrap_or("$Default"), false).await?;
        let version = found.version_number().unwrap_or_default();
        let image = match image_of(&found).and_then(|image| image.strip_prefix(ALIAS)) {
            None => None,
            Some(parameter) => {
                let resolved = self.template_version(id, &version.to_string(), true).await?;
                Some(Image { id: owned(image_of(&resolved)), public: parameter.contains("/aws/service/") })
            }
        };
        Ok(Source::Template { id: id.to_owned(), version, image })
    }

    pub async fn template_version(
        &self,
        id: &str,
        version: &str,
        resolve_alias: bool,
    ) -> Result<LaunchTemplateVersion> {
        let request =
            self.clients.ec2().describe_launch_template_versions().launch_template_id(id).versions(version);
        let reply = request.set_resolve_alias(resolve_alias.then_some(true)).send().await;
        let found = reply
            .during("DescribeLaunchTemplateVersions")?
            .launch_template_versions
            .unwrap_or_default()
            .pop();
        found.ok_or_else(|| Error::Refused(format!("launch template {id} has no version {version}")))
    }

    pub async fn launch_configuration(
        &self,
        name: &str,
    ) -> Result<Option<aws_sdk_autoscaling::types::LaunchConfiguration>> {
        let request =
            self.clients.autoscaling().describe_launch_configurations().launch_configuration_names(name);
        let reply = request.send().await.during("DescribeLaunchConfigurations")?;
        Ok(reply.launch_configurations.unwrap_or_default().pop())
    }
}
