//! Draining first the instances whose services have yet to run on a new one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{InstanceView, PlanContext, State};
use crate::rollout::{Decision, Inspection, Role};
use crate::{Cluster, InstanceId, Units};

/// The replica services without proof that no drain is trying yet.
fn untried<'a>(cx: &PlanContext<'a>, cluster: &'a Cluster) -> BTreeSet<&'a str> {
    let can_be_tried =
        cx.budgets.surge > Units::ZERO || cx.any(|it| it.role == Role::New && it.state == State::Serving);
    let mut names: BTreeSet<&str> = match &cx.rollout.baseline {
        _ if cx.rollout.is_rolling_back() || !can_be_tried => BTreeSet::new(),
        Some(_) => cx.rollout.services().filter(|(_, record)| record.on_old).map(|(name, _)| name).collect(),
        None => cluster.services.keys().map(String::as_str).collect(),
    };
    let tried: BTreeSet<&str> =
        cx.taken().iter().filter_map(|it| it.drain).flat_map(|it| it.replicas()).collect();
    let is_daemon = |name: &str| cluster.services.get(name).is_some_and(|service| service.daemon);
    names.retain(|name| cx.lacks_proof(name) && !tried.contains(name) && !is_daemon(name));
    names
}

/// Has their tasks read, and forgets those that have none on an instance that is still to go.
pub fn locate(cx: &PlanContext) -> Option<Decision> {
    let cluster = cx.fleet.cluster.as_ref().filter(|_| cx.rollout.baseline.is_some())?;
    let names: Vec<String> = untried(cx, cluster).into_iter().map(str::to_owned).collect();
    if names.iter().any(|name| !cluster.service_tasks.contains_key(name)) {
        return Some(Inspection::Tasks(names).into());
    }
    let is_due = |(id, _): &(InstanceId, _)| cx.get(id).is_some_and(InstanceView::is_due);
    // One with no task at all may be between two.
    let has_left =
        |name: &String| !cluster.tasks_of(name).is_empty() && !cluster.tasks_of(name).iter().any(is_due);
    Some(names.into_iter().filter(has_left).collect::<Vec<_>>())
        .filter(|it| !it.is_empty())
        .map(Decision::NoteNotOnOld)
}

/// Within each of `classes`, the instance that proves most goes first, then the one that adds most, and so on.
/// Of equals, it is the one with the rarest service, since any drain may prove a common one. A service
/// that has died on a new instance comes before all.
pub fn bring_forward<'a, 'b: 'a>(
    cx: &PlanContext,
    classes: impl Iterator<Item = &'a mut [InstanceView<'b>]>,
) {
    let Some(cluster) = &cx.fleet.cluster else { return };
    let (mut untried, mut carried) = (untried(cx, cluster), BTreeMap::<&InstanceId, BTreeSet<&str>>::new());
    for name in &untried {
        cluster.tasks_of(name).iter().for_each(|(id, _)| _ = carried.entry(id).or_default().insert(name));
    }
    // `plan` reads the tasks by instance.
    for id in cluster.tasks.keys().filter(|_| cx.rollout.baseline.is_none()) {
        carried.entry(id).or_default().extend(cx.to_move(cluster, id));
    }
    let mut carriers = BTreeMap::<&str, u32>::new();
    carried.values().flatten().for_each(|name| *carriers.entry(name).or_default() += 1);
    for class in classes {
        for next in 0..class.len() {
            let worth = |view: &InstanceView| {
                let own =
                    || carried.get(&view.member.id).into_iter().flat_map(|it| it.intersection(&untried));
                let is_suspect = own().any(|name| cx.rollout.progress.suspects.contains_key(*name));
                (is_suspect, own().count(), own().map(|name| Reverse(carriers[name])).max())
            };
            let ranked = class.iter().enumerate().skip(next).map(|(at, view)| (worth(view), Reverse(at)));
            let Some(((_, 1.., _), Reverse(best))) = ranked.max() else { break };
            untried.retain(|name| !carried[&class[best].member.id].contains(name));
            class[next..=best].rotate_right(1);
        }
    }
}
