//! Telling people and programs that a rollout has started, needs them, or has ended.

use jiff::Timestamp;

use super::{Outcome, Rollout, Urgency, Wait, Waiting};
use crate::policy::show_duration;
use crate::text::see_logs;
use crate::time::{BROKEN_AFTER, passed, show};
use crate::{Alert, Severity};

pub fn progress(before: &Rollout, rollout: &Rollout, log_group: &str, now: Timestamp) -> Vec<Alert> {
    let (group, id) = (&rollout.group, &rollout.id);
    let started = (before.underway.is_none() && rollout.underway.is_some()).then(|| Alert {
        key: format!("{id} started"),
        severity: Severity::Info,
        text: None,
        event: Some(("Rollout Started", "RolloutsStarted")),
    });
    let refused = rollout.refused.as_ref().filter(|(since, _)| passed(*since, rollout.alert_after, now));
    let refused = refused.filter(|_| rollout.ending().is_some()).map(|(since, error)| {
        let text = format!(
            "{group}: AWS keeps refusing to restore the group's sizes and processes ({error}). changeover goes on trying."
        );
        Alert::critical(format!("{id} refused {since}"), text)
    });
    let crowded = rollout.progress.crowded.as_ref().filter(|_| before.progress.crowded.is_none());
    let crowded = crowded.map(|(instance, daemon)| {
let text = format!(
            "{group}: new instance {instance} has no room for daemon {daemon}, because other tasks filled it first. \
             The rollout goes on. ECS starts the daemon once one of them has stopped."
);
Alert::info(format!("{id} crowded"), text)
});
    [started, refused, crowded, waiting(rollout, log_group, now)].into_iter().flatten().collect()
}

fn waiting(rollout: &Rollout, log_group: &str, now: Timestamp) -> Option<Alert> {
    let (group, Waiting { wait, since }) = (&rollout.group, rollout.waiting.as_ref()?);
    let lasted = match wait.urgency() {
        Urgency::NeedsAPerson => String::new(),
        // Brief troubles could start the soak afresh for ever.
        _ if matches!(wait, Wait::Unclean { .. }) => " The soak starts afresh.".into(),
        Urgency::IfItLasts if passed(*since, rollout.alert_after, now) => {
            format!(" It has been so for {}.", show_duration(now.duration_since(*since)))
        }
        _ => return None,
    };
    let image = match wait {
        Wait::Stalled { .. } => {
            format!("The rollout{} keeps its surge for you to inspect. ", rollout.of_images())
        }
        _ => String::new(),
    };
    // A wait that is interrupted by a failed call is still the same wait.
    let (targets, orders) = (rollout.targets.tried.len(), rollout.orders.len());
    Some(Alert {
        key: format!("{} {} {targets} {} {orders}", rollout.id, wait.kind(), rollout.replaced),
        severity: match wait {
            Wait::Stalled { .. } | Wait::Untagged { .. } => Severity::Critical,
            Wait::Approval | Wait::Paused | Wait::Frozen { .. } | Wait::Turn { .. } => Severity::Info,
            _ => Severity::Warning,
        },
        text: Some(format!("{group}: {}.{lasted} {image}{}", rollout.status, wait.remedy(group, log_group))),
        event: Some(("Rollout Waiting", "RolloutsWaiting")),
    })
}

/// For a rollout that has stood still while its execution could not be described or started.
pub fn unsupervised(rollout: &Rollout, error: &str, log_group: &str, now: Timestamp) -> Option<Alert> {
    // One that only waits plans every five minutes.
    passed(rollout.observed, rollout.alert_after.max(BROKEN_AFTER), now).then(|| {
        let (group, since, logs) = (&rollout.group, show(rollout.observed), see_logs(log_group, &rollout.group));
        let text = format!(
            "{group}: the rollout has not read the group since {since}, and changeover cannot make sure that it has an \
             execution ({error}). It goes on trying. {logs}"
        );
        Alert::critical(format!("{} unsupervised {since}", rollout.id), text)
    })
}

pub fn end(rollout: &Rollout) -> Alert {
    let metric = match rollout.outcome() {
        Some(Outcome::Succeeded) => "RolloutsSucceeded",
        Some(Outcome::Aborted) => "RolloutsAborted",
        _ => "RolloutsFailed",
    };
    let needs_a_look = rollout.outcome() != Some(Outcome::Succeeded)
        || rollout.skipped > 0
        || rollout.restore.kept.is_some();
    let text = needs_a_look.then(|| rollout.status.clone());
    let severity = match rollout.outcome() {
        Some(Outcome::Failed) if rollout.underway.is_some() || rollout.targets.failed => Severity::Critical,
        Some(Outcome::Succeeded) if rollout.restore.kept.is_none() => Severity::Info,
        _ => Severity::Warning,
    };
    Alert { key: format!("{} ended", rollout.id), severity, text, event: Some(("Rollout Ended", metric)) }
}
