//! How far a rollout has come towards its present target. A new target starts this afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::InstanceId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Instances to replace when work on this target began, and how many have been terminated.
    pub total: u32,
    pub terminated: u32,
    /// The counts at which the latest checkpoint and the latest pause were passed.
    pub checkpoint: u32,
    pub pause: u32,
    #[serde(rename = "resting_since")]
    pub barrier_since: Option<Timestamp>,
    /// Since when it has waited for approval, and whether that has come.
    pub asked: Option<Timestamp>,
    pub approved: bool,
    /// Services that have run healthy on a new instance for `prove-for`.
    pub proved: BTreeSet<String>,
    /// For the others: one task on a new instance, and since when it has been healthy.
    #[serde(rename = "trials")]
    pub healthy_since: BTreeMap<String, (String, Timestamp)>,
    /// New instances that failed and were replaced.
    pub failures: u32,
    /// Since when new instances have failed to launch, or have been terminated before they served.
    #[serde(rename = "barren_since")]
    pub launches_failing_since: Option<Timestamp>,
    /// When an instance last came into service or left it.
    pub last_change: Option<Timestamp>,
    /// The warm pool instances that were last marked for replacement.
    pub discarded: Vec<InstanceId>,
    /// Up-to-date instances that were replaced to even the zones out.
    pub corrections: u32,
    /// A try at cordoning was cut short.
    pub recordon: bool,
    /// When instances were last put back into service.
    pub put_back: Option<Timestamp>,
    /// The final fleet is not known to be too small for the tasks.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub fits: bool,
    /// The least time from a new instance's joining its cluster until a daemon ran on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub daemons_start_in: Option<SignedDuration>,
    /// When the cluster's stopped tasks are next read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deaths_due: Option<Timestamp>,
    /// When an operator said to go on after a failure. Earlier deaths no longer count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed: Option<Timestamp>,
    /// When the rollout turned to the target, once another's update has moved `Targets::since`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_since: Option<Timestamp>,
    /// A step to point the group elsewhere has been decided, and may have been taken.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_repointed: bool,
    /// No alarm is known to have fired up to this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alarms_clear: Option<Timestamp>,
    /// The services that have an outage, each with its start where that is known.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outages: BTreeMap<String, Option<Timestamp>>,
    /// The services that have died on new instances alone, too seldom as yet for a verdict. True for
    /// those that have a task there now.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub suspects: BTreeMap<String, bool>,
    /// The services whose tasks have failed to start on old instances too, each with its latest failure.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub failed_starts: BTreeMap<String, Timestamp>,
    /// The first new instance that replicas filled before this daemon was placed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crowded: Option<(InstanceId, String)>,
    /// At the end: the services that have been seen whole, and since when they have been counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<(BTreeSet<String>, Timestamp)>,
    /// The instances that were drained for their room and then put back, oldest first. A halt starts this afresh.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repacked: Vec<InstanceId>,
    /// When it last gave up launching an instance beyond the surge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub borrowing_failed: Option<Timestamp>,
    /// It no longer waits for the groups ahead.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub released: bool,
    /// When one of those was last seen not to run clean, which starts the soak afresh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unclean: Option<Timestamp>,
}

/// A point that no further instance passes until a wait is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    Pause,
    Checkpoint,
    /// The work has moved, and the old instances are about to go.
    Cutover,
    End,
}

impl Progress {
    pub(super) fn pass(&mut self, barrier: Barrier) {
        if barrier == Barrier::Checkpoint {
            self.checkpoint = self.terminated;
        }
        self.pause = self.terminated;
        (self.barrier_since, self.asked, self.approved) = (None, None, false);
    }
}
