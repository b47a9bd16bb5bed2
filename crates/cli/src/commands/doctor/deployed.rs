//! The functions and documents that a group's settings rely on. None of them is run.

use changeover_core::findings::Finding;
use changeover_core::planner::Observation;
use changeover_engine::Result;
use changeover_engine::aws::Aws;

pub async fn missing(aws: &Aws, Observation { rollout, policy, .. }: &Observation) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    if policy.checks_ports() {
        for vpc in &rollout.vpcs {
            if !aws.has_function(&format!("changeover-probe-{vpc}")).await? {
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
        && !aws.has_function(name).await?
    {
        found.push(missing("gates", "check-function", name));
    }
    for (check, setting, name) in [
        ("gates", "check-document", &policy.check_document),
        ("settings", "drain-document", &policy.drain_document),
    ] {
        if let Some(name) = name
            && !aws.has_document(name).await?
        {
            found.push(missing(check, setting, name));
        }
    }
    Ok(found)
}
