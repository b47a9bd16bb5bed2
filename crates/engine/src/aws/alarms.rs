//! CloudWatch alarms.

use aws_sdk_cloudwatch::types::{AlarmType, HistoryItemType, StateValue};
use aws_smithy_types::DateTime;
use changeover_core::rollout::Alarm;
use changeover_core::scale_out::AlarmStatus;
use jiff::Timestamp;
use serde_json::Value;

use super::{Aws, During, owned, timestamp};
use crate::{Result, Unless, each};

impl Aws {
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
            ($alarms:expr, $kind:ident) => {
                $alarms.into_iter().flatten().map(|it| AlarmStatus {
                    name: owned(it.alarm_name),
                    kind: stringify!($kind),
                    is_firing: it.state_value == Some(StateValue::Alarm),
                    changed: it
                        .state_transitioned_timestamp
                        .or(it.state_updated_timestamp)
                        .as_ref()
                        .and_then(timestamp),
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
                    statuses!(page.metric_alarms, MetricAlarm)
                        .chain(statuses!(page.composite_alarms, CompositeAlarm))
                        .chain(statuses!(page.log_alarms, LogAlarm)),
                );
            }
        }
        Ok(found)
    }

    /// Those of `names` that are firing, have fired `since`, or do not exist.
    pub async fn alarms_not_ok(&self, names: &[String], since: Option<Timestamp>) -> Result<Vec<Alarm>> {
        let all = self.alarms(names).await?;
        let not_ok = names.iter().map(async |name| {
            let found = all.iter().find(|it| it.name == *name);
            let is_ok = match (found, since) {
                (None | Some(AlarmStatus { is_firing: true, .. }), _) => false,
                (Some(alarm), Some(since)) if alarm.changed.is_none_or(|at| at >= since) => {
                    !self.has_fired(alarm, since).await?
                }
                _ => true,
            };
            Ok((!is_ok).then(|| Alarm { name: name.clone(), exists: found.is_some() }))
        });
        Ok(each(not_ok).await?.into_iter().flatten().collect())
    }

    async fn has_fired(&self, alarm: &AlarmStatus, since: Timestamp) -> Result<bool> {
        let request = self.clients.cloudwatch().describe_alarm_history().alarm_name(&alarm.name);
        let request = request.alarm_types(alarm.kind.into()).history_item_type(HistoryItemType::StateUpdate);
        let pages =
            request.start_date(DateTime::from_millis(since.as_millisecond())).into_paginator().items().send();
        let changes = pages.try_collect().await.during("DescribeAlarmHistory")?;
        let mut data = changes.iter().filter_map(|it| serde_json::from_str::<Value>(it.history_data()?).ok());
        Ok(data.any(|change| change["newState"]["stateValue"] == "ALARM"))
    }
}
