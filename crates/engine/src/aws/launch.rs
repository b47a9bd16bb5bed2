//! Resolving what a group would launch now.

use aws_sdk_autoscaling::types::{AutoScalingGroup, LaunchConfiguration, LaunchTemplateSpecification};
use aws_sdk_ec2::types::LaunchTemplateVersion;
use changeover_core::{Group, GroupKind, Image, Override, Reference, Source, Target, set};

use super::{Aws, During, owned};
use crate::{Error, Result, Unless};

const ALIAS: &str = "resolve:ssm:";

pub(super) fn image_of(version: &LaunchTemplateVersion) -> Option<&str> {
    version.launch_template_data()?.image_id()
}

pub(super) fn named_by(group: &AutoScalingGroup) -> Option<Target<Reference>> {
    let template = |it: &LaunchTemplateSpecification, image: Option<&str>| Reference::Template {
        id: owned(it.launch_template_id()),
        version: it.version().unwrap_or("$Default").to_owned(),
        image: image.map(str::to_owned),
    };
    if let Some(mixed) = group.mixed_instances_policy().and_then(|policy| policy.launch_template())
        && let Some(base) = mixed.launch_template_specification()
    {
        let lines = mixed.overrides().iter().map(|line| Override {
            instance_type: line.instance_type.clone(),
            weight: line.weighted_capacity.clone(),
            source: template(line.launch_template_specification().unwrap_or(base), line.image_id()),
        });
        return Some(Target { base: template(base, None), overrides: Some(lines.collect()) });
    }
    let configuration = || group.launch_configuration_name.clone().map(Reference::Configuration);
    let base = group.launch_template().map(|it| template(it, None)).or_else(configuration)?;
    Some(Target { base, overrides: None })
}

impl Aws {
    pub async fn target(&self, group: &Group) -> Result<Target> {
        let named = match &group.kind {
            GroupKind::Set(instances, _) => return Ok(set::target(instances)),
            GroupKind::AutoScaling(details) => details.launch.as_ref(),
        };
        let named = named
            .ok_or_else(|| Error::reply("DescribeAutoScalingGroups", "the group has no launch source"))?;
        self.resolve_all(named).await
    }

    pub(crate) async fn resolve_all(&self, named: &Target<Reference>) -> Result<Target> {
        let (base, mut overrides) = (self.resolve(&named.base).await?, Vec::new());
        for Override { instance_type, weight, source } in named.overrides.iter().flatten().cloned() {
            let source = if source == named.base { base.clone() } else { self.resolve(&source).await? };
            overrides.push(Override { instance_type, weight, source });
        }
        Ok(Target { base, overrides: named.overrides.as_ref().map(|_| overrides) })
    }

    async fn resolve(&self, reference: &Reference) -> Result<Source> {
        let (id, version, image) = match reference {
            Reference::Configuration(name) => return Ok(Source::Configuration(name.clone())),
            Reference::Template { id, version, image } => (id, version, image),
        };
        let found = self.template_version(id, version, false).await?;
        let version = found.version_number().unwrap_or_default();
        let image = match (image, image_of(&found).and_then(|image| image.strip_prefix(ALIAS))) {
            (None, Some(parameter)) => {
                let resolved = self.template_version(id, &version.to_string(), true).await?;
                Some(Image { id: owned(image_of(&resolved)), public: parameter.contains("/aws/service/") })
            }
            _ => image.clone().map(|id| Image { id, public: false }),
        };
        Ok(Source::Template { id: id.clone(), version, image })
    }

    pub(crate) async fn has_image_alias(&self, id: &str, version: i64) -> Result<bool> {
        let found = self.template_version(id, &version.to_string(), false).await?;
        Ok(image_of(&found).is_some_and(|image| image.starts_with(ALIAS)))
    }

    /// The image that a source launches, whatever its aliases say now.
    pub(crate) async fn image_launched_by(&self, source: &Source) -> Result<Option<String>> {
        Ok(match source {
            Source::Types(_) => None,
            Source::Configuration(name) => self.launch_configuration(name).await?.and_then(|it| it.image_id),
            Source::Template { image: Some(image), .. } => Some(image.id.clone()),
            Source::Template { id, version, .. } => {
                let found = self.template_version(id, &version.to_string(), false).await;
                let found = found.unless(|error| matches!(error, Error::NoSuchTemplate(_)))?;
                found.as_ref().and_then(image_of).map(str::to_owned)
            }
        })
    }

    pub(crate) async fn source_exists(&self, source: &Source) -> Result<bool> {
        Ok(match source {
            Source::Types(_) => false,
            Source::Configuration(name) => self.launch_configuration(name).await?.is_some(),
            Source::Template { id, version, .. } => {
                let found = self.template_version(id, &version.to_string(), false).await;
                found.unless(|error| matches!(error, Error::NoSuchTemplate(_)))?.is_some()
            }
        })
    }

    pub(super) async fn template_version(
        &self,
        id: &str,
        version: &str,
        resolve: bool,
    ) -> Result<LaunchTemplateVersion> {
        let request = self.clients.ec2().describe_launch_template_versions().launch_template_id(id);
        let reply = request.versions(version).set_resolve_alias(resolve.then_some(true)).send().await;
        let found = match reply.during("DescribeLaunchTemplateVersions") {
            Err(Error::Aws { code, message, .. })
                if code.starts_with("InvalidLaunchTemplate") && code.contains("NotFound") =>
            {
                return Err(Error::NoSuchTemplate(message.trim_end_matches('.').to_owned()));
            }
            reply => reply?.launch_template_versions.unwrap_or_default().pop(),
        };
        found.ok_or_else(|| Error::NoSuchTemplate(format!("{id} has no version {version}")))
    }

    pub(super) async fn launch_configuration(&self, name: &str) -> Result<Option<LaunchConfiguration>> {
        let request =
            self.clients.autoscaling().describe_launch_configurations().launch_configuration_names(name);
        Ok(request
            .send()
            .await
            .during("DescribeLaunchConfigurations")?
            .launch_configurations
            .unwrap_or_default()
            .pop())
    }
}
