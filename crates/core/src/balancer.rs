//! Health as load balancers see it.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Balancer {
    /// By ARN.
    TargetGroup(String),
    Classic(String),
}

impl Balancer {
    pub fn name(&self) -> &str {
        match self {
            Balancer::TargetGroup(arn) => arn.split('/').nth(1).unwrap_or(arn),
            Balancer::Classic(name) => name,
        }
    }
}

#[derive(Clone, Debug)]
pub struct TargetHealth {
    pub port: Option<i32>,
    pub state: String,
}

impl TargetHealth {
    pub fn is_healthy(&self) -> bool {
        matches!(self.state.as_str(), "healthy" | "InService")
    }
}

/// A balancer's targets by instance id or address. With dynamic ports an instance has one for each task.
pub type Targets = BTreeMap<String, Vec<TargetHealth>>;

/// The balancers that were asked. An error is one that asking again will not cure.
pub type BalancerHealth = BTreeMap<Balancer, Result<Targets, String>>;
