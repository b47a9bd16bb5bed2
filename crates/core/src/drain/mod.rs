//! Emptying one instance.

pub mod capacity;
mod document;
mod events;
pub mod explain;
mod freshness;
mod hold;
mod observation;
mod record;
pub mod release;
mod sweep;
mod timer;
mod verdict;

pub use document::{DocumentStep, SendFailure};
pub use events::{DrainedHost, EndedTask, TaskEnd};
pub use freshness::ReturnStep;
pub use hold::Hold;
pub use observation::{DrainObservation, HostStep, Occasion};
pub use record::{Claim, Document, Drain, Freshness, HookWait, Registration, TaskKind, TaskRecord};
pub use sweep::SweepStep;
pub use verdict::{StopReason, Verdict, verdict};
