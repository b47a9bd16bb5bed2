//! What belongs to the whole account: the caller, CloudTrail and alarms.

use aws_sdk_cloudwatch::types::{AlarmType, StateValue};
use changeover_core::rollout::Alarm;

use super::{Aws, During, owned};
use crate::Result;

impl Aws {
    /// The last part of the caller's ARN: a user's name, or a role and its session.
    pub async fn caller(&self) -> Result<String> {
        let reply = self.clients.sts().get_caller_identity().send().await.during("GetCallerIdentity")?;
        let arn = reply.arn().unwrap_or_default();
        Ok(arn.split_once('/').map_or(arn, |(_, name)| name).to_owned())
    }

    /// Each trail's name and ARN, with those of other regions and of the organisation.
    pub async fn trails(&self) -> Result<Vec<(String, String)>> {
        let reply = self.clients.cloudtrail().describe_trails().include_shadow_trails(true).send().await;
        let trails = reply.during("DescribeTrails")?.trail_list.unwrap_or_default();
        Ok(trails.into_iter().map(|trail| (owned(trail.name), owned(trail.trail_arn))).collect())
    }

    pub async fn is_logging(&self, trail_arn: &str) -> Result<bool> {
        let reply = self.clients.cloudtrail().get_trail_status().name(trail_arn).send().await;
        Ok(reply.during("GetTrailStatus")?.is_logging() == Some(true))
    }

    /// Those of `names` that are firing or do not exist.
    pub async fn alarms_not_ok(&self, names: &[String]) -> Result<Vec<Alarm>> {
        let mut states = Vec::new();
        for batch in names.chunks(100) {
            let request = self.clients.cloudwatch().describe_alarms().set_alarm_names(Some(batch.to_vec()));
            let request = request.alarm_types(AlarmType::MetricAlarm).alarm_types(AlarmType::CompositeAlarm);
            for page in request.into_paginator().send().try_collect().await.during("DescribeAlarms")? {
                states.extend(
                    page.metric_alarms.into_iter().flatten().map(|it| (it.alarm_name, it.state_value)),
                );
                let composite = page.composite_alarms.into_iter().flatten();
                states.extend(composite.map(|it| (it.alarm_name, it.state_value)));
            }
        }
        let not_ok = names.iter().filter_map(|name| {
            let found = states.iter().find(|(it, _)| it.as_ref() == Some(name));
            let alarm = Alarm { name: name.clone(), exists: found.is_some() };
            found.is_none_or(|(_, state)| *state == Some(StateValue::Alarm)).then_some(alarm)
        });
        Ok(not_ok.collect())
    }
}
