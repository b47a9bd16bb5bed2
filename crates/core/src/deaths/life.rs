//! Tasks as spans of time on one side of the comparison.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::time::passed;
use crate::{Cluster, Host, Stop, TaskDetails};

/// How long ECS is sure to show a stopped task.
pub const VISIBLE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    New,
    Old,
}

#[derive(Clone, Copy, Debug)]
pub struct Life<'a> {
    pub side: Side,
    pub revision: u32,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    /// None if it runs, or was stopped.
    pub death: Option<&'a Stop>,
}

impl Life<'_> {
    pub fn age(&self, now: Timestamp) -> SignedDuration {
        self.ended.unwrap_or(now).duration_since(self.began)
    }

    pub(super) fn died(&self) -> Option<Timestamp> {
        self.death.map(|stop| stop.at)
    }

    pub(super) fn lasts_until(&self, moment: Timestamp) -> bool {
        self.ended.is_none_or(|at| at >= moment)
    }
}

/// For a host that is not in the group, or no longer. A young one may be from another bad image.
pub fn side_of_other(host: &Host, rollout_started: Timestamp) -> Option<Side> {
    host.registered_at.is_some_and(|at| passed(at, VISIBLE, rollout_started)).then_some(Side::Old)
}

/// Whoever judges every minute or so need look no further back for a death.
pub const JUST_NOW: SignedDuration = SignedDuration::from_mins(5);

/// The services of which a task has died `within` this long. No other's verdict can have worsened.
pub fn services_to_judge(cluster: &Cluster, within: SignedDuration, now: Timestamp) -> BTreeSet<&str> {
    let is_recent = |stop: &Stop| stop.is_death() && !passed(stop.at, within, now);
    let dead = cluster.stopped.iter().flatten().filter(|it| it.stop.as_ref().is_some_and(is_recent));
    dead.filter_map(|it| it.task.service()).collect()
}

/// For each service whose lives have been read. Tasks on a host of neither side are left out.
pub fn lives(cluster: &Cluster, side: impl Fn(&Host) -> Option<Side>) -> BTreeMap<&str, Vec<Life<'_>>> {
    let hosts = cluster.hosts.values().chain(&cluster.departed);
    let sides: BTreeMap<&str, Side> =
        hosts.filter_map(|host| Some((host.arn.as_str(), side(host)?))).collect();
    // A task that stopped between the two listings is in both, and the one with its end is kept.
    let mut tasks: BTreeMap<&str, &TaskDetails> = BTreeMap::new();
    for task in
        cluster.service_tasks.values().flatten().map(|(_, task)| task).chain(cluster.stopped.iter().flatten())
    {
        let kept = tasks.entry(&task.task.arn).or_insert(task);
        *kept = if task.stop.is_some() { task } else { kept };
    }
    let mut found: BTreeMap<&str, Vec<Life>> =
        cluster.lives_read.iter().map(|name| (name.as_str(), Vec::new())).collect();
    for task in tasks.into_values() {
        let own = task.task.service().and_then(|name| found.get_mut(name));
        if let (Some(own), Some(side), Some(began)) =
            (own, sides.get(&*task.task.host), task.created.or(task.started))
        {
            let (ended, death) =
                (task.stop.as_ref().map(|stop| stop.at), task.stop.as_ref().filter(|it| it.is_death()));
            own.push(Life { side: *side, revision: task.revision(), began, ended, death });
        }
    }
    found
}
