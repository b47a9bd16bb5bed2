//! A few instances at a time, each as soon as there is one to spare.

use super::{Claim, Count, RolloutStrategy, Rules, Strategy};

pub struct Rolling;

impl RolloutStrategy for Rolling {
    fn rules(&self) -> Rules {
        Rules {
            default_batch: Count::Percent(10),
            default_unavailable: None,
            rolls_back_as: Strategy::Rolling,
            most_at_once: usize::MAX,
            first_claim: Claim::Terminate,
            terminates_on_proof: true,
            has_checkpoints: true,
            checks_old_instances: false,
            keeps_both_fleets: false,
            may_borrow: true,
        }
    }
}
