//! What is stored about an instance that is being drained.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Hold;
use crate::cluster::{Stage, Task};
use crate::fleet::InstanceId;
use crate::policy::Policy;
use crate::time::{STALE, passed};

/// ECS advises allowing this long for a task to show. One that is neither described nor listed for
/// longer stopped so long ago that ECS has forgotten it.
const FORGOTTEN: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub group: String,
    pub instance: InstanceId,
    pub began: Timestamp,

    // Who wants the instance empty. Once nobody does, it is put back into service.
    pub hook: Option<Hook>,
    pub rollout: Option<Claim>,
    pub spot_notice: Option<Timestamp>,
    pub by_hand: bool,
    /// The settings of the rollout that claimed it, which win over the group's tags.
    pub overrides: BTreeMap<String, String>,
    /// When it was last set back to ACTIVE.
    pub returned: Option<Timestamp>,

    pub registrations: Vec<Registration>,
    /// When the first and the latest listing of its tasks began.
    pub first_look: Option<Timestamp>,
    pub last_look: Option<Timestamp>,
    /// When the listing began that made it settled.
    pub settled: Option<Timestamp>,
    /// Every task seen on it and not yet described as stopped, by ARN.
    pub tasks: BTreeMap<String, Remembered>,
    /// The latest of those described as stopped, which need not be described again.
    pub stopped: Vec<String>,
    pub last_stop: Option<Timestamp>,
    /// Every service seen on it, and whether that is a daemon.
    pub services: BTreeMap<String, bool>,
    /// An operator has asked for its tasks to be stopped.
    pub forced: bool,
    pub document: Option<Document>,

    /// The latest verdict: what it waits for, or None if nothing.
    pub hold: Option<Hold>,
    /// Since when it has had something to wait for.
    pub held: Option<Timestamp>,
    /// An event has told of a change that no read has shown. By this time every read will.
    pub recheck: Option<Timestamp>,
    /// When a timer will next prompt a look.
    pub timer: Option<Timestamp>,
    /// How many have been set since a task last stopped.
    pub timers_set: u32,
    /// When the latest verdict was reached.
    pub judged: Option<Timestamp>,
    pub alerted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub name: String,
    pub since: Timestamp,
    pub heartbeat: Timestamp,
    pub heartbeat_timeout: SignedDuration,
    /// How long Auto Scaling lets this hook wait in all.
    pub longest: SignedDuration,
    /// Completions that Auto Scaling has refused.
    pub refusals: u32,
    pub released: bool,
}

/// A rollout's hold on an instance that it has not terminated yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    /// Move its tasks, but keep it able to take them back: no drain document.
    Park,
    Retire,
}

/// One container instance of the machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub cluster: String,
    pub arn: String,
    /// It was ACTIVE when we came, so it is ours to put back.
    pub ours: bool,
    /// Since when it has taken no new tasks.
    pub closed: Option<Timestamp>,
    pub disconnected: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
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
    /// Systems Manager never accepted the command for this instance.
    Undeliverable(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Replica,
    Standalone,
    Daemon,
    Ignored,
}

impl Drain {
    pub fn new(group: &str, instance: &InstanceId, now: Timestamp) -> Drain {
        Drain {
            group: group.to_owned(),
            instance: instance.clone(),
            began: now,
            hook: None,
            rollout: None,
            spot_notice: None,
            by_hand: false,
            overrides: BTreeMap::new(),
            returned: None,
            registrations: Vec::new(),
            first_look: None,
            last_look: None,
            settled: None,
            tasks: BTreeMap::new(),
            stopped: Vec::new(),
            last_stop: None,
            services: BTreeMap::new(),
            forced: false,
            document: None,
            hold: Some(Hold::Confirming),
            held: None,
            recheck: None,
            timer: None,
            timers_set: 0,
            judged: None,
            alerted: false,
        }
    }

    /// Starts afresh on an instance that was put back, keeping only what may still be ours to undo.
    pub fn restart(&mut self, now: Timestamp) {
        let mut registrations = std::mem::take(&mut self.registrations);
        registrations.iter_mut().for_each(|registration| registration.closed = None);
        *self = Drain { registrations, ..Drain::new(&self.group, &self.instance, now) };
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
        self.tasks.get(&task.arn).is_some_and(Remembered::is_live)
    }

    /// Whether a service task or a standalone task is known to run on it.
    pub fn has_live_work(&self, policy: &Policy) -> bool {
        self.tasks_of(&[Kind::Replica, Kind::Standalone], policy).any(Remembered::is_live)
    }

