//! What a rollout stores about each instance.

use std::net::IpAddr;
use std::ops::Not;

use jiff::Timestamp;
use jiff::fmt::serde::timestamp::second;
use serde::{Deserialize, Serialize};

use super::Reason;

/// A group has thousands of these in one record, so absent values take no space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstanceRecord {
    #[serde(rename = "t", with = "second::optional", skip_serializing_if = "Option::is_none")]
    pub launched: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(rename = "ip", skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// An index into the rollout's `vpcs`.
    #[serde(rename = "v", skip_serializing_if = "Option::is_none")]
    pub vpc: Option<usize>,
    /// Its `changeover:order` tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<i64>,
    /// To be replaced whether or not it is outdated.
    #[serde(skip_serializing_if = "Not::not")]
    pub asked: bool,
    /// Why, if that is for its age or as a repair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Reason>,
    /// It has not yet passed the gates, warm-up included.
    #[serde(skip_serializing_if = "Not::not")]
    pub booting: bool,
    #[serde(with = "second::optional", skip_serializing_if = "Option::is_none")]
    pub passing_since: Option<Timestamp>,
    #[serde(with = "second::optional", skip_serializing_if = "Option::is_none")]
    pub down_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(skip_serializing_if = "Not::not")]
    pub cordoned: bool,
    /// It was put back into service, and has not been seen passing the gates since.
    #[serde(skip_serializing_if = "Not::not")]
    pub returning: bool,
    /// We have asked for its termination. It counts as gone whatever a read shows.
    #[serde(skip_serializing_if = "Not::not")]
    pub terminated: bool,
}

impl InstanceRecord {
    /// Whether it is to be replaced as a repair.
    pub fn is_broken(&self) -> bool {
        self.asked && self.why.is_some_and(Reason::is_repair)
    }
}

/// The state of an instance's document and function gates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Running {
        sent: Timestamp,
        failed_before: Option<String>,
        /// That failure was the function's, which is only invoked once the document has passed again.
        #[serde(default, skip_serializing_if = "Not::not")]
        by_function: bool,
    },
    Failed {
        at: Timestamp,
        setting: String,
        detail: String,
    },
    Passed {
        at: Timestamp,
        last: bool,
    },
}

impl Check {
    pub fn document_failed(detail: String, at: Timestamp) -> Check {
        Check::Failed { at, setting: "check-document".into(), detail }
    }
}
