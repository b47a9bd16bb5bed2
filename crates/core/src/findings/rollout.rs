//! What would stop a rollout, or hold it up.

use std::collections::BTreeSet;

use super::Finding;
use crate::fit::Obstacle;
use crate::freeze::Freeze;
use crate::gates::GateFailure;
use crate::planner::{Forecast, PlanContext, State, forecast, ids, preflight};
use crate::policy::{Handling, Standalone, show_duration};
use crate::rollout::{Blocker, Wait};
use crate::text::{argument, counted, quoted, sentence, some_of};
use crate::{Balancer, Cluster, Lifecycle, Source, Target};

/// What lasts until the group's owner changes something. The tasks of the instances that are to be
/// replaced must have been read.
pub fn obstacles(cx: &PlanContext, past_limit: Option<Blocker>) -> Vec<Finding> {
    let mut found = Vec::new();
    if !cx.policy.is_managed() {
        let tag = format!(
            "ResourceId={},ResourceType=auto-scaling-group,Key=changeover:mode,Value=roll,PropagateAtLaunch=false",
            cx.fleet.group.name
        );
        let fix = format!(
            "Tag it changeover:mode=roll, in your template or with:\naws autoscaling create-or-update-tags --tags {}",
            quoted(&tag)
        );
        found.push(Finding::problem("mode", "changeover does not manage the group.", fix));
    }
    for problem in &cx.policy.problems {
        let what = format!("The tag {}={:?} is refused.", problem.key, problem.value);
        found.push(Finding::problem("tags", what, &problem.reason));
    }
    for blocker in past_limit.into_iter().chain(preflight::blockers(cx)) {
        let check = match blocker {
            Blocker::NoGate => "gates",
            Blocker::Alarm(_) => "alarms",
            Blocker::Suspended(_) => "processes",
            _ => "settings",
        };
        found.push(Finding::problem(check, sentence(&blocker), blocker.remedy()));
    }
    if let Some(cluster) = &cx.fleet.cluster {
        found.extend(
            immovable(cx, cluster)
                .into_iter()
                .chain(narrow_surge(cx))
                .chain(room(cx))
                .chain(standalone(cx, cluster)),
        );
    }
    if cx.policy.repair_after.is_some() && cx.fleet.cluster.is_none() {
        let what = "changeover:repair-after has no effect, because the group is in no ECS cluster.";
        found.push(Finding::warning(
            "repair",
            what,
            "Remove the tag, or name the cluster in changeover:cluster.",
        ));
    }
    found.extend(set_aside(cx));
    found
}

/// Why a failure would halt, where the default is to roll back.
pub fn why_no_way_back<'a>(cx: &PlanContext<'a>) -> Option<&'a str> {
    let is_configuration =
        matches!(cx.rollout.targets.previous, Some(Target { base: Source::Configuration(_), .. }));
    let deleted = (is_configuration && cx.fleet.group.stack_resource().is_some())
        .then_some("CloudFormation deletes a launch configuration when it replaces it");
    let why = cx.fleet.way_back.why_closed().map(String::as_str).or(deleted)?;
    (cx.policy.on_failure.is_none() && cx.rollout.changes_source()).then_some(why)
}

pub fn no_way_back(cx: &PlanContext) -> Option<Finding> {
    why_no_way_back(cx).map(|why| {
        let what = format!("A failed rollout could not be rolled back, because {why}. It would halt, and the group would go on launching what failed.");
        Finding::warning("rollback", what, "Make a way back, or accept this with changeover:on-failure=halt.")
    })
}

/// What holds up a rollout that starts now, and then passes.
pub fn delays(cx: &PlanContext) -> Vec<Finding> {
    let delay = |check, wait: Wait| {
        Finding::warning(check, format!("It would start by {wait}."), "It then goes on by itself.")
    };
    let mut found = Vec::from_iter(
        cx.fleet.conflicting_update.clone().map(|it| delay("rival", Wait::ConflictingUpdate(it))),
    );
    match cx.standstill.clone() {
        Some(Wait::Frozen(freeze)) => found.push(frozen(&cx.rollout.group, &freeze)),
        window => found.extend(window.map(|wait| delay("window", wait))),
    }
    if !cx.policy.after.is_empty() {
        let what = format!("changeover roll does not wait for {}.", some_of(&cx.policy.after, 3));
        found.push(Finding::warning("waves", what, "A rollout that a change starts does."));
    }
    found
}

pub fn frozen(group: &str, freeze: &Freeze) -> Finding {
    let fix = format!("Rollouts wait until then. To end that: changeover resume {}", argument(group));
    Finding::warning("freeze", format!("The group is {freeze}."), fix)
}

