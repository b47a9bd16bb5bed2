//! Turns the size settings into numbers for a group of a given size.

use super::{Count, Policy, Strategy};

/// How far a rollout may go at once, in the units of the group's desired capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budgets {
    /// The most instances draining at once. At least 1.
    pub batch: u32,
    /// The most instances in service above desired.
    pub surge: u32,
    /// The fewest instances serving.
    pub floor: u32,
}

impl Budgets {
    /// False if the group may neither grow nor shrink, so that no instance could ever be replaced.
    pub fn can_move(&self, desired: u32) -> bool {
        desired == 0 || self.surge > 0 || self.floor < desired
    }
}

impl Policy {
    /// With 5 desired, `batch=2` and `min-in-service=4`, one instance of each batch can be spared and
    /// the other needs a stand-in: the surge is 2 - (5 - 4) = 1.
    pub fn budgets(&self, desired: u32) -> Budgets {
        let usual_batch = match self.strategy {
            Strategy::Rolling => Count::Percent(10),
            Strategy::BlueGreen => Count::Percent(100),
            Strategy::Stateful => Count::Exactly(1),
        };
        let batch = self.batch.unwrap_or(usual_batch).rounded_up(desired).min(desired).max(1);
        let floor = self.floor(desired, batch);
        let surge = match (self.strategy, self.max_surge) {
            (Strategy::Stateful, _) => 0,
            (_, Some(surge)) if surge.is_zero() => 0,
            (_, Some(surge)) => surge.rounded_up(desired).max(1),
            (Strategy::BlueGreen, None) => desired.max(1),
            (Strategy::Rolling, None) => batch.saturating_sub(desired - floor),
        };
        // 10% of three instances rounds down to none, yet whoever wrote it accepts some loss.
        let rounded_away = matches!(self.max_unavailable, Some(Count::Percent(1..)));
        if surge == 0 && floor == desired && rounded_away {
            return Budgets {
                batch,
                surge,
                floor: desired.saturating_sub(1).max(self.least_in_service(desired)),
            };
        }
        Budgets { batch, surge, floor }
    }

    fn floor(&self, desired: u32, batch: u32) -> u32 {
        let spare = match (self.max_unavailable, self.strategy, self.min_in_service) {
            (Some(unavailable), ..) => unavailable.rounded_down(desired),
            // A low `min-in-service` must not let a quorum lose several members at once.
            (None, Strategy::Stateful, _) => 1,
            // The batch limits drains, which may end in seconds. Without this bound `min-in-service=0`
            // would let the whole group go before the first replacement had booted.
            (None, _, Some(_)) => batch,
            (None, _, None) => 0,
        };
        desired.saturating_sub(spare).max(self.least_in_service(desired))
    }

    fn least_in_service(&self, desired: u32) -> u32 {
        self.min_in_service.map_or(0, |least| least.rounded_up(desired).min(desired))
    }
}
