//! The owner's scaling policies.

use super::group::{Policy, Sizes};
use super::{Fleet, GroupId};
use crate::scenario::{AlarmState, Process};
use crate::time::MINUTE;

pub(super) const COOLDOWN: u64 = 5 * MINUTE;

/// The names of a group's simple policies, each with its adjustment.
pub(super) const SIMPLE: [(&str, i32); 2] = [("scale-out", 1), ("scale-in", -1)];

impl Fleet {
    pub(super) fn set_policy(&mut self, id: GroupId, wants: u32, is_simple: bool) {
        let cools_until = self.groups[id].policy.map_or(self.now, |policy| policy.cools_until);
        self.groups[id].policy = Some(Policy { wants, is_simple, cools_until });
        self.watch_load(id);
        self.follow_policy(id);
    }

    pub(super) fn policy_alarm(&self, id: GroupId, policy: &str) -> String {
        format!("{}-{policy}", self.groups[id].spec.name)
    }

    pub(super) fn policy_arn(&self, id: GroupId, policy: &str) -> String {
        format!(
            "{}:policyName/{policy}",
            self.groups[id].arn.replace(":autoScalingGroup:", ":scalingPolicy:")
        )
    }

    /// A simple policy's alarm fires for as long as its adjustment would bring the group nearer to the load.
    pub(super) fn watch_load(&mut self, id: GroupId) {
        let Some(policy) = self.groups[id].policy.filter(|policy| policy.is_simple) else { return };
        for (name, adjustment) in SIMPLE {
            let fires = policy.wants.cmp(&self.groups[id].sizes.desired) as i32 == adjustment;
            let (alarm, action) = (self.policy_alarm(id, name), self.policy_arn(id, name));
            self.set_alarm(&alarm, if fires { AlarmState::Alarm } else { AlarmState::Ok });
            self.alarms.entry(alarm).or_default().action = Some(action);
        }
    }

    pub(super) fn follow_policy(&mut self, id: GroupId) {
        let Some(policy) = self.groups[id].policy else { return };
        if !policy.is_simple {
            return self.scale_by_policy(id, policy.wants);
        }
        if self.is_held_by_hook(id) {
            // The cooldown starts only when the hooks have ended.
            self.groups[id].policy = Some(Policy { cools_until: self.now + COOLDOWN, ..policy });
        } else if policy.cools_until <= self.now && self.groups[id].allows(Process::AlarmNotification) {
            self.run_simple_policy(id, policy.wants.cmp(&self.groups[id].sizes.desired) as i32);
        }
    }

    pub(super) fn is_held_by_hook(&self, id: GroupId) -> bool {
        self.members(id).any(|(_, instance)| !instance.actions.is_empty())
    }

    pub(super) fn run_simple_policy(&mut self, id: GroupId, adjustment: i32) {
        let group = &mut self.groups[id];
        let Sizes { min, desired, max } = group.sizes;
        let sizes = Sizes { min, desired: desired.saturating_add_signed(adjustment).clamp(min, max), max };
        if let Some(policy) = group.policy.as_mut().filter(|_| sizes.desired != desired) {
            policy.cools_until = self.now + COOLDOWN;
        }
        self.resize(id, sizes);
    }
}
