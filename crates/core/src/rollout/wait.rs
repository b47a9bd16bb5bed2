//! Why a rollout is waiting. The same value is shown in the console, the log, the alert and the CLI.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Blocker;
use crate::InstanceId;
use crate::drain::Hold;
use crate::fit::Obstacle;
use crate::freeze::Freeze;
use crate::gates::GateFailure;
use crate::text::{argument, see_logs};
use crate::time::{BROKEN_AFTER, passed, show};

/// How long one wait of a rollout may hold up the other groups of a full cluster.
const LONGEST_TURN: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub wait: Wait,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// The last step's effects are not visible yet.
    Settling,
    Launch {
        failing: Option<String>,
    },
    /// `gate` is None during the warm-up.
    Boot {
        instance: InstanceId,
        gate: Option<GateFailure>,
        others: usize,
    },
    /// An instance that is not being replaced now leaves none to spare.
    NotServing {
        instance: InstanceId,
        gate: Option<GateFailure>,
    },
    /// `hold` is None where it is not changeover that holds the instance.
    Drain {
        instance: InstanceId,
        hold: Option<Hold>,
    },
    Proof {
        service: String,
    },
    /// Something other than the image keeps a service from recovering, so no clock runs.
    Service {
        service: String,
        why: String,
    },
    Outage {
        service: String,
    },
    Suspect {
        service: String,
    },
    /// Every instance is replaced, and a service has fewer healthy tasks than it had.
    Short {
        service: String,
        healthy: usize,
        wanted: usize,
    },
    Room(Obstacle),
    /// It is drained so that the tasks come to fit on fewer instances.
    Repack(InstanceId),
    /// No instance can be spared as the tasks lie now, and some are still starting or stopping.
    TasksMoving,
    Turn {
        group: String,
    },
    WarmPool,
    Power {
        instance: InstanceId,
        goal: String,
    },
    Protected(InstanceId),
    Standby(InstanceId),
    EnteringStandby(InstanceId),
    /// An instance from before the rollout, whose launch is not the rollout's to give up.
    LaunchHook(InstanceId),
    #[serde(rename = "rival")]
    ConflictingUpdate(ConflictingUpdate),
    Window {
        opens: Timestamp,
    },
    Frozen(Freeze),
    /// A group that goes first is rolling, or waiting to.
    GroupAhead {
        group: String,
    },
    /// It has not got the change, and is not about to.
    NothingAhead {
        group: String,
        why: String,
    },
    Soak {
        group: String,
        until: Timestamp,
    },
    Unclean {
        group: String,
        why: String,
    },
    /// The rollout stands still, and cannot return its surge.
    SurgeKept(Obstacle),
    Pause {
        until: Timestamp,
    },
    Bake {
        until: Timestamp,
    },
    Approval,
    Paused,
    Stalled {
        failure: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        no_way_back: Option<String>,
    },
    Blocked(Blocker),
    BadTags(String),
    Untagged {
        repairs: Vec<String>,
    },
    #[serde(rename = "cannot_see")]
    CallFailed {
        error: String,
    },
}

/// Someone else's operation on the group, to which a rollout yields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictingUpdate {
    InstanceRefresh,
    CloudFormation { stack: String },
}

/// When a wait is worth an alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// It ends by itself, or something else raises the alert.
    Never,
    IfItLasts,
    NeedsAPerson,
}

impl Waiting {
    /// Whether it may be hours until the rollout takes another instance.
    pub fn may_last(&self, now: Timestamp) -> bool {
        use Wait::*;
        match self.wait {
            Turn { .. } | Bake { .. } | Protected(_) | Standby(_) | ConflictingUpdate(_) => true,
            Room(_) | CallFailed { .. } => passed(self.since, BROKEN_AFTER, now),
            _ => self.wait.is_idle() || passed(self.since, LONGEST_TURN, now),
        }
    }
}

impl Wait {
    /// The variant's name, which stays the same while the details of one wait change.
    pub fn kind(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    }

    /// Whether it waits for a person, a window or another group, which can take days.
    pub fn is_idle(&self) -> bool {
        self.urgency() == Urgency::NeedsAPerson
            || self.is_standstill()
            || matches!(self, Wait::Paused | Wait::BadTags(_))
    }

