//! Saying why a drain is taking so long, and what to do about it.

use jiff::Timestamp;

use super::{Document, Drain, Hold, TaskKind};
use crate::fit::{FreeCapacity, Obstacle};
use crate::policy::{Policy, show_duration};
use crate::text::{argument, option};
use crate::time::{passed, show};
use crate::{Alert, Cluster, Task};

fn key(drain: &Drain) -> String {
    format!("drain {} {}", drain.instance, drain.began.as_second())
}

pub fn skipped_document_alert(drain: &Drain) -> Option<Alert> {
    let (Some(Document::Undeliverable(why)), true) = (&drain.document, drain.is_released()) else {
        return None;
    };
    let text = format!(
        "{}: {} was released without its drain document, because Systems Manager could not reach it \
         ({why}). Check the SSM agent and the instance profile of the group's instances.",
        drain.group, drain.instance
    );
    Some(Alert::warning(format!("{} document", key(drain)), text))
}

pub fn heartbeat_alert(drain: &Drain, error: &str, now: Timestamp) -> Option<Alert> {
    let hook = drain.hook.as_ref().filter(|hook| hook.has_missed_heartbeat(now))?;
    let text = format!(
        "{}: {} is draining, but its hook cannot be kept alive ({error}). Unless that call works by {}, Auto Scaling \
         terminates it with whatever still runs there. To see what does: changeover why {}",
        drain.group,
        drain.instance,
        show(hook.heartbeat + hook.heartbeat_timeout),
        drain.instance
    );
    Some(Alert::critical(format!("{} heartbeat", key(drain)), text))
}

/// The hold to alert about, if it is time to.
pub fn stuck_on<'a>(drain: &'a Drain, policy: &Policy, now: Timestamp) -> Option<&'a Hold> {
    let failed =
        matches!(drain.hold, Some(Hold::DocumentFailed { .. } | Hold::BadTag { .. })) && drain.hook.is_some();
    let long = drain.held.is_some_and(|since| passed(since, policy.alert_after, now));
    drain.hold.as_ref().filter(|_| !drain.alerted && (failed || long))
}

pub fn stuck_alert(drain: &Drain, hold: &Hold, advice: &str, now: Timestamp) -> Alert {
    let lasted = show_duration(now.duration_since(drain.began));
    let text =
        format!("{}: {} has been draining for {lasted}, {hold}. {advice}", drain.group, drain.instance);
    Alert::warning(key(drain), text)
}

/// The replica's task that holds the instance, and its cluster. Only ECS can say why it has not moved.
pub fn unmoved_task(drain: &Drain) -> Option<(&Task, &str)> {
    let Some(Hold::Task { task, .. }) = &drain.hold else { return None };
    let is_replica = !task.asked_to_stop && drain.services.get(task.service()?) != Some(&true);
    Some((task, drain.registration_of(task).filter(|_| is_replica)?.cluster.as_str()))
}

/// What ECS says about an [`unmoved_task`].
pub enum Placement {
    Protected,
    In(Box<Cluster>),
    Unreadable(String),
}

/// The cause of a drain's hold, the remedy, and how long the hold can last.
pub fn advice(drain: &Drain, policy: &Policy, placement: Option<Placement>) -> String {
    let release = format!("changeover release {}", drain.instance);
    let cause = match &drain.hold {
        None => return "Nothing is left to wait for.".into(),
        Some(Hold::Task { task, .. }) => {
            format!("The task is {}. {}", task.arn, task_cause(drain, task, placement))
        }
        Some(Hold::AgentGone { .. }) => {
            "With its agent dead, ECS cannot tell whether the task still runs. Restart \
                                         the agent, or make room for ECS to replace a service's task."
                .into()
        }
        Some(Hold::BadTag { .. }) => return format!("Fix the tag. To go on without the document: {release}"),
        Some(Hold::Document { .. } | Hold::DocumentFailed { .. }) => {
            return format!("See the command in Systems Manager. To go on without it: {release}");
        }
        Some(Hold::CallFailed { .. }) => return advice_without_ecs(drain),
        Some(Hold::NotDraining | Hold::Confirming | Hold::Joining | Hold::Unlisted) => {
            "See the container instance in ECS.".into()
        }
    };
    let deadline = drain.deadline(policy).map(|at| format!(" Its tasks will be stopped at {}.", show(at)));
    // Stopping a service's task before its replacement is healthy leaves the service short.
    let unreplaced = drain.tasks_of(&[TaskKind::Replica], policy).any(|record| !record.is_told_to_stop());
    let next = match drain {
        _ if !unreplaced => format!(" To stop them now: {release}"),
        Drain { hook: Some(_), .. } | Drain { spot_notice: Some(_), .. } => String::new(),
        Drain { rollout: Some(_), .. } => {
            format!(
                " To put the instance back and stop the rollout: changeover abort {}",
                argument(&drain.group)
            )
        }
        _ => format!(" To put the instance back: changeover undrain {}", drain.instance),
    };
    format!("{cause}{}{next}", deadline.unwrap_or_default())
}

fn task_cause(drain: &Drain, task: &Task, placement: Option<Placement>) -> String {
    match (placement, task.service()) {
        _ if task.asked_to_stop => {
            "It has been told to stop, and is deregistering or using its stop timeout.".into()
        }
        (_, None) => {
            "Draining does not move standalone tasks. Let it finish, or set changeover:standalone-tasks or \
                      changeover:ignore-tasks."
                .into()
        }
        (None, _) => "It is a daemon, which is stopped once the other tasks have gone.".into(),
        (Some(Placement::Unreadable(error)), _) => format!("The cause could not be looked up ({error})."),
        (Some(Placement::Protected), _) => {
            "It has task protection. Lift that with aws ecs update-task-protection, or let it expire.".into()
        }
        (Some(Placement::In(cluster)), Some(service)) => {
            let moving: Vec<&str> =
                cluster.to_move(drain.tasks.values().map(|record| &record.task)).collect();
            let free = FreeCapacity::of(
                &cluster,
                moving.iter().copied(),
                &[(&drain.instance, moving.clone())].into(),
            );
            let pinned = |name: &str| {
                Some(Obstacle::pinned(name, cluster.services.get(name).filter(|it| !it.can_move())?))
            };
            match moving.iter().find_map(|name| pinned(name).or_else(|| free.stranded(name))) {
                Some(obstacle) => format!("ECS cannot move it, because {obstacle}. {}", obstacle.remedy()),
                None => format!(
                    "There is room, but no replacement has become healthy. See the events of service {service}."
                ),
            }
        }
    }
}

/// `changeover release` would meet the same error, so this goes round it.
fn advice_without_ecs(drain: &Drain) -> String {
    let advice = "changeover keeps trying, and releases nothing that it cannot see.";
    let Some(hook) = &drain.hook else { return advice.into() };
    format!(
        "{advice} To let the instance go, whatever runs on it:\naws autoscaling complete-lifecycle-action \
         {} {} --instance-id {} --lifecycle-action-result CONTINUE",
        option("auto-scaling-group-name", &drain.group),
        option("lifecycle-hook-name", &hook.name),
        drain.instance
    )
}
