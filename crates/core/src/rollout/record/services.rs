//! The cluster's services as they were before the rollout changed anything.

use std::collections::BTreeMap;
use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Rollout;
use crate::deaths::Usual;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceBaseline {
    pub at: Timestamp,
    /// Those that had a task on a container instance, then or in the hour before.
    pub services: BTreeMap<String, ServiceRecord>,
    /// The cluster had no host to spare, and tasks of several sizes.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_packed: bool,
}

/// A cluster can have thousands of these in one record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceRecord {
    #[serde(rename = "h")]
    pub healthy: u32,
    #[serde(flatten)]
    pub usual: Usual,
    /// It has a task on an instance that is to be replaced, as far as is known.
    #[serde(rename = "o", skip_serializing_if = "Not::not")]
    pub on_old: bool,
    /// It had one at the start, and lost it with no drain of the rollout's.
    #[serde(rename = "l", skip_serializing_if = "Not::not")]
    pub left_old: bool,
    /// It had a task on an instance that the rollout drained.
    #[serde(rename = "m", skip_serializing_if = "Not::not")]
    pub moved: bool,
}

impl Rollout {
    pub(crate) fn has_moved_with_proof(&self, service: &str) -> bool {
        self.progress.proved.contains(service) && self.service(service).is_some_and(|it| it.moved)
    }

    /// None if the rollout does not know.
    pub fn is_daemon(&self, cluster: &str, service: &str) -> Option<bool> {
        let is_daemon = self.daemons.as_ref().is_some_and(|all| all.contains(service));
        let is_known = is_daemon || self.has_moved_with_proof(service);
        (is_known && self.cluster.as_deref() == Some(cluster)).then_some(is_daemon)
    }
}
