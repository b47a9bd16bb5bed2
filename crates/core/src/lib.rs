//! The decisions of changeover: policy, drain verdicts and the rollout planner.
//!
//! Nothing here knows an AWS type, reads a clock or does I/O. The engine observes, calls in with
//! what it saw and what it had stored, and carries out the answer.

pub mod cluster;
pub mod drain;
pub mod fit;
pub mod fleet;
pub mod launch;
pub mod policy;
pub mod rollout;
pub mod time;
pub mod watch;
