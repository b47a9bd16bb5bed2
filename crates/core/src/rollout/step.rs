//! What the planner can ask the engine to do.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Ending, Wait};
use crate::drain::Claim;
use crate::{InstanceId, Sizes, Target};

/// A function that has claimed a step makes no call for it after this long.
pub const ACT_WITHIN: SignedDuration = SignedDuration::from_secs(45);

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Read these instances' tasks, and ask again.
    Inspect(Vec<InstanceId>),
    /// `sizes` is what the group's sizes are once every action is done.
    Act {
        state: StateName,
        actions: Vec<Action>,
        sizes: Option<Sizes>,
    },
    Wait(Wait, WaitMode),
    Finish(Ending),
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
    Undrain(Vec<InstanceId>),
    /// Lowers the desired capacity by their weight. Leaving standby raises it again.
    EnterStandby(Vec<InstanceId>),
    ExitStandby(Vec<InstanceId>),
    Terminate {
        instances: Vec<InstanceId>,
        decrement: bool,
    },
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
