//! EC2's calls on launch templates.

use serde_json::{Value, json};

use super::{Paging, Reply, listing};
use crate::api::{ApiError, Input};
use crate::fleet::launch::{Template, Version};
use crate::fleet::{Fleet, GroupId, TemplateId, without_nulls};

fn number(template: &Template, version: &str) -> Result<usize, ApiError> {
    template.number(version).ok_or_else(|| {
        let message =
            format!("Could not find launch template version {version} for template {}", template.id);
        ApiError::new("InvalidLaunchTemplateId.VersionNotFound", message)
    })
}

impl Fleet {
    fn known_template(&self, id: Option<&str>, name: Option<&str>) -> Result<TemplateId, ApiError> {
        let code = match (id, name) {
            (Some(_), None) => "InvalidLaunchTemplateId.NotFound",
            (None, Some(_)) => "InvalidLaunchTemplateName.NotFoundException",
            _ => {
                return Err(ApiError::new(
                    "InvalidParameterCombination",
                    "Specify a launch template ID or a name.",
                ));
            }
        };
        self.sources
            .template(id, name)
            .ok_or_else(|| ApiError::new(code, "The specified launch template does not exist."))
    }

    pub(super) fn required_template(&self, input: &Input) -> Result<TemplateId, ApiError> {
        self.known_template(input.str("LaunchTemplateId"), input.str("LaunchTemplateName"))
    }

    pub(super) fn describe_templates(&self, input: &Input) -> Reply {
        let by_id = input.list("LaunchTemplateId").into_iter().map(|id| self.known_template(Some(id), None));
        let by_name =
            input.list("LaunchTemplateName").into_iter().map(|name| self.known_template(None, Some(name)));
        let named: Vec<_> = by_id.chain(by_name).collect::<Result<_, _>>()?;
        let templates = self.sources.templates.iter().enumerate();
        let chosen = templates.filter(|(index, _)| named.is_empty() || named.contains(&TemplateId(*index)));
        let (page, token) = Paging::results(200, 200).page(input, chosen)?;
        let described = page.into_iter().map(|template| {
            json!({
                "launchTemplateId": template.id,
                "launchTemplateName": template.name,
                "defaultVersionNumber": template.default,
                "latestVersionNumber": template.versions.len(),
            })
        });
        Ok(listing("launchTemplates", described, "nextToken", token))
    }

    fn show_version(&self, template: &Template, number: usize, resolve: bool) -> Value {
        let version = &template.versions[number - 1];
        let image = if resolve { self.sources.resolve_image(&version.image) } else { &version.image };
        without_nulls(json!({
            "launchTemplateId": template.id,
            "launchTemplateName": template.name,
            "versionNumber": number,
            "versionDescription": version.description,
            "defaultVersion": number == template.default,
            "launchTemplateData": { "imageId": image, "instanceType": version.instance_type },
        }))
    }

    pub(super) fn describe_versions(&self, input: &Input) -> Reply {
        let template = &self.sources.templates[self.required_template(input)?];
        let resolve = input.bool("ResolveAlias")?.unwrap_or(false);
        let named = input.list("LaunchTemplateVersion").into_iter().map(|version| number(template, version));
        let named: Vec<_> = named.collect::<Result<_, _>>()?;
        let numbers =
            (1..=template.versions.len()).rev().filter(|number| named.is_empty() || named.contains(number));
        let (page, token) = Paging::results(200, 200).page(input, numbers.enumerate())?;
        let described = page.into_iter().map(|number| self.show_version(template, number, resolve));
        Ok(listing("launchTemplateVersionSet", described, "nextToken", token))
    }

    pub(super) fn create_version(&mut self, input: &Input) -> Reply {
        let id = self.required_template(input)?;
        let template = &self.sources.templates[id];
        let source = input
            .str("SourceVersion")
            .ok_or_else(|| ApiError::not_modelled("a version with no SourceVersion"))?;
        let inherited = &template.versions[number(template, source)? - 1];
        let image = input
            .child("LaunchTemplateData")
            .and_then(|data| data.str("ImageId"))
            .unwrap_or(&inherited.image);
        if !self.sources.images.contains_key(self.sources.resolve_image(image)) {
            return Err(ApiError::new(
                "InvalidAMIID.NotFound",
                format!("The image id '[{image}]' does not exist"),
            ));
        }
        let version = Version {
            image: image.to_owned(),
            instance_type: inherited.instance_type.clone(),
            description: input.str("VersionDescription").map(str::to_owned),
            client_token: input.str("ClientToken").map(str::to_owned),
        };
        input.finish()?;
        let repeated = template
            .versions
            .iter()
            .position(|it| it.client_token.is_some() && it.client_token == version.client_token);
        let number = repeated.map_or_else(|| self.add_version(id, version), |index| index + 1);
        (0..self.groups.len()).for_each(|group| self.resolve_source(GroupId(group)));
        Ok(json!({ "launchTemplateVersion": self.show_version(&self.sources.templates[id], number, false) }))
    }
}
