//! Changing Auto Scaling groups.

use aws_sdk_autoscaling::types::{Activity, ScalingPolicy};
use changeover_core::scale_out::SimplePolicy;
use changeover_core::time::seconds;
use changeover_core::{InstanceId, Sizes};
use jiff::Timestamp;

use super::{Aws, During, id_list, owned, timestamp};
use crate::{Error, Result};

/// Whether a termination was begun by Auto Scaling itself, or by an earlier call than the one `sent`.
fn is_anothers(activity: &Activity, sent: Timestamp) -> bool {
    let is_automatic =
        activity.cause().is_some_and(|it| it.contains("in response to") && !it.contains("user request"));
    // Auto Scaling's clock is not ours.
    is_automatic || activity.start_time().and_then(timestamp).is_some_and(|at| at < sent - seconds(5))
}

impl Aws {
    /// Repeats a call only if AWS has said that it did nothing.
    async fn once(&self, call: impl AsyncFn() -> Result<()>) -> Result<()> {
        for _ in 0..3 {
            match call().await {
                Err(error) if error.is_throttle() => self.sleep(seconds(1)).await,
                result => return result,
            }
        }
        call().await
    }

    /// Writes only what changes, so that another's write to the other sizes stands.
    pub(crate) async fn resize(&self, group: &str, from: Sizes, to: Sizes) -> Result<()> {
        let [min, desired, max] = from.changes_to(to).map(|it| it.map(|size| size.0 as i32));
        self.once(async || {
            let request =
                self.clients.autoscaling_once().update_auto_scaling_group().auto_scaling_group_name(group);
            let request = request.set_min_size(min).set_desired_capacity(desired).set_max_size(max);
            request.send().await.during("UpdateAutoScalingGroup").map(drop)
        })
        .await
    }

    async fn enabled_policies(&self, group: &str) -> Result<Vec<ScalingPolicy>> {
        let request = self.clients.autoscaling().describe_policies().auto_scaling_group_name(group);
        let policies =
            request.into_paginator().items().send().try_collect().await.during("DescribePolicies")?;
        Ok(policies.into_iter().filter(|policy| policy.enabled() != Some(false)).collect())
    }

    /// ECS's managed scaling is such a policy too.
    pub(crate) async fn has_scaling_policy(&self, group: &str) -> Result<bool> {
        Ok(!self.enabled_policies(group).await?.is_empty())
    }

    pub(crate) async fn simple_policies(&self, group: &str) -> Result<Vec<SimplePolicy>> {
        let simple = self
            .enabled_policies(group)
            .await?
            .into_iter()
            .filter(|it| it.policy_type() == Some("SimpleScaling"));
        let read = simple.map(|it| SimplePolicy {
            name: owned(it.policy_name()),
            arn: owned(it.policy_arn()),
            adjustment: it.scaling_adjustment().unwrap_or(0),
            is_exact: it.adjustment_type() == Some("ExactCapacity"),
            cooldown: it.cooldown().map(|span| seconds(span.into())),
            alarms: it.alarms().iter().filter_map(|alarm| alarm.alarm_name.clone()).collect(),
        });
        Ok(read.collect())
    }

    /// A cooldown lasts for as long as a hook holds an instance, so it is not honoured.
    pub(crate) async fn run_policy(&self, group: &str, policy: &str) -> Result<()> {
        self.once(async || {
            let request = self.clients.autoscaling_once().execute_policy().auto_scaling_group_name(group);
            request.policy_name(policy).honor_cooldown(false).send().await.during("ExecutePolicy").map(drop)
        })
        .await
    }

    pub(crate) async fn terminate(&self, group: &str, ids: &[InstanceId], decrement: bool) -> Result<()> {
        for batch in ids.chunks(100) {
            self.once(async || {
                let request = self.clients.autoscaling_once().terminate_instance_in_auto_scaling_group();
                let request = match batch {
                    [one] => request.instance_id(&one.0),
                    _ => request.auto_scaling_group_name(group).set_instance_ids(id_list(batch)),
                };
                let (operation, sent) = ("TerminateInstanceInAutoScalingGroup", self.now());
                let reply = request.should_decrement_desired_capacity(decrement).send().await.during(operation)?;
                if decrement && reply.activity().into_iter().chain(reply.activities()).any(|it| is_anothers(it, sent)) {
                    let doubt = "an instance was terminating already, so the desired capacity may not have been lowered";
                    return Err(Error::reply(operation, doubt));
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Entering lowers the desired capacity, and leaving raises it.
    pub(crate) async fn set_standby(&self, group: &str, ids: &[InstanceId], enter: bool) -> Result<()> {
        let client = self.clients.autoscaling_once();
        for batch in ids.chunks(20) {
            self.once(async || {
                if enter {
                    let request = client.enter_standby().should_decrement_desired_capacity(true);
                    let request = request.auto_scaling_group_name(group).set_instance_ids(id_list(batch));
                    return request.send().await.during("EnterStandby").map(drop);
                }
                let request = client.exit_standby().auto_scaling_group_name(group);
                request.set_instance_ids(id_list(batch)).send().await.during("ExitStandby").map(drop)
            })
            .await?;
        }
        Ok(())
    }

    /// An empty list would mean every process, so it makes no call.
    pub(crate) async fn set_suspended(&self, group: &str, names: &[String], suspend: bool) -> Result<()> {
        let (client, processes) = (self.clients.autoscaling(), Some(names.to_vec()));
        if names.is_empty() {
            Ok(())
        } else if suspend {
            let request = client.suspend_processes().auto_scaling_group_name(group);
            request.set_scaling_processes(processes).send().await.during("SuspendProcesses").map(drop)
        } else {
            let request = client.resume_processes().auto_scaling_group_name(group);
            request.set_scaling_processes(processes).send().await.during("ResumeProcesses").map(drop)
        }
    }

    /// Auto Scaling refuses to terminate a warm pool instance, but replaces one that is unhealthy.
    /// Unlike EC2's own termination, this right can be limited to tagged groups.
    pub(crate) async fn mark_unhealthy(&self, instance: &InstanceId) -> Result<()> {
        let request = self.clients.autoscaling().set_instance_health().instance_id(&instance.0);
        let request = request.health_status("Unhealthy").should_respect_grace_period(false);
        request.send().await.during("SetInstanceHealth").map(drop)
    }
}
