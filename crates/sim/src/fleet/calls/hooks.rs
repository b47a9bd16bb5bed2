//! Auto Scaling's calls on lifecycle hooks.

use serde_json::{Value, json};

use super::{Reply, at_most, selects};
use crate::api::{ApiError, Input};
use crate::fleet::hooks::{Ending, Hook};
use crate::fleet::{Fleet, GroupId, InstanceId, without_nulls};
use crate::scenario::{HookResult, Transition};
use crate::time::SECOND;

const MAX_HOOKS: usize = 50;

fn result(input: &Input, key: &str) -> Result<Option<HookResult>, ApiError> {
    match input.str(key) {
        None => Ok(None),
        Some("CONTINUE") => Ok(Some(HookResult::Continue)),
        Some("ABANDON") => Ok(Some(HookResult::Abandon)),
        Some(_) => Err(input.invalid(format!("{key} must be CONTINUE or ABANDON."))),
    }
}

/// The hook as the call leaves it. A setting that the call does not give stays as it is.
fn read_hook(input: &Input, name: &str, existing: Option<&Hook>) -> Result<Hook, ApiError> {
    if !(1..=255).contains(&name.len())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c))
    {
        return Err(input.invalid("LifecycleHookName must satisfy the pattern [A-Za-z0-9\\-_\\/]+"));
    }
    let transition = match (input.str("LifecycleTransition"), existing) {
        (Some("autoscaling:EC2_INSTANCE_LAUNCHING"), _) => Transition::Launch,
        (Some("autoscaling:EC2_INSTANCE_TERMINATING"), _) => Transition::Terminate,
        (None, Some(hook)) => hook.transition,
        _ => return Err(input.invalid("A valid LifecycleTransition is required.")),
    };
    let mut hook = Hook { transition, ..existing.cloned().unwrap_or_else(|| Hook::new(name, transition)) };
    if let Some(timeout) = input.int("HeartbeatTimeout")? {
        let timeout = u64::try_from(timeout).ok().filter(|timeout| (30..=7200).contains(timeout));
        hook.timeout_seconds =
            timeout.ok_or_else(|| input.invalid("HeartbeatTimeout must be between 30 and 7200."))?;
    }
    hook.default_result = result(input, "DefaultResult")?.unwrap_or(hook.default_result);
    let texts = [
        ("NotificationTargetARN", &mut hook.target),
        ("RoleARN", &mut hook.role),
        ("NotificationMetadata", &mut hook.metadata),
    ];
    for (key, setting) in texts {
        if let Some(text) = input.str(key) {
            *setting = Some(text.to_owned()).filter(|text| !text.is_empty());
        }
    }
    if hook.target.is_some() && hook.role.is_none() {
        return Err(input
            .invalid("'RoleARN' parameter required when 'NotificationTargetARN' parameter is specified."));
    }
    if hook.metadata.as_ref().is_some_and(|text| text.len() > 4000 || !text.is_ascii()) {
        return Err(input.invalid("NotificationMetadata is at most 4000 ASCII characters."));
    }
    Ok(hook)
}

impl Fleet {
    pub(super) fn describe_hooks(&self, input: &Input) -> Reply {
        let group = &self.groups[self.required_group(input)?];
        let names = at_most(input, "LifecycleHookNames", MAX_HOOKS)?;
        let hooks = group.hooks.iter().filter(|hook| selects(&names, &hook.name)).map(|hook| {
            without_nulls(json!({
                "LifecycleHookName": hook.name,
                "AutoScalingGroupName": group.spec.name,
                "LifecycleTransition": hook.transition_name(),
                "NotificationTargetARN": hook.target,
                "RoleARN": hook.role,
                "NotificationMetadata": hook.metadata,
                "HeartbeatTimeout": hook.timeout_seconds,
                "GlobalTimeout": hook.longest_wait() / SECOND,
                "DefaultResult": hook.default_result,
            }))
        });
        Ok(json!({ "LifecycleHooks": hooks.collect::<Value>() }))
    }

