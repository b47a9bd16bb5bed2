//! How far above or below its desired capacity a rollout may take a group.

use jiff::SignedDuration;

use super::{PlanContext, State};
use crate::policy::{OnFailure, Strategy};
use crate::rollout::Role;
use crate::time::passed;
use crate::{Cluster, Units, strategy};

/// A larger group would take many hours, and has more ways to repack.
const MOST_TO_ROLL_SINGLY: Units = Units(40);

const BORROWS_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(30);

impl PlanContext<'_> {
    /// The tasks of one instance always fit on one empty instance. Spread over several, they may never fit the old size again.
    pub(super) fn surges_by_one(&self) -> bool {
        let is_packed = || match (&self.rollout.baseline, &self.fleet.cluster) {
            (Some(baseline), _) => baseline.is_packed,
            (None, cluster) => cluster.as_ref().is_some_and(Cluster::is_packed),
        };
        self.policy.strategy == Strategy::Rolling
            && self.policy.max_surge.is_none()
            && !self.rollout.is_rolling_back()
            && self.sizes.baseline.desired <= MOST_TO_ROLL_SINGLY
            && is_packed()
    }

    /// The extra capacity to hold while `outdated` remains. It is at least enough to spare the heaviest
    /// instance.
    pub fn surge_for(&self, outdated: Units) -> Units {
        match self.budgets.surge {
            Units::ZERO => Units::ZERO,
            surge => surge.max(self.heaviest - self.may_be_unavailable()).min(outdated),
        }
    }

    /// The same, for a rollout that may be standing still.
    pub fn surge_to_hold(&self, outdated: Units) -> Units {
        if self.standstill.is_some() { Units::ZERO } else { self.surge_for(outdated) }
    }

    /// Whether it returns the extra capacity although instances are left to replace.
    pub fn stops_short(&self) -> bool {
        self.rollout.ending().is_some() || (self.standstill.is_some() && self.outdated() > Units::ZERO)
    }

    /// The most extra capacity that there may be, with what is borrowed where tasks lack room.
    pub fn most_extra(&self) -> Units {
        let surge = self.surge_for(Units(u32::MAX));
        let may_borrow = strategy::of(self).rules().may_borrow
            && self.policy.max_surge.is_none()
            && !self.has_failed_to_borrow()
            && !self.fleet.group.is_set();
        if may_borrow { surge + self.budgets.batch.max(self.heaviest) } else { surge }
    }

    /// Whether tasks may go missing for a successor that has yet to show that it works. If it does not, only a rollback
    /// brings them back, so without one the owner must have set `max-unavailable`.
    pub fn accepts_unproved_gap(&self) -> bool {
        let rolls_back = self.policy.on_failure.is_none_or(|it| it == OnFailure::Rollback)
            && self.fleet.way_back.why_closed().is_none();
        self.budgets.surge == Units::ZERO
            && (rolls_back || self.policy.max_unavailable.is_some() || !self.rollout.changes_source())
    }

    fn has_failed_to_borrow(&self) -> bool {
        self.rollout.progress.borrowing_failed.is_some_and(|at| !passed(at, BORROWS_AGAIN_AFTER, self.now))
    }

    /// Whether the only launches that are missing are of borrowed instances. Their failure says nothing of the image.
    fn lacks_only_borrowed(&self) -> bool {
        self.is_launching()
            && self.capacity() >= self.sizes.baseline.desired + self.surge_for(self.outdated())
            && self.unready().is_empty()
            && self.any(|it| it.role == Role::New && it.state == State::Serving)
    }

    pub fn is_failing_to_borrow(&self) -> bool {
        self.fleet.failed_launch.is_some() && self.lacks_only_borrowed()
    }

    pub fn must_cancel_borrowing(&self) -> bool {
        self.has_failed_to_borrow() && self.lacks_only_borrowed()
    }

    /// Whether someone else has lowered the desired capacity during the rollout.
    pub fn is_scaled_in(&self) -> bool {
        Some(self.sizes.baseline.desired) < self.rollout.most_desired
    }
}
