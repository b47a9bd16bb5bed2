//! The preferences of an Auto Scaling instance refresh, whichever tool starts it.

use changeover_core::policy::{Count, Handling, Mode, OnFailure, show_duration};
use jiff::SignedDuration;
use serde_norway::{Mapping, Value};

use crate::budget::Budget;
use crate::document::{flag, get, percent, seconds, text, within};
use crate::reader::{Field, Parse, Reader, Section};
use crate::report::Group;

const PREFERENCES: [&str; 11] = [
    "MinHealthyPercentage",
    "MaxHealthyPercentage",
    "InstanceWarmup",
    "CheckpointPercentages",
    "CheckpointDelay",
    "BakeTime",
    "SkipMatching",
    "AutoRollback",
    "ScaleInProtectedInstances",
    "StandbyInstances",
    "AlarmSpecification",
];

const CHECKPOINT_DELAY: SignedDuration = SignedDuration::from_hours(1);
/// How long a refresh keeps trying while new instances fail their health checks.
const RETRY_TIME: SignedDuration = SignedDuration::from_hours(1);

pub(crate) const ON_REQUEST: &str =
    "Start a rollout with `changeover roll`, or write mode=roll to roll on every change.";

/// CloudFormation has other defaults than the API, and its template shows those that come from the group.
pub(crate) enum Caller<'a> {
    Api,
    Stack(&'a mut Section),
    /// With the group's arguments, unless the refresh was cut from them.
    Terraform(Option<Section>),
}

/// Reads bare preferences, the input of `start-instance-refresh` or the output of `describe-instance-refreshes`.
pub(crate) fn groups(document: &Value, budget: &Budget) -> Vec<Group> {
    let name = |request: &Value| get(request, "AutoScalingGroupName").and_then(|name| text(name).ok());
    let holds = |names: &[&str]| names.iter().any(|name| get(document, name).is_some());
    // The newest refresh is listed first.
    let (name, request) = if let Some(newest) = get(document, "InstanceRefreshes").and_then(|all| all.get(0))
    {
        let mut request = Section::of(newest);
        request.retain(|key| ["Preferences", "Strategy", "DesiredConfiguration"].contains(&key));
        (name(newest), request)
    } else if holds(&PREFERENCES) {
        (None, Section::of(&Mapping::from_iter([("Preferences".into(), document.clone())]).into()))
    } else if holds(&["Preferences"])
        || holds(&["AutoScalingGroupName"]) && holds(&["Strategy", "DesiredConfiguration"])
    {
        let mut request = Section::of(document);
        request.take("AutoScalingGroupName");
        (name(document), request)
    } else {
        return Vec::new();
    };
    let Some(mut reader) = Reader::new(document, name, "instance refresh", budget) else { return Vec::new() };
    read(&mut reader, request, Caller::Api);
    vec![reader.finish()]
}

pub(crate) fn read(reader: &mut Reader, mut request: Section, caller: Caller) {
    let in_place = reader.read(&mut request, "Strategy", |value| {
        choose(value, &[("Rolling", false), ("ReplaceRootVolume", true)])
    });
    if in_place == Field::Known(true) {
        reader.no_equal("Strategy", "changeover replaces whole instances, not their root volumes");
    }
    if request.take("DesiredConfiguration").is_some() {
        reader.no_equal("DesiredConfiguration", "a rollout follows the group. Set the launch template there");
    }
    let preferences = reader.read(&mut request, "Preferences", Section::parse).or(Section::default());
    reader.close(request);
    let in_stack = matches!(caller, Caller::Stack(_));
    let mut group = match caller {
        Caller::Terraform(group) => group,
        Caller::Stack(resource) => Some(
            reader.read(resource, "Properties", Section::parse).or(Section::default()).unwrap_or_default(),
        ),
        Caller::Api => {
            reader.mode(Mode::Drain);
            reader.note(ON_REQUEST);
            None
        }
    };
    let Some(mut preferences) = preferences else { return };
    let launches_first = in_stack && in_place != Field::Known(true);
    sizes(reader, &mut preferences, group.as_mut(), launches_first);
    warmup(reader, &mut preferences, group.as_mut());
    checkpoints(reader, &mut preferences);
    alarms(reader, &mut preferences);
    set_aside(reader, &mut preferences);
    let on_failure = match reader.read(&mut preferences, "AutoRollback", flag) {
        Field::Known(true) => Some(OnFailure::Rollback),
        Field::Known(false) => Some(OnFailure::Halt),
        _ => None,
    };
    reader.tag("on-failure", on_failure);
    if reader.read(&mut preferences, "SkipMatching", flag).or(in_stack) == Some(false) {
        reader.no_equal(
            "SkipMatching off",
            "up-to-date instances are replaced only by `changeover roll --all`",
        );
    }
    reader.close(preferences);
}

