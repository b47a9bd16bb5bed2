//! The few settings that the promises depend on.
//!
//! A rollout may have begun under an earlier tag, or under a flag. So each setting has every value
//! that it has had in the run, and a check goes by the most lenient.

use std::collections::{BTreeMap, BTreeSet};

use crate::fleet::group::Group;
use crate::scenario::Period;
use crate::time::{HOUR, Moment};

pub(super) struct Settings {
    group: String,
    tags: BTreeMap<String, String>,
    /// The tags as they have been, oldest first, and those with each command's flags over them.
    versions: Vec<Version>,
    pub changed: Moment,
}

#[derive(Clone, PartialEq)]
pub(super) struct Version(BTreeMap<String, String>);

/// Case, spaces and punctuation do not matter in a name.
fn squash(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

pub(super) fn setting_name(key: &str) -> Option<String> {
    let (owner, name) = key.split_once(':')?;
    (squash(owner) == "changeover").then(|| squash(name))
}

impl Settings {
    pub fn new(group: &Group) -> Self {
        let name = group.spec.name.clone();
        let mut settings =
            Self { group: name, tags: BTreeMap::new(), versions: Vec::new(), changed: Moment(0) };
        settings.read_tags(group, Moment(0));
        settings
    }

    pub fn read_tags(&mut self, group: &Group, now: Moment) {
        let tags = group.tags.iter();
        let tags =
            tags.filter_map(|(key, tag)| Some((setting_name(key)?, tag.value.trim().to_owned()))).collect();
        if self.tags != tags {
            (self.tags, self.changed) = (tags, now);
            self.versions.push(Version(self.tags.clone()));
        }
    }

    pub fn read_flags(&mut self, words: &[String]) {
        if !words.contains(&self.group) {
            return;
        }
        let mut version = self.tags.clone();
        for pair in words.windows(2) {
            version.extend(pair[0].strip_prefix("--").map(|name| (squash(name), pair[1].clone())));
        }
        self.versions.push(Version(version));
    }

    pub fn has_mode(&self) -> bool {
        self.tags.contains_key("mode")
    }

    /// Whether changeover has to look after the group. A misspelt mode leaves that open.
    pub fn is_managed(&self) -> bool {
        self.tags.get("mode").is_some_and(|mode| ["roll", "drain", "off"].contains(&squash(mode).as_str()))
    }

    pub fn has_had_mode(&self) -> bool {
        self.has("mode")
    }

    pub fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    pub fn has_been(&self, name: &str, wanted: &str) -> bool {
        self.values(name).any(|value| squash(value) == squash(wanted))
    }

    pub fn may_roll_back(&self) -> bool {
        self.versions.iter().any(|it| it.get("on-failure").is_none_or(|value| squash(value) == "rollback"))
    }

    pub fn has_checks(&self) -> bool {
        ["check-tcp", "check-http", "check-document", "check-function", "check-signal"]
            .iter()
            .any(|it| self.has(it))
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.versions.iter().filter_map(move |version| version.get(name))
    }

    pub fn drain_timeout(&self) -> u64 {
        self.values("drain-timeout").map(|text| millis(text).unwrap_or(0)).min().unwrap_or(47 * HOUR)
    }

    /// How long a standalone task is waited for. None means until the drain timeout.
    pub fn standalone_patience(&self) -> Option<u64> {
        let limits = self.values("standalone-tasks").filter(|text| squash(text) != "wait");
        limits.map(|text| millis(text).unwrap_or(0)).min()
    }

    pub fn longest(&self, name: &str) -> u64 {
        self.values(name).map(|text| millis(text).unwrap_or(48 * HOUR)).max().unwrap_or(0)
    }

    pub fn ignores(&self, family: &str, task_group: &str) -> bool {
        let patterns: BTreeSet<&str> =
            self.values("ignore-tasks").flat_map(|list| list.split([' ', ','])).collect();
        patterns.into_iter().any(|pattern| {
            let pattern = wildmatch::WildMatch::new_case_insensitive(pattern);
            pattern.matches(family) || pattern.matches(task_group)
        })
    }

    /// The fewest units that must serve.
    pub fn floor(&self, desired: u32) -> u32 {
        self.versions.iter().map(|version| version.floor(desired).unwrap_or(0)).min().unwrap_or(0)
    }

    /// The most instances that may drain at once.
    pub fn batch(&self, desired: u32) -> u32 {
        self.versions
            .iter()
            .map(|version| version.batch(desired).unwrap_or(u32::MAX))
            .max()
            .unwrap_or(u32::MAX)
    }
}

/// Each of these gives None for a value that it cannot read.
impl Version {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&squash(name)).map(String::as_str)
    }

    fn strategy(&self) -> String {
        self.get("strategy").map(squash).unwrap_or_default()
    }

    fn batch(&self, desired: u32) -> Option<u32> {
        let usual = match self.strategy().as_str() {
            "bluegreen" => "100%",
            "stateful" => "1",
            _ => "10%",
        };
        Some((share(self.get("batch").unwrap_or(usual), desired)?.ceil() as u32).max(1))
    }

    fn floor(&self, desired: u32) -> Option<u32> {
        let is_stateful = self.strategy() == "stateful";
        let least = match self.get("min-in-service") {
            Some(least) => Some((share(least, desired)?.ceil() as u32).min(desired)),
            None => None,
        };
        let spare = match self.get("max-unavailable") {
            Some(unavailable) => {
                let cannot_grow =
                    is_stateful || self.get("max-surge").and_then(|it| share(it, 100)) == Some(0.0);
                let spare = share(unavailable, desired)?;
                // A share that rounds down to nothing would leave such a group no way to move.
                (spare as u32).max(u32::from(cannot_grow && spare > 0.0))
            }
            None if is_stateful => 1,
            None if least.is_some() => desired,
            None => 0,
        };
        Some(desired.saturating_sub(spare).max(least.unwrap_or(0)))
    }
}

fn share(text: &str, whole: u32) -> Option<f64> {
    match text.strip_suffix('%') {
        Some(percent) => Some(percent.trim().parse::<f64>().ok()? * f64::from(whole) / 100.0),
        None => text.parse().ok(),
    }
}

fn millis(text: &str) -> Option<u64> {
    text.parse().ok().map(Period::longest)
}
