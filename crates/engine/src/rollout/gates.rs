//! The gates that need no setting: Auto Scaling's health, ECS, and the group's load balancers.

use std::collections::BTreeMap;

use changeover_core::cluster::{Cluster, HostStatus, Stage};
use changeover_core::fleet::{Gate, Member, Phase};
use changeover_core::rollout::Rollout;

use super::{Look, Observation};
use crate::aws::balancers::TargetState;
use crate::aws::ecs::TasksOf;
use crate::aws::groups::Group;
use crate::{Engine, Result};

impl Engine {
    /// Gives each member the first gate that it does not pass.
    pub(super) async fn observe_gates(
        &self,
        group: &Group,
        rollout: &mut Rollout,
        observation: &mut Observation,
        look: Look,
    ) -> Result<()> {
        let fleet = &mut observation.fleet;
        for member in &mut fleet.members {
            member.gate = own_gate(member, fleet.cluster.as_ref());
        }
        if let Some(cluster) = &fleet.cluster {
            self.daemon_gate(cluster, rollout, &mut fleet.members).await?;
        }
        // An ECS host with no task may never pass its balancer, unless the owner relies on that too.
        let checks_balancers = group.described.health_check_type().is_some_and(|kinds| kinds.contains("ELB"));
        if fleet.cluster.is_none() || checks_balancers {
            for arn in group.described.target_group_arns() {
                let name = arn.split('/').nth(1).unwrap_or(arn);
                balancer_gate(name, self.target_health(arn).await, &mut fleet.members)?;
                fleet.has_balancers = true;
            }
            for name in group.described.load_balancer_names() {
                balancer_gate(name, self.classic_health(name).await, &mut fleet.members)?;
                fleet.has_balancers = true;
            }
        }
        if look == Look::Thorough {
            Box::pin(self.run_checks(rollout, &observation.policy, &mut fleet.members)).await?;
        }
        Ok(())
    }

    async fn daemon_gate(&self, cluster: &Cluster, rollout: &Rollout, members: &mut [Member]) -> Result<()> {
        let still_there = |name: &&String| cluster.services.get(*name).is_some_and(|service| service.daemon);
        let daemons: Vec<&String> = rollout.daemons.iter().flatten().filter(still_there).collect();
        if daemons.is_empty() {
            return Ok(());
        }
        let booting = |member: &Member| {
            member.gate.is_none() && rollout.known.get(&member.id).is_some_and(|known| known.booting)
        };
        let hosts = members
            .iter()
            .filter(|member| booting(member))
            .filter_map(|member| cluster.hosts.get(&member.id));
        let busy = hosts.filter(|host| host.counted_tasks > 0).map(|host| TasksOf::Host(&host.arn));
        let tasks = self.running_tasks(&cluster.name, busy).await?;
        for member in members.iter_mut().filter(|member| booting(member)) {
            let Some(host) = cluster.hosts.get(&member.id) else { continue };
            let runs = |name: &str| {
                let mut its =
                    tasks.iter().filter(|it| it.task.host == host.arn && it.task.service() == Some(name));
                its.any(|it| it.task.stage == Stage::Running && it.healthy != Some(false))
            };
            member.gate = daemons
                .iter()
                .find(|name| !runs(name))
                .map(|name| Gate::DaemonNotRunning { service: name.to_string() });
        }
        Ok(())
    }
}

fn own_gate(member: &Member, cluster: Option<&Cluster>) -> Option<Gate> {
    if member.phase != Phase::InService {
        return Some(Gate::Launching);
    }
    if !member.healthy {
        return Some(Gate::Unhealthy);
    }
    let cluster = cluster?;
    match cluster.hosts.get(&member.id).filter(|host| host.status != HostStatus::Registering) {
        None => Some(Gate::NotJoined { cluster: cluster.name.clone() }),
        Some(host) => (!host.connected).then_some(Gate::AgentDisconnected),
    }
}

/// A balancer that can never be read is a gate that nobody passes. One that could not be read just
/// now is a reason to look again.
fn balancer_gate(name: &str, targets: Result<Vec<TargetState>>, members: &mut [Member]) -> Result<()> {
    let (mut targets, absent) = match targets {
        Ok(targets) => (targets, "not registered".to_owned()),
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => (Vec::new(), format!("unknown ({error})")),
    };
    // With dynamic ports an instance is there once for each task, and serves if any of those does.
    targets.sort_by_key(TargetState::is_healthy);
    let best: BTreeMap<&str, &TargetState> =
        targets.iter().map(|target| (target.id.as_str(), target)).collect();
    for member in members.iter_mut().filter(|member| member.gate.is_none()) {
        let state = match best.get(member.id.0.as_str()) {
            Some(target) if target.is_healthy() => continue,
            Some(target) => target.state.clone(),
            None => absent.clone(),
        };
        member.gate = Some(Gate::Balancer { name: name.to_owned(), state });
    }
    Ok(())
}