    /// Whether a further instance would not end it any sooner.
    pub fn needs_no_launch(&self) -> bool {
        use Wait::*;
        match self {
            Drain { hold: Some(Hold::Task { task, .. }), .. } => {
                task.asked_to_stop || task.service().is_none()
            }
            Drain { hold, .. } => matches!(hold, Some(Hold::Document { .. })),
            Outage { .. } | Suspect { .. } | Turn { .. } | Protected(_) | Standby(_) => true,
            Pause { .. } | Bake { .. } | Approval | Paused => true,
            _ => false,
        }
    }

    /// Whether it waits for a window, the end of a freeze or the groups ahead.
    pub fn is_standstill(&self) -> bool {
        use Wait::*;
        matches!(
            self,
            Window { .. }
                | Frozen(_)
                | GroupAhead { .. }
                | NothingAhead { .. }
                | Soak { .. }
                | Unclean { .. }
                | SurgeKept(_)
        )
    }

    pub fn urgency(&self) -> Urgency {
        use Wait::*;
        match self {
            Approval | Stalled { .. } | Blocked(_) | Untagged { .. } => Urgency::NeedsAPerson,
            Boot { .. } | Proof { .. } | Window { .. } | Pause { .. } | Bake { .. } | BadTags(_) => {
                Urgency::Never
            }
            Drain { hold: Some(_), .. } | Short { .. } | Launch { failing: Some(_) } => Urgency::Never,
            GroupAhead { .. } | Soak { .. } | Frozen(Freeze { until: Some(_), .. }) => Urgency::Never,
            _ => Urgency::IfItLasts,
        }
    }

