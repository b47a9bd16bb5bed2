//! Freezes: times in which an operator wants no instance of a group replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::time::show;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Freeze {
    pub by: String,
    /// None if it lasts until someone resumes.
    pub until: Option<Timestamp>,
}

/// Those of the whole region, in one record so that a rollout learns of its own in one read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Freezes {
    /// It covers groups that are created later, too.
    all: Option<Freeze>,
    /// The groups that have been resumed since `all` began.
    exempt: BTreeSet<String>,
    groups: BTreeMap<String, Freeze>,
    /// The id of the request that last changed this, so that it is carried out once.
    pub request: Option<u32>,
}

impl Freeze {
    fn holds(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

impl Freezes {
    pub const NAME: &str = "region";

    /// Where two cover the group, the one that lasts longer.
    pub fn of(&self, group: &str, now: Timestamp) -> Option<Freeze> {
        let all = self.all.iter().filter(|_| !self.exempt.contains(group));
        let holding = all.chain(self.groups.get(group)).filter(|it| it.holds(now));
        holding.max_by_key(|it| it.until.unwrap_or(Timestamp::MAX)).cloned()
    }

    /// Of one group, or else of all.
    pub fn begin(&mut self, group: Option<&str>, freeze: Freeze, now: Timestamp) {
        self.groups.retain(|_, it| it.holds(now));
        match group {
            Some(group) => _ = self.groups.insert(group.to_owned(), freeze),
            None => (self.all, self.exempt) = (Some(freeze), BTreeSet::new()),
        }
    }

    /// Returns whether there was one to end.
    pub fn end(&mut self, group: Option<&str>, now: Timestamp) -> bool {
        let Some(group) = group else {
            let ended = std::mem::take(self);
            return ended.all.iter().chain(ended.groups.values()).any(|it| it.holds(now));
        };
        let was_frozen = self.of(group, now).is_some();
        self.groups.remove(group);
        self.exempt.extend(self.all.as_ref().map(|_| group.to_owned()));
        was_frozen
    }
}

impl fmt::Display for Freeze {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "paused by {} until {}", self.by, self.until.map_or("it is resumed".into(), show))
    }
}
