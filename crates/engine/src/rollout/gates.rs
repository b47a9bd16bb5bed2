//! Reading what the gates ask for. The core judges it.

use std::net::IpAddr;

use changeover_core::InstanceId;
use changeover_core::gates::scripts::{CheckStep, after_command, after_function};
use changeover_core::gates::{self, Gate, Read};
use changeover_core::planner::Observation;
use changeover_core::rollout::Check;
use changeover_net::probe::{ProbeReply, ProbeRequest};
use serde_json::json;

use crate::aws::Aws;
use crate::aws::documents::Command;
use crate::aws::tasks::TasksOf;
use crate::{Result, each, tasks};

/// Gives each member the first of these gates that it does not pass.
pub async fn judge(aws: &Aws, kinds: &[&dyn Gate], seen: &mut Observation) -> Result<()> {
    for gate in kinds {
        seen.now = aws.now();
        match gates::to_read(*gate, seen) {
            None => {}
            Some(Read::TasksOn(hosts)) => {
                let cluster = seen.rollout.cluster.as_deref().unwrap_or_default();
                seen.fleet.evidence.tasks =
                    aws.running_tasks(cluster, hosts.iter().map(|it| TasksOf::Host(it))).await?;
            }
            Some(Read::Balancers(all)) => {
                tasks::read_balancers(aws, &all, &mut seen.fleet.evidence.balancers).await?
            }
            Some(Read::Instances(ids)) => seen.fleet.evidence.instances = aws.instances(&ids).await?,
            Some(Read::Ports(by_vpc)) => {
                for (vpc, instances) in &by_vpc {
                    probe(aws, vpc, instances, seen).await?;
                }
            }
            Some(Read::Checks(steps)) => {
                let checks = steps
                    .into_iter()
                    .map(async |(id, step)| Ok((id.clone(), check(aws, seen, &id, step).await?)));
                seen.fleet.evidence.checks = each(checks).await?.into_iter().collect();
            }
        }
        gates::judge(*gate, seen);
    }
    Ok(())
}

async fn probe(
    aws: &Aws,
    vpc: &str,
    instances: &[(InstanceId, IpAddr)],
    seen: &mut Observation,
) -> Result<()> {
    let (function, policy) = (format!("changeover-probe-{vpc}"), &seen.policy);
    let replies = each(instances.chunks(100).map(|batch| {
        let http = policy.check_http.as_ref().map(|check| (check.port, check.path.clone()));
        let addresses = batch.iter().map(|(_, address)| *address).collect();
        let request =
            ProbeRequest { addresses, tcp: policy.check_tcp, http, reply: policy.check_reply.clone() };
        aws.invoke::<ProbeReply>(&function, json!(request))
    }));
    let answers: Result<ProbeReply, String> = match replies.await {
        Ok(replies) => Ok(replies.into_iter().flatten().collect()),
        Err(error) if error.is_transient() => return Err(error),
        Err(error) if error.code() == "ResourceNotFoundException" => {
            Err(format!("no probe function is deployed in {vpc}"))
        }
        Err(error) => Err(error.to_string()),
    };
    seen.fleet.evidence.ports.extend(instances.iter().filter_map(|(id, address)| {
        let answer = answers.as_ref().map(|all| all.get(address).cloned()).map_err(String::clone);
        Some((id.clone(), answer.transpose()?))
    }));
    Ok(())
}

async fn check(aws: &Aws, seen: &Observation, instance: &InstanceId, mut step: CheckStep) -> Result<Check> {
    loop {
        step = match step {
            CheckStep::Record(check) => return Ok(check),
            CheckStep::ReadCommand { document, sent, running } => {
                let state =
                    aws.command_state(&Command { document: &document, instance, since: sent }).await?;
                after_command(state, sent, running, &seen.policy, aws.now())
            }
            CheckStep::Invoke { function, last } => {
                let address = seen.rollout.instances.get(instance).and_then(|record| record.address);
                let payload =
                    json!({ "group": seen.rollout.group, "instance": instance, "address": address });
                let reply = aws.invoke(&function, payload).await.map_err(|error| error.to_string());
                CheckStep::Record(after_function(reply, last, aws.now()))
            }
        }
    }
}
