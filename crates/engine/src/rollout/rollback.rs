//! Pointing a group back at its last good launch source.

use aws_sdk_autoscaling::types::{
    LaunchTemplate, LaunchTemplateOverrides, LaunchTemplateSpecification, MixedInstancesPolicy,
};
use aws_sdk_ec2::types::RequestLaunchTemplateData;
use changeover_core::launch::{Source, Target};
use changeover_core::rollout::Rollout;

use crate::aws::groups::Group;
use crate::aws::launch::image_of;
use crate::{During, Engine, Error, Result};

impl Engine {
    /// Why the group could not be pointed at `previous`. None if it could.
    pub async fn no_way_back(&self, previous: Option<&Target>) -> Result<Option<String>> {
        let Some(previous) = previous else { return Ok(Some("no earlier launch source is known".into())) };
        for source in previous.sources() {
            let exists = match source {
                Source::Types(_) => {
                    return Ok(Some("a set goes back by being retyped to its old type".into()));
                }
                Source::Configuration(name) => self.launch_configuration(name).await?.is_some(),
                Source::Template { .. } if !self.stack.template_rollback => {
                    return Ok(Some(
                        "the changeover stack was deployed without AllowTemplateRollback=true".into(),
                    ));
                }
                Source::Template { id, version, .. } => {
                    match self.template_version(id, &version.to_string(), false).await {
                        Err(error) if error.is_transient() => return Err(error),
                        found => found.is_ok(),
                    }
                }
            };
            if !exists {
                return Ok(Some(format!("{source} no longer exists")));
            }
        }
        Ok(None)
    }

    pub(super) async fn repoint(&self, group: &Group, rollout: &Rollout, target: &Target) -> Result<()> {
        // The owner may have moved on since the plan, and that change stands.
        if !rollout.tried.contains(&self.target(group).await?) {
            return Ok(());
        }
        let request =
            self.clients.autoscaling_once().update_auto_scaling_group().auto_scaling_group_name(&group.name);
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
        group: &Group,
        rollout: &Rollout,
        target: &Target,
    ) -> Result<MixedInstancesPolicy> {
        let present = group.described.mixed_instances_policy();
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
    async fn pin(&self, source: &Source, rollout: &Rollout) -> Result<LaunchTemplateSpecification> {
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
                .version_description(format!("changeover rollback of {}", rollout.id))
                .client_token(format!("{}-{id}-{version}-{}", rollout.id, image.id))
                .launch_template_data(RequestLaunchTemplateData::builder().image_id(&image.id).build());
            let made = request.send().await.during("CreateLaunchTemplateVersion")?.launch_template_version;
            pinned = made
                .and_then(|made| made.version_number)
                .ok_or_else(|| Error::reply("CreateLaunchTemplateVersion", "no version"))?;
        }
        Ok(LaunchTemplateSpecification::builder().launch_template_id(id).version(pinned.to_string()).build())
    }
}
