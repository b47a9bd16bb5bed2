//! What a group would launch now, and whether an instance came from that.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::InstanceId;

/// A launch configuration, or a launch template with every alias resolved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Configuration(String),
    Template {
        id: String,
        version: i64,
        /// Set where the version alone does not fix the image: an SSM alias, or an override.
        image: Option<Image>,
    },
    /// For plain instances, which are launched from nothing: the type of each.
    Types(BTreeMap<InstanceId, String>),
}

impl Default for Source {
    fn default() -> Source {
        Source::Types(BTreeMap::new())
    }
}

/// A launch source as a group names it, with `$Latest`, `$Default` and image aliases unresolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    Configuration(String),
    Template { id: String, version: String, image: Option<String> },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Image {
    pub id: String,
    /// Behind an alias that AWS moves without the owner doing anything.
    pub public: bool,
}

/// One line of a mixed instances policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Override<S = Source> {
    /// None where the line gives instance requirements.
    pub instance_type: Option<String>,
    pub weight: Option<String>,
    pub source: S,
}

/// Everything that a group would launch from now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target<S = Source> {
    pub base: S,
    /// None unless the group has a mixed instances policy.
    pub overrides: Option<Vec<Override<S>>>,
}

/// What an instance was launched from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// None once its launch configuration is deleted, or if it was attached by hand.
    pub source: Option<Source>,
    pub instance_type: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Outdated,
    /// The answer depends on the instance's image, which EC2 has not reported yet.
    Unknown,
    Current,
}

impl Source {
    pub fn image(&self) -> Option<&Image> {
        match self {
            Source::Configuration(_) | Source::Types(_) => None,
            Source::Template { image, .. } => image.as_ref(),
        }
    }

    fn without_image(&self) -> Source {
        match self {
            Source::Configuration(_) | Source::Types(_) => self.clone(),
            Source::Template { id, version, .. } => {
                Source::Template { id: id.clone(), version: *version, image: None }
            }
        }
    }

    fn judge(&self, origin: &Origin, image: Option<&str>) -> Match {
        if let (Source::Types(wanted), Some(Source::Types(own))) = (self, &origin.source) {
            let as_wanted = own.iter().all(|(id, own)| wanted.get(id).is_none_or(|wanted| wanted == own));
            return if as_wanted { Match::Current } else { Match::Outdated };
        }
        if origin.source.as_ref() != Some(&self.without_image()) {
            return Match::Outdated;
        }
        match (self.image(), image) {
            (Some(_), None) => Match::Unknown,
            (Some(wanted), Some(image)) if wanted.id != image => Match::Outdated,
            _ => Match::Current,
        }
    }
}

impl Reference {
    /// The template's id, if this follows its latest version.
    pub fn latest_of(&self) -> Option<&str> {
        match self {
            Reference::Template { id, version, .. } if version == "$Latest" => Some(id),
            _ => None,
        }
    }
}

impl<S> Target<S> {
    pub fn sources(&self) -> impl Iterator<Item = &S> {
        std::iter::once(&self.base).chain(self.overrides.iter().flatten().map(|line| &line.source))
    }

    /// The same lines with other sources, which are given in the order of [`Target::sources`].
    pub fn with_sources<T>(&self, sources: impl IntoIterator<Item = T>) -> Option<Target<T>> {
        let mut sources = sources.into_iter();
        let base = sources.next()?;
        let line = |(line, source): (&Override<S>, T)| Override {
            instance_type: line.instance_type.clone(),
            weight: line.weight.clone(),
            source,
        };
        Some(Target {
            base,
            overrides: self.overrides.as_ref().map(|it| it.iter().zip(sources).map(line).collect()),
        })
    }
}

impl Target<Reference> {
    /// For when EC2 cannot resolve it. An alias counts as version 0.
    pub fn guessed(&self) -> Option<Target> {
        self.with_sources(self.sources().map(|reference| match reference.clone() {
            Reference::Configuration(name) => Source::Configuration(name),
            Reference::Template { id, version, .. } => {
                Source::Template { id, version: version.parse().unwrap_or(0), image: None }
            }
        }))
    }

