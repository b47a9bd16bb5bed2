//! Changing Auto Scaling groups.

use changeover_core::capacity::Sizes;
use changeover_core::instance::InstanceId;
use changeover_core::time::seconds;

use super::{Aws, During, id_list};
use crate::Result;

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

    pub(crate) async fn terminate(
        &self,
        group: &str,
        instances: &[InstanceId],
        decrement: bool,
    ) -> Result<()> {
        for batch in instances.chunks(100) {
            self.once(async || {
                let request = self.clients.autoscaling_once().terminate_instance_in_auto_scaling_group();
                let request = match batch {
                    [one] => request.instance_id(&one.0),
                    _ => request.auto_scaling_group_name(group).set_instance_ids(id_list(batch)),
                };
                let reply = request.should_decrement_desired_capacity(decrement).send().await;
                reply.during("TerminateInstanceInAutoScalingGroup").map(drop)
            })
            .await?;
        }
        Ok(())
    }

    pub(crate) async fn enter_standby(&self, group: &str, instances: &[InstanceId]) -> Result<()> {
        for batch in instances.chunks(20) {
            self.once(async || {
                let request = self.clients.autoscaling_once().enter_standby().auto_scaling_group_name(group);
                let request =
                    request.set_instance_ids(id_list(batch)).should_decrement_desired_capacity(true);
                request.send().await.during("EnterStandby").map(drop)
            })
            .await?;
        }
        Ok(())
    }

    pub(crate) async fn exit_standby(&self, group: &str, instances: &[InstanceId]) -> Result<()> {
        for batch in instances.chunks(20) {
            self.once(async || {
                let request = self.clients.autoscaling_once().exit_standby().auto_scaling_group_name(group);
                request.set_instance_ids(id_list(batch)).send().await.during("ExitStandby").map(drop)
            })
            .await?;
        }
        Ok(())
    }

    /// An empty list would mean every process, so it makes no call.
    pub(crate) async fn suspend(&self, group: &str, processes: &[String]) -> Result<()> {
        if !processes.is_empty() {
            let request = self.clients.autoscaling().suspend_processes().auto_scaling_group_name(group);
            let reply = request.set_scaling_processes(Some(processes.to_vec())).send().await;
            reply.during("SuspendProcesses")?;
        }
        Ok(())
    }

    /// An empty list would mean every process, so it makes no call.
    pub(crate) async fn resume(&self, group: &str, processes: &[String]) -> Result<()> {
        if !processes.is_empty() {
            let request = self.clients.autoscaling().resume_processes().auto_scaling_group_name(group);
            request.set_scaling_processes(Some(processes.to_vec())).send().await.during("ResumeProcesses")?;
        }
        Ok(())
    }

    /// Auto Scaling refuses to terminate a warm pool instance, but replaces one that is unhealthy.
    /// Unlike EC2's own termination, this right can be limited to tagged groups.
    pub(crate) async fn mark_unhealthy(&self, instance: &InstanceId) -> Result<()> {
        let request = self.clients.autoscaling().set_instance_health().instance_id(&instance.0);
        let request = request.health_status("Unhealthy").should_respect_grace_period(false);
        request.send().await.during("SetInstanceHealth").map(drop)
    }
}
