//! What else is going on around a group: other rollers, alarms and failed launches.

use aws_sdk_autoscaling::types::{InstanceRefreshStatus, ScalingActivityStatusCode};
use aws_sdk_cloudformation::types::ResourceStatus;
use aws_sdk_cloudwatch::types::{AlarmType, StateValue};
use changeover_core::fleet::{Alarm, FailedLaunch, Rival};

use super::groups::Group;
use super::{owned, timestamp};
use crate::{During, Engine, Result, Unless};

impl Engine {
    pub async fn rival(&self, group: &Group) -> Result<Option<Rival>> {
        use InstanceRefreshStatus::{Baking, Cancelling, InProgress, Pending, RollbackInProgress};
        if group.is_set() {
            return Ok(None);
        }
        // The newest comes first, and only the newest can be unfinished.
        let request =
            self.clients.autoscaling().describe_instance_refreshes().auto_scaling_group_name(&group.name);
        let reply = request.max_records(1).send().await.during("DescribeInstanceRefreshes")?;
        let status = reply.instance_refreshes().first().and_then(|refresh| refresh.status());
        if matches!(status, Some(Pending | InProgress | Baking | Cancelling | RollbackInProgress)) {
            return Ok(Some(Rival::InstanceRefresh));
        }
        let tag = |name: &str| group.tags.get(&format!("aws:cloudformation:{name}"));
        let (Some(stack), Some(resource)) = (tag("stack-name"), tag("logical-id")) else { return Ok(None) };
        // The group's own status, not the stack's: the stack may be waiting for this rollout.
        let request = self.clients.cloudformation().describe_stack_resource().stack_name(stack);
        let reply = request.logical_resource_id(resource).send().await.during("DescribeStackResource");
        let detail =
            reply.unless(|error| error.says("does not exist"))?.and_then(|reply| reply.stack_resource_detail);
        let updating = matches!(
            detail.and_then(|detail| detail.resource_status),
            Some(ResourceStatus::UpdateInProgress | ResourceStatus::UpdateRollbackInProgress)
        );
        Ok(updating.then(|| Rival::CloudFormation { stack: stack.clone() }))
    }

    /// Those of `names` that are firing or do not exist.
    pub async fn troubled_alarms(&self, names: &[String]) -> Result<Vec<Alarm>> {
        let mut states = Vec::new();
        for batch in names.chunks(100) {
            let request = self.clients.cloudwatch().describe_alarms().set_alarm_names(Some(batch.to_vec()));
            let request = request.alarm_types(AlarmType::MetricAlarm).alarm_types(AlarmType::CompositeAlarm);
            for page in request.into_paginator().send().try_collect().await.during("DescribeAlarms")? {
                states.extend(
                    page.metric_alarms.into_iter().flatten().map(|it| (it.alarm_name, it.state_value)),
                );
                states.extend(
                    page.composite_alarms.into_iter().flatten().map(|it| (it.alarm_name, it.state_value)),
                );
            }
        }
        let troubled =
            names.iter().filter_map(|name| match states.iter().find(|(it, _)| it.as_ref() == Some(name)) {
                None => Some(Alarm { name: name.clone(), exists: false }),
                Some((_, Some(StateValue::Alarm))) => Some(Alarm { name: name.clone(), exists: true }),
                Some(_) => None,
            });
        Ok(troubled.collect())
    }

    /// The group's latest launch, if that failed. Activities come newest first.
    pub async fn failed_launch(&self, group: &str) -> Result<Option<FailedLaunch>> {
        use ScalingActivityStatusCode::{Cancelled, Failed};
        let request = self.clients.autoscaling().describe_scaling_activities().auto_scaling_group_name(group);
        let reply = request.max_records(20).send().await.during("DescribeScalingActivities")?;
        let launches = reply
            .activities()
            .iter()
            .filter(|it| it.description().is_some_and(|text| text.starts_with("Launching")));
        let latest = launches
            .max_by_key(|it| it.start_time())
            .filter(|it| matches!(it.status_code(), Some(Failed | Cancelled)));
        Ok(latest.and_then(|it| {
            Some(FailedLaunch { at: timestamp(it.start_time()?)?, message: owned(it.status_message()) })
        }))
    }

    /// The last part of the caller's ARN: a user's name, or a role and its session.
    pub async fn caller(&self) -> Result<String> {
        let reply = self.clients.sts().get_caller_identity().send().await.during("GetCallerIdentity")?;
        let arn = reply.arn().unwrap_or_default();
        Ok(arn.split_once('/').map_or(arn, |(_, name)| name).to_owned())
    }
}
