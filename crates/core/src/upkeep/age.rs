//! Which instances are too old.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::policy::{Handling, Policy};
use crate::time::passed;
use crate::{Ec2Instances, Group, InstanceId};

/// An older instance can be attached to a group, or come from its warm pool.
const READ_EVERY: SignedDuration = SignedDuration::from_hours(1);

/// The instance that expires first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Oldest {
    instance: InstanceId,
    launched: Timestamp,
    read: Timestamp,
}

/// The latest launch time of those that go. None until the oldest has expired, which takes along those in
/// the last tenth of their time.
pub fn cutoff(oldest: Timestamp, max_age: SignedDuration, now: Timestamp) -> Option<Timestamp> {
    passed(oldest, max_age, now).then(|| now - (max_age - max_age / 10))
}

/// Those whose age can start a rollout. One that it would skip would start one after another.
pub fn members(group: &Group, policy: &Policy) -> Vec<InstanceId> {
    let staying = group.members.iter().filter(|it| it.lifecycle.is_staying());
    staying
        .filter(|it| group.handling_of(it, policy) != Some(Handling::Skip))
        .map(|it| it.id.clone())
        .collect()
}

impl Oldest {
    pub fn of(instances: &Ec2Instances, now: Timestamp) -> Option<Oldest> {
        let (launched, instance) = instances.values().filter_map(|it| Some((it.launched?, &it.id))).min()?;
        Some(Oldest { instance: instance.clone(), launched, read: now })
    }

    pub fn is_current(&self, members: &[InstanceId], now: Timestamp) -> bool {
        members.contains(&self.instance) && !passed(self.read, READ_EVERY, now)
    }

    pub fn has_expired(&self, max_age: SignedDuration, now: Timestamp) -> bool {
        cutoff(self.launched, max_age, now).is_some()
    }
}
