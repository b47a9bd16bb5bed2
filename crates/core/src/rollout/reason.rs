//! Why an instance is replaced.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Outdated,
    /// By `--all` or `--instances`.
    Requested,
    /// It came from the source that is being rolled back.
    FailedSource,
    /// Its zone came out fuller than the others.
    UnevenZones,
    /// It is older than `max-age`, or soon will be.
    MaxAge,
    AgentDisconnected,
    NotJoined,
    Impaired,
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

impl Reason {
    pub fn is_repair(self) -> bool {
        matches!(self, Reason::AgentDisconnected | Reason::NotJoined | Reason::Impaired)
    }
}

impl Role {
    pub fn reason(self) -> Option<Reason> {
        if let Role::Replace(reason) = self { Some(reason) } else { None }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Outdated => "outdated",
            Reason::Requested => "requested",
            Reason::FailedSource => "failed source",
            Reason::UnevenZones => "uneven zones",
            Reason::MaxAge => "max-age",
            Reason::AgentDisconnected => "agent disconnected",
            Reason::NotJoined => "not joined",
            Reason::Impaired => "impaired",
        })
    }
}
