//! Lifecycle hooks.

use aws_sdk_autoscaling::types::LifecycleHook;
use changeover_core::InstanceId;
use changeover_core::hook::TerminationHook;
use changeover_core::time::seconds;

use super::{Aws, During, owned};
use crate::{Error, Result, Unless};

const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

fn not_pending(error: &Error) -> bool {
    error.says("No active Lifecycle Action found") || error.says("No Lifecycle Hook found")
}

impl Aws {
    async fn hooks(&self, group: &str) -> Result<Vec<LifecycleHook>> {
        let request = self.clients.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(group);
        Ok(request.send().await.during("DescribeLifecycleHooks")?.lifecycle_hooks.unwrap_or_default())
    }

    pub(crate) async fn launch_hooks(&self, group: &str) -> Result<Vec<String>> {
        let launching = self
            .hooks(group)
            .await?
            .into_iter()
            .filter(|hook| hook.lifecycle_transition() != Some(TERMINATING));
        Ok(launching.filter_map(|hook| hook.lifecycle_hook_name).collect())
    }

    pub async fn termination_hooks(&self, group: &str) -> Result<Vec<TerminationHook>> {
        let hooks = self.hooks(group).await?;
        let terminating = hooks.into_iter().filter(|hook| hook.lifecycle_transition() == Some(TERMINATING));
        let read = terminating.map(|hook| TerminationHook {
            continues: hook.default_result() == Some("CONTINUE"),
            heartbeat_timeout: seconds(hook.heartbeat_timeout.unwrap_or(3600).into()),
            name: owned(hook.lifecycle_hook_name),
            topic: hook.notification_target_arn,
            role: hook.role_arn,
        });
        Ok(read.collect())
    }

    pub(crate) async fn put_hook(&self, group: &str, hook: TerminationHook) -> Result<()> {
        let request = (self.clients.autoscaling().put_lifecycle_hook().auto_scaling_group_name(group))
            .lifecycle_hook_name(hook.name)
            .lifecycle_transition(TERMINATING)
            .set_notification_target_arn(hook.topic)
            .set_role_arn(hook.role)
            .heartbeat_timeout(hook.heartbeat_timeout.as_secs() as i32)
            .default_result(if hook.continues { "CONTINUE" } else { "ABANDON" });
        request.send().await.during("PutLifecycleHook").map(drop)
    }

    pub(crate) async fn delete_hook(&self, group: &str, hook: &str) -> Result<()> {
        let request = self.clients.autoscaling().delete_lifecycle_hook().auto_scaling_group_name(group);
        request
            .lifecycle_hook_name(hook)
            .send()
            .await
            .during("DeleteLifecycleHook")
            .unless(not_pending)
            .map(drop)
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
        self.answer_hook(group, hook, instance, "CONTINUE").await
    }

    /// For a launch hook. Returns whether it held the instance.
    pub(crate) async fn abandon_launch(
        &self,
        group: &str,
        hook: &str,
        instance: &InstanceId,
    ) -> Result<bool> {
        self.answer_hook(group, hook, instance, "ABANDON").await
    }

    async fn answer_hook(
        &self,
        group: &str,
        hook: &str,
        instance: &InstanceId,
        result: &str,
    ) -> Result<bool> {
        let request = self.clients.autoscaling().complete_lifecycle_action().auto_scaling_group_name(group);
        let request =
            request.lifecycle_hook_name(hook).instance_id(&instance.0).lifecycle_action_result(result);
        Ok(request.send().await.during("CompleteLifecycleAction").unless(not_pending)?.is_some())
    }
}
