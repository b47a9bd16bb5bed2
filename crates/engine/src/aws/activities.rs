//! What Auto Scaling has done to a group, and is doing.

use aws_sdk_autoscaling::types::{self, InstanceRefreshStatus};
use jiff::Timestamp;

use super::{Aws, During, owned, timestamp};
use crate::Result;

pub struct Activity {
    pub description: String,
    /// Auto Scaling's word, such as `Successful`.
    pub status: String,
    pub message: String,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
}

impl Activity {
    fn is_launch(&self) -> bool {
        self.description.starts_with("Launching")
    }
}

fn activity(it: &types::Activity) -> Option<Activity> {
    Some(Activity {
        description: owned(it.description()),
        status: owned(it.status_code()),
        message: owned(it.status_message()),
        began: timestamp(it.start_time()?)?,
        ended: it.end_time().and_then(timestamp),
    })
}

impl Aws {
    /// Those that are unfinished or began after `since`, newest first.
    pub async fn activities(&self, group: &str, since: Timestamp) -> Result<Vec<Activity>> {
        let request = self.clients.autoscaling().describe_scaling_activities().auto_scaling_group_name(group);
        let (mut items, mut found) = (request.max_records(100).into_paginator().items().send(), Vec::new());
        while let Some(item) = items.try_next().await.during("DescribeScalingActivities")? {
            match activity(&item) {
                // Unfinished activities come first, and then the others from the newest on.
                Some(old) if old.ended.is_some() && old.began < since => break,
                other => found.extend(other),
            }
        }
        Ok(found)
    }

    /// When and why the group's latest launch failed, if it did.
    pub(crate) async fn failed_launch(&self, group: &str) -> Result<Option<(Timestamp, String)>> {
        let request = self.clients.autoscaling().describe_scaling_activities().auto_scaling_group_name(group);
        let reply = request.max_records(20).send().await.during("DescribeScalingActivities")?;
        let launches = reply.activities().iter().filter_map(activity).filter(Activity::is_launch);
        let latest = launches.max_by_key(|it| it.began);
        Ok(latest
            .filter(|it| matches!(it.status.as_str(), "Failed" | "Cancelled"))
            .map(|it| (it.began, it.message)))
    }

    pub(crate) async fn has_failed_launches(&self, group: &str, since: Timestamp) -> Result<bool> {
        Ok(self.activities(group, since).await?.iter().any(|it| it.is_launch() && it.status == "Failed"))
    }

    pub(crate) async fn is_refreshing(&self, group: &str) -> Result<bool> {
        use InstanceRefreshStatus::{Baking, Cancelling, InProgress, Pending, RollbackInProgress};
        // The newest comes first, and only the newest can be unfinished.
        let request = self.clients.autoscaling().describe_instance_refreshes().auto_scaling_group_name(group);
        let reply = request.max_records(1).send().await.during("DescribeInstanceRefreshes")?;
        let status = reply.instance_refreshes().first().and_then(|refresh| refresh.status());
        Ok(matches!(status, Some(Pending | InProgress | Baking | Cancelling | RollbackInProgress)))
    }
}
