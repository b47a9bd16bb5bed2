//! Leaving the zones even.
//!
//! Auto Scaling rebalances an uneven group as soon as it may. It terminates the moment the new
//! instance is InService, with no regard for the gates, and after a failure it launches the failed image.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{PlanContext, State};
use crate::rollout::{Decision, Inspection, Role};
use crate::time::{passed, seconds};
use crate::{Group, Member, Units};

/// More than this, and the zones are uneven for a reason that a replacement does not fix.
const MOST_CORRECTIONS: u32 = 3;

type Zones<'a> = BTreeMap<&'a str, Units>;

fn by_zone<'a>(group: &'a Group, members: impl Iterator<Item = &'a Member>) -> Zones<'a> {
    let mut zones: Zones = group.zones.iter().map(|zone| (zone.as_str(), Units::ZERO)).collect();
    for member in members {
        let units = zones.entry(&member.zone).or_default();
        *units = *units + member.weight;
    }
    zones
}

pub(super) fn capacity<'a>(cx: &PlanContext<'a>) -> Zones<'a> {
    by_zone(&cx.fleet.group, cx.instances.iter().filter(|it| it.is_capacity()).map(|it| it.member))
}

/// By how much the fullest zone exceeds the emptiest. Auto Scaling tolerates one.
pub(super) fn spread(zones: &Zones) -> Units {
    zones.values().max().zip(zones.values().min()).map_or(Units::ZERO, |(most, least)| *most - *least)
}

pub fn is_even(group: &Group) -> bool {
    spread(&by_zone(group, group.members.iter().filter(|member| member.lifecycle.is_capacity()))) <= Units(1)
}

/// The group was even, and will be rebalanced when this rollout ends if it no longer is.
pub(super) fn must_end_even(cx: &PlanContext) -> bool {
    cx.rollout.was_even && cx.rollout.restore.suspended.contains("AZRebalance") && !cx.is_weighted()
}

/// Auto Scaling chooses a weighted group's types, so its zones cannot be planned, only corrected.
pub(super) fn have_become_uneven(cx: &PlanContext) -> bool {
    let matters = match cx.is_weighted() {
        true => cx.rollout.restore.suspended.contains("AZRebalance"),
        false => must_end_even(cx),
    };
    matters && spread(&capacity(cx)) > cx.heaviest
}

/// An instance to replace once more, where the zones came out uneven all the same. It costs the
/// launch that Auto Scaling would make anyway.
pub(super) fn correction(cx: &PlanContext) -> Option<Decision> {
    let zones = capacity(cx);
    if !have_become_uneven(cx) || cx.rollout.progress.corrections >= MOST_CORRECTIONS {
        return None;
    }
    // The zone that is short may have no capacity, and then its launch would go elsewhere again.
    match cx.fleet.has_failed_launches {
        None => return Some(Inspection::FailedLaunches.into()),
        Some(true) => return None,
        Some(false) => {}
    }
    let spare = cx.all(|it| it.role == Role::New && it.state == State::Serving && it.handling.is_none());
    let spare = spare.iter().filter(|it| zones.get(it.member.zone.as_str()) == zones.values().max());
    spare
        .min_by_key(|it| (Reverse(it.record.launched), it.tasks()))
        .map(|it| Decision::ReplaceForZones(it.id()))
}

/// How many more may be taken before the launches so far must be seen.
///
/// With 8 instances and a surge of 2, three zones hold 4, 3 and 3, and one of the last two to go must be
/// in the first. Auto Scaling breaks ties as it likes, so which zone that is can be known only
/// when no launch is pending. That matters once, as each zone comes down to its last few. Where there is no
/// tie to break, a launch that is pending would still go to the zone of an instance that goes without a successor.
pub(super) fn before_launches_must_show(cx: &PlanContext) -> usize {
    let (zones, extra) = (capacity(cx).len().max(1) as u32, cx.sizes.extra().0);
    let has_ties = !extra.is_multiple_of(zones) && !cx.sizes.held.desired.0.is_multiple_of(zones);
    if !has_ties && (zones == 1 || !must_end_even(cx)) {
        return usize::MAX;
    }
    let last = if has_ties { extra.next_multiple_of(zones) } else { extra };
    let are_launches_failing = cx.rollout.progress.launches_failing_since.is_some();
    let just_taken = cx.rollout.restore.taken.values().any(|taken| !passed(taken.at, seconds(20), cx.now));
    match cx.count(|it| it.is_queued()).checked_sub(last) {
        Some(0) if (cx.is_launching() && !are_launches_failing) || just_taken => 0,
        None | Some(0) => usize::MAX,
        Some(ahead) => ahead as usize,
    }
}
