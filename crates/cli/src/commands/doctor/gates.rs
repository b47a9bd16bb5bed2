//! Gates that no new instance could pass.

use std::collections::BTreeSet;

use changeover_core::fleet::{Gate, InstanceId, Phase};
use changeover_engine::{During, Engine, Result, Unless};

use crate::survey::Survey;
use crate::survey::obstacles::Finding;

/// Judges the gates that need no setting by the instances that are there.
pub fn passable(survey: &Survey) -> Vec<Finding> {
    let census = survey.census();
    let mut found = Vec::new();
    if census.fleet.has_balancers && census.fleet.suspended.contains("AddToLoadBalancer") {
        found.push(Finding::problem(
            "processes",
            "The AddToLoadBalancer process is suspended, so no new instance would pass the load balancer.",
            "Resume it with aws autoscaling resume-processes.",
        ));
    }
    let in_service = census.all(|it| it.member.phase == Phase::InService && !it.is_draining());
    let failing: Option<Vec<&Gate>> = in_service.iter().map(|it| it.member.gate.as_ref()).collect();
    if let Some((first, gate)) = in_service.first().zip(failing.and_then(|gates| gates.first().copied())) {
        let fix = match gate {
            Gate::Balancer { .. } => {
                "Attach the target group to a load balancer, and see that its health check can pass."
            }
            Gate::NotJoined { .. } => "Check changeover:cluster, and ECS_CLUSTER in the user data.",
            _ => "Find out why, since a new instance would have to pass the same gate.",
        };
        found.push(Finding::problem(
            "gates",
            format!("No instance passes the gates: {} {gate}.", first.id()),
            fix,
        ));
    }
    found
}

/// Looks for the functions and documents that the settings rely on. It runs none of them.
pub async fn deployed(engine: &Engine, survey: &Survey) -> Result<Vec<Finding>> {
    let policy = &survey.observation.policy;
    let mut found = Vec::new();
    if policy.check_tcp.is_some() || policy.check_http.is_some() {
        let ids: Vec<InstanceId> =
            survey.group.members.iter().take(20).map(|member| member.id.clone()).collect();
        let vpcs: BTreeSet<String> =
            engine.machines(&ids).await?.into_values().filter_map(|it| it.vpc).collect();
        for vpc in vpcs {
            if !has_function(engine, &format!("changeover-probe-{vpc}")).await? {
                let what = format!("No probe function is deployed in {vpc}, so no port can be checked.");
                let fix =
                    "Set the stack's ProbeVpc and ProbeSubnets, or deploy infra/probe.yaml in that VPC.";
                found.push(Finding::problem("gates", what, fix));
            }
        }
    }
    let missing = |check, setting: &str, name: &str| {
        let what = format!("changeover:{setting} names {name}, which does not exist.");
        Finding::problem(check, what, "Create it, or correct the tag.")
    };
    if let Some(name) = &policy.check_function
        && !has_function(engine, name).await?
    {
        found.push(missing("gates", "check-function", name));
    }
    for (check, setting, name) in [
        ("gates", "check-document", &policy.check_document),
        ("settings", "drain-document", &policy.drain_document),
    ] {
        let Some(name) = name else { continue };
        let reply =
            engine.clients.ssm().describe_document().name(name).send().await.during("DescribeDocument");
        if reply.unless(|error| error.code() == "InvalidDocument")?.is_none() {
            found.push(missing(check, setting, name));
        }
    }
    Ok(found)
}

async fn has_function(engine: &Engine, name: &str) -> Result<bool> {
    let reply = engine.clients.lambda().get_function_configuration().function_name(name).send().await;
    let found =
        reply.during("GetFunctionConfiguration").unless(|error| error.code() == "ResourceNotFoundException");
    Ok(found?.is_some())
}
