//! What is stored about an instance that is being drained.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Hold;
use crate::hook::TerminationHook;
use crate::policy::Policy;
use crate::time::{LONGEST_STALE, STALE, passed, seconds};
use crate::{InstanceId, Stage, Task};

/// For any hook, whatever its heartbeats.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(48);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub group: String,
    pub instance: InstanceId,
    pub began: Timestamp,

    // Who wants the instance empty. Once nobody does, it is put back into service.
    pub hook: Option<HookWait>,
    pub rollout: Option<Claim>,
    pub spot_notice: Option<Timestamp>,
    pub by_hand: bool,
    /// The settings of the rollout that claimed it, which win over the group's tags.
    pub overrides: BTreeMap<String, String>,
    /// When it was last set back to ACTIVE.
    pub returned: Option<Timestamp>,

    pub registrations: Vec<Registration>,
    /// When the first and the latest listing of its tasks began.
    #[serde(rename = "first_look")]
    pub first_listing: Option<Timestamp>,
    #[serde(rename = "last_look")]
    pub last_listing: Option<Timestamp>,
    /// When the listing began that first made [`Drain::is_settled`] true.
    pub settled: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Freshness::is_empty")]
    pub freshness: Freshness,
    /// Since when the ends of its tasks are announced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listening: Option<Timestamp>,
    /// Every task seen on it and not yet described as stopped, by ARN.
    pub tasks: BTreeMap<String, TaskRecord>,
    /// The latest of those described as stopped, which need not be described again.
    pub stopped: Vec<String>,
    pub last_stop: Option<Timestamp>,
    /// Every service seen on it, and whether that is a daemon.
    pub services: BTreeMap<String, bool>,
    /// Services that are yet to be read, whose task stopped during a rollout's drain, with its container instance.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub departed: BTreeMap<String, String>,
    /// An operator has asked for its tasks to be stopped.
    pub forced: bool,
    pub document: Option<Document>,

    /// The latest verdict: what it waits for, or None if nothing.
    pub hold: Option<Hold>,
    /// Since when it has had something to wait for.
    pub held: Option<Timestamp>,
    /// An event has told of a change that no read has shown. By this time every read will.
    pub recheck: Option<Timestamp>,
    /// When a timer will next prompt a pass.
    pub timer: Option<Timestamp>,
    /// How many have been set since a task last stopped.
    pub timers_set: u32,
    /// When the latest verdict was reached.
    #[serde(rename = "judged")]
    pub decided: Option<Timestamp>,
    pub alerted: bool,
}

/// The termination hook that holds the instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookWait {
    pub name: String,
    pub since: Timestamp,
    pub heartbeat: Timestamp,
    pub heartbeat_timeout: SignedDuration,
    /// How long Auto Scaling lets this hook wait in all.
    pub longest: SignedDuration,
    /// Completions that Auto Scaling has refused.
    pub refusals: u32,
    pub released: bool,
    /// Its timeout could not be read, so it gets the most heartbeats and the most time that any hook could need.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_unread: bool,
}

impl HookWait {
    pub fn new(hook: &TerminationHook, now: Timestamp) -> HookWait {
        let (name, heartbeat_timeout) = (hook.name.clone(), hook.heartbeat_timeout);
        let longest = (heartbeat_timeout * 100).min(LONGEST_WAIT);
        HookWait {
            name,
            since: now,
            heartbeat: now,
            heartbeat_timeout,
            longest,
            refusals: 0,
            released: false,
            is_unread: false,
        }
    }

    pub fn unread(name: &str, now: Timestamp) -> HookWait {
        let shortest = TerminationHook {
            name: name.to_owned(),
            heartbeat_timeout: seconds(30),
            ..TerminationHook::default()
        };
        HookWait { longest: LONGEST_WAIT, is_unread: true, ..HookWait::new(&shortest, now) }
    }

    pub fn needs_heartbeat(&self, now: Timestamp) -> bool {
        passed(self.heartbeat, self.heartbeat_timeout / 6, now)
    }

    /// Whether a heartbeat that was needed has not been sent.
    pub fn has_missed_heartbeat(&self, now: Timestamp) -> bool {
        !self.released && passed(self.heartbeat, self.heartbeat_timeout / 3, now)
    }
}

/// A rollout's hold on an instance that it has not terminated yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    /// Move its tasks, but keep it able to take them back: no drain document.
    #[serde(rename = "park")]
    MoveTasks,
    #[serde(rename = "retire")]
    Terminate,
}

/// What later reads of ECS must live up to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Freshness {
    /// The tasks that were meant to run when it was first DRAINING, and the earliest that this count is from.
    pub(super) counted: u32,
    pub(super) counted_since: Timestamp,
    /// How many tasks that were told to stop since then have stopped.
    pub(super) stopped: u32,
    /// A task that was told to stop during the drain. A listing of stopped tasks that has it is no older
    /// than the drain, and so has those too that were stopping already, which ECS does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) witness: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) is_witness_listed: bool,
    /// When ECS last described the instance as it was before the drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) late_read: Option<Timestamp>,
}

