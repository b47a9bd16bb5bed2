//! changeover's hook, and the other tools that drain or roll the same group.

use aws_sdk_autoscaling::types::LifecycleHook;
use changeover_core::policy::Mode;
use changeover_engine::aws::groups::Group;
use changeover_engine::{During, Engine, Error, HOOK, Result};
use serde_norway::Value;

use crate::survey::obstacles::Finding;

const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";
const MANAGED_DRAINING: &str = "ecs-managed-draining-termination-hook";

pub async fn hooks(engine: &Engine, group: &Group) -> Result<Vec<Finding>> {
    let mut hooks = engine.hooks(&group.name).await?;
    hooks.retain(|hook| hook.lifecycle_transition() == Some(TERMINATING));
    let wanted = group.policy().hook.unwrap_or(HOOK.into());
    let own = match hooks.iter().find(|hook| hook.lifecycle_hook_name() == Some(&wanted)) {
        None if wanted == HOOK => Finding::problem(
            "hook",
            format!("Hook {HOOK} is missing, so instances are terminated without a drain."),
            "changeover installs it within a minute of the tag. If it does not, see the sweeper's logs.",
        ),
        None => Finding::problem(
            "hook",
            format!("changeover:hook names {wanted}, but the group has no such termination hook."),
            "Create that hook, or remove the tag.",
        ),
        Some(hook) if wanted == HOOK && hook.notification_target_arn() != Some(&engine.stack.hook_topic) => {
            Finding::problem(
                "hook",
                format!("Hook {HOOK} does not notify this stack's topic."),
                "Keep one changeover stack in a region, and do not declare this hook in your own template.",
            )
        }
        Some(_) => Finding::fine("hook", format!("Hook {wanted} holds instances while they drain.")),
    };
    let others =
        hooks.iter().filter(|hook| hook.lifecycle_hook_name().is_some_and(|it| it != wanted && it != HOOK));
    Ok([own].into_iter().chain(others.filter_map(other_hook)).collect())
}

fn other_hook(hook: &LifecycleHook) -> Option<Finding> {
    let name = hook.lifecycle_hook_name()?;
    // ABANDON on any hook ends all the others at once.
    let cuts_short = "If it ends with ABANDON, its default, the instance goes with its tasks still running.";
    let abandons = hook.default_result() != Some("CONTINUE");
    if name == MANAGED_DRAINING {
        Some(Finding::fine("drainer", "ECS managed draining runs beside it."))
    } else if name.to_lowercase().contains("drain") {
        let harm = if abandons { cuts_short } else { "Each termination waits for both." };
        let what = format!("Hook {name} looks like another drainer's. {harm}");
        let fix = "Remove that drainer and its hook. In CDK, set taskDrainTime to zero.";
        Some(if abandons {
            Finding::problem("drainer", what, fix)
        } else {
            Finding::warning("drainer", what, fix)
        })
    } else {
        let what = format!("Hook {name} runs beside the drain. {cuts_short}");
        abandons.then(|| Finding::warning("drainer", what, "Set its default result to CONTINUE."))
    }
}

/// With `mode=drain`, CloudFormation is welcome to do the rolling.
pub async fn update_policy(engine: &Engine, group: &Group) -> Result<Vec<Finding>> {
    let tag = |name: &str| group.tags.get(&format!("aws:cloudformation:{name}"));
    let (Some(stack), Some(resource), Some(Mode::Roll)) =
        (tag("stack-name"), tag("logical-id"), group.policy().mode)
    else {
        return Ok(Vec::new());
    };
    let reply = engine
        .clients
        .cloudformation()
        .get_template()
        .stack_name(stack)
        .send()
        .await
        .during("GetTemplate")?;
    let rival = rival_policy(reply.template_body().unwrap_or_default(), resource)
        .map_err(|cause| Error::Refused(format!("The template of {stack} cannot be read: {cause}")))?;
    Ok(vec![match rival {
        None => Finding::fine("update-policy", format!("Stack {stack} leaves the rolling to changeover.")),
        Some(policy) => Finding::problem(
            "update-policy",
            format!("Stack {stack} replaces the instances itself: {resource} has the UpdatePolicy {policy}."),
            "Remove that, or set changeover:mode=drain. changeover import turns it into tags.",
        ),
    }])
}

/// A template in JSON is YAML too.
fn rival_policy(template: &str, resource: &str) -> Result<Option<&'static str>, serde_norway::Error> {
    let template: Value = serde_norway::from_str(template)?;
    let policy = &template["Resources"][resource]["UpdatePolicy"];
    let will_replace = &policy["AutoScalingReplacingUpdate"]["WillReplace"];
    let replaces = !(will_replace.is_null() || *will_replace == false || *will_replace == "false");
    let rolls = ["AutoScalingRollingUpdate", "AutoScalingInstanceRefresh"].into_iter();
    Ok(replaces
        .then_some("AutoScalingReplacingUpdate")
        .into_iter()
        .chain(rolls)
        .find(|it| policy.get(it).is_some()))
}

#[cfg(test)]
mod tests {
    use super::rival_policy;

    #[test]
    fn only_a_policy_that_replaces_instances_is_a_rival() {
        for (policy, rival) in [
            ("AutoScalingRollingUpdate: { MaxBatchSize: !Ref Batch }", Some("AutoScalingRollingUpdate")),
            ("AutoScalingReplacingUpdate: { WillReplace: 'true' }", Some("AutoScalingReplacingUpdate")),
            ("AutoScalingReplacingUpdate: { WillReplace: false }", None),
            ("AutoScalingScheduledAction: { IgnoreUnmodifiedGroupSizeProperties: true }", None),
        ] {
            let template = format!("Resources:\n  Group:\n    UpdatePolicy:\n      {policy}\n");
            assert_eq!(rival_policy(&template, "Group").unwrap(), rival, "{policy}");
            assert_eq!(rival_policy(&template, "Other").unwrap(), None);
        }
    }
}
