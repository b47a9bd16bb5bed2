//! What a rollout says that it waits for, and how soon it plans again.

use jiff::{SignedDuration, Timestamp};

use super::{InstanceView, PlanContext, State};
use crate::Cluster;
use crate::freeze::Freeze;
use crate::rollout::{Action, Rollout, Step, Wait, WaitMode};
use crate::time::seconds;

/// Alarms are still read at this interval while a rollout waits for a person or a window. A day of
/// that is under a thousand state transitions.
pub(super) const IDLE: SignedDuration = SignedDuration::from_mins(5);

const MANY_BOOTING: usize = 12;
const PLANS_APART: SignedDuration = seconds(5);

/// How long to leave the next plan. While many instances boot, each plan finds one or two more that serve. Plans at
/// even intervals find them as soon as more plans in bursts do.
pub fn rest(rollout: &Rollout, now: Timestamp) -> Option<SignedDuration> {
    let step = rollout.pending.as_ref().filter(|it| it.done == it.actions.len() && it.spared.is_empty())?;
    let is_routine = matches!(step.actions[..], [Action::Drain(..), Action::Terminate { .. }]);
    let booting = rollout.instances.values().filter(|it| it.booting && !it.terminated).count();
    let left = (rollout.observed + PLANS_APART).duration_since(now);
    (is_routine && booting > MANY_BOOTING && left >= seconds(1)).then_some(left)
}

/// Observing a large group takes many calls, and ECS allows only twenty a second.
pub(super) fn interval(cx: &PlanContext) -> SignedDuration {
    seconds(5 + cx.instances.len() as i64 / 250)
}

/// For a wait that nothing announces and that may last: a tenth of what it has lasted so far.
pub(super) fn backoff(cx: &PlanContext) -> SignedDuration {
    let since = cx.rollout.waiting.as_ref().map_or(cx.now, |waiting| waiting.since);
    (cx.now.duration_since(since) / 10).clamp(interval(cx), IDLE)
}

pub(super) fn for_person(wait: Wait) -> Step {
    Step::Wait(wait, WaitMode::UntilWoken(IDLE))
}

pub(super) fn for_standstill(cx: &PlanContext) -> Option<Step> {
    let wait = cx.standstill.clone()?;
    let span = match &wait {
        Wait::Window { opens: until }
        | Wait::Soak { until, .. }
        | Wait::Frozen(Freeze { until: Some(until), .. }) => until.duration_since(cx.now).min(IDLE),
        Wait::Frozen(_) | Wait::Paused => IDLE,
        _ => backoff(cx).max(seconds(30)),
    };
    Some(Step::Wait(wait, WaitMode::UntilWoken(span)))
}

/// Waits while another group has just started drains in the cluster, which may not be visible yet.
pub(super) fn for_drains_elsewhere(cx: &PlanContext, cluster: &Cluster) -> Option<Step> {
    Some(Step::poll(Wait::Turn { group: cluster.turn_of.clone()? }, interval(cx)))
}

/// Waits while another group rolls in a cluster that is full.
pub(super) fn for_rollout_elsewhere(cx: &PlanContext) -> Option<Step> {
    let group = cx.fleet.cluster.as_ref()?.reserved_by.clone()?;
    Some(Step::poll(Wait::Turn { group }, backoff(cx).clamp(seconds(15), seconds(60))))
}

/// Waits until the replaced instances are gone and their successors serve. None if they do.
pub fn until_replaced(cx: &PlanContext) -> Option<Step> {
    // In a group that keeps scaling out there is always some instance booting.
    if cx.serving() < cx.sizes.held.desired && cx.expects_instances() {
        return Some(for_instances(cx));
    }
    until_gone(cx)
}

/// The same for a strategy that can do with a part of its surge, if the rest fails to launch.
pub(super) fn until_replaced_with_any_surge(cx: &PlanContext) -> Option<Step> {
    let makes_do = cx.fleet.failed_launch.is_some()
        && cx.serving() > cx.sizes.baseline.desired
        && cx.unready().is_empty();
    if makes_do { until_gone(cx) } else { until_replaced(cx) }
}

fn until_gone(cx: &PlanContext) -> Option<Step> {
    let leaving = cx.all(|it| {
        it.state == State::Leaving && (it.is_old() || (it.record.terminated && !it.record.booting))
    });
    (!leaving.is_empty()).then(|| for_drains(cx, &leaving))
}

/// Waits for more instances to serve.
pub fn for_instances(cx: &PlanContext) -> Step {
    let (unready, backoff) = (cx.unready(), backoff(cx).min(seconds(60)));
    if let Some(first) = unready.iter().min_by_key(|it| it.record.launched.unwrap_or(cx.now)) {
        let wait =
            Wait::Boot { instance: first.id(), gate: first.member.gate.clone(), others: unready.len() - 1 };
        return Step::poll(wait, unready.iter().map(|it| boot_interval(cx, it)).min().unwrap_or(backoff));
    }
    if cx.is_launching() {
        let failing = cx.fleet.failed_launch.as_ref().map(|(_, message)| message.clone());
        let shortest = cx.rollout.shortest_boot.unwrap_or(seconds(10)).min(seconds(30));
        return Step::poll(Wait::Launch { failing }, shortest.max(backoff));
    }
    let idle = cx.instances.iter().find(|it| it.is_capacity() && it.state != State::Serving);
    let wait = idle.map(|it| Wait::NotServing { instance: it.id(), gate: it.member.gate.clone() });
    Step::poll(wait.unwrap_or(Wait::Settling), backoff)
}

/// Sleeps through the part of a boot in which no instance has been ready yet, then polls often.
pub(super) fn boot_interval(cx: &PlanContext, view: &InstanceView) -> SignedDuration {
    let left = |moment: Timestamp| moment.duration_since(cx.now).min(seconds(30));
    if let Some(since) = view.record.passing_since {
        return left(since + cx.policy.warmup);
    }
    let age = view.record.launched.map_or(SignedDuration::ZERO, |at| cx.now.duration_since(at));
    let usual = interval(cx);
    let span = match cx.rollout.shortest_boot {
        Some(shortest) if age < shortest => left(cx.now + (shortest - age)).max(usual - seconds(3)),
        Some(shortest) if age < shortest + seconds(10) => usual - seconds(3),
        _ => (age / 30).clamp(usual, seconds(30)),
    };
    // An instance that has yet to join its cluster must then start its daemons, so it is not nearly ready.
    if cx.daemons() > 0 && view.host.is_none() { span.max(usual * 2) } else { span }
}

/// Waits for one of `draining` to be released.
pub fn for_drains(cx: &PlanContext, draining: &[InstanceView]) -> Step {
    let oldest = draining.iter().min_by_key(|it| it.drain.map_or(cx.now, |drain| drain.began));
    let Some(oldest) = oldest else { return for_instances(cx) };
    let wait = Wait::Drain { instance: oldest.id(), hold: oldest.drain.and_then(|drain| drain.hold.clone()) };
    // Being woken by each of many releases would cost more than it gains.
    if draining.len() > 10 {
        return Step::poll(wait, backoff(cx).min(seconds(60)));
    }
    let all_will_wake_it = draining.iter().all(|it| it.drain.is_some_and(|drain| drain.hold.is_some()));
    Step::Wait(wait, WaitMode::UntilWoken(backoff(cx).max(seconds(if all_will_wake_it { 60 } else { 0 }))))
}
