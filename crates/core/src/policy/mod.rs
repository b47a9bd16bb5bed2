//! What a group's owner asks for, read from its `changeover:*` tags.

mod budgets;
mod choices;
mod count;
mod duration;
mod keys;
mod moment;
mod names;
mod read;
mod settings;
mod spelling;
mod window;

use std::fmt;

use wildmatch::WildMatch;

pub use budgets::Budgets;
pub use choices::{Handling, Mode, OnFailure, Standalone, Strategy};
pub use count::Count;
pub use duration::{parse_duration, show_duration};
pub use keys::{INSTANCE_TAGS, PREFIX, tag};
pub use moment::parse_moment;
pub use names::{HttpCheck, SUSPENDABLE};
pub use settings::{Kind, Policy, SETTINGS, Setting};
pub use window::Window;

/// Why a value was refused, and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(String);

impl BadValue {
    fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

/// A tag or flag that cannot be followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The tag's key as it was typed, or the flag.
    pub key: String,
    pub value: String,
    /// What is wrong and what to write instead, in whole sentences.
    pub reason: String,
}

impl Problem {
    pub fn new(key: impl ToString, value: impl ToString, reason: impl ToString) -> Problem {
        Problem { key: key.to_string(), value: value.to_string(), reason: reason.to_string() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={:?}: {}", self.key.escape_debug(), self.value, self.reason)
    }
}

impl Policy {
    pub fn is_managed(&self) -> bool {
        matches!(self.mode, Some(Mode::Roll | Mode::Drain))
    }

    /// Whether a change of the launch source starts a rollout. `by_aws` says that AWS has only moved a public image.
    pub fn rolls_on(&self, by_aws: bool) -> bool {
        self.mode == Some(Mode::Roll) && (!by_aws || self.window.is_some())
    }

    /// Every problem as one text, if there is any.
    pub fn problems_text(&self, separator: &str) -> Option<String> {
        let problems: Vec<String> = self.problems.iter().map(ToString::to_string).collect();
        (!problems.is_empty()).then(|| problems.join(separator))
    }

    /// A tag that was meant for this setting, and has a bad value or a slip in its key.
    pub fn problem_with(&self, setting: &str) -> Option<&Problem> {
        self.problems.iter().find(|problem| keys::is_meant_for(&problem.key, setting))
    }

    /// Whether `ignore-tasks` names a task by its family or by its group, such as `service:logs`.
    pub fn ignores(&self, family: &str, group: &str) -> bool {
        self.ignore_tasks
            .iter()
            .map(|pattern| WildMatch::new(pattern))
            .any(|pattern| pattern.matches(family) || pattern.matches(group))
    }

    /// Whether the probe function is needed.
    pub fn checks_ports(&self) -> bool {
        self.check_tcp.is_some() || self.check_http.is_some()
    }

    /// Whether a check is sent to, or told, an instance's address.
    pub fn needs_addresses(&self) -> bool {
        self.checks_ports() || self.check_function.is_some()
    }

    /// Whether the owner asks for more proof of a new instance than that it is in service.
    pub fn has_check(&self) -> bool {
        self.needs_addresses()
            || self.check_document.is_some()
            || self.check_signal
            || self.warmup.is_positive()
    }
}
