//! What a rollout is likely to need for the tasks to fit, found by playing it through on the cluster as it is.

use super::{InstanceView, PlanContext, borrow, capacity, ids, queue};
use crate::drain::Claim;
use crate::fit::Obstacle;
use crate::{Cluster, InstanceId, Units, strategy};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// The most capacity above desired.
    pub peak_extra: Units,
    /// Instances that are launched only because tasks lack room.
    pub borrowed: u32,
    /// The instance at which it would come to wait, and why.
    pub stuck: Option<(InstanceId, Obstacle)>,
    /// By then it has new instances to repack, which may make room.
    pub can_repack: bool,
}

/// The tasks of the instances that are to be replaced must have been read. New instances are taken to be like them.
pub fn forecast(cx: &PlanContext) -> Forecast {
    let mut forecast = Forecast { peak_extra: cx.surge_for(cx.outdated()), ..Forecast::default() };
    let Some(cluster) = &cx.fleet.cluster else { return forecast };
    let mut free = capacity::as_read(cx, cluster);
    let mut left = queue::largest_first(cx, &free);
    left.retain(|it| it.host.is_some() && !it.is_draining());
    let Some(model) = left.iter().max_by_key(|it| it.member.weight).map(InstanceView::id) else {
        return forecast;
    };
    let count = |units: Units| units.0.div_ceil(cx.heaviest.0);
    let (whole, mut extra) = (strategy::of(cx).rules().first_claim == Claim::MoveTasks, 0);
    while let Some(first) = left.first().copied() {
        let surge = count(cx.surge_for(left.iter().map(|it| it.member.weight).sum()));
        free.imagine(&model, surge.saturating_sub(extra));
        extra = extra.max(surge);
        let size =
            cx.as_instances(cx.budgets.batch).min(extra + count(cx.may_be_unavailable())).max(1) as usize;
        let (batch, candidates) =
            (ids(left.iter().take(size)), || left.iter().take(size + capacity::CANDIDATES));
        let mut going = match whole {
            true if free.obstacle(&batch).is_none() => batch.clone(),
            _ => ids(candidates().filter(|it| free.obstacle(&[it.id()]).is_none()).take(size)),
        };
        going.truncate(free.fitting_together(&going));
        if going.is_empty() {
            // The earlier parts of a blue-green batch are still there.
            let held = if whole { count(forecast.peak_extra) } else { extra };
            let most = count(cx.most_extra()).saturating_sub(held);
            let borrowed = borrow::needed(&free, &batch, &model, most);
            let spared = candidates().find(|it| !whole && allows_gap(cx, cluster, it));
            match (spared.filter(|_| surge == 0 || borrowed.is_none()), borrowed) {
                (Some(spared), _) => going.push(spared.id()),
                (None, Some(borrowed)) => forecast.borrowed += borrowed,
                (None, None) => {
                    let obstacle = free.obstacle(&[first.id()]).or_else(|| free.obstacle(&batch));
                    return Forecast { stuck: obstacle.map(|it| (first.id(), it)), ..forecast };
                }
            }
            let added = if going.is_empty() { borrowed.unwrap_or(1) } else { 1 };
            free.imagine(&model, added);
            extra += added;
            if going.is_empty() {
                forecast.peak_extra =
                    forecast.peak_extra.max(Units((held + added) * cx.heaviest.0).min(cx.most_extra()));
            }
        }
        forecast.can_repack |= surge > 0 && !going.is_empty();
        free.remove(&going);
        free.imagine(&model, (going.len() as u32).saturating_sub(extra));
        extra = extra.saturating_sub(going.len() as u32);
        left.retain(|it| !going.contains(&it.member.id));
    }
    forecast
}

/// Whether the group and each service could do without the instance until its successor is up.
fn allows_gap(cx: &PlanContext, cluster: &Cluster, view: &InstanceView) -> bool {
    let names = cx.to_move(cluster, &view.member.id);
    let can_spare = |name: &&str| {
        let here = names.iter().filter(|it| *it == name).count();
        cluster.services.get(*name).is_none_or(|it| it.desired as usize >= it.fewest_healthy() + here)
    };
    (cx.budgets.surge > Units::ZERO || cx.accepts_unproved_gap())
        && view.member.weight <= cx.may_be_unavailable()
        && names.iter().all(can_spare)
}
