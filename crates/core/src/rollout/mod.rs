//! A rollout's record, and the words in which it and the planner describe steps and waits.

pub mod aftermath;
pub mod alerts;
mod blocker;
mod decision;
mod instance;
mod read_age;
mod reason;
mod record;
mod request;
mod sizes;
mod step;
mod wait;

pub use blocker::{Alarm, Blocker, MOST_INSTANCES};
pub use decision::Decision;
pub use instance::{Check, InstanceRecord};
pub use read_age::ReadAge;
pub use reason::{Reason, Role};
pub use record::{
    Barrier, Change, ExecutionStatus, Kept, Replaced, Retyping, Rollout, ServiceBaseline, ServiceRecord,
    Taken,
};
pub use request::{Direction, Ending, Order, Orders, Outcome, Request, Scope, Verb};
pub use sizes::{Resize, SizeBaseline};
pub use step::{ACT_WITHIN, Action, Inspection, PendingStep, StateName, Step, WaitMode};
pub use wait::{ConflictingUpdate, Urgency, Wait, Waiting};
