//! Health as load balancers see it.

use super::owned;
use crate::{During, Engine, Result};

/// One registered target. An instance can be there several times, on different ports.
#[derive(Clone, Debug)]
pub struct TargetState {
    /// An instance id or an address.
    pub id: String,
    pub port: Option<i32>,
    pub state: String,
}

impl TargetState {
    pub fn is_healthy(&self) -> bool {
        matches!(self.state.as_str(), "healthy" | "InService")
    }
}

impl Engine {
    pub async fn target_health(&self, target_group: &str) -> Result<Vec<TargetState>> {
        let reply = self.clients.elb().describe_target_health().target_group_arn(target_group).send().await;
        let reply = reply.during("DescribeTargetHealth")?;
        let states = reply.target_health_descriptions().iter().map(|it| TargetState {
            id: owned(it.target().and_then(|target| target.id())),
            port: it.target().and_then(|target| target.port()),
            state: owned(it.target_health().and_then(|health| health.state()).map(|state| state.as_str())),
        });
        Ok(states.collect())
    }

    /// Names no instance, since naming one that has just gone fails the whole call.
    pub async fn classic_health(&self, balancer: &str) -> Result<Vec<TargetState>> {
        let reply =
            self.clients.classic().describe_instance_health().load_balancer_name(balancer).send().await;
        let reply = reply.during("DescribeInstanceHealth")?;
        let states = reply.instance_states().iter();
        Ok(states
            .map(|it| TargetState { id: owned(it.instance_id()), port: None, state: owned(it.state()) })
            .collect())
    }
}
