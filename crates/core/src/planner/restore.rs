//! Putting back everything that a rollout has changed: instances, sizes and processes.

use std::cmp::Reverse;

use jiff::SignedDuration;

use super::{InstanceView, PlanContext, State, failure, ids, processes, waits, zones};
use crate::rollout::{Action, Ending, Role, StateName, Step, Wait};
use crate::text::option;
use crate::time::{STALE, passed, seconds};
use crate::{CORDON, HostStatus, InstanceId, Lifecycle, Units, strategy};

/// Auto Scaling may start a successor only once its predecessor has left the group.
const LAUNCH_WITHIN: SignedDuration = seconds(180);

pub(super) fn everything(cx: &PlanContext, ending: &Ending) -> Step {
    let finish = || Step::Finish(ending.clone());
    if cx.policy.mode.is_none() {
        let repairs = repairs(cx);
        return if repairs.is_empty() { finish() } else { waits::for_person(Wait::Untagged { repairs }) };
    }
    let suspended: Vec<&str> = cx.rollout.restore.suspended.iter().map(String::as_str).collect();
    let cordoned = ids(&cordoned(cx));
    put_back(cx, &cx.taken())
        .or_else(|| (!cordoned.is_empty()).then(|| Step::act(StateName::Restore, Action::Uncordon(cordoned))))
        .or_else(|| sizes(cx))
        .or_else(|| trim_overshoot(cx))
        .or_else(|| strategy::of(cx).before_ending(cx))
        .or_else(|| processes::resume(cx, &suspended))
        .unwrap_or_else(finish)
}

fn cordoned<'a>(cx: &PlanContext<'a>) -> Vec<InstanceView<'a>> {
    cx.all(|it| it.record.cordoned && it.is_present())
}

/// A weighted surge can launch more than was asked for. What of that does not serve must go before
/// Auto Scaling may terminate again, and chooses for itself.
fn trim_overshoot(cx: &PlanContext) -> Option<Step> {
    let (mut over, unready) = (cx.capacity() - cx.sizes.held.desired, cx.unready());
    let idle = unready.iter().filter(|it| it.state == State::Booting && it.is_capacity());
    let instances = ids(idle.filter(|it| over.take(it.member.weight)));
    let ours_to_trim = cx.rollout.restore.suspended.contains("Terminate") && !instances.is_empty();
    ours_to_trim.then(|| Step::act(StateName::Restore, Action::Terminate { instances, decrement: false }))
}

pub fn put_back(cx: &PlanContext, taken: &[InstanceView]) -> Option<Step> {
    let in_standby =
        || taken.iter().filter(|it| it.is_sent_to_standby() && it.member.lifecycle == Lifecycle::Standby);
    if in_standby().next().is_some() {
        let extra = cx.sizes.extra() + in_standby().map(|it| it.member.weight).sum();
        return Some(cx.shift(StateName::Restore, Action::ExitStandby(ids(in_standby())), extra));
    }
    (!taken.is_empty()).then(|| Step::act(StateName::Restore, Action::Undrain(ids(taken))))
}

/// Brings the sizes back to their baselines. None once they are there.
///
/// Simply lowering the desired capacity would let Auto Scaling choose what goes, and it prefers
/// the oldest launch source: the instances that are known to work.
pub(super) fn sizes(cx: &PlanContext) -> Option<Step> {
    let resize = |extra: Units| cx.resize(StateName::Restore, extra);
    if cx.sizes.extra() == Units::ZERO {
        return (!cx.sizes.is_at_baseline()).then(|| resize(Units::ZERO));
    }
    // A launch between this observation and the write would leave Auto Scaling one to choose.
    let cancel =
        || processes::suspend(cx, &["Launch"]).unwrap_or_else(|| resize(cx.sizes.extra() - cx.unlaunched()));
    let first = wait_for_short_zone(cx).or_else(|| cx.is_launching().then(cancel));
    first.or_else(|| wait_for_put_back(cx)).or_else(|| {
        let Surplus { instances, left_over, .. } = surplus(cx, cx.sizes.extra(), true);
        Some(match instances.is_empty() {
            // Less than one instance's weight is left, and Auto Scaling never scales in below desired.
            true => resize(Units::ZERO),
            false => {
                cx.shift(StateName::Restore, Action::Terminate { instances, decrement: true }, left_over)
            }
        })
    })
}

struct Surplus {
    instances: Vec<InstanceId>,
    left_over: Units,
    /// How uneven the zones are afterwards.
    spread: Units,
}

