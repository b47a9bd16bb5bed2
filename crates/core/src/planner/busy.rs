//! Instances that Auto Scaling will not terminate yet: those in a launch hook, and those entering standby.

use super::{InstanceView, PlanContext, ids, processes, waits};
use crate::Lifecycle;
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
    let given_up = ids(busy.iter().copied().filter(is_new));
    if !given_up.is_empty() {
        // Auto Scaling would launch a successor before the desired capacity has been lowered.
        let gives_back = actions.iter().any(|it| matches!(it, Action::Terminate { decrement: true, .. }));
        let first =
            processes::suspend(cx, &["Launch"]).filter(|_| gives_back && *state == StateName::Restore);
        return Some(first.unwrap_or(Step::act(*state, Action::AbandonLaunch(given_up))));
    }
    let first = busy.first()?;
    let wait =
        if first.member.lifecycle == Lifecycle::Standby { Wait::EnteringStandby } else { Wait::LaunchHook };
    Some(Step::poll(wait(first.id()), waits::backoff(cx).min(seconds(60))))
}
