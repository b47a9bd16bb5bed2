//! What `plan` and `doctor` find, each with its fix.

pub mod hooks;
pub mod rollout;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A rollout or a drain cannot work until this is fixed.
    Problem,
    /// The check could not be made.
    Unknown,
    Warning,
    Fine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub level: Level,
    /// A fixed word, for scripts.
    pub check: &'static str,
    pub what: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn problem(check: &'static str, what: impl ToString, fix: impl ToString) -> Finding {
        Finding { level: Level::Problem, check, what: what.to_string(), fix: Some(fix.to_string()) }
    }

    pub fn warning(check: &'static str, what: impl ToString, fix: impl ToString) -> Finding {
        Finding { level: Level::Warning, ..Finding::problem(check, what, fix) }
    }

    pub fn fine(check: &'static str, what: impl ToString) -> Finding {
        Finding { level: Level::Fine, check, what: what.to_string(), fix: None }
    }
}
