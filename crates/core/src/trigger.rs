//! Whether a change to a group starts a rollout.

use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::{Mode, Policy};
use crate::rollout::Rollout;
use crate::text::argument;
use crate::upkeep::age::Oldest;
use crate::upkeep::repair::Repairs;
use crate::{Alert, Group, Target, set};

/// What was last seen of a group while no rollout ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastSeen {
    /// Tells a group from an earlier one of the same name.
    pub arn: String,
    #[serde(rename = "seen")]
    pub target: Target,
    /// Whether the mode was `roll`.
    pub rolling: bool,
    pub cluster: Option<String>,
    /// The id of the latest rollout whose end is accounted for here.
    pub after: Option<String>,
    /// The repoint function has seen the target, and has no alias to follow.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub noted: bool,
    /// When people were last told that the group launches from a failed source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warned: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest: Option<Oldest>,
    #[serde(default, skip_serializing_if = "Repairs::is_empty")]
    pub repairs: Repairs,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    /// `mode=roll` has just been set. Instances that are outdated already are only reported.
    OptedIn,
    /// The group points again at something that failed, was aborted or was rolled back.
    FailedBefore,
    Roll {
        from: Target,
    },
}

impl LastSeen {
    /// Tagging a set's instances with a type is itself the request to roll, so a new set has changed.
    pub fn first(group: &Group, target: &Target, last: Option<&Rollout>) -> LastSeen {
        let target = if group.is_set() { set::target(&[]) } else { target.clone() };
        let after = last.map(|rollout| rollout.id.clone());
        LastSeen {
            arn: group.arn.clone(),
            target,
            rolling: group.is_set(),
            cluster: None,
            after,
            noted: false,
            warned: None,
            oldest: None,
            repairs: Repairs::default(),
        }
    }

    /// Brings the record up to date. `last` is the group's latest rollout, which has ended.
    pub fn update(&mut self, target: &Target, policy: &Policy, last: Option<&Rollout>) -> Option<Trigger> {
        if let Some(last) = last.filter(|last| self.after.as_ref() != Some(&last.id)) {
            (self.after, self.noted) = (Some(last.id.clone()), false);
            self.target = last.targets.current.clone().unwrap_or_else(|| self.target.clone());
            self.cluster = last.cluster.clone().or(self.cluster.take());
            let has_repaired = last.replacements.keys().any(|reason| reason.is_repair());
            self.repairs
                .note_rollout(last.lock.ended.filter(|_| has_repaired).map(|ended| (last.started, ended)));
        }
        if self.rolling && !policy.problems.is_empty() {
            // The change stays unseen, so that it rolls once the tags are fixed.
            return None;
        }
        let from = std::mem::replace(&mut self.target, target.clone());
        self.noted &= from == *target;
        // A group that was rolled back follows its alias again, whoever has moved that.
        let last = last.map(Rollout::last_change);
        let followed = last.filter(|last| last.has_turned_back()).and_then(|last| last.targets.tried.last());
        let by_aws = [&from].into_iter().chain(followed).any(|earlier| target.moved_only_by_aws(earlier));
        let was_rolling = std::mem::replace(&mut self.rolling, policy.mode == Some(Mode::Roll));

        if !self.rolling {
            None
        } else if !was_rolling {
            Some(Trigger::OptedIn)
        } else if from == *target || !policy.rolls_on(by_aws) {
            None
        } else if last.is_some_and(|last| last.did_not_finish(target)) {
            Some(Trigger::FailedBefore)
        } else {
            Some(Trigger::Roll { from })
        }
    }

    pub fn opted_in_alert(&self, group: &str, outdated: usize) -> Alert {
        let text = format!(
            "{group}: {outdated} of its instances were outdated before changeover:mode was set to roll. They stay \
             until the next change. To replace them now: changeover roll {}",
            argument(group)
        );
        Alert::info(format!("outdated {}", self.target), text)
    }

    pub fn failed_before_alert(&self, group: &str) -> Alert {
        let text = format!(
            "{group}: the group launches {} again, which the last rollout did not finish. It is not rolled out \
             until you ask. To try again: changeover retry {}",
            self.target,
            argument(group)
        );
        Alert::critical(format!("barred {:?} {}", self.after, self.target), text)
    }
}

pub fn bad_tags_alert(group: &str, policy: &Policy) -> Option<Alert> {
    let problems = policy.problems_text("\n")?;
    let text =
        format!("{group}: rollouts are blocked until its tags are fixed. Draining goes on.\n{problems}");
    Some(Alert::warning(problems, text))
}
