//! Which instances make up the capacity that is to be returned.

use std::cmp::Reverse;

use super::{InstanceView, PlanContext, State, zones};
use crate::Units;
use crate::rollout::Role;

pub struct Surplus<'a> {
    pub instances: Vec<InstanceView<'a>>,
    /// How uneven the zones are afterwards.
    pub spread: Units,
}

/// Those that do not serve go first, then new ones, and last those that the owner has set aside.
pub fn class(view: &InstanceView, booting_is_idle: bool) -> (bool, bool, bool, bool) {
    let idle = matches!(view.state, State::Down | State::Drained)
        || (view.state == State::Booting && booting_is_idle);
    let old = view.role != Role::New && !view.record.booting;
    (old && view.handling.is_some(), !idle, idle && view.is_warming(), old)
}

/// The instances that make up `extra` and `can_go` together, from the fullest zone.
pub fn surplus<'a>(
    cx: &PlanContext,
    mut candidates: Vec<InstanceView<'a>>,
    mut extra: Units,
    booting_is_idle: bool,
    can_go: impl Fn(&[InstanceView]) -> bool,
) -> Surplus<'a> {
    let (mut zones, mut instances) = (zones::capacity(cx), Vec::new());
    loop {
        let first = candidates.iter().enumerate().min_by_key(|(_, it)| {
            let (set_aside, works, is_warming, old) = class(it, booting_is_idle);
            // A light one taken first could leave too few units for a heavy one.
            let weight = Reverse(Some(it.member.weight).filter(|weight| !works && *weight <= extra));
            let zone = Reverse(zones.get(it.member.zone.as_str()));
            (set_aside, works, is_warming, weight, old, zone, it.tasks(), Reverse(it.record.launched))
        });
        let Some((index, _)) = first.filter(|(_, it)| it.member.weight <= extra) else {
            return Surplus { instances, spread: zones::spread(&zones) };
        };
        let view = candidates.swap_remove(index);
        instances.push(view);
        if can_go(&instances) {
            extra = extra - view.member.weight;
            zones.entry(&view.member.zone).and_modify(|units| *units = *units - view.member.weight);
        } else {
            instances.pop();
        }
    }
}

/// Whether it may go in place of one of `first`. A rollout that ends early cannot even the zones out again.
pub fn keeps_zones_even(cx: &PlanContext, first: &[InstanceView]) -> impl Fn(&InstanceView) -> bool {
    let (zones, matters) = (zones::capacity(cx), cx.stops_short() && zones::must_end_even(cx));
    let fullness = move |it: &InstanceView| zones.get(it.member.zone.as_str()).copied();
    let least = first.iter().filter_map(&fullness).min();
    move |view| !matters || fullness(view) >= least
}