    pub fn is_closed(&self) -> bool {
        self.registrations.iter().all(|registration| registration.closed.is_some())
    }

    pub fn note_verdict(&mut self, hold: Option<Hold>, now: Timestamp) {
        self.held = hold.as_ref().map(|_| self.held.unwrap_or(now));
        (self.hold, self.judged) = (hold, Some(now));
    }

    pub fn has_stopped(&self, arn: &str) -> bool {
        self.stopped.iter().any(|stopped| stopped == arn)
    }

    pub fn registration_of(&self, task: &Task) -> Option<&Registration> {
        self.registrations.iter().find(|registration| registration.arn == task.host)
    }

    pub fn is_released(&self) -> bool {
        self.hook.as_ref().is_some_and(|hook| hook.released)
    }

    /// Whether the task list can be trusted to be whole: it has been read more than once, and once
    /// so long after the last placement that no stale read could hide a task.
    pub fn is_settled(&self) -> bool {
        let (Some(first), Some(last)) = (self.first_look, self.last_look) else { return false };
        let closed_in_time =
            |registration: &Registration| registration.closed.is_some_and(|at| passed(at, STALE, last));
        passed(first, STALE, last) && self.registrations.iter().all(closed_in_time)
    }

    /// A task that is told to stop moves from one list to the other, and stale reads can miss it in
    /// both. Listing once more, too late for that, leaves no doubt.
    pub fn is_certain(&self) -> bool {
        self.settled.zip(self.last_look).is_some_and(|(settled, last)| passed(settled, STALE, last))
    }

    /// Takes in a listing that began at `began`. A task that ECS still lists is never forgotten.
    pub fn note_listing(&mut self, listed: &BTreeSet<String>, began: Timestamp) {
        self.tasks.retain(|arn, known| {
            // One that was never described may have been an old entry among the stopped.
            let patience = if known.task.stage == Stage::Unknown { STALE } else { FORGOTTEN };
            listed.contains(arn) || !known.missing.is_some_and(|since| passed(since, patience, began))
        });
        self.first_look.get_or_insert(began);
        self.last_look = Some(began);
        self.settled = self.is_settled().then(|| self.settled.unwrap_or(began));
    }

    pub fn kind(&self, task: &Task, policy: &Policy) -> Kind {
        if task.stage != Stage::Unknown && policy.ignores(&task.family, &task.group) {
            return Kind::Ignored;
        }
        match task.service().and_then(|service| self.services.get(service)) {
            Some(true) => Kind::Daemon,
            Some(false) => Kind::Replica,
            None => Kind::Standalone,
        }
    }

    pub fn tasks_of<'a>(
        &'a self,
        kinds: &'a [Kind],
        policy: &'a Policy,
    ) -> impl Iterator<Item = &'a Remembered> {
        self.tasks.values().filter(|known| kinds.contains(&self.kind(&known.task, policy)))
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
            let known = self.tasks.remove(&task.arn);
            if task.stage != Stage::Stopped {
                let stop_sent = known.and_then(|known| known.stop_sent).or(task.asked_to_stop.then_some(now));
                self.tasks.insert(task.arn.clone(), Remembered { task, stop_sent, missing: None });
                continue;
            }
            if known.is_some() {
                (self.last_stop, self.timers_set) = (Some(now), 0);
            }
            self.stopped.push(task.arn);
        }
        for arn in asked.iter().filter(|arn| !answered.contains(*arn) && !self.stopped.contains(arn)) {
            let known = self.tasks.entry(arn.clone()).or_insert_with(|| Remembered::unknown(arn, host));
            known.missing.get_or_insert(now);
        }
        self.stopped.drain(..self.stopped.len().saturating_sub(50));
    }
}

impl Remembered {
    fn unknown(arn: &str, host: &str) -> Remembered {
        let task = Task {
            arn: arn.to_owned(),
            host: host.to_owned(),
            family: String::new(),
            group: String::new(),
            stage: Stage::Unknown,
            asked_to_stop: false,
        };
        Remembered { task, stop_sent: None, missing: None }
    }

    /// Whether it holds resources, so that ECS will announce its end.
    pub fn is_live(&self) -> bool {
        self.missing.is_none()
            && matches!(self.task.stage, Stage::Starting | Stage::Running | Stage::ShuttingDown)
    }

    pub fn is_told_to_stop(&self) -> bool {
        self.task.asked_to_stop || self.stop_sent.is_some()
    }
}