    /// What moves this without a change to the group, given that it resolves to `resolved`.
    pub fn alias(&self, resolved: &Target) -> Option<String> {
        let version = self.sources().find_map(|reference| match reference {
            Reference::Template { version, .. } if version.starts_with('$') => Some(version.clone()),
            _ => None,
        });
        let is_aliased = |(named, source): (&Reference, &Source)| {
            matches!(named, Reference::Template { image: None, .. }) && source.image().is_some()
        };
        let parameter = self.sources().zip(resolved.sources()).any(is_aliased);
        parameter.then(|| "its image parameter".to_owned()).or(version)
    }
}

impl Target {
    pub fn of(base: Source) -> Target {
        Target { base, overrides: None }
    }

    /// The sources from which the group would launch an instance of this type.
    pub fn sources_for(&self, instance_type: &str) -> Vec<&Source> {
        match self.overrides.as_deref() {
            None | Some([]) => vec![&self.base],
            Some(lines) => lines
                .iter()
                .filter(|line| line.instance_type.as_deref().is_none_or(|named| named == instance_type))
                .map(|line| &line.source)
                .collect(),
        }
    }

    pub fn judge(&self, origin: &Origin, image: Option<&str>) -> Match {
        let sources = self.sources_for(&origin.instance_type);
        sources.iter().map(|source| source.judge(origin, image)).max().unwrap_or(Match::Outdated)
    }

    /// Why a group cannot be pointed back at this, even if every source still exists.
    pub fn why_no_rollback(&self, may_use_templates: bool) -> Option<&'static str> {
        self.sources().find_map(|source| match source {
            Source::Types(_) => Some("a set goes back by being retyped to its old type"),
            Source::Template { .. } if !may_use_templates => {
                Some("the changeover stack was deployed with AllowTemplateRollback=false")
            }
            _ => None,
        })
    }

    /// Its name, with its instance types if nothing else would tell it from `other`.
    pub fn beside(&self, other: &Target) -> String {
        let line = |it: &Override| {
            let weight = it.weight.as_ref().map(|weight| format!(" of weight {weight}")).unwrap_or_default();
            format!("{}{weight}", it.instance_type.as_deref().unwrap_or("instance requirements"))
        };
        match self.overrides.as_deref() {
            Some(lines @ [_, ..]) if self != other && self.to_string() == other.to_string() => {
                format!("{self} as {}", lines.iter().map(line).collect::<Vec<_>>().join(" or "))
            }
            _ => self.to_string(),
        }
    }

    /// Where an outdated instance came from, with what sets it apart if its version does not.
    pub fn outdated_origin(&self, origin: &Origin) -> String {
        let is_own = |source: &Source| origin.source.as_ref() == Some(&source.without_image());
        let offered = self.sources_for(&origin.instance_type);
        if offered.is_empty() && self.sources().any(is_own) {
            format!("{origin} as {}, which the group no longer offers", origin.instance_type)
        } else if offered.into_iter().any(|source| is_own(source) && source.image().is_some()) {
            format!("{origin} with another image")
        } else {
            origin.to_string()
        }
    }

    pub fn depends_on_images(&self) -> bool {
        self.sources().any(|source| source.image().is_some())
    }

    /// Whether the only change since `earlier` is that AWS moved a public image.
    pub fn moved_only_by_aws(&self, earlier: &Target) -> bool {
        self != earlier && self.without_public_images() == earlier.without_public_images()
    }

    fn without_public_images(&self) -> Target {
        let strip = |source: &Source| match source.image() {
            Some(image) if image.public => source.without_image(),
            _ => source.clone(),
        };
        let line = |line: &Override| Override { source: strip(&line.source), ..line.clone() };
        Target {
            base: strip(&self.base),
            overrides: self.overrides.as_ref().map(|lines| lines.iter().map(line).collect()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Types(types) => {
                let names: BTreeSet<&str> = types.values().map(String::as_str).collect();
                write!(f, "instance type {}", Vec::from_iter(names).join(", "))
            }
            Source::Configuration(name) => write!(f, "launch configuration {name}"),
            Source::Template { id, version, image } => {
                write!(f, "launch template {id} version {version}")?;
                image.iter().try_for_each(|image| write!(f, " with image {}", image.id))
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.base)?;
        for line in self.overrides.iter().flatten().filter(|line| line.source != self.base) {
            write!(f, " ({}: {})", line.instance_type.as_deref().unwrap_or("other types"), line.source)?;
        }
        Ok(())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Some(source) => write!(f, "{source}"),
            None => f.write_str("a launch configuration that no longer exists"),
        }
    }
}