/// The instances that make up `extra`. Those that do not serve go first, then new ones, from the
/// fullest zone.
fn surplus(cx: &PlanContext, mut extra: Units, booting_is_idle: bool) -> Surplus {
    let (mut zones, mut candidates) = (zones::capacity(cx), cx.all(|it| it.is_capacity()));
    let mut instances = Vec::new();
    loop {
        let first = candidates.iter().enumerate().min_by_key(|(_, it)| {
            let idle = matches!(it.state, State::Down | State::Drained)
                || (it.state == State::Booting && booting_is_idle);
            let old = it.role != Role::New && !it.record.booting;
            (
                old && it.handling.is_some(),
                !idle,
                idle && it.is_warming(),
                // A light one taken first could leave too few units for a heavy one.
                Reverse(Some(it.member.weight).filter(|weight| idle && *weight <= extra)),
                old,
                Reverse(zones.get(it.member.zone.as_str())),
                it.tasks(),
                Reverse(it.record.launched),
            )
        });
        let Some((index, _)) = first.filter(|(_, it)| extra.take(it.member.weight)) else {
            return Surplus { instances, left_over: extra, spread: zones::spread(&zones) };
        };
        let member = candidates.swap_remove(index).member;
        zones.entry(&member.zone).and_modify(|units| *units = *units - member.weight);
        instances.push(member.id.clone());
    }
}

/// Waits for a successor whose zone would be left short without it, unless it looks unlikely to serve.
fn wait_for_short_zone(cx: &PlanContext) -> Option<Step> {
    let (extra, progress) = (cx.sizes.extra(), &cx.rollout.progress);
    let if_now = surplus(cx, extra - cx.unlaunched(), true).spread;
    let booting = cx.all(|it| it.state == State::Booting);
    let failing =
        booting.iter().any(|it| failure::has_failed(cx, it)) || progress.launches_failing_since.is_some();
    if !zones::must_end_even(cx) || if_now <= Units(1) || failing {
        return None;
    }
    let just_terminated = progress.last_change.is_some_and(|at| !passed(at, LAUNCH_WITHIN, cx.now));
    let worth_it = match cx.is_launching() {
        true => just_terminated && !cx.fleet.group.suspended.contains("Launch"),
        false => !booting.is_empty() && surplus(cx, extra, false).spread < if_now,
    };
    worth_it.then(|| waits::for_instances(cx))
}

/// Instances that were just put back must be seen serving, or they would be taken for the surplus.
fn wait_for_put_back(cx: &PlanContext) -> Option<Step> {
    let put_back = cx.rollout.progress.put_back?;
    if !passed(put_back, STALE, cx.now) {
        return Some(Step::poll(Wait::Settling, (put_back + STALE).duration_since(cx.now)));
    }
    let late = cx.instances.iter().find(|it| it.record.returning && it.is_capacity())?;
    let wait = Wait::NotServing { instance: late.id(), gate: late.member.gate.clone() };
    (!passed(put_back, cx.policy.ready_timeout, cx.now)).then(|| Step::poll(wait, waits::interval(cx)))
}

/// The commands that restore everything, for a group that changeover may no longer touch.
fn repairs(cx: &PlanContext) -> Vec<String> {
    let group = option("auto-scaling-group-name", &cx.rollout.group);
    let cluster = cx.fleet.cluster.as_ref().map(|it| option("cluster", &it.name)).unwrap_or_default();
    let (taken, mut commands) = (cx.taken(), Vec::new());
    for host in taken.iter().filter_map(|it| it.host).filter(|host| host.status == HostStatus::Draining) {
        let arn = &host.arn;
        commands.push(format!(
            "aws ecs update-container-instances-state {cluster} --status ACTIVE --container-instances {arn}"
        ));
    }
    for host in cordoned(cx).iter().filter_map(|it| it.host).filter(|host| host.cordoned) {
        commands.push(format!(
            "aws ecs delete-attributes {cluster} --attributes name={CORDON},targetId={}",
            host.arn
        ));
    }
    for view in taken.iter().filter(|it| it.member.lifecycle == Lifecycle::Standby) {
        commands.push(format!("aws autoscaling exit-standby {group} --instance-ids {}", view.id()));
    }
    if !cx.sizes.is_at_baseline() {
        let sizes = cx.sizes.baseline;
        commands.push(format!(
            "aws autoscaling update-auto-scaling-group {group} --min-size {} --desired-capacity {} --max-size {}",
            sizes.min, sizes.desired, sizes.max
        ));
    }
    let suspended = cx.rollout.restore.suspended.intersection(&cx.fleet.group.suspended);
    let suspended = suspended.map(String::as_str).collect::<Vec<_>>().join(" ");
    if !suspended.is_empty() {
        commands.push(format!("aws autoscaling resume-processes {group} --scaling-processes {suspended}"));
    }
    commands
}
