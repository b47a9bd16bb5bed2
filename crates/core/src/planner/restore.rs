//! Putting back everything that a rollout has changed: instances, sizes and processes.

use super::{InstanceView, PlanContext, ids, processes, surplus, waits, zones};
use crate::rollout::{Action, Decision, Ending, StateName, Step, Wait};
use crate::text::option;
use crate::{CORDON, HostStatus, Lifecycle, strategy};

pub(super) fn everything(cx: &PlanContext, ending: &Ending) -> Decision {
    let finish = || Step::Finish(ending.clone());
    if cx.policy.mode.is_none() {
        let repairs = repairs(cx);
        return if repairs.is_empty() { finish() } else { waits::for_person(Wait::Untagged { repairs }) }
            .into();
    }
    group(cx).unwrap_or_else(|| finish().into())
}

/// None once the group is as it would be with no rollout.
pub(super) fn group(cx: &PlanContext) -> Option<Decision> {
    // A rollout that only stands still can even the zones out later, and heeds the gates as it does.
    let stays = |process: &str| {
        process == "AZRebalance" && cx.rollout.ending().is_none() && zones::have_become_uneven(cx)
    };
    let suspended: Vec<&str> =
        cx.rollout.restore.suspended.iter().map(String::as_str).filter(|it| !stays(it)).collect();
    let cordoned = ids(&cordoned(cx));
    let instances = put_back(cx, &cx.taken()).or_else(|| {
        (!cordoned.is_empty()).then(|| Step::act(StateName::Restore, Action::Uncordon(cordoned)))
    });
    let processes = || strategy::of(cx).before_ending(cx).or_else(|| processes::resume(cx, &suspended));
    (instances.map(Decision::Step).or_else(|| surplus::sizes(cx)).or_else(|| surplus::overshoot(cx)))
        .or_else(|| processes().map(Decision::Step))
}

fn cordoned<'a>(cx: &PlanContext<'a>) -> Vec<InstanceView<'a>> {
    cx.all(|it| it.record.cordoned && it.is_present())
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

/// The commands that restore everything, for a group that changeover may no longer touch.
fn repairs(cx: &PlanContext) -> Vec<String> {
    let group = option("auto-scaling-group-name", &cx.rollout.group);
    let cluster = cx.fleet.cluster.as_ref().map(|it| option("cluster", &it.name)).unwrap_or_default();
    let (taken, mut commands) = (cx.all(|it| it.taken.is_some()), Vec::new());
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
