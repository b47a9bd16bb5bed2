//! Where a group stands, in a word or two.

use changeover_core::rollout::{Course, Outcome, Rollout, Urgency, Wait};
use console::Style;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    UpToDate,
    Outdated,
    Unmanaged,
    Rolling,
    RollingBack,
    GivingBack,
    Paused,
    AwaitingApproval,
    Blocked,
    Succeeded,
    Failed,
    Aborted,
    RolledBack,
}

impl Phase {
    pub fn of(rollout: &Rollout) -> Phase {
        match (rollout.outcome(), rollout.waiting.as_ref().map(|waiting| &waiting.wait), &rollout.course) {
            (Some(Outcome::Succeeded), ..) => Phase::Succeeded,
            (Some(Outcome::Failed), ..) => Phase::Failed,
            (Some(Outcome::Aborted), ..) => Phase::Aborted,
            (Some(Outcome::RolledBack), ..) => Phase::RolledBack,
            (_, Some(Wait::Approval), _) => Phase::AwaitingApproval,
            (_, Some(Wait::Paused), _) => Phase::Paused,
            (_, Some(Wait::BadTags(_) | Wait::Room(_) | Wait::CannotSee { .. }), _) => Phase::Blocked,
            (_, Some(wait), _) if wait.urgency() == Urgency::NeedsAPerson => Phase::Blocked,
            (.., Course::GivingBack(_)) => Phase::GivingBack,
            (.., Course::Back { .. }) => Phase::RollingBack,
            _ => Phase::Rolling,
        }
    }

    /// `on_target` says that the group still launches what `latest` was working towards.
    pub fn of_group(latest: Option<&Rollout>, on_target: bool, outdated: usize) -> Phase {
        match latest.map(|latest| (latest.is_active(), Phase::of(latest))) {
            Some((true, phase)) => phase,
            Some((_, phase)) if on_target && phase != Phase::Succeeded => phase,
            _ if outdated > 0 => Phase::Outdated,
            _ => Phase::UpToDate,
        }
    }

    /// Whether a rollout in this phase gets anywhere without a person.
    pub fn is_moving(self) -> bool {
        matches!(self, Phase::Rolling | Phase::RollingBack | Phase::GivingBack)
    }

    pub fn words(self) -> &'static str {
        match self {
            Phase::UpToDate => "up to date",
            Phase::Outdated => "outdated",
            Phase::Unmanaged => "not managed",
            Phase::Rolling => "rolling",
            Phase::RollingBack => "rolling back",
            Phase::GivingBack => "giving back",
            Phase::Paused => "paused",
            Phase::AwaitingApproval => "awaiting approval",
            Phase::Blocked => "blocked",
            Phase::Succeeded => "succeeded",
            Phase::Failed => "failed",
            Phase::Aborted => "aborted",
            Phase::RolledBack => "rolled back",
        }
    }

    pub fn badge(self) -> String {
        let (mark, colour) = match self {
            Phase::UpToDate | Phase::Succeeded => ("✓", Style::new().green()),
            Phase::Rolling | Phase::RollingBack | Phase::GivingBack => ("↻", Style::new().cyan()),
            Phase::Blocked | Phase::Failed => ("✗", Style::new().red()),
            Phase::Unmanaged => ("·", Style::new().dim()),
            _ => ("!", Style::new().yellow()),
        };
        colour.apply_to(format!("{mark} {}", self.words())).to_string()
    }
}
