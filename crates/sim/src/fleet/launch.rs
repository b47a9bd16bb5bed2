//! Images, launch templates and launch configurations: what a group launches from.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Fleet, GroupId, InstanceId, Kind, TemplateId, arn};
use crate::scenario::{Flaw, Launch, Period};

pub(super) const ALIAS_PREFIX: &str = "resolve:ssm:";
pub(super) const USUAL_TYPE: &str = "m5.large";
const WEIGHTED_TYPES: [&str; 4] = ["m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge"];

#[derive(Default)]
pub(super) struct Sources {
    /// By id.
    pub images: BTreeMap<String, Image>,
    /// SSM parameters, each holding an image.
    pub parameters: BTreeMap<String, String>,
    /// Launch configurations that still exist, each with its image.
    pub configurations: BTreeMap<String, String>,
    pub templates: Vec<Template>,
    /// What a group's instances are like, by the image that it launches them from.
    pub hardware: BTreeMap<(GroupId, String), Hardware>,
}

#[derive(Clone, Default)]
pub(super) struct Image {
    /// The scenario's name for it.
    pub name: Option<String>,
    pub flaw: Option<Flaw>,
    /// How long the tasks that it crashes run first.
    pub after: Option<Period>,
}

#[derive(Clone, Copy)]
pub(super) struct Hardware {
    pub cpu: u32,
    pub memory: u32,
    pub trunking: bool,
}

pub(super) struct Template {
    pub id: String,
    pub name: String,
    /// From version 1 on. Each holds an image or an alias for one.
    pub versions: Vec<Version>,
    pub default: usize,
}

pub(super) struct Version {
    pub image: String,
    pub instance_type: String,
    pub description: Option<String>,
    pub client_token: Option<String>,
}

impl Template {
    pub fn number(&self, version: &str) -> Option<usize> {
        match version {
            "$Latest" => Some(self.versions.len()),
            "$Default" => Some(self.default),
            number => number.parse().ok().filter(|number| (1..=self.versions.len()).contains(number)),
        }
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    Configuration(String),
    Template(Reference),
    Mixed { base: Reference, overrides: Vec<Override> },
}

#[derive(Clone, PartialEq)]
pub(super) struct Reference {
    pub template: TemplateId,
    pub version: String,
}

#[derive(Clone, PartialEq)]
pub(super) struct Override {
    pub instance_type: String,
    pub weight: Option<u32>,
    pub template: Option<Reference>,
}

/// What one instance is launched from, with every alias resolved.
#[derive(Clone, Default)]
pub(super) struct Origin {
    pub configuration: Option<String>,
    pub template: Option<(TemplateId, usize)>,
    pub image: String,
    pub instance_type: String,
    pub weight: Option<u32>,
}

impl Sources {
    pub fn resolve_image<'a>(&'a self, image: &'a str) -> &'a str {
        image.strip_prefix(ALIAS_PREFIX).and_then(|name| self.parameters.get(name)).map_or(image, |id| id)
    }

    pub fn flaw(&self, origin: &Origin) -> Option<&Flaw> {
        self.images.get(&origin.image)?.flaw.as_ref()
    }

    pub fn template(&self, id: Option<&str>, name: Option<&str>) -> Option<TemplateId> {
        let named = |template: &Template| id.map_or(name == Some(&template.name), |id| id == template.id);
        self.templates.iter().position(named).map(TemplateId)
    }

    /// Every way in which `source` launches now: one for each override.
    pub fn origins(&self, source: &Source, instance_type: &str) -> Vec<Origin> {
        match source {
            Source::Configuration(name) => vec![Origin {
                configuration: Some(name.clone()),
                image: self.configurations.get(name).cloned().unwrap_or_default(),
                instance_type: instance_type.to_owned(),
                ..Origin::default()
            }],
            Source::Mixed { base, overrides } if !overrides.is_empty() => {
                let origin = |choice: &Override| Origin {
                    instance_type: choice.instance_type.clone(),
                    weight: choice.weight,
                    ..self.origin(choice.template.as_ref().unwrap_or(base))
                };
                overrides.iter().map(origin).collect()
            }
            Source::Template(base) | Source::Mixed { base, .. } => vec![self.origin(base)],
        }
    }

