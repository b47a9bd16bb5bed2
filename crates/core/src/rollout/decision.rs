//! What the planner concludes.

use super::{Barrier, Ending, Retyping, Step};
use crate::InstanceId;

/// A step for the engine, or a change to the record after which the planner runs again.
pub enum Decision {
    Step(Step),
    /// The `on-failure` setting says what follows.
    Fail(String),
    /// With the number of instances skipped.
    End(Ending, u32),
    Begin,
    SetTotal(u32),
    Repointed(String),
    StartBarrier,
    AskApproval,
    PassBarrier(Barrier),
    Recheck(Vec<InstanceId>),
    ReplaceForZones(InstanceId),
    Retype(Retyping),
    /// With the failure, if the instance did not take its new type.
    EndRetype(Option<String>),
}

impl From<Step> for Decision {
    fn from(step: Step) -> Decision {
        Decision::Step(step)
    }
}
