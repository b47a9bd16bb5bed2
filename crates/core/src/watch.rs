//! Noticing that a group has changed, and whether that is a reason to roll it.

use serde::{Deserialize, Serialize};

use crate::launch::{Source, Target};
use crate::policy::{Mode, Policy};
use crate::rollout::{Outcome, Rollout};

/// What was last seen of a group while no rollout ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// Tells a group from an earlier one of the same name.
    pub arn: String,
    pub seen: Target,
    /// Whether the mode was `roll`.
    pub rolling: bool,
    pub cluster: Option<String>,
    /// The id of the latest rollout whose end is accounted for here.
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Nothing,
    /// Rolling has just been switched on. Instances that are outdated already are only reported.
    Report,
    /// The group points again at something that failed, was aborted or was rolled back.
    Barred,
    Roll {
        from: Target,
    },
}

impl Watch {
    pub fn new(arn: &str, target: &Target, last: Option<&Rollout>) -> Watch {
        let after = last.map(|rollout| rollout.id.clone());
        Watch { arn: arn.to_owned(), seen: target.clone(), rolling: false, cluster: None, after }
    }

    /// For a set that has not been seen. Tagging an instance with a type is itself the request to roll.
    pub fn of_set(arn: &str, last: Option<&Rollout>) -> Watch {
        Watch { rolling: true, ..Watch::new(arn, &Target::of(Source::Types([].into())), last) }
    }

    /// Brings the record up to date. `last` is the group's latest rollout, which has ended.
    pub fn notice(&mut self, target: &Target, policy: &Policy, last: Option<&Rollout>) -> Notice {
        if let Some(last) = last.filter(|last| self.after.as_ref() != Some(&last.id)) {
            self.after = Some(last.id.clone());
            self.seen = last.target.clone().unwrap_or_else(|| self.seen.clone());
        }
        if self.rolling && !policy.problems.is_empty() {
            // The change stays unseen, so that it rolls once the tags are mended.
            return Notice::Nothing;
        }
        let from = std::mem::replace(&mut self.seen, target.clone());
        let was_rolling = std::mem::replace(&mut self.rolling, policy.mode == Some(Mode::Roll));
        let went_wrong =
            |last: &Rollout| last.outcome() != Some(Outcome::Succeeded) && last.tried.contains(target);
        if !self.rolling {
            Notice::Nothing
        } else if !was_rolling {
            Notice::Report
        } else if from == *target || (target.moved_only_by_aws(&from) && policy.window.is_none()) {
            Notice::Nothing
        } else if last.is_some_and(went_wrong) {
            Notice::Barred
        } else {
            Notice::Roll { from }
        }
    }
}