/// Without a refresh, a maintenance policy still says how far the group may shrink and grow.
pub(crate) fn read_maintenance_policy(reader: &mut Reader, group: &mut Section) {
    let Some(mut policy) = reader.read(group, "InstanceMaintenancePolicy", Section::parse).known() else {
        return;
    };
    let (least, most) = (least_healthy(reader, &mut policy), most_healthy(reader, &mut policy));
    if !least.is_absent() || !most.is_absent() {
        size_tags(reader, least, most);
    }
    reader.close(policy);
}

fn least_healthy(reader: &mut Reader, policy: &mut Section) -> Field<u32> {
    inherited(reader, policy, "MinHealthyPercentage", |value| unless_cleared(value, percent))
}

fn most_healthy(reader: &mut Reader, policy: &mut Section) -> Field<u32> {
    inherited(reader, policy, "MaxHealthyPercentage", |value| {
        unless_cleared(value, |value| within(value, 100, 200))
    })
}

fn sizes(reader: &mut Reader, preferences: &mut Section, group: Option<&mut Section>, launches_first: bool) {
    let mut least = reader.read(preferences, "MinHealthyPercentage", percent);
    let mut most = reader.read(preferences, "MaxHealthyPercentage", |value| within(value, 100, 200));
    match group {
        Some(group) if least.is_absent() || most.is_absent() => {
            let mut policy =
                reader.read(group, "InstanceMaintenancePolicy", Section::parse).or(Section::default());
            least = least.or_else(|| policy.as_mut().map_or(Field::Unread, |it| least_healthy(reader, it)));
            most = most.or_else(|| policy.as_mut().map_or(Field::Unread, |it| most_healthy(reader, it)));
            if launches_first {
                least = least.or_else(|| Field::Known(100));
                most = most.or_else(|| Field::Known(110));
            }
        }
        None if least.is_absent() || most.is_absent() => {
            reader.note("Healthy percentages that are not given default to 90 and 100. A maintenance policy may differ.");
        }
        _ => {}
    }
    size_tags(reader, least, most);
}

/// A refresh keeps 90% to 120% healthy by replacing 30% at once: 20% extra and 10% unavailable.
fn size_tags(reader: &mut Reader, least: Field<u32>, most: Field<u32>) {
    let (Some(least), Some(top)) = (least.or(90), most.or(100)) else {
        reader.note(
            "The batch, the surge and the floor need both healthy percentages, and keep their defaults.",
        );
        return;
    };
    if least == top {
        reader.tag("batch", Some(1));
        reader.note("To keep 100% healthy, one extra instance is launched first.");
        return;
    }
    reader.tag("batch", Some(Count::Percent((top - least).min(100))));
    reader.tag("max-unavailable", (least < 100).then(|| Count::Percent(100 - least)));
    match most {
        // Where rounding leaves nothing to spare, a refresh launches first only if the maximum is written
        // out. changeover's default surge does the same.
        Field::Known(100) => {
            reader.note("Where the percentages do not divide evenly, one extra instance is launched.")
        }
        _ => reader.tag("max-surge", Some(Count::Percent(top - 100))),
    }
}