    /// What a person can do about it.
    pub fn remedy(&self, name: &str, log_group: &str) -> String {
        let group = argument(name);
        let advice = match self {
            Wait::Approval => {
                return format!("To go on: changeover approve {group}. To stop: changeover abort {group}");
            }
            Wait::Paused | Wait::Frozen(_) => return format!("To go on: changeover resume {group}"),
            Wait::GroupAhead { group: ahead }
            | Wait::NothingAhead { group: ahead, .. }
            | Wait::Soak { group: ahead, .. }
            | Wait::Unclean { group: ahead, .. } => {
                let ahead = argument(ahead);
                return format!(
                    "To see that group: changeover status {ahead}. To go on without it: changeover roll {group}"
                );
            }
            Wait::SurgeKept(obstacle) => obstacle.remedy().into(),
            Wait::Stalled { no_way_back: Some(why), .. } => {
                return format!(
                    "It cannot be rolled back, because {why}. Next: changeover resume {group} or changeover abort {group}"
                );
            }
            Wait::Stalled { .. } => {
                return format!(
                    "Next: changeover resume {group}, changeover rollback {group} or changeover abort {group}"
                );
            }
            Wait::Untagged { repairs } => {
                return format!(
                    "Tag it changeover:mode=off to have this done for you, or run:\n{}",
                    repairs.join("\n")
                );
            }
            Wait::Drain { instance, hold: Some(_) } => {
                return format!("To see what holds it: changeover why {instance}");
            }
            Wait::Drain { instance, hold: None } => {
                format!(
                    "Check the group's other lifecycle hooks. If it was drained by hand: changeover undrain {instance}."
                )
            }
            Wait::Room(obstacle) => obstacle.remedy_in_rollout(),
            Wait::Service { service, .. }
            | Wait::Short { service, .. }
            | Wait::Outage { service }
            | Wait::Suspect { service } => {
                format!("See the events of service {service} in ECS. The rollout goes on once that recovers.")
            }
            Wait::Blocked(blocker) => blocker.remedy().into(),
            Wait::BadTags(_) => "Fix the tags.".into(),
            Wait::Protected(_) => {
                "Lift its protection, or set changeover:protected to skip or replace.".into()
            }
            Wait::Standby(_) => {
                "Take it out of standby, or set changeover:standby to skip or replace.".into()
            }
            Wait::LaunchHook(_) => "Complete that hook, or let it time out.".into(),
            Wait::Power { .. } => "See the instance in EC2.".into(),
            Wait::NotServing { .. } => "Repair or terminate that instance.".into(),
            Wait::Launch { .. } | Wait::WarmPool => {
                "See the group's activity history and suspended processes.".into()
            }
            Wait::CallFailed { .. } | Wait::Settling => format!("{}.", see_logs(log_group, name)),
            _ => "It goes on by itself.".into(),
        };
        format!("{advice} To stop the rollout: changeover abort {group}")
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Wait::Settling => write!(f, "waiting for AWS to show the last step"),
            Wait::Launch { failing: None } => write!(f, "waiting for Auto Scaling to launch an instance"),
            Wait::Launch { failing: Some(message) } => {
                write!(f, "waiting for a launch to succeed ({message})")
            }
            Wait::Boot { instance, gate, others } => {
                write!(f, "waiting for new instance {instance}, which ")?;
                match gate {
                    Some(gate) => write!(f, "{gate}")?,
                    None => write!(f, "is warming up")?,
                }
                if *others > 0 { write!(f, ", and for {others} more") } else { Ok(()) }
            }
            Wait::NotServing { instance, gate: Some(gate) } => {
                write!(f, "waiting for {instance}, which {gate}")
            }
            Wait::NotServing { instance, gate: None } => write!(f, "waiting for {instance} to serve"),
            Wait::Drain { instance, hold: Some(hold) } => write!(f, "draining {instance}, {hold}"),
            Wait::Drain { instance, hold: None } => write!(f, "waiting for {instance} to finish draining"),
            Wait::Proof { service } => {
                write!(f, "waiting for service {service} to stay healthy on a new instance")
            }
            Wait::Service { service, why } => write!(f, "waiting for service {service}, because {why}"),
            Wait::Outage { service } => {
                write!(
                    f,
                    "holding because service {service} has an outage that the new instances do not explain"
                )
            }
            Wait::Suspect { service } => {
                write!(f, "holding to see whether service {service} dies on a new instance again")
            }
            Wait::Short { service, healthy, wanted } => {
                write!(f, "waiting for service {service}, which has {healthy} of {wanted} healthy tasks")
            }
            Wait::Room(obstacle) => write!(f, "waiting because {obstacle}"),
            Wait::Repack(instance) => {
                write!(f, "moving tasks off {instance}, so that they fit on fewer instances")
            }
            Wait::TasksMoving => write!(f, "waiting for tasks to start and stop, to see where there is room"),
            Wait::Turn { group } => {
                write!(f, "waiting for group {group}, which is using the room in the same cluster")
            }
            Wait::Power { instance, goal } => write!(f, "waiting for {instance} to {goal}"),
            Wait::WarmPool => write!(f, "waiting for the warm pool's outdated instances to go"),
            Wait::Protected(instance) => {
                write!(f, "waiting for {instance}, which is protected from scale-in")
            }
            Wait::Standby(instance) => write!(f, "waiting for {instance}, which is in standby"),
            Wait::EnteringStandby(instance) => write!(
                f,
                "waiting for {instance}, which is entering standby until its load balancers have let it go"
            ),
            Wait::LaunchHook(instance) => write!(f, "waiting for {instance}, which a launch hook holds"),
            Wait::ConflictingUpdate(ConflictingUpdate::InstanceRefresh) => {
                write!(f, "waiting for an instance refresh to end")
            }
            Wait::ConflictingUpdate(ConflictingUpdate::CloudFormation { stack }) => {
                write!(f, "waiting for CloudFormation stack {stack} to finish updating the group")
            }
            Wait::Window { opens } => write!(f, "waiting for the window, which opens at {}", show(*opens)),
            Wait::Frozen(freeze) => write!(f, "{freeze}"),
            Wait::GroupAhead { group } => {
                write!(f, "waiting for the rollout of group {group}, which goes first")
            }
            Wait::NothingAhead { group, why } => {
                write!(f, "waiting for group {group}, which goes first and {why}")
            }
            Wait::Soak { group, until } => {
                write!(f, "waiting for group {group} to run clean until {}", show(*until))
            }
            Wait::Unclean { group, why } => write!(f, "waiting for group {group} to run clean, where {why}"),
            Wait::SurgeKept(obstacle) => write!(
                f,
                "keeping its surge while it may not replace instances, because otherwise {obstacle}"
            ),
            Wait::Pause { until } => write!(f, "pausing between batches until {}", show(*until)),
            Wait::Bake { until } => write!(f, "baking until {}", show(*until)),
            Wait::Approval => write!(f, "waiting for approval"),
            Wait::Paused => write!(f, "paused by an operator"),
            Wait::Stalled { failure, .. } => write!(f, "paused because {failure}"),
            Wait::Blocked(blocker) => write!(f, "blocked because {blocker}"),
            Wait::BadTags(problems) => write!(f, "blocked by its tags: {problems}"),
            Wait::Untagged { .. } => {
                write!(
                    f,
                    "the group has lost its changeover:mode tag, so changeover may not restore its sizes and processes"
                )
            }
            Wait::CallFailed { error } => write!(f, "holding because a call to AWS failed ({error})"),
        }
    }
}
