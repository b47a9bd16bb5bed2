//! What a group's owner asks for, read from its `changeover:*` tags.

mod budgets;
mod choices;
mod count;
mod duration;
mod keys;
mod names;
mod read;
mod settings;
mod spelling;
mod window;

use jiff::SignedDuration;
use wildmatch::WildMatch;

pub use budgets::Budgets;
pub use choices::{Handling, Mode, OnFailure, Standalone, Strategy};
pub use count::Count;
pub use duration::{parse_duration, show_duration};
pub use keys::{INSTANCE_TAGS, PREFIX, tag};
pub use names::{HttpCheck, SUSPENDABLE};
pub use read::Problem;
pub use settings::{Kind, SETTINGS, Setting};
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

/// A group's settings. [`SETTINGS`] says what each means.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// `None` for a group that has not opted in.
    pub mode: Option<Mode>,
    pub strategy: Strategy,
    // The defaults of these four depend on the strategy and on each other: see `budgets`.
    pub batch: Option<Count>,
    pub max_surge: Option<Count>,
    pub max_unavailable: Option<Count>,
    pub min_in_service: Option<Count>,
    pub pause: SignedDuration,
    pub checkpoints: Vec<Count>,
    pub bake: SignedDuration,
    pub approval: bool,
    pub ready_timeout: SignedDuration,
    pub warmup: SignedDuration,
    pub prove_for: SignedDuration,
    pub timeout: Option<SignedDuration>,
    pub max_failures: u32,
    pub on_failure: OnFailure,
    pub alarms: Vec<String>,
    pub check_tcp: Option<u16>,
    pub check_http: Option<HttpCheck>,
    pub check_reply: Option<String>,
    pub check_document: Option<String>,
    pub check_function: Option<String>,
    pub check_signal: bool,
    pub drain_document: Option<String>,
    /// Scaling processes, spelt as Auto Scaling spells them.
    pub suspend: Vec<String>,
    pub protected: Handling,
    pub standby: Handling,
    pub window: Option<Window>,
    pub cordon: bool,
    pub drain_timeout: SignedDuration,
    pub alert_after: SignedDuration,
    pub standalone_tasks: Standalone,
    pub ignore_tasks: Vec<String>,
    pub cluster: Option<String>,
    pub hook: Option<String>,
    /// Any problem blocks rollouts. None of them stops draining.
    pub problems: Vec<Problem>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: None,
            strategy: Strategy::Rolling,
            batch: None,
            max_surge: None,
            max_unavailable: None,
            min_in_service: None,
            pause: SignedDuration::ZERO,
            checkpoints: Vec::new(),
            bake: SignedDuration::ZERO,
            approval: false,
            ready_timeout: SignedDuration::from_mins(15),
            warmup: SignedDuration::ZERO,
            prove_for: SignedDuration::from_mins(1),
            timeout: None,
            max_failures: 0,
            on_failure: OnFailure::Halt,
            alarms: Vec::new(),
            check_tcp: None,
            check_http: None,
            check_reply: None,
            check_document: None,
            check_function: None,
            check_signal: false,
            drain_document: None,
            suspend: vec!["AZRebalance".to_owned()],
            protected: Handling::Wait,
            standby: Handling::Skip,
            window: None,
            cordon: false,
            drain_timeout: SignedDuration::from_hours(47),
            alert_after: SignedDuration::from_mins(15),
            standalone_tasks: Standalone::Wait,
            ignore_tasks: Vec::new(),
            cluster: None,
            hook: None,
            problems: Vec::new(),
        }
    }
}

impl Policy {
    pub fn is_managed(&self) -> bool {
        matches!(self.mode, Some(Mode::Roll | Mode::Drain))
    }

    /// Every problem as one text, if there is any.
    pub fn problems_text(&self, separator: &str) -> Option<String> {
        let problems: Vec<String> = self.problems.iter().map(ToString::to_string).collect();
        (!problems.is_empty()).then(|| problems.join(separator))
    }

    /// Whether `ignore-tasks` names a task by its family or by its group, such as `service:logs`.
    pub fn ignores(&self, family: &str, group: &str) -> bool {
        self.ignore_tasks
            .iter()
            .map(|pattern| WildMatch::new(pattern))
            .any(|pattern| pattern.matches(family) || pattern.matches(group))
    }

    /// Whether a check is sent to, or told, an instance's address.
    pub fn needs_addresses(&self) -> bool {
        self.check_tcp.is_some() || self.check_http.is_some() || self.check_function.is_some()
    }

    /// Whether the owner asks for more proof of a new instance than that it is in service.
    pub fn has_check(&self) -> bool {
        self.needs_addresses()
            || self.check_document.is_some()
            || self.check_signal
            || self.warmup.is_positive()
    }
}