fn warmup(reader: &mut Reader, preferences: &mut Section, group: Option<&mut Section>) {
    let warmup = reader.read(preferences, "InstanceWarmup", seconds).or_else(|| match group {
        Some(group) => {
            inherited(reader, group, "DefaultInstanceWarmup", |value| unless_cleared(value, seconds))
                .or_else(|| reader.read(group, "HealthCheckGracePeriod", seconds))
        }
        None => {
            reader.note(
                "Set warmup to the group's default instance warmup, or else its health check grace period.",
            );
            Field::Absent
        }
    });
    reader.wait("warmup", warmup.known());
    reader.ready_timeout(Some(warmup.known().unwrap_or_default().saturating_add(RETRY_TIME)));
    reader.note(
        "A refresh gives unhealthy instances an hour. A shorter ready-timeout catches a bad image sooner.",
    );
}

fn checkpoints(reader: &mut Reader, preferences: &mut Section) {
    let points = reader.list(preferences, "CheckpointPercentages", |value| within(value, 1, 100));
    let delay = reader.read(preferences, "CheckpointDelay", seconds).or(CHECKPOINT_DELAY);
    let at_end = reader.read(preferences, "BakeTime", seconds).or(SignedDuration::ZERO);
    if let Some(Field::Known(last @ ..100)) = points.last() {
        let reason = format!("a rollout does not end at {last}%. approval=yes holds it at each checkpoint");
        reader.no_equal("CheckpointPercentages", reason);
    }
    // changeover always bakes at the end, so 100% needs no checkpoint.
    let midway: Vec<String> = points
        .iter()
        .filter_map(|point| point.known())
        .filter(|point| *point < 100)
        .map(|point| format!("{point}%"))
        .collect();
    reader.tag("checkpoints", (!midway.is_empty()).then(|| midway.join(" ")));
    let delay = if midway.is_empty() { at_end } else { delay };
    // The one that is unread may be the longer.
    let (Some(delay), Some(at_end)) = (delay, at_end) else { return };
    let bake = delay.max(at_end);
    reader.wait("bake", Some(bake));
    if delay != at_end {
        reader.note(format!(
            "One bake serves the checkpoints and the end, so it is the longer: {}.",
            show_duration(bake)
        ));
    }
}

fn alarms(reader: &mut Reader, preferences: &mut Section) {
    let Some(mut specification) = reader.read(preferences, "AlarmSpecification", Section::parse).known()
    else {
        return;
    };
    let all = reader.list(&mut specification, "Alarms", text).into_iter().filter_map(Field::known);
    let (with_commas, names): (Vec<_>, Vec<_>) =
        all.filter(|name| !name.is_empty()).partition(|name| name.contains(','));
    for name in with_commas {
        reader.no_equal(
            &format!("Alarm {name:?}"),
            "commas separate names in a tag. Put it in a composite alarm",
        );
    }
    let value = match names.as_slice() {
        [] => None,
        // Without a comma, the tag would be split at the spaces.
        [name] if name.contains(char::is_whitespace) => Some(format!("{name},")),
        names => Some(names.join(",")),
    };
    reader.tag("alarms", value);
    reader.close(specification);
}

fn set_aside(reader: &mut Reader, preferences: &mut Section) {
    use Handling::{Replace, Skip, Wait};
    let protected = reader.read(preferences, "ScaleInProtectedInstances", |value| {
        choose(value, &[("Refresh", Replace), ("Ignore", Skip), ("Wait", Wait)])
    });
    let standby = reader.read(preferences, "StandbyInstances", |value| {
        choose(value, &[("Terminate", Replace), ("Ignore", Skip), ("Wait", Wait)])
    });
    reader.tag("protected", protected.known());
    // A refresh waits for instances in standby by default, and changeover skips them.
    reader.tag("standby", standby.or(Wait));
}

fn choose<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Result<T, String> {
    let word = text(value)?;
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word)).map(|(_, choice)| *choice).ok_or_else(
        || {
            format!(
                "{word:?} is not one of {}",
                choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
            )
        },
    )
}

fn inherited<T>(reader: &mut Reader, group: &mut Section, name: &str, parse: Parse<Option<T>>) -> Field<T> {
    reader.read(group, name, parse).and_then(|value| value.map_or(Field::Absent, Field::Known))
}

/// On a group, -1 clears a setting.
fn unless_cleared<T>(value: &Value, parse: Parse<T>) -> Result<Option<T>, String> {
    if text(value)? == "-1" { Ok(None) } else { parse(value).map(Some) }
}
