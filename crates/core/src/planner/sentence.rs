//! The plain sentences that say where a rollout stands.

use super::{PlanContext, State, ending, proof};
use crate::InstanceId;
use crate::policy::show_duration;
use crate::rollout::{Action, Step, Wait};
use crate::text::some_of;
use crate::time::show;

/// Instances that are gone, and all that this rollout replaces.
pub fn tally(cx: &PlanContext) -> (u32, u32) {
    let going = cx.count(|it| it.is_old() && it.state == State::Leaving && it.record.terminated);
    let retyping = cx.rollout.restore.retyping.as_ref().map(|change| &change.instance);
    let terminated = cx.rollout.progress.terminated;
    (
        terminated.saturating_sub(going),
        terminated + cx.count(|it| it.is_due() || retyping == Some(&it.member.id)),
    )
}

pub fn verb(cx: &PlanContext) -> &'static str {
    if cx.fleet.group.is_set() { "retyped" } else { "replaced" }
}

/// Describes a step that has not been committed yet.
pub fn describe(cx: &PlanContext, step: &Step) -> String {
    let doing = match step {
        Step::Finish(end) => return ending::message(cx, end),
        Step::Inspect(_) => "reading more of the fleet".into(),
        Step::Wait(wait @ Wait::Proof { .. }, _) => {
            let deadline = cx.taken().iter().filter_map(|it| proof::missing(cx, it)).map(|(_, at)| at).min();
            let fails = deadline.map(|at| format!("; fails at {}", show(at))).unwrap_or_default();
            match cx.policy.prove_for {
                span if span.is_zero() => format!("{wait}{fails}"),
                span => format!("{wait} for {}{fails}", show_duration(span)),
            }
        }
        Step::Wait(wait, _) => wait.to_string(),
        Step::Act { actions, .. } => {
            let main = actions.iter().find(|action| !matches!(action, Action::Resize { .. }));
            match &actions[..] {
                [Action::Drain(..), terminate] => format!("draining and {}", action(terminate)),
                _ => main.or(actions.first()).map(action).unwrap_or_default(),
            }
        }
    };
    let (done, total) = tally(cx);
    match cx.rollout.ending() {
        Some(_) => format!("restoring the group's sizes and processes; {doing}"),
        None if cx.rollout.is_rolling_back() => format!("{done} of {total} rolled back; {doing}"),
        None => format!("{done} of {total} {}; {doing}", verb(cx)),
    }
}

fn action(action: &Action) -> String {
    let some = |ids: &[InstanceId]| some_of(ids, 1);
    match action {
        Action::Resize { to, .. } => {
            format!("setting the sizes to minimum {}, desired {}, maximum {}", to.min, to.desired, to.max)
        }
        Action::Suspend(processes) => format!("suspending {}", processes.join(", ")),
        Action::Resume(processes) => format!("resuming {}", processes.join(", ")),
        Action::Cordon(ids) => format!("cordoning {}", some(ids)),
        Action::Uncordon(ids) => format!("lifting the cordon from {}", some(ids)),
        Action::Drain(ids, _) | Action::DrainUntaken(ids) => format!("draining {}", some(ids)),
        Action::Empty(ids) => format!("draining {}, to move its tasks", some(ids)),
        Action::Undrain(ids) => format!("putting {} back into service", some(ids)),
        Action::EnterStandby(ids) => format!("moving {} to standby", some(ids)),
        Action::ExitStandby(ids) => format!("bringing {} back from standby", some(ids)),
        Action::Terminate { instances, .. } => format!("terminating {}", some(instances)),
        Action::AbandonLaunch(ids) => format!("abandoning the launch of {}", some(ids)),
        Action::DiscardWarm(ids) => format!("discarding {} from the warm pool", some(ids)),
        Action::Stop(id) => format!("stopping {id}"),
        Action::Retype(id, to) => format!("changing {id} to {to}"),
        Action::Start(id) => format!("starting {id}"),
        Action::Repoint(target) => format!("pointing the group back at {target}"),
    }
}
