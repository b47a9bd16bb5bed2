//! The termination hook: installing it, keeping it alive and completing it.

use aws_sdk_autoscaling::types::LifecycleHook;
use changeover_core::drain::Hook;
use changeover_core::fleet::InstanceId;
use changeover_core::policy::Policy;
use changeover_core::rollout::quoted;
use changeover_core::time::seconds;

use crate::aws::groups::Group;
use crate::{During, Engine, Error, Result, Unless};

/// The name of the hook that changeover installs.
pub const HOOK: &str = "changeover-drain";
const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";
/// If changeover is down, a group is held up for this long. It also allows the full 48 hours, since
/// a hook lasts for at most a hundred timeouts.
const HEARTBEAT_TIMEOUT: i32 = 1800;

fn not_pending(error: &Error) -> bool {
    error.says("No active Lifecycle Action found") || error.says("No Lifecycle Hook found")
}

/// The hook that the `hook` setting names, if the group has it and it is a termination hook.
fn owners_hook<'a>(hooks: &'a [LifecycleHook], policy: &Policy) -> Option<&'a LifecycleHook> {
    let name = policy.hook.as_deref().filter(|name| *name != HOOK)?;
    hooks.iter().find(|hook| {
        hook.lifecycle_hook_name() == Some(name) && hook.lifecycle_transition() == Some(TERMINATING)
    })
}

impl Engine {
    pub async fn hooks(&self, group: &str) -> Result<Vec<LifecycleHook>> {
        let reply =
            self.clients.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(group).send().await;
        Ok(reply.during("DescribeLifecycleHooks")?.lifecycle_hooks.unwrap_or_default())
    }

    /// Leaves the group with one hook for changeover: the owner's if it names one, or else ours.
    pub(crate) async fn ensure_hook(&self, group: &Group, policy: &Policy) -> Result<()> {
        let hooks = self.hooks(&group.name).await?;
        let ours = hooks.iter().find(|hook| hook.lifecycle_hook_name() == Some(HOOK));
        if owners_hook(&hooks, policy).is_some() {
            return if ours.is_some() { self.remove_hook_when_idle(group).await.map(drop) } else { Ok(()) };
        }
        let as_installed = |hook: &LifecycleHook| {
            hook.notification_target_arn() == Some(&self.stack.hook_topic)
                && hook.role_arn() == Some(&self.stack.hook_role)
                && hook.default_result() == Some("CONTINUE")
                && hook.heartbeat_timeout() == Some(HEARTBEAT_TIMEOUT)
        };
        if !ours.is_some_and(as_installed) {
            if self.is_being_removed().await? {
                return Ok(());
            }
            let request =
                self.clients.autoscaling().put_lifecycle_hook().auto_scaling_group_name(&group.name);
            let request = request
                .lifecycle_hook_name(HOOK)
                .lifecycle_transition(TERMINATING)
                .notification_target_arn(&self.stack.hook_topic)
                .role_arn(&self.stack.hook_role)
                .heartbeat_timeout(HEARTBEAT_TIMEOUT)
                .default_result("CONTINUE");
            request.send().await.during("PutLifecycleHook")?;
            tracing::info!("installed the lifecycle hook");
        }
        let Some(name) = policy.hook.as_deref().filter(|name| *name != HOOK) else { return Ok(()) };
        let text = format!(
            "{}: changeover:hook names {name}, but the group has no termination hook of that name. changeover uses \
             its own hook meanwhile. Create that hook, or remove the tag.",
            group.name
        );
        self.alert(&group.name, &format!("no hook {name}"), text).await
    }

