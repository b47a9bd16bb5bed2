//! Changing a plain instance's type in place: stop, retype, start, and wait for the gates.
//!
//! Which instance is next, and when, is decided as for any stateful group.

use super::{InstanceView, PlanContext, waits};
use crate::policy::show_duration;
use crate::rollout::{Action, Decision, Retyping, StateName, Step, Wait};
use crate::set;
use crate::time::{LONGEST_STALE, STALE, passed, seconds};

/// How often a call is made before the new type is given up.
const TRIES: u32 = 3;

fn revert(change: &Retyping, failure: Option<String>) -> Decision {
    Decision::Retype(Retyping { to: change.from.clone(), failure, call: None, tries: 0, ..change.clone() })
}

/// What terminating is for a member of a group.
pub fn begin(cx: &PlanContext, view: &InstanceView) -> Decision {
    let (instance, from) = (view.id(), view.member.origin.instance_type.clone());
    if let Some(why) = cx.fleet.retype_refusals.get(&instance) {
        return Decision::Fail(format!("{instance} {why}"));
    }
    let described = set::instances(&cx.fleet.group).iter().find(|it| it.id == instance);
    let to = described.map_or_else(|| from.clone(), set::wanted_type);
    Decision::Retype(Retyping { instance, from, to, ..Retyping::default() })
}

pub fn carry_on(cx: &PlanContext) -> Option<Decision> {
    let change = cx.rollout.restore.retyping.as_ref()?;
    let (id, to) = (&change.instance, &change.to);
    let Some((view, instance)) =
        cx.get(id).zip(set::instances(&cx.fleet.group).iter().find(|it| it.id == *id))
    else {
        return Some(Decision::EndRetype(Some(format!("{id} left the set while it was being changed"))));
    };
    let started = matches!(change.call, Some((Action::Start(_), _)));
    // A read from before the latest call would show that call as never made. A start shows in the launch time.
    let fresh = change.call.as_ref().is_none_or(|(_, at)| {
        let is_dated = cx.rollout.refused.is_some() || (started && instance.launched >= Some(*at - STALE));
        passed(*at, if is_dated { STALE } else { LONGEST_STALE }, cx.now)
    });
    let retyped = instance.instance_type == *to;
    let untouched = matches!(change.call, None | Some((Action::Stop(_), _)));
    if cx.rollout.ending().is_some() && untouched && *to != change.from {
        return Some(revert(change, None));
    }
    let wait = |goal: &str| {
        let wait = Wait::Power { instance: id.clone(), goal: goal.to_owned() };
        Step::poll(wait, waits::backoff(cx).min(seconds(60))).into()
    };
    Some(match instance.state.as_str() {
        "stopped" if retyped && (fresh || !started) => {
            call(cx, change, StateName::Start, Action::Start(id.clone()))
        }
        "stopped" if !retyped && (fresh || untouched) => {
            call(cx, change, StateName::Retype, Action::Retype(id.clone(), to.clone()))
        }
        "running" if started && retyped && fresh => boot(cx, change, view),
        "running" if fresh => call(cx, change, StateName::Stop, Action::Stop(id.clone())),
        _ if started => wait("start"),
        _ if untouched => wait("stop"),
        _ => wait("show its new type"),
    })
}

fn call(cx: &PlanContext, change: &Retyping, state: StateName, action: Action) -> Decision {
    let Some((_, at)) = change.call.as_ref().filter(|(last, _)| *last == action && change.tries >= TRIES)
    else {
        return Step::act(state, action).into();
    };
    let error = cx.rollout.refused.as_ref().map_or("it had no effect", |(_, error)| error);
    let (id, to) = (&change.instance, &change.to);
    match state {
        StateName::Stop => {
            let failure =
                change.failure.iter().cloned().chain([format!("{id} could not be stopped ({error})")]);
            Decision::EndRetype(Some(failure.collect::<Vec<_>>().join(", and ")))
        }
        _ if *to != change.from => revert(change, Some(format!("{id} could not start as {to} ({error})"))),
        // The old type too can be short of capacity. The instance is never left stopped.
        _ if passed(*at, seconds(60), cx.now) => Step::act(state, action).into(),
        _ => {
            let wait = Wait::Power { instance: id.clone(), goal: format!("start as {to} ({error})") };
            Step::poll(wait, seconds(60)).into()
        }
    }
}

fn boot(cx: &PlanContext, change: &Retyping, view: &InstanceView) -> Decision {
    let (id, from, limit) = (&change.instance, &change.from, cx.policy.ready_timeout);
    if !view.record.booting {
        return Decision::EndRetype(
            change.failure.as_ref().map(|failure| format!("{failure}, so it is a {from} again")),
        );
    }
    let overdue = view.record.down_since.is_some_and(|since| passed(since, limit, cx.now));
    let Some(gate) = view.member.gate.as_ref().filter(|_| overdue) else {
        let wait = Wait::Boot { instance: id.clone(), gate: view.member.gate.clone(), others: 0 };
        return Step::poll(wait, waits::boot_interval(cx, view)).into();
    };
    let failure = format!("{id} {gate} after {} as {}", show_duration(limit), change.to);
    match &change.failure {
        Some(first) => Decision::EndRetype(Some(format!("{first}. Put back, {failure}"))),
        None if change.to == *from => Decision::EndRetype(Some(failure)),
        None => revert(change, Some(failure)),
    }
}
