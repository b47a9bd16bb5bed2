//! Another tool's replacement of a group's instances.

use std::collections::VecDeque;

use super::InstanceId;
use super::launch::Source;
use crate::time::Moment;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replacer {
    Refresh,
    Stack,
}

impl Replacer {
    pub fn text(self) -> String {
        match self {
            Self::Refresh => "an instance refresh",
            Self::Stack => "a CloudFormation rolling update",
        }
        .to_owned()
    }
}

pub(super) struct Refresh {
    pub id: String,
    pub started: Moment,
    pub ended: Option<Moment>,
}

/// Someone else's replacement of a whole group, batch by batch.
pub(super) struct Replacement {
    pub by: Replacer,
    /// What a refresh launches. The group shows it only once the refresh has succeeded.
    pub source: Option<Source>,
    pub remaining: VecDeque<InstanceId>,
    pub batch: usize,
    pub pause: u64,
    pub next_batch: Option<Moment>,
}