    /// Deleting a hook lets its instances go, so it waits until none is leaving. Returns whether it went.
    pub(crate) async fn remove_hook_when_idle(&self, group: &Group) -> Result<bool> {
        use changeover_core::fleet::Phase::WarmHooked;
        let warm = self.warm_pool(group).await?;
        if group
            .members
            .iter()
            .chain(&warm)
            .any(|member| member.phase.is_leaving() || member.phase == WarmHooked)
        {
            return Ok(false);
        }
        let request = self.clients.autoscaling().delete_lifecycle_hook().auto_scaling_group_name(&group.name);
        request.lifecycle_hook_name(HOOK).send().await.during("DeleteLifecycleHook").unless(not_pending)?;
        tracing::info!("removed the lifecycle hook");
        Ok(true)
    }

    pub(crate) async fn has_our_hook(&self, group: &str) -> Result<bool> {
        Ok(self.hooks(group).await?.iter().any(|hook| hook.lifecycle_hook_name() == Some(HOOK)))
    }

    /// Without its tag, IAM no longer lets changeover complete or remove the hook.
    pub(crate) async fn report_orphaned_hook(&self, group: &Group) -> Result<()> {
        if !self.has_our_hook(&group.name).await? {
            return Ok(());
        }
        let text = format!(
            "{}: the group has lost its changeover:mode tag, but still has changeover's hook, so each termination \
             waits 30 minutes and is not drained. Tag it changeover:mode=off, or run:\n\
             aws autoscaling delete-lifecycle-hook --auto-scaling-group-name {} --lifecycle-hook-name {HOOK}",
            group.name,
            quoted(&group.name)
        );
        self.alert(&group.name, &format!("orphaned hook {}", group.arn), text).await
    }

    /// Whether a termination in this group would be held for changeover.
    pub async fn has_hook(&self, group: &str, policy: &Policy) -> Result<bool> {
        let hooks = self.hooks(group).await?;
        Ok(owners_hook(&hooks, policy).is_some()
            || hooks.iter().any(|it| it.lifecycle_hook_name() == Some(HOOK)))
    }

    /// A fresh record of the hook through which changeover holds this group's instances.
    pub(crate) async fn hook_of(&self, group: &str, policy: &Policy) -> Result<Hook> {
        let hooks = if policy.hook.is_some() { self.hooks(group).await? } else { Vec::new() };
        Ok(match owners_hook(&hooks, policy).zip(policy.hook.as_deref()) {
            Some((hook, name)) => self.new_hook(name, hook.heartbeat_timeout().unwrap_or(3600)),
            None => self.own_hook(),
        })
    }

    pub(crate) fn own_hook(&self) -> Hook {
        self.new_hook(HOOK, HEARTBEAT_TIMEOUT)
    }

    fn new_hook(&self, name: &str, timeout: i32) -> Hook {
        let (now, timeout) = (self.now(), i64::from(timeout));
        Hook {
            name: name.to_owned(),
            since: now,
            heartbeat: now,
            heartbeat_timeout: seconds(timeout),
            longest: seconds((100 * timeout).min(48 * 3600)),
            refusals: 0,
            released: false,
        }
    }

    /// Returns whether the hook holds the instance.
    pub(crate) async fn heartbeat(&self, group: &str, hook: &str, instance: &InstanceId) -> Result<bool> {
        let request =
            self.clients.autoscaling().record_lifecycle_action_heartbeat().auto_scaling_group_name(group);
        let reply = request.lifecycle_hook_name(hook).instance_id(&instance.0).send().await;
        Ok(reply.during("RecordLifecycleActionHeartbeat").unless(not_pending)?.is_some())
    }

    /// Always CONTINUE: ABANDON would cut other tools' hooks short. Returns whether the hook held it.
    pub(crate) async fn complete_hook(&self, group: &str, hook: &str, instance: &InstanceId) -> Result<bool> {
        let request = self.clients.autoscaling().complete_lifecycle_action().auto_scaling_group_name(group);
        let request =
            request.lifecycle_hook_name(hook).instance_id(&instance.0).lifecycle_action_result("CONTINUE");
        Ok(request.send().await.during("CompleteLifecycleAction").unless(not_pending)?.is_some())
    }
}
