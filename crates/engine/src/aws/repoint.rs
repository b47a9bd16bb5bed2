//! Pointing a group at a launch source.

use aws_sdk_autoscaling::types::{
    LaunchTemplate, LaunchTemplateOverrides, LaunchTemplateSpecification, MixedInstancesPolicy,
};
use aws_sdk_ec2::types::RequestLaunchTemplateData;
use changeover_core::{Reference, Source, Target};

use super::launch::image_of;
use super::{Aws, During};
use crate::{Error, Result};

/// Begins the description of each template version that changeover makes.
const COPY: &str = "changeover rollback";

fn specification(reference: &Reference) -> Option<LaunchTemplateSpecification> {
    let Reference::Template { id, version, .. } = reference else { return None };
    Some(LaunchTemplateSpecification::builder().launch_template_id(id).version(version).build())
}

impl Aws {
    pub(crate) async fn repoint(&self, group: &str, to: &Target<Reference>) -> Result<()> {
        let request =
            self.clients.autoscaling_once().update_auto_scaling_group().auto_scaling_group_name(group);
        let request = match (&to.base, &to.overrides) {
            (Reference::Configuration(name), _) => request.launch_configuration_name(name),
            (base, None) => request.set_launch_template(specification(base)),
            (_, Some(_)) => request.mixed_instances_policy(self.mixed_policy(group, to).await?),
        };
        request.send().await.during("UpdateAutoScalingGroup").map(drop)
    }

    /// The split between Spot and On-Demand is left as it is, since changing it replaces instances.
    async fn mixed_policy(&self, group: &str, to: &Target<Reference>) -> Result<MixedInstancesPolicy> {
        let described = self.describe_groups(Some(group), false).await?;
        let present = described.first().and_then(|it| it.mixed_instances_policy());
        let present_lines =
            present.and_then(|policy| policy.launch_template()).map_or(&[][..], |it| it.overrides());
        let mut requirements = present_lines.iter().filter_map(|line| line.instance_requirements.clone());
        let base = specification(&to.base);
        let mut template = LaunchTemplate::builder().set_launch_template_specification(base.clone());
        for line in to.overrides.iter().flatten() {
            let builder = LaunchTemplateOverrides::builder().set_weighted_capacity(line.weight.clone());
            let builder = match &line.instance_type {
                Some(instance_type) => builder.instance_type(instance_type),
                None => builder.instance_requirements(requirements.next().ok_or_else(|| {
                    Error::Refused("the group no longer has the instance requirements that it had".into())
                })?),
            };
            let builder = match &line.source {
                Reference::Template { image: Some(image), .. } => builder.image_id(image),
                _ => builder,
            };
            let own = Some(specification(&line.source)).filter(|own| *own != base).flatten();
            template = template.overrides(builder.set_launch_template_specification(own).build());
        }
        let distribution = present.and_then(|policy| policy.instances_distribution.clone());
        Ok(MixedInstancesPolicy::builder()
            .launch_template(template.build())
            .set_instances_distribution(distribution)
            .build())
    }

    /// Whether the source's version would by now launch another image than the source's own.
    pub(crate) async fn needs_copy(&self, source: &Source) -> Result<bool> {
        let Source::Template { id, version, image: Some(image) } = source else { return Ok(false) };
        Ok(image_of(&self.template_version(id, &version.to_string(), true).await?) != Some(&image.id))
    }

    /// Returns the new version's number. A repeat for the same rollout returns the same one.
    pub(crate) async fn copy_version(
        &self,
        id: &str,
        version: i64,
        image: &str,
        rollout: &str,
    ) -> Result<i64> {
        let request = self.clients.ec2().create_launch_template_version().launch_template_id(id);
        let request = request
            .source_version(version.to_string())
            .version_description(format!("{COPY} of {rollout}"))
            .client_token(format!("{rollout}-{id}-{version}-{image}"))
            .launch_template_data(RequestLaunchTemplateData::builder().image_id(image).build());
        let made = request.send().await.during("CreateLaunchTemplateVersion")?.launch_template_version;
        made.and_then(|made| made.version_number)
            .ok_or_else(|| Error::reply("CreateLaunchTemplateVersion", "no version"))
    }

    pub(crate) async fn is_latest_a_copy(&self, id: &str) -> Result<bool> {
        let latest = self.template_version(id, "$Latest", false).await?;
        Ok(latest.version_description().is_some_and(|text| text.starts_with(COPY)))
    }
}
