//! The order of groups that their `after` tags give.

use std::collections::{BTreeMap, BTreeSet};

use crate::Group;
use crate::policy::{PREFIX, Problem};

/// Groups that exist, each with the names in its `after` tag.
#[derive(Default)]
pub struct Order(BTreeMap<String, Vec<String>>);

impl Order {
    pub fn of<'a>(groups: impl IntoIterator<Item = &'a Group>) -> Order {
        Order(groups.into_iter().map(|group| (group.name.clone(), group.policy().after)).collect())
    }

    fn after(&self, group: &str) -> &[String] {
        self.0.get(group).map_or(&[], Vec::as_slice)
    }

    /// The groups that it names, those that they name, and so on.
    pub fn ahead_of<'a>(&'a self, group: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut unread) = (BTreeSet::new(), vec![group]);
        while let Some(next) = unread.pop() {
            unread.extend(self.after(next).iter().map(String::as_str).filter(|name| found.insert(*name)));
        }
        found
    }

    pub fn problem(&self, group: &str) -> Option<Problem> {
        let after = self.after(group);
        let reason = after.iter().find_map(|name| match self.0.contains_key(name) {
            false => Some(format!(
                "There is no group named {name} in this account and region. Names are case-sensitive."
            )),
            true if name == group => Some("A group cannot wait for itself.".into()),
            true => self
                .ahead_of(name)
                .contains(group)
                .then(|| format!("Group {name} waits for this one in turn. Take one of the two out.")),
        })?;
        Some(Problem::new(format!("{PREFIX}after"), after.join(", "), reason))
    }

    /// The wave of each group that names another or is named, from 1. Those in or behind a cycle have none.
    pub fn waves(&self) -> BTreeMap<&str, u32> {
        let named: BTreeSet<&String> = self.0.values().flatten().collect();
        let mut left: Vec<&String> =
            self.0.keys().filter(|it| named.contains(it) || !self.after(it).is_empty()).collect();
        let mut waves = BTreeMap::new();
        for wave in 1.. {
            let is_next =
                |group: &mut &String| self.after(group).iter().all(|it| waves.contains_key(it.as_str()));
            let next: Vec<&String> = left.extract_if(.., is_next).collect();
            if next.is_empty() {
                break;
            }
            waves.extend(next.into_iter().map(|group| (group.as_str(), wave)));
        }
        waves
    }
}
