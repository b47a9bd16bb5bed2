//! What is stored about a rollout. Anyone may read a field, and only this module can write one.
//!
//! | file | writes |
//! | --- | --- |
//! | `lock` | which execution may act |
//! | `direction` | where it is heading, on an operator's order or a decision |
//! | `members` | the targets, and what EC2 says of each instance |
//! | `reasons` | which instances go, and why |
//! | `upkeep` | what a rollout for age or repair keeps of the one before |
//! | `recent` | what a stale read could still show |
//! | `retry` | the return to a source that was rolled back |
//! | `track` | what an observation shows of the last step, the gates and proof |
//! | `commit` | each step, before it is taken |

mod commit;
mod direction;
mod lock;
mod members;
mod progress;
mod reasons;
mod recent;
mod restore;
mod retry;
mod services;
mod track;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, Not};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::lock::ExecutionStatus;
use self::lock::Lock;
pub use self::members::Change;
use self::members::Targets;
pub use self::progress::Barrier;
use self::progress::Progress;
pub use self::reasons::Replaced;
use self::recent::Recent;
use self::restore::ToRestore;
pub use self::restore::{Kept, Retyping, Taken};
pub use self::services::{ServiceBaseline, ServiceRecord};
use super::{
    Direction, Ending, InstanceRecord, Order, Outcome, PendingStep, Reason, Request, Scope, Waiting,
};
use crate::policy::Policy;
use crate::set::is_set;
use crate::{Group, InstanceId, Target, Units};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rollout(Fields);

impl Deref for Rollout {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields {
    pub id: String,
    pub group: String,
    pub request: Request,
    pub started: Timestamp,
    #[serde(flatten)]
    pub lock: Lock,
    #[serde(flatten)]
    pub targets: Targets,
    #[serde(flatten)]
    pub restore: ToRestore,
    pub progress: Progress,
    #[serde(default, skip_serializing_if = "Recent::is_empty")]
    pub recent: Recent,

    #[serde(rename = "course")]
    pub direction: Direction,
    /// When the checks before the start were passed.
    pub underway: Option<Timestamp>,
    /// The operators' orders that have been applied.
    pub orders: Vec<Order>,
    pub paused: bool,

    pub cluster: Option<String>,
    /// The daemon services that a new instance must run. None before the first observation.
    pub daemons: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<ServiceBaseline>,
    #[serde(rename = "known")]
    pub instances: BTreeMap<InstanceId, InstanceRecord>,
    /// Those of its instances, where ports are checked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vpcs: Vec<String>,
    /// Whether the zones were even at the start.
    pub was_even: bool,
    /// The highest desired capacity that the group's owner has had during the rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_desired: Option<Units>,
    #[serde(rename = "looked")]
    pub observed: Timestamp,
    /// The greatest age at which every new instance so far was still booting.
    pub shortest_boot: Option<SignedDuration>,

    #[serde(rename = "doing")]
    pub pending: Option<PendingStep>,
    /// Since when AWS has refused our steps, and its latest error.
    pub refused: Option<(Timestamp, String)>,
    /// Restoring has been held up by a failing call, and now does without what it can.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub skips_failing_reads: bool,
    /// When a termination was last put off because the group's hooks could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hooks_unread: Option<Timestamp>,
    pub waiting: Option<Waiting>,
    /// The policy's value as last read, for when the group cannot be read.
    pub alert_after: SignedDuration,
    /// The latest plain sentence.
    pub status: String,
    /// Instances terminated, over all targets.
    pub replaced: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replacements: BTreeMap<Reason, Replaced>,
    /// The instances to repair, until the first observation has marked them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    broken: BTreeMap<InstanceId, Reason>,
    /// The reasons for which instances were found too old or broken at the start.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub upkeep_for: BTreeSet<Reason>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before_upkeep: Option<Box<Rollout>>,
    /// How long a freeze or the groups ahead have held it since it began.
    #[serde(default, skip_serializing_if = "SignedDuration::is_zero")]
    held_for: SignedDuration,
    /// Outdated instances that the policy said to leave.
    pub skipped: u32,
}

impl Rollout {
    /// `last` is the group's latest rollout, and `from` the target before the change, where known.
    /// `random` tells two that start in the same second apart.
    pub fn new(
        group: &str,
        request: Request,
        last: Option<&Rollout>,
        from: Option<Target>,
        random: u16,
        now: Timestamp,
    ) -> Rollout {
        let id = format!("{}-{random:04x}", now.strftime("%Y%m%dT%H%M%S"));
        let unfinished =
            last.filter(|last| matches!(last.outcome(), Some(Outcome::Failed | Outcome::Aborted)));
        let previous = unfinished.and_then(|last| last.targets.previous.clone()).or(from);
        // What that one launched is no more to be trusted now, and a rollback replaces it too.
        let tried =
            unfinished.filter(|_| request.scope == Scope::Outdated).map_or(&[][..], |it| &it.targets.tried);
        let tried = tried[tried.len().saturating_sub(10)..].to_vec();
        let failed = !tried.is_empty() && unfinished.is_some_and(|last| last.targets.failed);
        Rollout(Fields {
            lock: Lock::new(group, &id, 1),
            before_upkeep: last
                .filter(|_| request.scope == Scope::Upkeep)
                .and_then(Rollout::kept_through_upkeep),
            recent: last.map(|last| Recent::handed_on(last, now)).unwrap_or_default(),
            targets: Targets { since: now, tried, previous, failed, ..Targets::default() },
            id,
            group: group.to_owned(),
            request,
            started: now,
            observed: now,
            alert_after: Policy::default().alert_after,
            status: "starting".into(),
            ..Fields::default()
        })
    }