/// Gates that no new instance could pass, going by the instances that are there.
pub fn impassable_gates(cx: &PlanContext) -> Vec<Finding> {
    let (group, mut found) = (&cx.fleet.group, Vec::new());
    if !group.balancers.is_empty() && group.suspended.contains("AddToLoadBalancer") {
        let what =
            "The AddToLoadBalancer process is suspended, so no new instance would pass the load balancer.";
        found.push(Finding::problem("processes", what, "Resume it with aws autoscaling resume-processes."));
    }
    let in_service = cx.all(|it| it.member.lifecycle == Lifecycle::InService && !it.is_draining());
    let first = in_service.first().filter(|_| in_service.iter().all(|it| it.member.gate.is_some()));
    if let Some((id, gate)) = first.and_then(|it| Some((it.id(), it.member.gate.as_ref()?))) {
        let fix = match gate {
            GateFailure::Balancer { name, .. }
                if group.balancers.contains(&Balancer::Classic(name.clone())) =>
            {
                "See that the load balancer has the instances' zones, and that its health check can pass."
            }
            GateFailure::Balancer { state, .. } if state == "unused" => {
                "Attach the target group to a load balancer that has the instances' zones."
            }
            GateFailure::Balancer { .. } => "See that the target group's health check can pass.",
            GateFailure::NotJoined { .. } => "Check changeover:cluster, and ECS_CLUSTER in the user data.",
            _ => "Find out why, since a new instance would have to pass the same gate.",
        };
        found.push(Finding::problem("gates", format!("No instance passes the gates: {id} {gate}."), fix));
    }
    found
}

/// The services whose tasks could not leave an instance, each once.
fn immovable<'a>(cx: &PlanContext<'a>, cluster: &'a Cluster) -> Vec<Finding> {
    let due = ids(&cx.all(|it| it.is_due() && !it.is_draining()));
    let names: BTreeSet<&str> = due.iter().flat_map(|id| cx.to_move(cluster, id)).collect();
    let pinned = cluster.services.iter().filter(|(name, it)| names.contains(name.as_str()) && !it.can_move());
    let pinned = pinned.map(|(name, service)| Obstacle::pinned(name, service));
    pinned.map(|it| Finding::problem("services", sentence(&it), it.remedy())).collect()
}

fn narrow_surge(cx: &PlanContext) -> Option<Finding> {
    let usual = cx.policy.budgets(cx.sizes.baseline.desired).surge;
    (cx.budgets.surge < usual).then(|| {
        let what = format!(
            "The cluster has no instance to spare, so a rollout surges by one instance and not by {usual}."
        );
        Finding::warning(
            "room",
            what,
            "To go faster, set changeover:max-surge. The group may then have to keep an extra instance.",
        )
    })
}

fn room(cx: &PlanContext) -> Option<Finding> {
    let Forecast { peak_extra, borrowed, stuck, can_repack } = forecast(cx);
    if let Some((id, obstacle @ Obstacle::NoRoom { .. })) = stuck {
        if can_repack {
            let what = format!(
                "The rollout is likely to have to repack its new instances, or else to wait at {id}, because {obstacle}."
            );
            return Some(Finding::warning("room", what, obstacle.remedy_in_rollout()));
        }
        let what = format!("{id} cannot be drained, because {obstacle}.");
        return Some(Finding::problem("room", what, obstacle.remedy_in_rollout()));
    }
    (borrowed > 0).then(|| {
        let (borrowed, peak) = (counted(borrowed, "instance"), cx.sizes.baseline.desired + peak_extra);
        let what = format!(
            "The cluster is so full that a rollout is likely to borrow {borrowed} beyond its surge, with a desired capacity of \
             up to {peak}. It then drains new instances until the tasks fit the old size."
        );
        Finding::warning("room", what, "See that your quotas allow for that. changeover:max-surge sets a hard limit.")
    })
}

fn standalone(cx: &PlanContext, cluster: &Cluster) -> Option<Finding> {
    let (policy, tasks) = (cx.policy, cluster.tasks.values().flatten());
    let held = tasks.filter(|task| task.service().is_none() && !policy.ignores(&task.family, &task.group));
    let families: BTreeSet<&str> = held.map(|task| task.family.as_str()).collect();
    (policy.standalone_tasks == Standalone::Wait && !families.is_empty()).then(|| {
        let (limit, families) = (show_duration(policy.drain_timeout), some_of(families, 3));
        let what = format!("A drain waits up to {limit} for standalone tasks to finish: {families}.");
        let fix = "If they never finish, set changeover:standalone-tasks or changeover:ignore-tasks.";
        Finding::warning("standalone-tasks", what, fix)
    })
}

/// Instances that their owner has protected, or put in standby.
fn set_aside(cx: &PlanContext) -> Vec<Finding> {
    let mut found = Vec::new();
    for (setting, words) in [("protected", "protected from scale-in"), ("standby", "in standby")] {
        for (how, verb) in [(Handling::Wait, "waits for"), (Handling::Skip, "skips")] {
            let left =
                ids(&cx.all(|it| it.is_left(how) && (it.state == State::Standby) == (setting == "standby")));
            if !left.is_empty() {
                let what = format!(
                    "A rollout {verb} {} {words}: {}.",
                    counted(left.len(), "instance"),
                    some_of(left, 3)
                );
                let fix = format!("To replace such instances too, set changeover:{setting} to replace.");
                found.push(Finding::warning(setting, what, fix));
            }
        }
    }
    found
}
