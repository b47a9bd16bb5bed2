//! A rollout's last message: what went wrong, what was done about it, and what is left for its owner.

use super::PlanContext;
use crate::rollout::{Ending, Kept, Outcome};
use crate::text::{argument, counted, no_way_back};
use crate::{Target, WayBack};

/// The failed or aborted target, if the group is left launching it.
fn still_launched<'a>(cx: &PlanContext<'a>) -> Option<&'a Target> {
    let (rollout, targets) = (cx.rollout, &cx.rollout.targets);
    let has_begun = rollout.underway.is_some() || targets.failed;
    targets.current.as_ref().filter(|it| has_begun && rollout.changes_source() && targets.tried.contains(it))
}

/// The message suggests a rollback only if one would work.
pub fn needs_way_back(cx: &PlanContext, ending: &Ending) -> bool {
    let is_unknown = cx.fleet.way_back == WayBack::Unread && cx.rollout.targets.no_way_back.is_none();
    matches!(ending.outcome, Outcome::Failed | Outcome::Aborted) && is_unknown && still_launched(cx).is_some()
}

pub fn message(cx: &PlanContext, ending: &Ending) -> String {
    let (name, group) = (&cx.rollout.group, argument(&cx.rollout.group));
    let reason = ending.reason.trim_end_matches('.');
    let (verb, rest) = match ending.outcome {
        Outcome::Succeeded => return format!("{name}: {reason}.{}", kept(cx)),
        Outcome::Failed => ("failed", after_halt(cx)),
        Outcome::Aborted => ("was aborted", after_halt(cx)),
        Outcome::RolledBack => ("was rolled back", after_rollback(cx)),
    };
    let retry = match cx.policy.is_managed() {
        true => format!("To try again: changeover retry {group}"),
        false => "Its commands are refused until it is tagged changeover:mode=roll or drain.".into(),
    };
    let upkeep = match cx.rollout.is_upkeep() && cx.rollout.request.id.is_none() {
        true => " Nothing is replaced for its age or repaired until the next rollout.",
        false => "",
    };
    format!(
        "{name}: the rollout{} {verb}: {reason}. {rest}{}{upkeep} {retry}",
        cx.rollout.of_images(),
        kept(cx)
    )
}

fn kept(cx: &PlanContext) -> String {
    let Some(Kept { instances, obstacle, instead_of }) = &cx.rollout.restore.kept else {
        return String::new();
    };
    let (sizes, extra) = (cx.sizes.baseline, counted(*instances, "extra instance"));
    let maximum = match sizes.max > instead_of.max {
        true => format!(", and its maximum {} and not {}", sizes.max, instead_of.max),
        false => String::new(),
    };
    format!(
        " The group keeps {extra}, because otherwise {obstacle}. Its desired capacity is {} and not {}{maximum}. Put that in \
         your template, or make room before you lower it.",
        sizes.desired, instead_of.desired
    )
}

fn after_halt(cx: &PlanContext) -> String {
    let (rollout, targets) = (cx.rollout, &cx.rollout.targets);
    let rollback = match targets.no_way_back.as_ref().or(cx.fleet.way_back.why_closed()) {
        Some(why) => format!(" {}", no_way_back(why)),
        None if cx.policy.is_managed() => {
            format!(" To go back: changeover rollback {}.", argument(&rollout.group))
        }
        None => String::new(),
    };
    let restored = if rollout.restore.kept.is_some() {
        "Its processes are restored"
    } else {
        "Its sizes and processes are restored"
    };
    match (still_launched(cx), &targets.current) {
        (Some(target), _) => format!(
            "{restored}, but the group still launches {target}, so any new instance gets that.{rollback}"
        ),
        _ if rollout.underway.is_none() && !targets.failed => "Nothing was changed.".into(),
        _ if cx.fleet.group.is_set() => {
            "The instances' changeover:instance-type tags are as you set them.".into()
        }
        (_, Some(target))
            if targets.failed && cx.any(|it| it.is_present() && rollout.is_from_tried_target(it.member)) =>
        {
            format!(
                "{restored}. The group launches {target} again, and instances of the failed source remain.{rollback}"
            )
        }
        _ => format!("{restored}."),
    }
}

fn after_rollback(cx: &PlanContext) -> String {
    let targets = &cx.rollout.targets;
    let failed = targets.tried.last().map_or("the failed source".into(), ToString::to_string);
    let done = match cx.rollout.progress.terminated {
        0 => "No instance had to be terminated.".into(),
        count => format!("It drained and terminated {} of the failed source.", counted(count, "instance")),
    };
    let (owner, deployment) = match cx.fleet.group.stack_resource() {
        Some((stack, _)) => (format!("CloudFormation stack {stack}"), "a later update of the group"),
        None => ("Your Terraform or other configuration".into(), "the next apply"),
    };
    let left = match targets.change.as_ref().and_then(|change| change.alias.as_ref()) {
        Some(alias) => format!(
            "{owner} still follows {alias}, which is {failed}, and {deployment} restores that. Publish a fix, and the \
             group follows {alias} again by itself."
        ),
        None => format!("{owner} still names {failed}. Change it, or {deployment} restores that."),
    };
    format!("{done} {left}")
}
