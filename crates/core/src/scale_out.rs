//! Standing in for a group's simple scaling, which Auto Scaling pauses while a hook holds an instance.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Group, Units};

/// An enabled policy of the type SimpleScaling.
#[derive(Clone, Debug)]
pub struct SimplePolicy {
    pub name: String,
    pub arn: String,
    pub adjustment: i32,
    /// The adjustment is the size to set, and not a change.
    pub is_exact: bool,
    pub cooldown: Option<SignedDuration>,
    pub alarms: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct AlarmStatus {
    pub name: String,
    /// CloudWatch's word, such as `MetricAlarm`.
    pub kind: &'static str,
    pub is_firing: bool,
    /// When its state last changed.
    pub changed: Option<Timestamp>,
    /// The ARNs of what it runs when it fires. Empty if its actions are disabled.
    pub actions: Vec<String>,
}

/// changeover has run one of the group's policies, and runs none until this time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cooldown {
    pub until: Timestamp,
}

pub fn may_grow(group: &Group) -> bool {
    let is_suspended = group.suspended.contains("AlarmNotification");
    group.sizes.desired < group.sizes.max && !is_suspended && !group.deleting
}

impl SimplePolicy {
    pub fn scales_out(&self, desired: Units) -> bool {
        i64::from(self.adjustment) > if self.is_exact { desired.0.into() } else { 0 }
    }

    pub fn is_called_for(&self, alarms: &[AlarmStatus]) -> bool {
        alarms.iter().any(|alarm| alarm.is_firing && alarm.actions.contains(&self.arn))
    }

    pub fn cooldown_from(&self, now: Timestamp, group: &Group) -> Cooldown {
        let usual = group.auto_scaling().map(|it| it.default_cooldown);
        Cooldown { until: now + self.cooldown.or(usual).unwrap_or_default() }
    }
}
