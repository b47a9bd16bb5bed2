//! The order in which instances are replaced.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{InstanceView, PlanContext, State, canaries, zones};
use crate::fit::FreeCapacity;
use crate::rollout::Check;

/// The instances still to be taken, in the order in which they go.
///
/// Those that do no work come first, and then the superseded. Next the `changeover:order` tag counts, then
/// the services that an instance would prove, emptiness, the zone with the most outdated instances, the
/// fewest tasks and the greatest age. One whose check asked to go last is last.
pub fn queue<'a>(cx: &PlanContext<'a>) -> Vec<InstanceView<'a>> {
    with_proof(cx, without_proof(cx, |_| ()))
}

/// The same, where the largest tasks count before the fewest.
pub(super) fn largest_first<'a>(cx: &PlanContext<'a>, free: &FreeCapacity) -> Vec<InstanceView<'a>> {
    with_proof(cx, without_proof(cx, |it| Reverse(free.load_of(&it.member.id))))
}

fn with_proof<'a>(cx: &PlanContext, mut queue: Vec<InstanceView<'a>>) -> Vec<InstanceView<'a>> {
    let classes = queue.chunk_by_mut(|one, other| class(one) == class(other));
    canaries::bring_forward(cx, classes.filter(|class| class[0].state == State::Serving));
    queue
}

pub(super) fn class(view: &InstanceView) -> (bool, bool, bool, i64) {
    let last = matches!(view.record.check, Some(Check::Passed { last: true, .. }));
    (view.state == State::Serving, last, !view.is_superseded, view.record.order.unwrap_or(i64::MAX))
}

pub(super) fn without_proof<'a, K: Ord>(
    cx: &PlanContext<'a>,
    size: impl Fn(&InstanceView) -> K,
) -> Vec<InstanceView<'a>> {
    let daemons = cx.daemons();
    let rank = |it: &InstanceView| (class(it), it.host.is_none() || it.tasks() > daemons);
    let mut due = cx.all(|it| it.is_queued());
    due.sort_by_cached_key(|it| (rank(it), size(it), it.tasks(), it.record.launched));
    // Within a rank, an instance's depth is how many of its zone are left when its turn comes.
    let mut left: BTreeMap<&str, usize> = BTreeMap::new();
    let mut ranked: Vec<(usize, InstanceView)> = Vec::with_capacity(due.len());
    for view in due.into_iter().rev() {
        let depth = left.entry(&view.member.zone).or_default();
        *depth += 1;
        ranked.push((*depth, view));
    }
    // The last instances go without a successor, so they should be those of the fullest zones.
    let zones = zones::capacity(cx);
    let fullness = |it: &InstanceView| zones.get(it.member.zone.as_str()).copied();
    ranked.sort_by_cached_key(|(depth, it)| {
        (rank(it), Reverse(*depth), fullness(it), size(it), it.tasks(), it.record.launched)
    });
    ranked.into_iter().map(|(_, view)| view).collect()
}
