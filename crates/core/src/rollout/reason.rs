//! Why an instance is replaced. A new reason needs only this file.

use std::fmt;

use serde::Serialize;

use super::{Rollout, Scope};
use crate::{Match, Member};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Outdated,
    /// By `--all` or `--instances`.
    Requested,
    /// It came from the source that is being rolled back.
    FailedSource,
    /// Its zone came out fuller than the others.
    UnevenZones,
}

/// What a rollout means to do with an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Replace(Reason),
    /// From the present target.
    New,
    /// Outdated, but not this rollout's business.
    Keep,
    Unknown,
}

impl Role {
    pub fn reason(self) -> Option<Reason> {
        if let Role::Replace(reason) = self { Some(reason) } else { None }
    }
}

impl Rollout {
    pub fn role(&self, member: &Member) -> Role {
        let Some(target) = &self.targets.current else { return Role::Unknown };
        if let Some(asked) = self.instances.get(&member.id).filter(|record| record.asked) {
            let for_zones = self.progress.corrections > 0 && asked.launched > Some(self.started);
            return Role::Replace(if for_zones { Reason::UnevenZones } else { Reason::Requested });
        }
        let only_named = matches!(self.request.scope, Scope::Instances(_));
        match self.match_of(target, member) {
            Match::Current => Role::New,
            Match::Unknown => Role::Unknown,
            Match::Outdated => match (self.is_rolling_back(), self.is_from_tried_target(member)) {
                (true, true) => Role::Replace(Reason::FailedSource),
                (true, false) => Role::Keep,
                (false, false) if only_named => Role::Keep,
                (false, _) => Role::Replace(Reason::Outdated),
            },
        }
    }

    /// Why it replaces instances, or last did.
    pub fn reasons(&self) -> Vec<Reason> {
        let main = match self.request.scope {
            _ if self.has_turned_back() => Reason::FailedSource,
            Scope::Outdated => Reason::Outdated,
            Scope::All | Scope::Instances(_) => Reason::Requested,
        };
        [main].into_iter().chain((self.progress.corrections > 0).then_some(Reason::UnevenZones)).collect()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Outdated => "outdated",
            Reason::Requested => "requested",
            Reason::FailedSource => "failed source",
            Reason::UnevenZones => "uneven zones",
        })
    }
}
