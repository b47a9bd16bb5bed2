//! Tells changeover's tag keys from those of other tools.

use strsim::damerau_levenshtein as edits;

use super::settings::{SETTINGS, Setting};
use super::spelling::{find, nearest, squash, trim};

pub const PREFIX: &str = "changeover:";

/// These describe one instance. A group may carry them in order to hand them to its instances.
pub const INSTANCE_TAGS: [&str; 4] = ["order", "signal", "set", "instance-type"];

pub(super) enum Key {
    Setting(&'static Setting),
    /// Meant for changeover, but misspelt.
    Unknown {
        nearest: &'static str,
    },
    /// An instance tag, or another tool's.
    Unrelated,
}

impl Key {
    pub(super) fn of_tag(key: &str) -> Self {
        match name_in(key) {
            Some(name) if find(name, INSTANCE_TAGS).is_some() => Self::Unrelated,
            Some(name) => Self::among(name, tag_names()),
            None => near_miss(key).map_or(Self::Unrelated, |nearest| Self::Unknown { nearest }),
        }
    }

    pub(super) fn of_flag(name: &str) -> Self {
        Self::among(name, SETTINGS.iter().map(|setting| setting.name))
    }

    fn among(name: &str, suggestions: impl Iterator<Item = &'static str>) -> Self {
        let squashed = squash(name);
        match SETTINGS.iter().find(|setting| squash(setting.name) == squashed) {
            Some(setting) => Self::Setting(setting),
            None => Self::Unknown { nearest: nearest(name, suggestions) },
        }
    }
}

/// The trimmed value of `changeover:<name>`, whatever the key's case and spaces.
pub fn tag<'a>(tags: impl IntoIterator<Item = (&'a str, &'a str)>, name: &str) -> Option<&'a str> {
    let squashed = squash(name);
    tags.into_iter()
        .filter(|(key, _)| name_in(key).is_some_and(|found| squash(found) == squashed))
        // AWS lists tags in no fixed order, so the choice among spellings must not depend on it.
        .min_by_key(|(key, _)| (key.strip_prefix(PREFIX) != Some(name), *key))
        .map(|(_, value)| trim(value))
}

fn name_in(key: &str) -> Option<&str> {
    let (owner, name) = key.split_once(':')?;
    trim(owner).eq_ignore_ascii_case(PREFIX.trim_end_matches(':')).then_some(name)
}

fn tag_names() -> impl Iterator<Item = &'static str> {
    SETTINGS.iter().map(|setting| setting.name).chain(INSTANCE_TAGS)
}

/// Catches `changover:batch` and `changeover/batch`, but not `changeowner:team` or `changeover-team`:
/// a false alarm would block rollouts over a tag that belongs to someone else.
fn near_miss(key: &str) -> Option<&'static str> {
    let prefix = squash(PREFIX);
    match key.split_once(':') {
        Some((owner, name)) => match edits(&squash(owner), &prefix) {
            0 | 1 => Some(nearest(name, tag_names())),
            2 => find(name, tag_names()),
            _ => None,
        },
        None => find(squash(key).strip_prefix(&prefix)?, tag_names()),
    }
}

pub(super) fn is_meant_for(key: &str, setting: &str) -> bool {
    edits(&squash(key), &squash(&format!("{PREFIX}{setting}"))) <= 2
}
