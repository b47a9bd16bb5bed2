//! Pointing a group at a launch source.

use aws_sdk_autoscaling::types::{
    LaunchTemplate, LaunchTemplateOverrides, LaunchTemplateSpecification, MixedInstancesPolicy,
};
use aws_sdk_ec2::types::RequestLaunchTemplateData;
use changeover_core::{Source, Target};

use super::launch::image_of;
use super::{Aws, During};
use crate::{Error, Result};

impl Aws {
    /// `rollout` is an id, which marks any template version that this makes.
    pub(crate) async fn repoint(&self, group: &str, target: &Target, rollout: &str) -> Result<()> {
        let request =
            self.clients.autoscaling_once().update_auto_scaling_group().auto_scaling_group_name(group);
        let request = match (&target.base, &target.overrides) {
            (Source::Configuration(name), _) => request.launch_configuration_name(name),
            (base, None) => request.launch_template(self.pin(base, rollout).await?),
            (_, Some(_)) => request.mixed_instances_policy(self.mixed_policy(group, rollout, target).await?),
        };
        request.send().await.during("UpdateAutoScalingGroup").map(drop)
    }

    /// The split between Spot and On-Demand is left as it is, since changing it replaces instances.
    async fn mixed_policy(
        &self,
        group: &str,
        rollout: &str,
        target: &Target,
    ) -> Result<MixedInstancesPolicy> {
        let described = self.describe_groups(Some(group), false).await?;
        let present = described.first().and_then(|it| it.mixed_instances_policy());
        let present_lines =
            present.and_then(|policy| policy.launch_template()).map_or(&[][..], |it| it.overrides());
        let mut requirements = present_lines.iter().filter_map(|line| line.instance_requirements.clone());
        let mut template =
            LaunchTemplate::builder().launch_template_specification(self.pin(&target.base, rollout).await?);
        for line in target.overrides.iter().flatten() {
            let builder = LaunchTemplateOverrides::builder().set_weighted_capacity(line.weight.clone());
            let builder = match &line.instance_type {
                Some(instance_type) => builder.instance_type(instance_type),
                None => builder.instance_requirements(requirements.next().ok_or_else(|| {
                    Error::Refused("the group no longer has the instance requirements that it had".into())
                })?),
            };
            let own =
                if line.source == target.base { None } else { Some(self.pin(&line.source, rollout).await?) };
            template = template.overrides(builder.set_launch_template_specification(own).build());
        }
        let distribution = present.and_then(|policy| policy.instances_distribution.clone());
        Ok(MixedInstancesPolicy::builder()
            .launch_template(template.build())
            .set_instances_distribution(distribution)
            .build())
    }

    /// A numbered version that launches `source` whatever the aliases say. Where the image came from
    /// an alias, that takes a new version.
    async fn pin(&self, source: &Source, rollout: &str) -> Result<LaunchTemplateSpecification> {
        let Source::Template { id, version, image } = source else {
            return Err(Error::Refused(format!("{source} cannot be part of a mixed instances policy")));
        };
        let mut pinned = *version;
        if let Some(image) = image
            && image_of(&self.template_version(id, &version.to_string(), false).await?) != Some(&image.id)
        {
            let request = self.clients.ec2().create_launch_template_version().launch_template_id(id);
            let request = request
                .source_version(version.to_string())
                .version_description(format!("changeover rollback of {rollout}"))
                .client_token(format!("{rollout}-{id}-{version}-{}", image.id))
                .launch_template_data(RequestLaunchTemplateData::builder().image_id(&image.id).build());
            let made = request.send().await.during("CreateLaunchTemplateVersion")?.launch_template_version;
            pinned = made
                .and_then(|made| made.version_number)
                .ok_or_else(|| Error::reply("CreateLaunchTemplateVersion", "no version"))?;
        }
        Ok(LaunchTemplateSpecification::builder().launch_template_id(id).version(pinned.to_string()).build())
    }
}
