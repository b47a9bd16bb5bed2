//! The table of settings, from which come the parser, the command's flags, the manual, and the settings
//! of the CDK construct and the Terraform module.

use super::choices::yes_or_no;
use super::duration::{drain_limit, time_limit};
use super::{BadValue, Handling, Mode, OnFailure, Policy, Strategy, count, names, parse_duration};

/// AWS's limit on a tag's value. Flags keep to it, so that any flag can become a tag.
const LONGEST_VALUE: usize = 256;

/// A tag `changeover:<name>`, and a flag `--<name>`.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub name: &'static str,
    /// Under the rolling strategy. Empty if there is none, or if it follows from other settings.
    pub default: &'static str,
    pub meaning: &'static str,
    pub kind: Kind,
    parse: fn(&mut Policy, &str) -> Result<(), BadValue>,
}

impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Setting {
    pub(super) fn apply(&self, policy: &mut Policy, text: &str) -> Result<(), BadValue> {
        if text.chars().nth(LONGEST_VALUE).is_some() {
            return Err(BadValue::new(format!("A value has at most {LONGEST_VALUE} characters.")));
        }
        (self.parse)(policy, text)
    }
}

/// The form of a setting's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Choice(&'static [&'static str]),
    YesNo,
    Number,
    Count,
    CountAboveZero,
    Counts,
    Duration,
    TimeLimit,
    DrainLimit,
    WaitOrStop,
    Port,
    PortAndPath,
    Text,
    Document,
    Function,
    Cluster,
    Hook,
    Alarms,
    Processes,
    Patterns,
    Window,
}

impl Kind {
    /// What stands for the value in a usage line.
    pub fn placeholder(self) -> &'static str {
        match self {
            Self::Choice(_) => "CHOICE",
            Self::YesNo => "YES/NO",
            Self::Number => "NUMBER",
            Self::Count | Self::CountAboveZero => "COUNT",
            Self::Counts => "COUNTS",
            Self::Duration | Self::TimeLimit | Self::DrainLimit => "DURATION",
            Self::WaitOrStop => "CHOICE/DURATION",
            Self::Port => "PORT",
            Self::PortAndPath => "PORT/PATH",
            Self::Text => "TEXT",
            Self::Document | Self::Function | Self::Cluster | Self::Hook => "NAME",
            Self::Alarms | Self::Processes | Self::Patterns => "NAMES",
            Self::Window => "WINDOW",
        }
    }
}

/// An empty value leaves a setting unset, so that a flag or a template's parameter can turn it off.
fn optional<T>(text: &str, parse: fn(&str) -> Result<T, BadValue>) -> Result<Option<T>, BadValue> {
    if text.is_empty() { Ok(None) } else { parse(text).map(Some) }
}

