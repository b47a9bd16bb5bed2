//! Emptying one instance.

mod hold;
mod record;
#[cfg(test)]
mod tests;
mod timer;
mod verdict;

pub use hold::Hold;
pub use record::{Claim, Document, Drain, Hook, Kind, Registration, Remembered};
pub use verdict::{Sight, StopReason, Verdict, verdict};
