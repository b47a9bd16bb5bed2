//! The decisions of changeover: policy, drain verdicts and the rollout planner.

pub mod policy;
