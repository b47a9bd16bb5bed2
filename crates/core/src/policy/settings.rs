//! The table of settings, from which come the parser, the command's flags, the manual, and the settings
//! of the CDK construct and the Terraform module.

use jiff::SignedDuration;

use super::choices::yes_or_no;
use super::duration::{at_least, drain_limit, time_limit};
use super::{
    BadValue, Count, Handling, HttpCheck, Mode, OnFailure, Problem, Standalone, Strategy, Window, count,
    names, parse_duration,
};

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

impl Setting {
    /// Whether and how a group is managed at all, and when its rollouts start, is not for one rollout to decide.
    pub fn is_flag(&self) -> bool {
        !matches!(self.name, "mode" | "hook" | "after" | "soak" | "repair-after")
    }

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
    /// A duration of so many minutes or more.
    AtLeast(i64),
    WaitOrStop,
    Port,
    PortAndPath,
    Text,
    Document,
    Function,
    Cluster,
    Hook,
    Alarms,
    Groups,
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
            Self::Duration | Self::TimeLimit | Self::DrainLimit | Self::AtLeast(_) => "DURATION",
            Self::WaitOrStop => "CHOICE/DURATION",
            Self::Port => "PORT",
            Self::PortAndPath => "PORT/PATH",
            Self::Text => "TEXT",
            Self::Document | Self::Function | Self::Cluster | Self::Hook => "NAME",
            Self::Alarms | Self::Groups | Self::Processes | Self::Patterns => "NAMES",
            Self::Window => "WINDOW",
        }
    }
}

/// An empty value leaves a setting unset, so that a flag or a template's parameter can turn it off.
fn optional<T>(text: &str, parse: fn(&str) -> Result<T, BadValue>) -> Result<Option<T>, BadValue> {
    if text.is_empty() { Ok(None) } else { parse(text).map(Some) }
}

fn minutes(count: i64) -> SignedDuration {
    SignedDuration::from_mins(count)
}

