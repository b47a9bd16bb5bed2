//! Auto Scaling's calls on scaling policies.

use serde_json::{Value, json};

use super::{Paging, Reply, last_part, listing};
use crate::api::{ApiError, Input};
use crate::fleet::alarms::alarm_arn;
use crate::fleet::group::Life;
use crate::fleet::policy::{COOLDOWN, SIMPLE};
use crate::fleet::{Fleet, GroupId};
use crate::time::SECOND;

impl Fleet {
    /// A capacity provider scales its group through a policy too.
    fn policies(&self, id: GroupId) -> Vec<Value> {
        let group = &self.groups[id];
        let policy = |name: &str, kind: &str| {
            json!({
                "AutoScalingGroupName": group.spec.name,
                "PolicyName": name,
                "PolicyARN": self.policy_arn(id, name),
                "PolicyType": kind,
                "Enabled": true,
            })
        };
        let simple = |(name, adjustment): (&str, i32)| {
            let (mut policy, alarm) = (policy(name, "SimpleScaling"), self.policy_alarm(id, name));
            policy["AdjustmentType"] = json!("ChangeInCapacity");
            policy["ScalingAdjustment"] = json!(adjustment);
            policy["Cooldown"] = json!(COOLDOWN / SECOND);
            policy["Alarms"] = json!([{ "AlarmName": alarm, "AlarmARN": alarm_arn(&alarm) }]);
            policy
        };
        match group.policy {
            Some(own) if own.is_simple => SIMPLE.map(simple).into(),
            None if !group.spec.capacity_provider => Vec::new(),
            _ => vec![policy("scaling", "TargetTrackingScaling")],
        }
    }

    pub(super) fn describe_policies(&self, input: &Input) -> Reply {
        let named = input.str("AutoScalingGroupName").map(|_| self.required_group(input)).transpose()?;
        let ids = (0..self.groups.len()).map(GroupId);
        let chosen =
            ids.filter(|id| self.groups[*id].life != Life::Deleted && named.is_none_or(|it| it == *id));
        let (page, token) =
            Paging::records(50, 100).page(input, chosen.flat_map(|id| self.policies(id)).enumerate())?;
        Ok(listing("ScalingPolicies", page, "NextToken", token))
    }

    pub(super) fn execute_policy(&mut self, input: &Input) -> Reply {
        let (id, name) = (self.required_group(input)?, last_part(input.required_str("PolicyName")?));
        let policy = self.groups[id].policy.filter(|policy| policy.is_simple);
        let Some((policy, (_, adjustment))) = policy.zip(SIMPLE.into_iter().find(|(it, _)| *it == name))
        else {
            return Err(input.invalid(format!("No simple scaling policy named {name} was found.")));
        };
        let is_cooling = policy.cools_until > self.now || self.is_held_by_hook(id);
        if input.bool("HonorCooldown")? == Some(true) && is_cooling {
            return Err(ApiError::new("ScalingActivityInProgress", "The group is in cooldown."));
        }
        input.finish()?;
        self.run_simple_policy(id, adjustment);
        Ok(json!({}))
    }
}
