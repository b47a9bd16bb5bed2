//! A simulated AWS on a virtual clock.
//!
//! The [`fleet`] is the user's side: groups, clusters, instances and tasks. The platform is what a
//! [`Stack`] runs on: Lambda, Step Functions, DynamoDB, EventBridge, SNS and IAM. A [`Simulation`]
//! drives both, and real code reaches them through a [`Connection`], below the AWS SDK.

pub mod api;
pub mod expect;
mod failure;
pub mod fleet;
mod platform;
mod run;
pub mod scenario;
pub mod stack;
pub mod time;
pub mod timeline;
pub mod wire;

pub use failure::Failure;
pub use platform::{Injection, Reply};
pub use run::{Code, Connection, Frame, Options, Outcome, Pace, Server, Simulation, Timing};
pub use scenario::{Scenario, ScenarioError};
pub use stack::Stack;
pub use timeline::Progress;
