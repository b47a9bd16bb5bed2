//! What must hold before a rollout borrows anything.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Census, MOST_GROUPS, MOST_INSTANCES};
use crate::fleet::Alarm;
use crate::policy::{OnFailure, Strategy, show_duration};

/// Something that keeps a rollout from starting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blocker {
    NoGate,
    Alarm(Alarm),
    Suspended(String),
    NoBudget,
    NoWayBack(String),
    TooSlow { waits: String, timeout: String },
    TooLarge(usize),
    TooManyGroups(usize),
    CannotRetype(String),
}

impl Blocker {
    /// Whether the rollout fails at once. Otherwise it waits, and starts when the cause is gone.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Blocker::NoGate | Blocker::Alarm(_))
    }

    pub fn refusal(&self) -> String {
        format!("it was refused because {self}. {}", self.remedy())
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Blocker::NoGate => "Set a check, such as changeover:check-http, or changeover:warmup.",
            Blocker::Alarm(Alarm { exists: true, .. }) => {
                "Clear the alarm, or take it out of changeover:alarms."
            }
            Blocker::Alarm(_) => "Create the alarm, or correct changeover:alarms.",
            Blocker::Suspended(_) => "Resume it with aws autoscaling resume-processes.",
            Blocker::NoBudget => "Raise changeover:max-surge or changeover:max-unavailable.",
            Blocker::NoWayBack(_) => "Set changeover:on-failure to halt or pause.",
            Blocker::TooSlow { .. } => "Raise changeover:timeout, or shorten the pause or the bake.",
            Blocker::CannotRetype(_) => "Mend that, or take the instance out of the set.",
            Blocker::TooLarge(_) => "Split the group.",
            Blocker::TooManyGroups(_) => "Tag some of them changeover:mode=off.",
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Blocker::NoGate => {
                write!(f, "no gate would show that an instance works, beyond that it is running")
            }
            Blocker::Alarm(Alarm { name, exists: true }) => write!(f, "alarm {name} is firing"),
            Blocker::Alarm(Alarm { name, .. }) => write!(f, "alarm {name} does not exist"),
            Blocker::Suspended(process) => write!(f, "the {process} process is suspended"),
            Blocker::NoBudget => write!(f, "the settings allow neither an extra instance nor a missing one"),
            Blocker::CannotRetype(why) => write!(f, "{why}"),
            Blocker::NoWayBack(why) => write!(f, "a rollback could not work: {why}"),
            Blocker::TooSlow { waits, timeout } => {
                write!(f, "its pauses and bakes alone take {waits}, and changeover:timeout is {timeout}")
            }
            Blocker::TooManyGroups(count) => {
                write!(f, "changeover manages {count} groups and sets, and the limit is {MOST_GROUPS}")
            }
            Blocker::TooLarge(count) => {
                write!(f, "the group has {count} instances, and the limit is {MOST_INSTANCES}")
            }
        }
    }
}

impl Census<'_> {
    /// Refusals come first.
    pub fn blockers(&self) -> Vec<Blocker> {
        let (fleet, policy, rollout) = (self.fleet, self.policy, self.rollout);
        let suspended =
            ["Launch", "Terminate"].into_iter().filter(|process| fleet.suspended.contains(*process));
        let mut found: Vec<Blocker> = suspended.map(|process| Blocker::Suspended(process.into())).collect();
        let refusals = fleet.set.iter().flat_map(|set| &set.refusals);
        found.extend(refusals.map(|(id, why)| Blocker::CannotRetype(format!("{id} {why}"))));
        let unavailable = self.ledger.baseline.desired.saturating_sub(self.budgets.floor);
        if self.budgets.surge == 0
            && self.any(|standing| standing.is_due() && standing.member.weight > unavailable)
        {
            found.push(Blocker::NoBudget);
        }
        if rollout.is_going_back() {
            return found;
        }
        let leaves_something_good = self.any(|s| s.is_due() && !rollout.is_from_tried_target(s.member));
        if policy.on_failure == OnFailure::Rollback && leaves_something_good {
            found.extend(fleet.no_way_back.clone().map(Blocker::NoWayBack));
        }
        let waits = self.planned_waits();
        if let Some(timeout) = policy.timeout.filter(|timeout| waits >= *timeout) {
            found.push(Blocker::TooSlow { waits: show_duration(waits), timeout: show_duration(timeout) });
        }
        if fleet.cluster.is_none() && !fleet.has_balancers && !policy.has_check() {
            found.push(Blocker::NoGate);
        }
        found.extend(fleet.alarms.iter().cloned().map(Blocker::Alarm));
        found
    }

    /// The time that pauses and bakes take, if all goes well.
    pub fn planned_waits(&self) -> jiff::SignedDuration {
        let policy = self.policy;
        let total = self.all(|standing| standing.is_due()).len() as u32;
        if self.strategy() == Strategy::BlueGreen {
            return policy.bake * total.div_ceil(self.budgets.batch) as i32;
        }
        let checkpoints = self.checkpoints(total);
        let (mut waits, mut last_pause) = (policy.bake, 0);
        for count in 1..total {
            let pause_due = count - last_pause >= self.budgets.batch;
            if checkpoints.contains(&count) {
                waits += policy.bake.max(policy.pause);
            } else if pause_due {
                waits += policy.pause;
            } else {
                continue;
            }
            last_pause = count;
        }
        waits
    }
}
