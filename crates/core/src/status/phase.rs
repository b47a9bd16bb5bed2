//! Where a group or a rollout stands, in a word or two.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::freeze::Freeze;
use crate::rollout::{Direction, Outcome, Rollout, Urgency, Wait, Waiting};
use crate::time::passed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    UpToDate,
    /// No instance is outdated, but some cannot be launched or do not work.
    Degraded,
    Outdated,
    Unmanaged,
    Rolling,
    /// For the groups that go first, or for a freeze to run out.
    Waiting,
    RollingBack,
    #[serde(rename = "giving-back")]
    Restoring,
    Paused,
    AwaitingApproval,
    Blocked,
    Succeeded,
    Failed,
    Aborted,
    RolledBack,
}

impl Phase {
    pub fn of(rollout: &Rollout, now: Timestamp) -> Phase {
        let waiting =
            rollout.waiting.as_ref().and_then(|Waiting { wait, since }| match (wait, wait.urgency()) {
                (Wait::Approval, _) => Some(Phase::AwaitingApproval),
                (Wait::Paused | Wait::Frozen(Freeze { until: None, .. }), _) => Some(Phase::Paused),
                (Wait::Frozen(_) | Wait::GroupAhead { .. } | Wait::Soak { .. }, _) => Some(Phase::Waiting),
                (Wait::NothingAhead { .. } | Wait::Unclean { .. }, _)
                    if !passed(*since, rollout.alert_after, now) =>
                {
                    Some(Phase::Waiting)
                }
                (Wait::Stalled { .. }, _) => Some(Phase::Failed),
                (Wait::BadTags(_), _) | (_, Urgency::NeedsAPerson) => Some(Phase::Blocked),
                (_, Urgency::IfItLasts) => passed(*since, rollout.alert_after, now).then_some(Phase::Blocked),
                (_, Urgency::Never) => None,
            });
        match rollout.outcome() {
            Some(Outcome::Succeeded) => Phase::Succeeded,
            Some(Outcome::Failed) => Phase::Failed,
            Some(Outcome::Aborted) => Phase::Aborted,
            Some(Outcome::RolledBack) => Phase::RolledBack,
            None => waiting.unwrap_or(Phase::moving(rollout)),
        }
    }

    pub(super) fn moving(rollout: &Rollout) -> Phase {
        match rollout.direction {
            Direction::Restoring(_) => Phase::Restoring,
            Direction::Back { .. } => Phase::RollingBack,
            Direction::Forward | Direction::Stalled { .. } => Phase::Rolling,
        }
    }

    /// Whether a rollout in this phase gets anywhere without a person.
    pub fn is_moving(self) -> bool {
        matches!(self, Phase::Rolling | Phase::Waiting | Phase::RollingBack | Phase::Restoring)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Phase::UpToDate => "up to date",
            Phase::Degraded => "degraded",
            Phase::Outdated => "outdated",
            Phase::Unmanaged => "not managed",
            Phase::Rolling => "rolling",
            Phase::Waiting => "waiting",
            Phase::RollingBack => "rolling back",
            Phase::Restoring => "restoring",
            Phase::Paused => "paused",
            Phase::AwaitingApproval => "awaiting approval",
            Phase::Blocked => "blocked",
            Phase::Succeeded => "succeeded",
            Phase::Failed => "failed",
            Phase::Aborted => "aborted",
            Phase::RolledBack => "rolled back",
        })
    }
}