    fn origin(&self, reference: &Reference) -> Origin {
        let template = &self.templates[reference.template];
        let number = template.number(&reference.version).unwrap_or(template.default);
        Origin {
            template: Some((reference.template, number)),
            image: self.resolve_image(&template.versions[number - 1].image).to_owned(),
            instance_type: template.versions[number - 1].instance_type.clone(),
            ..Origin::default()
        }
    }

    pub fn describe(&self, template: TemplateId, version: impl ToString) -> Value {
        let template = &self.templates[template];
        json!({
            "LaunchTemplateId": template.id,
            "LaunchTemplateName": template.name,
            "Version": version.to_string(),
        })
    }

    /// The member of a group's description that holds `source`.
    pub fn member(&self, source: &Source) -> (&'static str, Value) {
        let describe = |reference: &Reference| self.describe(reference.template, &reference.version);
        match source {
            Source::Configuration(name) => ("LaunchConfigurationName", json!(name)),
            Source::Template(reference) => ("LaunchTemplate", describe(reference)),
            Source::Mixed { base, overrides } => {
                let overrides = overrides.iter().map(|choice| {
                    super::without_nulls(json!({
                        "InstanceType": choice.instance_type,
                        "WeightedCapacity": choice.weight.map(|weight| weight.to_string()),
                        "LaunchTemplateSpecification": choice.template.as_ref().map(describe),
                    }))
                });
                let template = json!({
                    "LaunchTemplateSpecification": describe(base),
                    "Overrides": overrides.collect::<Value>(),
                });
                ("MixedInstancesPolicy", json!({ "LaunchTemplate": template }))
            }
        }
    }
}

impl Fleet {
    /// Makes a new image and puts it where the group's way of launching expects it. Returns the source
    /// that the group must have to launch it, which for an alias is the one that it has.
    pub(super) fn publish(&mut self, id: GroupId, new: Image) -> Source {
        let named = self.sources.images.iter().find(|(_, it)| it.name.is_some() && it.name == new.name);
        let image = named.map(|(id, _)| id.clone()).unwrap_or_else(|| self.random.id("ami"));
        self.sources.images.insert(image.clone(), new);
        let group = &mut self.groups[id];
        let hardware =
            Hardware { cpu: group.spec.cpu, memory: group.spec.memory, trunking: group.spec.trunking };
        self.sources.hardware.insert((id, image.clone()), hardware);
        group.publications += 1;
        let (name, launch, weights) =
            (group.spec.name.clone(), group.spec.launch, group.spec.weights.clone());
        let aliased =
            |reference: Reference, alias: &str| Reference { version: alias.to_owned(), ..reference };
        match launch {
            _ if !weights.is_empty() => {
                let overrides = weights.into_iter().zip(WEIGHTED_TYPES).map(|(weight, kind)| Override {
                    instance_type: kind.to_owned(),
                    weight: Some(weight),
                    template: None,
                });
                Source::Mixed { base: self.publish_version(id, &name, image), overrides: overrides.collect() }
            }
            Launch::Configuration => {
                let configuration = format!("{name}-{}", group.publications);
                self.sources.configurations.insert(configuration.clone(), image);
                Source::Configuration(configuration)
            }
            Launch::Template => Source::Template(self.publish_version(id, &name, image)),
            Launch::Latest => Source::Template(aliased(self.publish_version(id, &name, image), "$Latest")),
            Launch::Default => {
                let reference = self.publish_version(id, &name, image);
                self.make_latest_the_default(reference.template);
                Source::Template(aliased(reference, "$Default"))
            }
            Launch::SsmAlias => self.publish_parameter(id, format!("/images/{name}"), image),
            Launch::PublicAlias => self.publish_parameter(id, format!("/aws/service/{name}/image_id"), image),
            Launch::Mixed => {
                let first = group.instance_type().to_owned();
                let second = if first == "m5a.large" { USUAL_TYPE } else { "m5a.large" }.to_owned();
                let base = self.publish_version(id, &name, image.clone());
                let own = self.publish_version(id, &format!("{name}-override"), image);
                let overrides = [(first, None), (second, Some(own))]
                    .map(|(instance_type, template)| Override { instance_type, weight: None, template });
                Source::Mixed { base, overrides: overrides.into() }
            }
        }
    }