    /// The rollout that undoes the last change. This one has ended.
    pub fn undoing(&self, asked: &Request, random: u16, now: Timestamp) -> Rollout {
        let undone = self.last_change();
        let (by, request) =
            (&asked.by, Request { overrides: undone.request.overrides.clone(), ..asked.clone() });
        let mut rollback =
            Rollout::new(&self.group, request, None, undone.targets.previous.clone(), random, now);
        rollback.0.recent = Recent::handed_on(self, now);
        rollback.0.targets.tried.clone_from(&undone.targets.tried);
        rollback.0.targets.change.clone_from(&undone.targets.change);
        rollback.roll_back(format!("{by} asked for a rollback"));
        rollback
    }

    /// Whether it has carried out the request with this id, as its start or as an order.
    pub fn has_served(&self, id: Option<u32>) -> bool {
        id.is_some() && (self.request.id == id || self.orders.iter().any(|order| order.id == id))
    }

    /// False if an earlier group of the same name has left it behind.
    pub fn is_of(&self, group: &Group) -> bool {
        group.created.is_none_or(|at| self.started.as_second() >= at.as_second())
    }

    pub fn is_active(&self) -> bool {
        self.lock.ended.is_none()
    }

    /// How it ended, once it has.
    pub fn outcome(&self) -> Option<Outcome> {
        self.lock.ended.and(self.ending()).map(|ending| ending.outcome)
    }

    pub fn ending(&self) -> Option<&Ending> {
        if let Direction::Restoring(ending) = &self.direction { Some(ending) } else { None }
    }

    /// Whether it has failed, and leaves the group on the source that failed.
    pub fn is_halted(&self) -> bool {
        self.ending().is_some_and(|ending| ending.outcome == Outcome::Failed)
    }

    pub fn is_rolling_back(&self) -> bool {
        matches!(self.direction, Direction::Back { .. })
    }

    /// Rolling back, or finished with that.
    pub fn has_turned_back(&self) -> bool {
        self.is_rolling_back() || self.ending().is_some_and(|ending| ending.outcome == Outcome::RolledBack)
    }

    /// Rolling back, and the group has yet to be pointed at its previous source.
    pub fn is_repointing(&self) -> bool {
        matches!(self.direction, Direction::Back { changed: None, .. })
    }

    /// False if it only replaces instances with others like them, so that there is nothing to roll back.
    pub fn changes_source(&self) -> bool {
        !is_set(&self.group) && (self.targets.previous.is_some() || self.request.scope == Scope::Outdated)
    }

    /// Whether it has ended, and found this target to be bad.
    pub fn has_failed_with(&self, target: &Target) -> bool {
        self.targets.failed && self.did_not_finish(target)
    }

    /// The target to go by once it has ended, so that restoring works even when a template can no longer be read.
    pub fn target_while_restoring(&self) -> Option<Target> {
        self.ending().and(self.targets.current.clone())
    }

    /// When it turned to its present target.
    pub fn target_since(&self) -> Timestamp {
        self.progress.target_since.unwrap_or(self.targets.since)
    }

    /// What went wrong before this is no evidence against the present target.
    pub fn evidence_since(&self) -> Timestamp {
        self.progress.resumed.unwrap_or(self.target_since())
    }

    /// An alarm that has fired since then fails the rollout, even if it has cleared again.
    pub fn alarms_count_since(&self) -> Option<Timestamp> {
        self.underway
            .map(|underway| underway.max(self.evidence_since()))
            .max(self.progress.alarms_clear.filter(|_| self.underway.is_some()))
    }

    pub fn service(&self, name: &str) -> Option<&ServiceRecord> {
        self.baseline.as_ref()?.services.get(name)
    }

    pub fn services(&self) -> impl Iterator<Item = (&str, &ServiceRecord)> + Clone {
        self.baseline.iter().flat_map(|it| &it.services).map(|(name, record)| (name.as_str(), record))
    }

    /// Whether it waits for another group's rollout in a full cluster. Undoing a failure waits for nobody.
    pub fn takes_turns(&self) -> bool {
        !self.is_rolling_back() && self.ending().is_none()
    }

    /// Whether other groups of a full cluster should wait for it. They do not while it may stand still for long.
    pub fn keeps_turn(&self) -> bool {
        self.is_active()
            && self.underway.is_some()
            && !self.waiting.as_ref().is_some_and(|it| it.may_last(self.observed))
    }

    /// Whether the groups that `after` names have yet to let it go on.
    pub fn awaits_groups_ahead(&self, policy: &Policy) -> bool {
        let is_forward = self.is_active() && self.direction == Direction::Forward;
        is_forward && self.request.follows_waves && !self.progress.released && !policy.after.is_empty()
    }

    /// When it runs past this timeout.
    pub fn times_out(&self, limit: SignedDuration) -> Option<Timestamp> {
        self.underway.map(|began| began + self.held_for + limit)
    }

    /// Until it has, it has changed nothing.
    pub fn has_observed(&self) -> bool {
        self.restore.sizes.is_some()
    }

    fn mark(&mut self, ids: &[InstanceId], change: impl Fn(&mut InstanceRecord)) {
        for id in ids {
            self.0.instances.get_mut(id).map(&change);
        }
    }
}
