//! What keeps a rollout from starting.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A rollout's record lists every instance, and a DynamoDB item holds 400 KB.
pub const MOST_INSTANCES: usize = 2_000;

/// Groups and sets. The sweeper restarts a rollout that has lost its execution, and must get round
/// them all each minute.
pub const MOST_GROUPS: usize = 500;

/// An alarm of the policy that is firing, or does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarm {
    pub name: String,
    pub exists: bool,
}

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
    /// Draining has no such limits.
    pub fn past_limit(instances: usize, groups: usize) -> Option<Blocker> {
        let too_large = (instances > MOST_INSTANCES).then_some(Blocker::TooLarge(instances));
        too_large.or((groups > MOST_GROUPS).then_some(Blocker::TooManyGroups(groups)))
    }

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
            Blocker::NoWayBack(_) => "Remove changeover:on-failure, or set it to halt or pause.",
            Blocker::TooSlow { .. } => "Raise changeover:timeout, or shorten the pause or the bake.",
            Blocker::CannotRetype(_) => "Fix that, or take the instance out of the set.",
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
