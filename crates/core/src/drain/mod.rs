//! Emptying one instance.

pub mod capacity;
mod document;
pub mod explain;
mod hold;
mod observation;
mod record;
pub mod release;
mod sweep;
mod timer;
mod verdict;

pub use document::{DocumentStep, SendFailure};
pub use hold::Hold;
pub use observation::{DrainObservation, HostStep, Occasion};
pub use record::{Claim, Document, Drain, HookWait, Registration, TaskKind, TaskRecord};
pub use sweep::SweepStep;
pub use verdict::{StopReason, Verdict, verdict};
