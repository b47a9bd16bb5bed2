//! The decisions of changeover: settings, drain verdicts, gates, the rollout planner and a group's status.
//!
//! Nothing here knows an AWS type, reads a clock or does I/O. The engine observes, calls in with
//! what it saw and what it had stored, and carries out the answer.

pub mod alert;
pub mod balancer;
pub mod capacity;
pub mod cluster;
pub mod drain;
pub mod findings;
pub mod fit;
pub mod fleet;
pub mod gates;
pub mod group;
pub mod hook;
pub mod instance;
pub mod launch;
pub mod planner;
pub mod policy;
pub mod rollout;
pub mod set;
pub mod status;
pub mod strategy;
pub mod text;
pub mod time;
pub mod trigger;
