//! A CloudFormation UpdatePolicy that replaces the same instances.

use changeover_core::Group;
use changeover_core::findings::Finding;
use changeover_core::policy::Mode;
use changeover_engine::aws::Aws;
use changeover_engine::{Error, Result};
use serde_norway::Value;

/// With `mode=drain`, CloudFormation is welcome to do the rolling.
pub async fn check(aws: &Aws, group: &Group) -> Result<Vec<Finding>> {
    let (Some((stack, resource)), Some(Mode::Roll)) = (group.stack_resource(), group.policy().mode) else {
        return Ok(Vec::new());
    };
    let replacing = replacing_policy(&aws.stack_template(stack).await?, resource)
        .map_err(|cause| Error::Refused(format!("The template of {stack} cannot be read: {cause}")))?;
    Ok(vec![match replacing {
        None => Finding::fine("update-policy", format!("Stack {stack} leaves the rolling to changeover.")),
        Some(policy) => Finding::problem(
            "update-policy",
            format!("Stack {stack} replaces the instances itself: {resource} has the UpdatePolicy {policy}."),
            "Remove that, or set changeover:mode=drain. changeover import turns it into tags.",
        ),
    }])
}

/// A template in JSON is YAML too.
fn replacing_policy(template: &str, resource: &str) -> Result<Option<&'static str>, serde_norway::Error> {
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
    use super::replacing_policy;

    #[test]
    fn only_a_policy_that_replaces_instances_is_named() {
        for (policy, named) in [
            ("AutoScalingRollingUpdate: { MaxBatchSize: !Ref Batch }", Some("AutoScalingRollingUpdate")),
            ("AutoScalingReplacingUpdate: { WillReplace: 'true' }", Some("AutoScalingReplacingUpdate")),
            ("AutoScalingReplacingUpdate: { WillReplace: false }", None),
            ("AutoScalingScheduledAction: { IgnoreUnmodifiedGroupSizeProperties: true }", None),
        ] {
            let template = format!("Resources:\n  Group:\n    UpdatePolicy:\n      {policy}\n");
            assert_eq!(replacing_policy(&template, "Group").unwrap(), named, "{policy}");
            assert_eq!(replacing_policy(&template, "Other").unwrap(), None);
        }
    }
}