pub const SETTINGS: &[Setting] = &[
    Setting {
        name: "mode",
        default: "",
        meaning: "`roll`: drain, and roll on change. `drain`: drain, and roll only when asked. `off`: \
                  abort, restore the group, finish the drains and remove the hook",
        kind: Kind::Choice(Mode::WORDS),
        parse: |policy, text| text.parse().map(|value| policy.mode = Some(value)),
    },
    Setting {
        name: "strategy",
        default: "rolling",
        meaning: "`rolling`: a few at a time. `blue-green`: all new instances first, the old kept until \
                  the bake ends. `stateful`: a member is gone before its successor starts",
        kind: Kind::Choice(Strategy::WORDS),
        parse: |policy, text| text.parse().map(|value| policy.strategy = value),
    },
    Setting {
        name: "batch",
        default: "10%",
        meaning: "Most instances draining at once. Rounds up. Blue-green defaults to 100%, stateful to 1",
        kind: Kind::CountAboveZero,
        parse: |policy, text| count::above_zero(text).map(|value| policy.batch = Some(value)),
    },
    Setting {
        name: "max-surge",
        default: "",
        meaning: "Extra instances in service. Rounds up. Defaults to `batch` less the instances that may \
                  be unavailable; for blue-green, to 100%",
        kind: Kind::Count,
        parse: |policy, text| optional(text, str::parse).map(|value| policy.max_surge = value),
    },
    Setting {
        name: "max-unavailable",
        default: "0",
        meaning: "How far serving instances may fall below desired. Rounds down. Stateful defaults to 1",
        kind: Kind::Count,
        parse: |policy, text| text.parse().map(|value| policy.max_unavailable = Some(value)),
    },
    Setting {
        name: "min-in-service",
        default: "",
        meaning: "Fewest instances serving, at most desired. Rounds up. With `max-unavailable`, the \
                  higher floor wins",
        kind: Kind::Count,
        parse: |policy, text| optional(text, str::parse).map(|value| policy.min_in_service = value),
    },
    Setting {
        name: "pause",
        default: "0s",
        meaning: "Time between batches",
        kind: Kind::Duration,
        parse: |policy, text| parse_duration(text).map(|value| policy.pause = value),
    },
    Setting {
        name: "checkpoints",
        default: "",
        meaning: "Numbers of replaced instances at which to bake, such as `1 25% 50%`",
        kind: Kind::Counts,
        parse: |policy, text| count::checkpoints(text).map(|value| policy.checkpoints = value),
    },
    Setting {
        name: "bake",
        default: "0s",
        meaning: "Time to watch gates and alarms at each checkpoint and at the end",
        kind: Kind::Duration,
        parse: |policy, text| parse_duration(text).map(|value| policy.bake = value),
    },
    Setting {
        name: "approval",
        default: "no",
        meaning: "Wait for `changeover approve` at each checkpoint, or after the first instance if there \
                  is none",
        kind: Kind::YesNo,
        parse: |policy, text| yes_or_no(text).map(|value| policy.approval = value),
    },
    Setting {
        name: "ready-timeout",
        default: "15m",
        meaning: "Time for a new instance to pass the gates, from its launch or from the first failed \
                  launch",
        kind: Kind::TimeLimit,
        parse: |policy, text| time_limit(text).map(|value| policy.ready_timeout = value),
    },
    Setting {
        name: "warmup",
        default: "0s",
        meaning: "Time for which a new instance must pass the gates before it counts as serving",
        kind: Kind::Duration,
        parse: |policy, text| parse_duration(text).map(|value| policy.warmup = value),
    },
    Setting {
        name: "prove-for",
        default: "1m",
        meaning: "Time for which an ECS service must run healthy on a new instance before an old one \
                  that ran it is terminated",
        kind: Kind::Duration,
        parse: |policy, text| parse_duration(text).map(|value| policy.prove_for = value),
    },
    Setting {
        name: "timeout",
        default: "",
        meaning: "Longest time for the whole rollout",
        kind: Kind::TimeLimit,
        parse: |policy, text| optional(text, time_limit).map(|value| policy.timeout = value),
    },
    Setting {
        name: "max-failures",
        default: "0",
        meaning: "New instances that may fail, and be replaced, before the rollout fails",
        kind: Kind::Number,
        parse: |policy, text| count::number(text).map(|value| policy.max_failures = value),
    },
    Setting {
        name: "on-failure",
        default: "halt",
        meaning: "`halt`: stop and restore the group. `pause`: wait for a person. `rollback`: return to the last \
                  good launch source",
        kind: Kind::Choice(OnFailure::WORDS),
        parse: |policy, text| text.parse().map(|value| policy.on_failure = value),
    },
    Setting {
        name: "alarms",
        default: "",
        meaning: "CloudWatch alarms that fail the rollout",
        kind: Kind::Alarms,
        parse: |policy, text| Ok(names::alarms(text)).map(|value| policy.alarms = value),
    },
    Setting {
        name: "check-tcp",
        default: "",
        meaning: "Gate: this port of the instance accepts a connection",
        kind: Kind::Port,
        parse: |policy, text| optional(text, names::port).map(|value| policy.check_tcp = value),
    },
    Setting {
        name: "check-http",
        default: "",
        meaning: "Gate: the instance answers an HTTP request, such as `8080/healthz`",
        kind: Kind::PortAndPath,
        parse: |policy, text| optional(text, str::parse).map(|value| policy.check_http = value),
    },
    Setting {
        name: "check-reply",
        default: "",
        meaning: "Text that the port's greeting or the HTTP body must contain",
        kind: Kind::Text,
        parse: |policy, text| {
            optional(text, |text| Ok(text.to_owned())).map(|value| policy.check_reply = value)
        },
    },
    Setting {
        name: "check-document",
        default: "",
        meaning: "Gate: this SSM document succeeds on the instance. Its name starts with `changeover-`",
        kind: Kind::Document,
        parse: |policy, text| optional(text, names::document).map(|value| policy.check_document = value),
    },
    Setting {
        name: "check-function",
        default: "",
        meaning: "Gate: this Lambda function passes the instance. Its name starts with `changeover-`",
        kind: Kind::Function,
        parse: |policy, text| optional(text, names::function).map(|value| policy.check_function = value),
    },
    Setting {
        name: "check-signal",
        default: "no",
        meaning: "Gate: the instance has tagged itself `changeover:signal=ready`",
        kind: Kind::YesNo,
        parse: |policy, text| yes_or_no(text).map(|value| policy.check_signal = value),
    },
    Setting {
        name: "drain-document",
        default: "",
        meaning: "SSM document to run on an instance before it is released. A rollout runs it before \
                  terminating, and fails if it fails. Its name starts with `changeover-`",
        kind: Kind::Document,
        parse: |policy, text| optional(text, names::document).map(|value| policy.drain_document = value),
    },
    Setting {
        name: "suspend",
        default: "AZRebalance",
        meaning: "Scaling processes to suspend during a rollout, or `none`",
        kind: Kind::Processes,
        parse: |policy, text| names::processes(text).map(|value| policy.suspend = value),
    },
    Setting {
        name: "protected",
        default: "wait",
        meaning: "`wait` for, `skip` or `replace` an outdated instance that its owner protects from \
                  scale-in",
        kind: Kind::Choice(Handling::WORDS),
        parse: |policy, text| text.parse().map(|value| policy.protected = value),
    },
    Setting {
        name: "standby",
        default: "skip",
        meaning: "`wait` for, `skip` or `replace` an outdated instance in standby",
        kind: Kind::Choice(Handling::WORDS),
        parse: |policy, text| text.parse().map(|value| policy.standby = value),
    },
    Setting {
        name: "window",
        default: "",
        meaning: "When terminations may start, such as `Mon-Fri 09:00-16:00 Europe/Paris`",
        kind: Kind::Window,
        parse: |policy, text| optional(text, str::parse).map(|value| policy.window = value),
    },
    Setting {
        name: "cordon",
        default: "no",
        meaning: "Mark outdated instances with an ECS attribute, so that a task moves only once",
        kind: Kind::YesNo,
        parse: |policy, text| yes_or_no(text).map(|value| policy.cordon = value),
    },
    Setting {
        name: "drain-timeout",
        default: "47h",
        meaning: "Longest hold on a draining instance, after which its tasks are stopped. At most 47h \
                  30m",
        kind: Kind::DrainLimit,
        parse: |policy, text| drain_limit(text).map(|value| policy.drain_timeout = value),
    },
    Setting {
        name: "alert-after",
        default: "15m",
        meaning: "Time after which a slow drain or a blocked rollout raises an alert",
        kind: Kind::Duration,
        parse: |policy, text| parse_duration(text).map(|value| policy.alert_after = value),
    },
    Setting {
        name: "standalone-tasks",
        default: "wait",
        meaning: "For tasks of no service: `wait`, `stop`, or a duration to wait before stopping them",
        kind: Kind::WaitOrStop,
        parse: |policy, text| text.parse().map(|value| policy.standalone_tasks = value),
    },
    Setting {
        name: "ignore-tasks",
        default: "",
        meaning: "Task families or groups that never hold an instance. `*` matches any text",
        kind: Kind::Patterns,
        parse: |policy, text| Ok(names::list(text)).map(|value| policy.ignore_tasks = value),
    },
    Setting {
        name: "cluster",
        default: "",
        meaning: "The ECS cluster. It is discovered if not named",
        kind: Kind::Cluster,
        parse: |policy, text| optional(text, names::cluster).map(|value| policy.cluster = value),
    },
    Setting {
        name: "hook",
        default: "",
        meaning: "The group's own lifecycle hook to use. One is installed if none is named",
        kind: Kind::Hook,
        parse: |policy, text| optional(text, names::hook).map(|value| policy.hook = value),
    },
];
