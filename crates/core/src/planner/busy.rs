//! Instances that cannot be terminated yet: those in a launch hook, those entering standby, and those with tasks
//! while no hook is known to hold them.

use super::{InstanceView, PlanContext, ids, processes, waits};
use crate::Lifecycle;
use crate::rollout::{Action, StateName, Step, Wait};
use crate::time::{BROKEN_AFTER, passed, seconds};

/// What must come before a step that terminates such an instance, or takes it out of standby.
pub fn clear_the_way(cx: &PlanContext, step: &Step) -> Option<Step> {
    let Step::Act { state, actions, .. } = step else { return None };
    let named = actions.iter().flat_map(|action| match action {
        Action::Terminate { instances, .. } | Action::ExitStandby(instances) => instances.as_slice(),
        _ => &[],
    });
    let busy: Vec<&InstanceView> = named.filter_map(|id| cx.get(id)).filter(|it| it.member.busy).collect();
    let is_new = |it: &&InstanceView| it.member.lifecycle == Lifecycle::Pending && it.record.booting;
    let given_up: Vec<InstanceView> = busy.iter().copied().filter(is_new).copied().collect();
    // AWS does not say that termination hooks run after ABANDON.
    let joined = given_up.iter().filter(|it| it.host.is_some_and(|host| host.connected));
    if let Some(step) = drain_first(cx, joined.copied().collect()) {
        return Some(step);
    }
    if !given_up.is_empty() {
        // Auto Scaling would launch a successor before the desired capacity has been lowered.
        let gives_back = actions.iter().any(|it| matches!(it, Action::Terminate { decrement: true, .. }));
        let first =
            processes::suspend(cx, &["Launch"]).filter(|_| gives_back && *state == StateName::Restore);
        return Some(first.unwrap_or(Step::act(*state, Action::AbandonLaunch(ids(&given_up)))));
    }
    let Some(first) = busy.first() else { return drain_for_lack_of_hook(cx, *state, actions) };
    let wait =
        if first.member.lifecycle == Lifecycle::Standby { Wait::EnteringStandby } else { Wait::LaunchHook };
    Some(Step::poll(wait(first.id()), waits::backoff(cx).min(seconds(60))))
}

/// Only for instances that will be chosen again once they are drained.
fn drain_for_lack_of_hook(cx: &PlanContext, state: StateName, actions: &[Action]) -> Option<Step> {
    cx.rollout.hooks_unread.filter(|at| !passed(*at, BROKEN_AFTER, cx.now))?;
    let named = actions
        .iter()
        .find_map(|it| if let Action::Terminate { instances, .. } = it { Some(instances) } else { None })?;
    drain_first(
        cx,
        cx.all(|it| named.contains(&it.member.id) && (it.taken.is_some() || state == StateName::Restore)),
    )
}

fn drain_first(cx: &PlanContext, mut going: Vec<InstanceView>) -> Option<Step> {
    let is_undrained =
        |it: &&InstanceView| it.drain.is_none_or(|drain| drain.registrations.is_empty() && it.host.is_some());
    let undrained = ids(going.iter().filter(is_undrained));
    if !undrained.is_empty() {
        return Some(Step::act(StateName::Drain, Action::DrainUntaken(undrained)));
    }
    going.retain(|it| !it.drain.is_some_and(|drain| drain.is_emptied(cx.policy)));
    (!going.is_empty()).then(|| waits::for_drains(cx, &going))
}
