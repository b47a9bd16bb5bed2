//! The decisions of changeover: settings, drain verdicts, gates, the rollout planner and a group's status.
//!
//! Nothing here knows an AWS type, reads a clock or does I/O. The engine observes, calls in with
//! what it saw and what it had stored, and carries out the answer. The model of AWS is exported here,
//! and each module is one kind of decision.

mod alert;
mod balancer;
mod capacity;
mod cluster;
pub mod deaths;
pub mod drain;
pub mod findings;
pub mod fit;
mod fleet;
pub mod freeze;
pub mod gates;
mod group;
pub mod hook;
mod instance;
mod launch;
pub mod planner;
pub mod policy;
pub mod repoint;
pub mod rollout;
pub mod scale_out;
pub mod set;
pub mod status;
pub mod steering;
pub mod strategy;
mod task;
pub mod text;
pub mod time;
pub mod trigger;
pub mod upkeep;
pub mod waves;

pub use alert::*;
pub use balancer::*;
pub use capacity::*;
pub use cluster::*;
pub use fleet::*;
pub use group::*;
pub use instance::*;
pub use launch::*;
pub use task::*;
