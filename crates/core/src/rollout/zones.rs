//! Leaving the zones even.
//!
//! Auto Scaling rebalances an uneven group as soon as it may. It terminates the moment the new
//! instance is InService, with no regard for the gates, and after a failure it launches the failed image.

use std::collections::BTreeMap;

use super::{Census, Role, State};
use crate::fleet::{Fleet, InstanceId};
use crate::time::{passed, seconds};

/// More than this, and the zones are uneven for a reason that a replacement does not mend.
const MOST_CORRECTIONS: u32 = 3;

/// The capacity in each zone.
pub(super) type Zones<'a> = BTreeMap<&'a str, u32>;

/// By how much the fullest zone exceeds the emptiest. Auto Scaling tolerates one.
pub(super) fn spread(zones: &Zones) -> u32 {
    zones.values().max().zip(zones.values().min()).map_or(0, |(most, least)| most - least)
}

pub(super) fn is_even(fleet: &Fleet) -> bool {
    let mut zones: Zones = fleet.zones.iter().map(|zone| (zone.as_str(), 0)).collect();
    for member in fleet.members.iter().filter(|member| member.phase.is_capacity()) {
        *zones.entry(&member.zone).or_default() += member.weight;
    }
    spread(&zones) <= 1
}

impl<'a> Census<'a> {
    pub(super) fn zones(&self) -> Zones<'a> {
        let mut zones: Zones = self.fleet.zones.iter().map(|zone| (zone.as_str(), 0)).collect();
        for standing in self.standings.iter().filter(|standing| standing.is_capacity()) {
            *zones.entry(&standing.member.zone).or_default() += standing.member.weight;
        }
        zones
    }

    /// The group was even, and will be rebalanced when this rollout ends if it no longer is.
    pub(super) fn owes_even_zones(&self) -> bool {
        self.rollout.was_even && self.rollout.suspended.contains("AZRebalance") && !self.is_weighted()
    }

    /// An instance to replace once more, where the zones came out uneven all the same. It costs the
    /// launch that Auto Scaling would make anyway.
    pub(super) fn correction(&self) -> Option<InstanceId> {
        let zones = self.zones();
        if !self.owes_even_zones()
            || spread(&zones) <= 1
            || self.rollout.progress.corrections >= MOST_CORRECTIONS
        {
            return None;
        }
        let fullest = zones.values().max();
        let spare =
            self.all(|it| it.role == Role::New && it.state == State::Serving && it.handling.is_none());
        let spare = spare.iter().filter(|it| zones.get(it.member.zone.as_str()) == fullest);
        spare.min_by_key(|it| (std::cmp::Reverse(it.known.launched), it.tasks())).map(|it| it.id())
    }

    /// How many more may be taken before the launches so far must be seen.
    ///
    /// With 8 instances and a surge of 2, three zones hold 4, 3 and 3, and one of the last two to go must be
    /// in the first. Auto Scaling breaks ties as it likes, so which zone that is can be known only
    /// when no launch is pending. That matters once, as each zone comes down to its last few.
    pub(super) fn before_zones_must_settle(&self) -> usize {
        let (zones, extra) = (self.zones().len(), self.ledger.extra() as usize);
        let even = |count: usize| count.is_multiple_of(zones.max(1));
        if even(extra) || even(self.ledger.held.desired as usize) {
            return usize::MAX;
        }
        let remaining = self.all(|standing| standing.is_due() && standing.state != State::Taken).len();
        let just_taken = self.rollout.taken.values().any(|taken| !passed(taken.at, seconds(20), self.now));
        match remaining.checked_sub(extra.next_multiple_of(zones)) {
            Some(0) if self.gap() > 0 || just_taken => 0,
            None | Some(0) => usize::MAX,
            Some(ahead) => ahead,
        }
    }
}
