//! An `aws_autoscaling_group`, or a call of the module terraform-aws-modules/autoscaling.

use changeover_core::policy::Mode;
use hcl_edit::expr::Expression;
use hcl_edit::structure::Body;
use serde_norway::{Mapping, Value};

use super::declarations::{Module, SETTINGS, argument, name};
use super::evaluate::{Evaluator, each};
use super::value::{invalid, members, setting};
use crate::budget::{Budget, VALUE_BYTES};
use crate::cloudformation::NO_POLICY;
use crate::document::{get, text};
use crate::reader::{Field, Reader, Section};
use crate::refresh::{self, Caller};
use crate::report::Group;

const ARGUMENTS: [&str; 12] = [
    "instance_refresh",
    "instance_maintenance_policy",
    "default_instance_warmup",
    "health_check_grace_period",
    "target_group_arns",
    "load_balancers",
    "traffic_source",
    "traffic_source_attachments",
    "initial_lifecycle_hook",
    "initial_lifecycle_hooks",
    "launch_template",
    "launch_template_version",
];
const ATTACHMENTS: [&str; 3] = [
    "aws_autoscaling_attachment",
    "aws_autoscaling_traffic_source_attachment",
    "aws_autoscaling_lifecycle_hook",
];
const ATTACHMENT_ARGUMENTS: [&str; 5] =
    ["elb", "lb_target_group_arn", "traffic_source", "lifecycle_transition", "heartbeat_timeout"];
const MODULE_SOURCES: [&str; 2] =
    ["terraform-aws-modules/autoscaling/aws", "terraform-aws-modules/terraform-aws-autoscaling"];
/// A change to these starts a rollout, as it always started a refresh.
const LAUNCH_SOURCES: [&str; 3] = ["launch_template", "launch_configuration", "mixed_instances_policy"];
const CHANGED_BY_ROLLOUT: [&str; 4] = ["desired_capacity", "min_size", "max_size", "suspended_processes"];

/// The provider's defaults, which differ from the API's.
const GRACE_PERIOD: (&str, &str) = ("health_check_grace_period", "300");
const PREFERENCES: [(&str, &str); 4] = [
    ("min_healthy_percentage", "90"),
    ("max_healthy_percentage", "100"),
    ("scale_in_protected_instances", "Ignore"),
    ("standby_instances", "Ignore"),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Resource,
    ModuleCall,
    Fragment,
}

pub(crate) fn groups(module: &Module, budget: &Budget) -> Vec<Group> {
    let attachments: Vec<_> = module
        .declared
        .iter()
        .filter(|(address, _)| address.split_once('.').is_some_and(|(kind, _)| ATTACHMENTS.contains(&kind)))
        .filter_map(|(_, body)| Some((argument(body, "autoscaling_group_name")?.to_string(), body)))
        .collect();
    let mut groups = Vec::new();
    for address in &module.wanted {
        let body = &module.declared[address];
        let Some(kind) = kind_of(address, body) else { continue };
        let mut evaluator = Evaluator::new(module, budget);
        for (name, each) in copies(&mut evaluator, address, body) {
            let Some(mut reader) = Reader::new(&Value::Null, name, "Terraform", budget) else {
                return groups;
            };
            let mut arguments =
                evaluator.with("each", each, |it| it.body(body, |name| ARGUMENTS.contains(&name)));
            for (group, attachment) in &attachments {
                if budget.spend(VALUE_BYTES + group.len()).is_ok() && refers_to(group, address) {
                    attach(
                        &mut reader,
                        evaluator.body(attachment, |name| ATTACHMENT_ARGUMENTS.contains(&name)).into(),
                    );
                }
            }
            if module.declared_twice.contains(address) {
                reader.unread(address, "it is declared twice, and only the first was read");
            }
            if kind != Kind::Fragment {
                fill_in(&mut arguments, &[GRACE_PERIOD]);
            }
            read(&mut reader, arguments.into(), kind);
            advise(&mut reader, body, kind);
            let mut group = reader.finish();
            if !evaluator.defaults.is_empty() {
                let names = Vec::from_iter(evaluator.defaults.iter().map(String::as_str)).join(", ");
                group.notes.push(format!("These variables were taken at their defaults: {names}."));
            }
            group.notes.extend(module.skipped.iter().cloned());
            if budget.spend(group.to_string().len()).is_ok() {
                groups.push(group);
            }
        }
    }
    groups
}

fn kind_of(address: &str, body: &Body) -> Option<Kind> {
    match address.split_once('.') {
        Some(("aws_autoscaling_group", _)) => Some(Kind::Resource),
        Some(("module", _)) => {
            let source = argument(body, "source")?.as_str()?;
            MODULE_SOURCES.iter().any(|it| source.contains(it)).then_some(Kind::ModuleCall)
        }
        Some(_) => None,
        None => body.iter().any(|it| SETTINGS.contains(&name(it))).then_some(Kind::Fragment),
    }
}

