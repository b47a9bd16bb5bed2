//! Watching a group after its rollout has ended. Nothing here acts: it only raises alerts.

use jiff::{SignedDuration, Timestamp};

use super::{Outcome, Rollout};
use crate::deaths::{self, Case, Side, Verdict};
use crate::text::{argument, no_way_back, some_of};
use crate::time::passed;
use crate::{Alert, Cluster, Ec2Instances, Group, Host, Target, WayBack};

const WATCHED_FOR: SignedDuration = SignedDuration::from_mins(30);
const ALERT_AGAIN: SignedDuration = SignedDuration::from_hours(1);

/// Whether deaths may yet show that its success was mistaken.
pub fn is_watched(rollout: &Rollout, now: Timestamp) -> bool {
    let is_recent = rollout.lock.ended.is_some_and(|at| !passed(at, WATCHED_FOR, now));
    is_recent && rollout.outcome() == Some(Outcome::Succeeded) && rollout.baseline.is_some()
}

/// The evidence, if a service dies on the group's new instances as it did not before.
pub fn dying(rollout: &Rollout, group: &Group, cluster: &Cluster, now: Timestamp) -> Option<String> {
    let (measured, policy) = (rollout.baseline.as_ref()?.at, group.policy());
    let side = |host: &Host| match group.has_member(&host.instance)
        && host.registered_at > Some(rollout.target_since())
    {
        true => Some(Side::New),
        false => deaths::side_of_other(host, rollout.started),
    };
    let stopped = || cluster.stopped.iter().flatten().map(|it| &it.task);
    let is_ignored =
        |name| stopped().any(|it| it.service() == Some(name) && policy.ignores(&it.family, &it.group));
    deaths::lives(cluster, side).iter().filter(|(name, _)| !is_ignored(**name)).find_map(
        |(service, lives)| {
            let usual = rollout.service(service).map(|record| record.usual).unwrap_or_default();
            let since = rollout.evidence_since();
            match (Case { service, lives, usual, measured, since, is_proved: true, outage: None, now })
                .verdict()
            {
                Verdict::Dying(evidence) => Some(evidence),
                Verdict::Fine | Verdict::Suspect { .. } | Verdict::Outage(_) => None,
            }
        },
    )
}

/// What AWS refused in a rollback, no read would show.
fn how_to_go_back(rollout: &Rollout, way_back: &WayBack) -> String {
    match way_back.why_closed().or(rollout.targets.no_way_back.as_ref()) {
        Some(why) => no_way_back(why),
        None => format!("To go back: changeover rollback {}", argument(&rollout.group)),
    }
}

pub fn dying_alert(rollout: &Rollout, evidence: &str, way_back: &WayBack) -> Alert {
    let (group, image, next) = (&rollout.group, rollout.of_images(), how_to_go_back(rollout, way_back));
    let text = format!(
        "{group}: the rollout{image} succeeded, but since then {evidence}. No old instance is left to compare, so \
         changeover has changed nothing. {next}"
    );
    Alert::critical(format!("{} dying", rollout.id), text)
}

/// Since when launches from a failed source are news, unless it is too soon to say so again.
pub fn launches_untold_since(
    last: &Rollout,
    target: &Target,
    told: Option<Timestamp>,
    now: Timestamp,
) -> Option<Timestamp> {
    let ended = last.lock.ended.filter(|_| last.has_failed_with(target))?;
    let told = told.filter(|at| *at > ended);
    told.is_none_or(|at| passed(at, ALERT_AGAIN, now)).then_some(told.unwrap_or(ended))
}

/// Those of `instances` that were launched after `since`, if there are any.
pub fn launched_after(instances: &Ec2Instances, since: Timestamp) -> Option<String> {
    let launched: Vec<_> =
        instances.values().filter(|it| it.launched > Some(since)).map(|it| &it.id).collect();
    (!launched.is_empty()).then(|| some_of(launched, 3))
}

pub fn launched_alert(
    last: &Rollout,
    target: &Target,
    launched: &str,
    since: Timestamp,
    way_back: &WayBack,
) -> Alert {
    let (group, image, next) = (&last.group, last.of_images(), how_to_go_back(last, way_back));
    let text = format!(
        "{group}: the group has launched {launched} from {target}, although the rollout{image} failed. {next}"
    );
    Alert::critical(format!("{} launched {since}", last.id), text)
}
