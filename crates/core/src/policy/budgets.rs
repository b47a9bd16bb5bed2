//! Turns the size settings into numbers for a group of a given size.

use super::{Count, Policy};
use crate::{Units, strategy};

/// How far a rollout may go at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budgets {
    /// The most capacity draining at once. At least 1.
    pub batch: Units,
    /// The most capacity in service above desired.
    pub surge: Units,
    /// The least capacity serving.
    pub floor: Units,
}

impl Budgets {
    /// False if the group may neither grow nor shrink, so that no instance could ever be replaced.
    pub fn can_move(&self, desired: Units) -> bool {
        desired == Units::ZERO || self.surge > Units::ZERO || self.floor < desired
    }
}

impl Policy {
    /// With 5 desired, `batch=2` and `min-in-service=4`, one instance of each batch can be spared and
    /// the other needs an extra one: the surge is 2 - (5 - 4) = 1.
    pub fn budgets(&self, desired: Units) -> Budgets {
        let (strategy, one) = (strategy::named(self.strategy), Units(1));
        let rounded_up = |count: Count| Units(count.rounded_up(desired.0));
        let batch = rounded_up(self.batch.unwrap_or(strategy.rules().default_batch)).min(desired).max(one);
        let unavailable =
            match (self.max_unavailable.or(strategy.rules().default_unavailable), self.min_in_service) {
                (Some(unavailable), _) => Units(unavailable.rounded_down(desired.0)),
                // The batch limits drains, which may end in seconds. Without this bound `min-in-service=0`
                // would let the whole group go before the first replacement had booted.
                (None, Some(_)) => batch,
                (None, None) => Units::ZERO,
            };
        let least = self.min_in_service.map_or(Units::ZERO, rounded_up).min(desired);
        let floor = (desired - unavailable).max(least);
        let asked = self.max_surge.map(|it| if it.is_zero() { Units::ZERO } else { rounded_up(it).max(one) });
        let surge = strategy.surge(asked, batch - (desired - floor), desired);
        // 10% of three instances rounds down to none, yet whoever wrote it accepts some loss.
        let rounded_away = matches!(self.max_unavailable, Some(Count::Percent(1..)));
        let stuck = surge == Units::ZERO && floor == desired && rounded_away;
        Budgets { batch, surge, floor: if stuck { (desired - one).max(least) } else { floor } }
    }
}