/// The name of each group that `for_each` makes, and its `each`. Where it makes none that is known, the
/// settings that do not depend on `each` can still be read.
fn copies<'a>(
    evaluator: &mut Evaluator<'a>,
    address: &str,
    body: &'a Body,
) -> impl Iterator<Item = (Option<String>, Value)> + use<> {
    let all = argument(body, "for_each").map(|it| evaluator.value(it).and_then(members));
    let (known, unknown) = match all {
        Some(Ok(all)) if !all.is_empty() => (all, None),
        Some(Err(fault)) => (Vec::new(), Some(Err(fault))),
        _ => (Vec::new(), Some(invalid("it comes from each, and for_each gives no group"))),
    };
    let address = address.to_owned();
    let single = unknown.map(|each| ((!address.is_empty()).then(|| address.clone()), setting(each)));
    let copy = move |member: (Value, Value)| {
        (Some(format!("{address}[{:?}]", text(&member.0).unwrap_or_default())), each(member))
    };
    known.into_iter().map(copy).chain(single)
}

fn refers_to(expression: &str, address: &str) -> bool {
    !address.is_empty() && [".", "["].iter().any(|next| expression.contains(&format!("{address}{next}")))
}

fn attach(reader: &mut Reader, attachment: Value) {
    let property = match get(&attachment, "lifecycle_transition") {
        Some(_) => "initial_lifecycle_hook",
        None => "traffic_source",
    };
    let attached = attachment.get("traffic_source").unwrap_or(&attachment).clone();
    reader.read_launch(&Mapping::from_iter([(property.into(), attached)]).into());
}

fn fill_in(settings: &mut Mapping, defaults: &[(&str, &str)]) {
    for (name, default) in defaults {
        if settings.get(name).is_none_or(Value::is_null) {
            settings.insert((*name).into(), (*default).into());
        }
    }
}

fn read(reader: &mut Reader, mut arguments: Value, kind: Kind) {
    reader.read_launch(&arguments);
    // Without a `preferences` block the provider sends none, and the API's defaults hold.
    let preferences = arguments.get_mut("instance_refresh").and_then(|it| it.get_mut("preferences"));
    if let Some(Value::Mapping(preferences)) = preferences {
        fill_in(preferences, &PREFERENCES);
    }
    let mut group = Section::of(&arguments);
    match reader.read(&mut group, "instance_refresh", Section::parse) {
        Field::Known(mut request) => {
            reader.mode(Mode::Roll);
            for trigger in reader.list(&mut request, "triggers", text).into_iter().filter_map(Field::known) {
                if !LAUNCH_SOURCES.contains(&trigger.as_str()) {
                    reader.no_equal(
                        &format!("triggers {trigger}"),
                        "a change to it starts no rollout. Run `changeover roll --all`",
                    );
                }
            }
            refresh::read(reader, request, Caller::Terraform((kind != Kind::Fragment).then_some(group)));
            let versions = [&arguments["launch_template"]["version"], &arguments["launch_template_version"]];
            if let Some(alias) = versions.iter().filter_map(|it| it.as_str()).find(|it| it.starts_with('$')) {
                reader.note(format!(
                    "A change to what {alias} stands for started no refresh, but starts a rollout."
                ));
            }
            reader.note("Remove instance_refresh: changeover waits for a refresh, which replaces the instances first.");
        }
        Field::Absent => {
            reader.mode(Mode::Drain);
            reader.note(NO_POLICY);
            refresh::read_maintenance_policy(reader, &mut group);
        }
        Field::Unread => reader.mode(Mode::Drain),
    }
}

/// What to change in the files, besides adding the tags.
fn advise(reader: &mut Reader, body: &Body, kind: Kind) {
    if kind == Kind::ModuleCall {
        reader.note("Put the tags in autoscaling_group_tags.");
        reader.note("A module call takes no ignore_changes, so a plan during a rollout shows the raised sizes as drift.");
        return;
    }
    let lifecycle = body.get_blocks("lifecycle").find_map(|block| argument(&block.body, "ignore_changes"));
    let word =
        |it: &Expression| it.as_str().or(it.as_variable().map(|name| name.as_str())).map(str::to_owned);
    let ignored: Vec<String> = match lifecycle {
        Some(Expression::Array(items)) => items.iter().filter_map(word).collect(),
        all => all.and_then(word).into_iter().collect(),
    };
    let ignores = |name: &str| ignored.iter().any(|it| it == name || it == "all");
    // Terraform leaves a desired capacity alone unless the file sets one.
    let unset =
        |name: &str| name == "desired_capacity" && kind == Kind::Resource && !body.has_attribute(name);
    let missing: Vec<_> =
        CHANGED_BY_ROLLOUT.into_iter().filter(|name| !ignores(name) && !unset(name)).collect();
    if !missing.is_empty() {
        reader.note(format!(
            "So that an apply does not undo what a rollout sets, add to ignore_changes: {}.",
            missing.join(", ")
        ));
    }
    if ignores("tag") {
        reader.note("ignore_changes covers tag, so an apply would not add these tags.");
    }
}
