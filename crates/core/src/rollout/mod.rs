//! Replacing a group's outdated instances.
//!
//! One pass is [`Rollout::enrol`], [`track`], [`decide`] and [`Rollout::commit`]. The record is
//! stored before the step is carried out, so a successor can always tell what may have happened.

mod census;
mod decide;
mod failure;
mod give_back;
mod ledger;
mod pace;
mod pick;
mod preflight;
mod proof;
mod record;
mod retire;
mod retype;
mod room;
mod roster;
mod step;
mod track;
mod wait;
mod wording;
mod zones;

pub use census::{Census, Standing, State};
pub use decide::decide;
pub use ledger::{Ledger, Resize};
pub use pick::queue;
pub use preflight::Blocker;
pub use record::{Course, Doing, Ending, Order, Outcome, Progress, Request, Rollout, Scope, Taken, Verb};
pub use retype::Change;
pub use roster::{Check, Facts, Known, Role};
pub use step::{Action, Heading, Rest, Step};
pub use track::{ACT_WITHIN, track};
pub use wait::{Urgency, Wait, Waiting};
pub use wording::quoted;

/// The most instances that a group may have. A rollout's record lists them all, and a DynamoDB item
/// holds 400 KB.
pub const MOST_INSTANCES: usize = 2_000;

/// The most groups and sets that a stack may manage. The sweeper mends a rollout that has lost its
/// execution, and must get round them all each minute.
pub const MOST_GROUPS: usize = 500;
