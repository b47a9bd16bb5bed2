//! What belongs to the whole account: the caller and CloudTrail.

use aws_sdk_cloudtrail::types::{AdvancedEventSelector, EventSelector, ReadWriteType};

use super::{Aws, During, owned};
use crate::Result;

pub struct Trail {
    pub name: String,
    arn: String,
    /// Without selectors of its own, a trail logs every management event.
    has_selectors: bool,
}

fn selects_writes(selector: &EventSelector) -> bool {
    selector.include_management_events() != Some(false)
        && selector.read_write_type() != Some(&ReadWriteType::ReadOnly)
}

fn advanced_selects_writes(selector: &AdvancedEventSelector) -> bool {
    let allows = |field: &str, value: &str| {
        let mut conditions = selector.field_selectors().iter().filter(|it| it.field() == field);
        conditions.all(|it| it.equals().iter().any(|allowed| allowed.eq_ignore_ascii_case(value)))
    };
    allows("eventCategory", "Management") && allows("readOnly", "false")
}

impl Aws {
    /// The last part of the caller's ARN: a user's name, or a role and its session.
    pub async fn caller(&self) -> Result<String> {
        let reply = self.clients.sts().get_caller_identity().send().await.during("GetCallerIdentity")?;
        let arn = reply.arn().unwrap_or_default();
        Ok(arn.split_once('/').map_or(arn, |(_, name)| name).to_owned())
    }

    /// With those of other regions and of the organisation.
    pub async fn trails(&self) -> Result<Vec<Trail>> {
        let reply = self.clients.cloudtrail().describe_trails().include_shadow_trails(true).send().await;
        let trails = reply.during("DescribeTrails")?.trail_list.unwrap_or_default();
        Ok(trails
            .into_iter()
            .map(|it| Trail {
                name: owned(it.name),
                arn: owned(it.trail_arn),
                has_selectors: it.has_custom_event_selectors != Some(false),
            })
            .collect())
    }

    /// Whether it is logging the calls that change something, which are all that EventBridge passes on.
    pub async fn logs_writes(&self, trail: &Trail) -> Result<bool> {
        let reply = self.clients.cloudtrail().get_trail_status().name(&trail.arn).send().await;
        let is_logging = reply.during("GetTrailStatus")?.is_logging() == Some(true);
        if !is_logging || !trail.has_selectors {
            return Ok(is_logging);
        }
        let reply = self.clients.cloudtrail().get_event_selectors().trail_name(&trail.arn).send().await;
        let reply = reply.during("GetEventSelectors")?;
        Ok(reply.event_selectors().iter().any(selects_writes)
            || reply.advanced_event_selectors().iter().any(advanced_selects_writes))
    }
}
