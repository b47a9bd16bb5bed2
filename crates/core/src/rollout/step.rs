//! What the planner can ask the engine to do.

use std::ops::Not;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Ending, Wait};
use crate::drain::Claim;
use crate::{InstanceId, Sizes, Target};

/// A function that has claimed a step makes no call for it after this long.
pub const ACT_WITHIN: SignedDuration = SignedDuration::from_secs(45);

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Read this, and ask again.
    Inspect(Inspection),
    /// `sizes` is what the group's sizes are once every action is done.
    Act {
        state: StateName,
        actions: Vec<Action>,
        sizes: Option<Sizes>,
    },
    Wait(Wait, WaitMode),
    Finish(Ending),
}

/// What costs too much to read in every pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Inspection {
    /// The tasks on these instances, and what it takes to place them.
    Hosts(Vec<InstanceId>),
    /// The running tasks of these services.
    Tasks(Vec<String>),
    /// The same, with the hosts on which their tasks have stopped.
    Lives(Vec<String>),
    /// Their running tasks, with all that their health rests on.
    Health(Vec<String>),
    /// What the tasks of these services need from a host.
    Needs(Vec<String>),
    Stopped,
    ScalingPolicies,
    FailedLaunches,
    GroupsAhead,
    WayBack,
}

/// The state of the state machine that carries a step out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateName {
    Surge,
    Drain,
    Terminate,
    Restore,
    Stop,
    Retype,
    Start,
}

/// How a wait is spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitMode {
    /// Nothing announces the end: plan again after this long.
    Poll(SignedDuration),
    Bake(SignedDuration),
    /// A drain's end or an operator's order wakes the rollout, or else this long passes.
    UntilWoken(SignedDuration),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Writes only the sizes that differ.
    Resize {
        from: Sizes,
        to: Sizes,
    },
    Suspend(Vec<String>),
    Resume(Vec<String>),
    Cordon(Vec<InstanceId>),
    Uncordon(Vec<InstanceId>),
    Drain(Vec<InstanceId>, Claim),
    /// Drains instances for their room, and not to replace them. Each is then returned with the surge, or put back.
    Empty(Vec<InstanceId>),
    Undrain(Vec<InstanceId>),
    /// Lowers the desired capacity by their weight. Leaving standby raises it again.
    EnterStandby(Vec<InstanceId>),
    ExitStandby(Vec<InstanceId>),
    Terminate {
        instances: Vec<InstanceId>,
        decrement: bool,
    },
    /// Drains instances that are about to go with no hook to hold them. They are not taken, so nothing puts them back.
    #[serde(rename = "drain_launching")]
    DrainUntaken(Vec<InstanceId>),
    /// Answers the launch hook that holds each, which terminates it.
    AbandonLaunch(Vec<InstanceId>),
    DiscardWarm(Vec<InstanceId>),
    Repoint(Target),
    Stop(InstanceId),
    Retype(InstanceId, String),
    Start(InstanceId),
}

/// The step that has been decided and is not yet accounted for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingStep {
    pub actions: Vec<Action>,
    /// When a function took it on. Only one ever does. None again if that one tried nothing.
    pub claimed: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// How many of the actions are known to have been done.
    pub done: usize,
    pub error: Option<String>,
    /// The group cannot be pointed at that source, however often it is tried.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_final: bool,
    /// AWS has answered that the call which failed did nothing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_refused: bool,
    /// Instances that it was to terminate after their drains, and has left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spared: Vec<InstanceId>,
}

impl PendingStep {
    /// The actions that may have been tried, and are not known to be done. A function that reported back stopped at
    /// the one that failed.
    pub fn in_doubt(&self) -> impl Iterator<Item = &Action> {
        self.actions.iter().skip(self.done).take(if self.ended.is_some() { 1 } else { usize::MAX })
    }
}

impl WaitMode {
    pub fn at_most(self, longest: SignedDuration) -> WaitMode {
        match self {
            WaitMode::Poll(span) => WaitMode::Poll(span.min(longest)),
            WaitMode::Bake(span) => WaitMode::Bake(span.min(longest)),
            WaitMode::UntilWoken(span) => WaitMode::UntilWoken(span.min(longest)),
        }
    }
}

impl Step {
    pub fn act(state: StateName, action: Action) -> Step {
        Step::Act { state, actions: vec![action], sizes: None }
    }

    pub fn poll(wait: Wait, span: SignedDuration) -> Step {
        Step::Wait(wait, WaitMode::Poll(span))
    }
}