/// One container instance of the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub cluster: String,
    pub arn: String,
    /// changeover set it to DRAINING, and so may set it back.
    #[serde(rename = "ours")]
    pub was_active: bool,
    /// Since when it has taken no new tasks.
    #[serde(rename = "closed")]
    pub draining_since: Option<Timestamp>,
    pub disconnected: Option<Timestamp>,
    /// ECS's version of it, as of its last change between ACTIVE and DRAINING.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    pub task: Task,
    /// When it was first known to have been told to stop, by ECS or by changeover.
    pub stop_sent: Option<Timestamp>,
    pub missing: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Document {
    /// Recorded before each try at sending, since a send cannot safely be repeated.
    Sent {
        first: Timestamp,
        last: Timestamp,
    },
    Running,
    Succeeded,
    Failed(String),
    /// Systems Manager never accepted the command for this instance, or never delivered it.
    Undeliverable(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskKind {
    Replica,
    Standalone,
    Daemon,
    Ignored,
}

impl Drain {
    pub fn new(group: &str, instance: &InstanceId, now: Timestamp) -> Drain {
        let (group, instance) = (group.to_owned(), instance.clone());
        Drain { group, instance, began: now, hold: Some(Hold::Confirming), ..Drain::default() }
    }

    /// Starts afresh on an instance that nobody wanted drained until now, keeping only what may still
    /// have to be undone.
    pub fn restart_if_unwanted(&mut self, now: Timestamp) {
        if !self.is_wanted() {
            let mut registrations = std::mem::take(&mut self.registrations);
            registrations.iter_mut().for_each(|registration| registration.draining_since = None);
            *self = Drain { registrations, ..Drain::new(&self.group, &self.instance, now) };
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.is_wanted() && !self.is_released()
    }

    pub fn is_wanted(&self) -> bool {
        self.hook.is_some() || self.rollout.is_some() || self.spot_notice.is_some() || self.by_hand
    }

    pub fn is_only_by_hand(&self) -> bool {
        self.by_hand && self.hook.is_none() && self.rollout.is_none() && self.spot_notice.is_none()
    }

    /// Whether the task that it was last waiting for still runs.
    pub fn awaits_live_task(&self) -> bool {
        let Some(Hold::Task { task, .. }) = &self.hold else { return false };
        self.tasks.get(&task.arn).is_some_and(TaskRecord::is_live)
    }

    /// Whether a service task or a standalone task is known to run on it.
    pub fn has_live_work(&self, policy: &Policy) -> bool {
        self.tasks_of(&[TaskKind::Replica, TaskKind::Standalone], policy).any(TaskRecord::is_live)
    }

    /// Whether the instance could go with no hook to hold it.
    pub fn is_emptied(&self, policy: &Policy) -> bool {
        let has_daemon = self.tasks_of(&[TaskKind::Daemon], policy).next().is_some();
        self.is_wanted() && self.is_settled() && self.hold.is_none() && !has_daemon
    }

    /// Whether it has been listed since it took its last task, and has had none but those of daemons and these services.
    pub fn shows_only(&self, is_accepted: impl Fn(&str) -> bool) -> bool {
        self.is_listed()
            && !self.registrations.is_empty()
            && !matches!(self.hold, Some(Hold::CallFailed { .. }))
            && self.departed.is_empty()
            && self.tasks.values().all(|it| self.is_daemon(&it.task).is_some())
            && self.replicas().all(is_accepted)
    }

    /// Whether it takes no new tasks, and has been listed.
    pub fn is_listed(&self) -> bool {
        self.last_listing.is_some() && self.is_draining()
    }

    pub fn is_draining(&self) -> bool {
        self.registrations.iter().all(|registration| registration.draining_since.is_some())
    }

    pub fn note_verdict(&mut self, hold: Option<Hold>, now: Timestamp) {
        self.held = hold.as_ref().map(|_| self.held.unwrap_or(now));
        (self.hold, self.decided) = (hold, Some(now));
    }

    pub fn has_stopped(&self, arn: &str) -> bool {
        self.stopped.iter().any(|stopped| stopped == arn)
    }

    pub fn registration_of(&self, task: &Task) -> Option<&Registration> {
        self.registrations.iter().find(|registration| registration.arn == task.host)
    }

    pub fn is_held_by_hook(&self) -> bool {
        self.hook.is_some() && !self.is_released()
    }

    pub fn is_released(&self) -> bool {
        self.hook.as_ref().is_some_and(|hook| hook.released)
    }

    /// Whether the task list can be trusted to be whole: it has been read more than once, and once
    /// well after the last placement and the last read that was seen to lag.
    pub fn is_settled(&self) -> bool {
        let (Some(first), Some(last)) = (self.first_listing, self.last_listing) else { return false };
        let drained_in_time = |registration: &Registration| {
            registration.draining_since.is_some_and(|at| passed(at, STALE, last))
        };
        let has_caught_up = self.freshness.lagged_at().is_none_or(|at| passed(at, STALE, last));
        has_caught_up && passed(first, STALE, last) && self.registrations.iter().all(drained_in_time)
    }

    /// A task that is told to stop moves from one list to the other, and stale reads can miss it in
    /// both. Listing once more, too late for that, leaves no doubt.
    pub fn is_certain(&self) -> bool {
        self.settled.zip(self.last_listing).is_some_and(|(settled, last)| passed(settled, STALE, last))
    }

    /// Takes in a listing that began at `began`. A task that ECS still lists is never forgotten.
    pub fn note_listing(&mut self, listed: &BTreeSet<String>, began: Timestamp) {
        self.tasks.retain(|arn, record| {
            // One that was never described may have been an old entry among the stopped. Any other that is
            // missing for longer than a read can lag stopped so long ago that ECS has forgotten it.
            let patience = if record.task.stage == Stage::Unknown { STALE } else { LONGEST_STALE };
            listed.contains(arn) || !record.missing.is_some_and(|since| passed(since, patience, began))
        });
        self.first_listing.get_or_insert(began);
        self.last_listing = Some(began);
        self.settled = self.is_settled().then(|| self.settled.unwrap_or(began));
    }

    pub fn kind(&self, task: &Task, policy: &Policy) -> TaskKind {
        if task.stage != Stage::Unknown && policy.ignores(&task.family, &task.group) {
            return TaskKind::Ignored;
        }
        match self.is_daemon(task) {
            Some(true) => TaskKind::Daemon,
            Some(false) => TaskKind::Replica,
            None => TaskKind::Standalone,
        }
    }

    /// None unless its service has been read.
    pub(super) fn is_daemon(&self, task: &Task) -> Option<bool> {
        self.services.get(task.service()?).copied()
    }

    pub fn tasks_of<'a>(
        &'a self,
        kinds: &'a [TaskKind],
        policy: &'a Policy,
    ) -> impl Iterator<Item = &'a TaskRecord> {
        self.tasks.values().filter(|record| kinds.contains(&self.kind(&record.task, policy)))
    }

    /// The replica services that have been seen on it.
    pub fn replicas(&self) -> impl Iterator<Item = &str> {
        self.services.iter().filter(|(_, daemon)| !**daemon).map(|(name, _)| name.as_str())
    }

    /// Takes in ECS's answer about the tasks `asked`, all on one `host`.
    pub fn remember(&mut self, host: &str, asked: &[String], described: Vec<Task>, now: Timestamp) {
        let answered: BTreeSet<String> = described.iter().map(|task| task.arn.clone()).collect();
        for task in described {
            if self.has_stopped(&task.arn) {
                continue;
            }
            let record = self.tasks.remove(&task.arn);
            if task.stage != Stage::Stopped {
                let stop_sent =
                    record.and_then(|record| record.stop_sent).or(task.asked_to_stop.then_some(now));
                self.tasks.insert(task.arn.clone(), TaskRecord { task, stop_sent, missing: None });
                continue;
            }
            if record.is_some() {
                (self.last_stop, self.timers_set) = (Some(now), 0);
            }
            self.stopped.push(task.arn);
        }
        for arn in asked.iter().filter(|arn| !answered.contains(*arn) && !self.stopped.contains(arn)) {
            let record = self.tasks.entry(arn.clone()).or_insert_with(|| TaskRecord::unknown(arn, host));
            record.missing.get_or_insert(now);
        }
        self.stopped.drain(..self.stopped.len().saturating_sub(50));
    }
}

impl TaskRecord {
    fn unknown(arn: &str, host: &str) -> TaskRecord {
        let task = Task { arn: arn.to_owned(), host: host.to_owned(), ..Task::default() };
        TaskRecord { task, stop_sent: None, missing: None }
    }

    /// The one that is likely to stop last.
    pub(super) fn slowest<'a>(all: &[&'a TaskRecord]) -> Option<&'a TaskRecord> {
        all.iter().copied().min_by_key(|record| (record.task.asked_to_stop, record.task.service().is_some()))
    }

    pub(super) fn as_awaited(&self) -> Task {
        Task { asked_to_stop: self.is_told_to_stop(), ..self.task.clone() }
    }

    /// Whether its containers have yet to exit.
    pub fn is_live(&self) -> bool {
        self.missing.is_none()
            && matches!(self.task.stage, Stage::Starting | Stage::Running | Stage::ShuttingDown)
    }

    pub fn is_told_to_stop(&self) -> bool {
        self.task.asked_to_stop || self.stop_sent.is_some()
    }
}