    fn publish_version(&mut self, group: GroupId, name: &str, image: String) -> Reference {
        let template = self.sources.template(None, Some(name)).unwrap_or_else(|| {
            self.sources.templates.push(Template {
                id: self.random.id("lt"),
                name: name.to_owned(),
                versions: Vec::new(),
                default: 1,
            });
            TemplateId(self.sources.templates.len() - 1)
        });
        let instance_type = self.groups[group].instance_type().to_owned();
        let number = self
            .add_version(template, Version { image, instance_type, description: None, client_token: None });
        Reference { template, version: number.to_string() }
    }

    pub(super) fn add_version(&mut self, id: TemplateId, version: Version) -> usize {
        let image = version.image.clone();
        let template = &mut self.sources.templates[id];
        template.versions.push(version);
        let number = template.versions.len();
        let request = json!({ "CreateLaunchTemplateVersionRequest": {
            "LaunchTemplateId": template.id, "LaunchTemplateData": { "ImageId": image },
        }});
        let response = json!({ "CreateLaunchTemplateVersionResponse": { "launchTemplateVersion": {
            "launchTemplateId": template.id, "launchTemplateName": template.name, "versionNumber": number,
        }}});
        self.log_call("ec2", "CreateLaunchTemplateVersion", request, response);
        number
    }

    fn make_latest_the_default(&mut self, id: TemplateId) {
        let template = &mut self.sources.templates[id];
        template.default = template.versions.len();
        let request = json!({ "ModifyLaunchTemplateRequest": {
            "LaunchTemplateId": template.id, "SetDefaultVersion": template.default,
        }});
        let response = json!({ "ModifyLaunchTemplateResponse": { "launchTemplate": {
            "launchTemplateId": template.id, "launchTemplateName": template.name,
            "defaultVersionNumber": template.default, "latestVersionNumber": template.default,
        }}});
        self.log_call("ec2", "ModifyLaunchTemplate", request, response);
    }

    fn publish_parameter(&mut self, group: GroupId, parameter: String, image: String) -> Source {
        self.sources.parameters.insert(parameter.clone(), image);
        // A public parameter belongs to AWS, so no event in this account tells of a change.
        if !parameter.starts_with("/aws/") {
            let detail = json!({ "operation": "Update", "name": parameter, "type": "String" });
            let resources = vec![arn("ssm", format_args!("parameter{parameter}"))];
            self.announce("aws.ssm", "Parameter Store Change", resources, detail);
        }
        let (name, alias) = (self.groups[group].spec.name.clone(), format!("{ALIAS_PREFIX}{parameter}"));
        let existing = self.sources.template(None, Some(&name)).and_then(|template| {
            let suits =
                |it: &Version| it.image == alias && it.instance_type == self.groups[group].instance_type();
            let index = self.sources.templates[template].versions.iter().position(suits)?;
            Some(Reference { template, version: (index + 1).to_string() })
        });
        Source::Template(existing.unwrap_or_else(|| self.publish_version(group, &name, alias)))
    }

    /// Works out again what the group launches, and so which of its instances are outdated.
    pub(super) fn resolve_source(&mut self, id: GroupId) {
        let group = &self.groups[id];
        let desired = group.replacement.as_ref().and_then(|replacement| replacement.source.as_ref());
        let origins = self.sources.origins(desired.unwrap_or(&group.source), group.instance_type());
        if origins.iter().any(|origin| group.is_outdated(origin)) {
            self.note(Some(id), None, Kind::LaunchChanged);
        }
        let is_flawed = origins.iter().any(|origin| self.sources.flaw(origin).is_some());
        self.groups[id].tally.observe_source(is_flawed, self.now);
        self.groups[id].origins = origins;
        self.list_group(id);
        let members: Vec<InstanceId> = self.groups[id].members.iter().copied().collect();
        members.into_iter().for_each(|member| self.recount(member));
    }
}
