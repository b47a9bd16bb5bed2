//! What belongs to the whole account: the caller, CloudTrail and alarms.

use aws_sdk_cloudwatch::types::{AlarmType, StateValue};
use changeover_core::rollout::Alarm;
use changeover_core::scale_out::AlarmStatus;

use super::{Aws, During, owned};
use crate::{Result, Unless};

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

    /// Those of `names` that exist.
    pub(crate) async fn alarms(&self, names: &[String]) -> Result<Vec<AlarmStatus>> {
        let mut found = self.alarms_of(names, &[AlarmType::MetricAlarm, AlarmType::CompositeAlarm]).await?;
        let others: Vec<String> =
            names.iter().filter(|name| found.iter().all(|it| it.name != **name)).cloned().collect();
        // A region that has no log alarms may refuse the type, so it is named only where it could matter.
        let log = self.alarms_of(&others, &[AlarmType::LogAlarm]).await;
        found.extend(log.unless(|error| error.code() == "ValidationError")?.unwrap_or_default());
        Ok(found)
    }

    async fn alarms_of(&self, names: &[String], types: &[AlarmType]) -> Result<Vec<AlarmStatus>> {
        // The SDK has a type for each kind, and they share no trait.
        macro_rules! statuses {
            ($alarms:expr) => {
                $alarms.into_iter().flatten().map(|it| AlarmStatus {
                    name: owned(it.alarm_name),
                    is_firing: it.state_value == Some(StateValue::Alarm),
                    actions: it
                        .alarm_actions
                        .filter(|_| it.actions_enabled != Some(false))
                        .unwrap_or_default(),
                })
            };
        }
        let mut found = Vec::new();
        for batch in names.chunks(100) {
            let request = self.clients.cloudwatch().describe_alarms().set_alarm_names(Some(batch.to_vec()));
            let pages = request.set_alarm_types(Some(types.to_vec())).into_paginator().send();
            for page in pages.try_collect().await.during("DescribeAlarms")? {
                found.extend(
                    statuses!(page.metric_alarms)
                        .chain(statuses!(page.composite_alarms))
                        .chain(statuses!(page.log_alarms)),
                );
            }
        }
        Ok(found)
    }

    /// Those of `names` that are firing or do not exist.
    pub async fn alarms_not_ok(&self, names: &[String]) -> Result<Vec<Alarm>> {
        let all = self.alarms(names).await?;
        let not_ok = names.iter().filter_map(|name| {
            let found = all.iter().find(|it| it.name == *name);
            found.is_none_or(|it| it.is_firing).then(|| Alarm { name: name.clone(), exists: found.is_some() })
        });
        Ok(not_ok.collect())
    }
}