macro_rules! settings {
    ($($(#[doc = $meaning:literal])+
       $name:literal => $field:ident: $type:ty = $default:expr, $shown:literal, $kind:expr, $parse:expr;)+) => {
        /// A group's settings.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Policy {
            $($(#[doc = $meaning])+ pub $field: $type,)+
            /// Any problem blocks rollouts. None of them stops draining.
            pub problems: Vec<Problem>,
        }

        impl Default for Policy {
            fn default() -> Policy {
                Policy { $($field: $default,)+ problems: Vec::new() }
            }
        }

        pub const SETTINGS: &[Setting] = &[$(Setting {
            name: $name,
            default: $shown,
            meaning: concat!($($meaning),+).trim_ascii_start(),
            kind: { use Kind::*; $kind },
            parse: |policy, text| {
                let parse: fn(&str) -> Result<$type, BadValue> = $parse;
                parse(text).map(|value| policy.$field = value)
            },
        }),+];
    };
}

// What users read. Then the tag, its field and default, that default as users write it, its kind and its parser.
settings! {
    /// `roll`: drain, and roll on change. `drain`: drain, and roll only when asked. `off`: abort, restore the
    /// group, finish the drains and remove the hook
    "mode" => mode: Option<Mode> = None, "", Choice(Mode::WORDS), |text| text.parse().map(Some);
    /// `rolling`: a few at a time. `blue-green`: all new instances first, the old kept until the bake ends.
    /// `stateful`: a member is gone before its successor starts
    "strategy" => strategy: Strategy = Strategy::Rolling, "rolling", Choice(Strategy::WORDS), str::parse;
    /// Most instances draining at once. Rounds up. Blue-green defaults to 100%, stateful to 1
    "batch" => batch: Option<Count> = None, "10%", CountAboveZero, |text| count::above_zero(text).map(Some);
    /// Extra instances in service. Rounds up. Defaults to `batch` less the instances that may be unavailable;
    /// for blue-green, to 100%. Unless it is set, a rollout may borrow one more `batch` where tasks lack room
    "max-surge" => max_surge: Option<Count> = None, "", Count, |text| optional(text, str::parse);
    /// How far serving instances may fall below desired. Rounds down. Stateful defaults to 1
    "max-unavailable" => max_unavailable: Option<Count> = None, "0", Count, |text| text.parse().map(Some);
    /// Fewest instances serving, at most desired. Rounds up. With `max-unavailable`, the higher floor wins
    "min-in-service" => min_in_service: Option<Count> = None, "", Count, |text| optional(text, str::parse);
    /// Time between batches
    "pause" => pause: SignedDuration = minutes(0), "0s", Duration, parse_duration;
    /// Numbers of replaced instances at which to bake, such as `1 25% 50%`
    "checkpoints" => checkpoints: Vec<Count> = Vec::new(), "", Counts, count::checkpoints;
    /// Time to watch gates and alarms at each checkpoint and at the end
    "bake" => bake: SignedDuration = minutes(0), "0s", Duration, parse_duration;
    /// Wait for `changeover approve` at each checkpoint, or after the first instance if there is none
    "approval" => approval: bool = false, "no", YesNo, yes_or_no;
    /// Time for a new instance to pass the gates, from its launch or from the first failed launch
    "ready-timeout" => ready_timeout: SignedDuration = minutes(15), "15m", TimeLimit, time_limit;
    /// Time for which a new instance must pass the gates before it counts as serving
    "warmup" => warmup: SignedDuration = minutes(0), "0s", Duration, parse_duration;
    /// Time for which an ECS service must run healthy on a new instance before an old one that ran it is
    /// terminated
    "prove-for" => prove_for: SignedDuration = minutes(1), "1m", Duration, parse_duration;
    /// Longest time for the whole rollout
    "timeout" => timeout: Option<SignedDuration> = None, "", TimeLimit, |text| optional(text, time_limit);
    /// New instances that may fail, and be replaced, before the rollout fails
    "max-failures" => max_failures: u32 = 0, "0", Number, count::number;
    /// `rollback`: return to the last good launch source. `halt`: stop and restore the group. `pause`: wait
    /// for a person. Where there is no way back, the default halts, and an explicit `rollback` is refused
    "on-failure" => on_failure: Option<OnFailure> = None,
        "rollback", Choice(OnFailure::WORDS), |text| text.parse().map(Some);
    /// CloudWatch alarms that fail the rollout
    "alarms" => alarms: Vec<String> = Vec::new(), "", Alarms, |text| Ok(names::alarms(text));
    /// Gate: this port of the instance accepts a connection
    "check-tcp" => check_tcp: Option<u16> = None, "", Port, |text| optional(text, names::port);
    /// Gate: the instance answers an HTTP request, such as `8080/healthz`
    "check-http" => check_http: Option<HttpCheck> = None, "", PortAndPath, |text| optional(text, str::parse);
    /// Text that the port's greeting or the HTTP body must contain
    "check-reply" => check_reply: Option<String> = None,
        "", Text, |text| optional(text, |text| Ok(text.to_owned()));
    /// Gate: this SSM document succeeds on the instance. Its name starts with `changeover-`
    "check-document" => check_document: Option<String> = None,
        "", Document, |text| optional(text, names::document);
    /// Gate: this Lambda function passes the instance. Its name starts with `changeover-`
    "check-function" => check_function: Option<String> = None,
        "", Function, |text| optional(text, names::function);
    /// Gate: the instance has tagged itself `changeover:signal=ready`
    "check-signal" => check_signal: bool = false, "no", YesNo, yes_or_no;
    /// SSM document to run on an instance before it is released. A rollout runs it before terminating, and
    /// fails if it fails. Its name starts with `changeover-`
    "drain-document" => drain_document: Option<String> = None,
        "", Document, |text| optional(text, names::document);
    /// Scaling processes to suspend during a rollout, or `none`
    "suspend" => suspend: Vec<String> = vec!["AZRebalance".to_owned()],
        "AZRebalance", Processes, names::processes;
    /// `wait` for, `skip` or `replace` an outdated instance that its owner protects from scale-in
    "protected" => protected: Handling = Handling::Wait, "wait", Choice(Handling::WORDS), str::parse;
    /// `wait` for, `skip` or `replace` an outdated instance in standby
    "standby" => standby: Handling = Handling::Skip, "skip", Choice(Handling::WORDS), str::parse;
    /// When terminations may start, such as `Mon-Fri 09:00-16:00 Europe/Paris`
    "window" => window: Option<Window> = None, "", Window, |text| optional(text, str::parse);
    /// Groups that get a change first. A rollout that a change starts waits for them, and `roll` does not
    "after" => after: Vec<String> = Vec::new(), "", Groups, |text| Ok(names::groups(text));
    /// Time for which those groups must then run clean
    "soak" => soak: SignedDuration = minutes(0), "0s", Duration, parse_duration;
    /// Replace instances that are older than this. At least 1h
    "max-age" => max_age: Option<SignedDuration> = None, "", AtLeast(60), |text| optional(text, |text| at_least(text, 60));
    /// Replace a container instance that has been disconnected, impaired or not joined for this long. At least 5m
    "repair-after" => repair_after: Option<SignedDuration> = None, "", AtLeast(5), |text| optional(text, |text| at_least(text, 5));
    /// Mark outdated instances with an ECS attribute, so that a task moves only once
    "cordon" => cordon: bool = false, "no", YesNo, yes_or_no;
    /// Longest hold on a draining instance, after which its tasks are stopped. At most 47h 30m
    "drain-timeout" => drain_timeout: SignedDuration = minutes(47 * 60), "47h", DrainLimit, drain_limit;
    /// Time after which a slow drain or a blocked rollout raises an alert
    "alert-after" => alert_after: SignedDuration = minutes(15), "15m", Duration, parse_duration;
    /// For tasks of no service: `wait`, `stop`, or a duration to wait before stopping them
    "standalone-tasks" => standalone_tasks: Standalone = Standalone::Wait, "wait", WaitOrStop, str::parse;
    /// Task families or groups that never hold an instance. `*` matches any text
    "ignore-tasks" => ignore_tasks: Vec<String> = Vec::new(), "", Patterns, |text| Ok(names::list(text));
    /// The ECS cluster. It is discovered if not named
    "cluster" => cluster: Option<String> = None, "", Cluster, |text| optional(text, names::cluster);
    /// The group's own lifecycle hook to use. One is installed if none is named
    "hook" => hook: Option<String> = None, "", Hook, |text| optional(text, names::hook);
}
