//! What the planner concludes.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Barrier, Ending, Inspection, Retyping, ServiceBaseline, Step};
use crate::fit::Obstacle;
use crate::{InstanceId, Units};

/// A step for the engine, or a change to the record after which the planner runs again.
pub enum Decision {
    Step(Step),
    /// The `on-failure` setting says what follows.
    Fail(String),
    /// The same, where a service dies on the new instances.
    Dying {
        service: String,
        evidence: String,
    },
    NoWayBack(String),
    /// With the number of instances skipped.
    End(Ending, u32),
    Begin,
    /// The groups ahead have passed a target that the rollout has turned to.
    Release,
    SetTotal(u32),
    Repointed(String),
    NoteBaseline(ServiceBaseline),
    NoteFits,
    NoteDeaths {
        outages: BTreeMap<String, Option<Timestamp>>,
        suspects: BTreeMap<String, bool>,
        failed_starts: BTreeMap<String, Timestamp>,
        /// When to look again.
        due: Timestamp,
    },
    NoteWhole(Vec<String>),
    NoteNotOnOld(Vec<String>),
    RestartProofClock(InstanceId),
    StartBarrier,
    AskApproval,
    PassBarrier(Barrier),
    Recheck(Vec<InstanceId>),
    ReplaceForZones(InstanceId),
    /// The extra capacity stays, since its tasks fit nowhere else.
    Keep {
        desired: Units,
        instances: u32,
        obstacle: Obstacle,
    },
    Retype(Retyping),
    /// With the failure, if the instance did not take its new type.
    EndRetype(Option<String>),
}

impl From<Step> for Decision {
    fn from(step: Step) -> Decision {
        Decision::Step(step)
    }
}

impl From<Inspection> for Decision {
    fn from(inspection: Inspection) -> Decision {
        Decision::Step(Step::Inspect(inspection))
    }
}