    pub(super) fn put_hook(&mut self, input: &Input) -> Reply {
        let (id, name) = (self.required_group(input)?, input.required_str("LifecycleHookName")?);
        let group = &mut self.groups[id];
        let index = group.hooks.iter().position(|hook| hook.name == name);
        let hook = read_hook(input, name, index.map(|index| &group.hooks[index]))?;
        input.finish()?;
        match index {
            Some(index) => group.hooks[index] = hook.clone(),
            None if group.hooks.len() < MAX_HOOKS => group.hooks.push(hook.clone()),
            None => {
                return Err(ApiError::new("LimitExceeded", "A group can have at most 50 lifecycle hooks."));
            }
        }
        if input.str("NotificationTargetARN").is_some() {
            let subject = format!("Auto Scaling: test notification for group \"{}\"", group.spec.name);
            let message = json!({
                "Event": "autoscaling:TEST_NOTIFICATION",
                "AutoScalingGroupName": group.spec.name,
                "AutoScalingGroupARN": group.arn,
            });
            self.notify(&hook, subject, message);
        }
        Ok(json!({}))
    }

    pub(super) fn delete_hook(&mut self, input: &Input) -> Reply {
        let (id, name) = (self.required_group(input)?, input.required_str("LifecycleHookName")?);
        input.finish()?;
        let group = &mut self.groups[id];
        let index = group.hooks.iter().position(|hook| hook.name == name).ok_or_else(|| {
            input.invalid(format!(
                "No Lifecycle Hook found with name '{name}' for group '{}'",
                group.spec.name
            ))
        })?;
        let ending = match group.hooks.remove(index).transition {
            Transition::Launch => Ending::Completed(HookResult::Abandon),
            Transition::Terminate => Ending::HookDeleted,
        };
        let pending: Vec<_> =
            self.actions_of(id, name).map(|(instance, token)| (instance, token.to_owned())).collect();
        pending.into_iter().for_each(|(instance, token)| self.complete(instance, &token, ending));
        Ok(json!({}))
    }

    fn actions_of(&self, group: GroupId, hook: &str) -> impl Iterator<Item = (InstanceId, &str)> {
        self.members(group).filter_map(move |(id, instance)| {
            Some((id, instance.actions.iter().find(|action| action.hook.name == hook)?.token.as_str()))
        })
    }

    fn pending_action(&self, input: &Input) -> Result<(InstanceId, String), ApiError> {
        let (group, hook) = (self.required_group(input)?, input.required_str("LifecycleHookName")?);
        let (token, name) = (input.str("LifecycleActionToken"), input.str("InstanceId"));
        let wanted = match (token, name) {
            (Some(token), _) if token.len() != 36 => {
                return Err(input.invalid("LifecycleActionToken has 36 characters."));
            }
            (Some(token), _) => format!("token {token}"),
            (None, Some(name)) => format!("instance ID {name}"),
            (None, None) => {
                return Err(input.invalid("Either LifecycleActionToken or InstanceId is required."));
            }
        };
        let is_wanted = |(id, found): &(InstanceId, &str)| {
            token.is_none_or(|token| token == *found)
                && name.is_none_or(|name| name == self.instances[*id].id)
        };
        let found = self.actions_of(group, hook).find(is_wanted).map(|(id, token)| (id, token.to_owned()));
        found.ok_or_else(|| input.invalid(format!("No active Lifecycle Action found with {wanted}")))
    }

    pub(super) fn complete_action(&mut self, input: &Input) -> Reply {
        let result =
            result(input, "LifecycleActionResult")?.ok_or_else(|| input.missing("LifecycleActionResult"))?;
        let (instance, token) = self.pending_action(input)?;
        input.finish()?;
        self.complete(instance, &token, Ending::Completed(result));
        Ok(json!({}))
    }

    pub(super) fn record_heartbeat(&mut self, input: &Input) -> Reply {
        let (instance, token) = self.pending_action(input)?;
        input.finish()?;
        self.heartbeat(instance, &token);
        Ok(json!({}))
    }
}
