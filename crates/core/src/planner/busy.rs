//! Instances that Auto Scaling will not terminate yet: those in a launch hook, and those entering standby.

use super::{InstanceView, PlanContext, ids, processes, waits};
use crate::Lifecycle;
use crate::drain::{Drain, TaskKind};
use crate::rollout::{Action, StateName, Step, Wait};
use crate::time::seconds;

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
    if let Some(step) = drain_first(cx, &given_up) {
        return Some(step);
    }
    if !given_up.is_empty() {
        // Auto Scaling would launch a successor before the desired capacity has been lowered.
        let gives_back = actions.iter().any(|it| matches!(it, Action::Terminate { decrement: true, .. }));
        let first =
            processes::suspend(cx, &["Launch"]).filter(|_| gives_back && *state == StateName::Restore);
        return Some(first.unwrap_or(Step::act(*state, Action::AbandonLaunch(ids(&given_up)))));
    }
    let first = busy.first()?;
    let wait =
        if first.member.lifecycle == Lifecycle::Standby { Wait::EnteringStandby } else { Wait::LaunchHook };
    Some(Step::poll(wait(first.id()), waits::backoff(cx).min(seconds(60))))
}

/// AWS does not say that termination hooks run after ABANDON, so the tasks go before it.
fn drain_first(cx: &PlanContext, given_up: &[InstanceView]) -> Option<Step> {
    let joined = || given_up.iter().filter(|it| it.host.is_some_and(|host| host.connected));
    let undrained = ids(joined().filter(|it| it.drain.is_none_or(|drain| drain.registrations.is_empty())));
    if !undrained.is_empty() {
        return Some(Step::act(StateName::Drain, Action::DrainLaunching(undrained)));
    }
    let is_empty = |drain: &Drain| {
        let has_daemon = drain.tasks_of(&[TaskKind::Daemon], cx.policy).next().is_some();
        drain.is_settled() && drain.hold.is_none() && !has_daemon
    };
    let draining: Vec<InstanceView> =
        joined().filter(|it| !it.drain.is_some_and(is_empty)).copied().collect();
    (!draining.is_empty()).then(|| waits::for_drains(cx, &draining))
}
