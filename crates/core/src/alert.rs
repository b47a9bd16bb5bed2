//! A message for people, an event for programs, or both.

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    /// A group gets one alert for each key, however often it is raised.
    pub key: String,
    pub severity: Severity,
    pub text: Option<String>,
    /// The detail type of an EventBridge event, and the metric that counts it.
    pub event: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Work is being lost, or will be unless a person acts.
    Critical,
    /// The group is safe, but something will not happen until a person acts.
    Warning,
    Info,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Severity::Critical => "critical",
            Severity::Warning => "warning",
            Severity::Info => "info",
        }
    }
}

impl Alert {
    pub fn critical(key: String, text: String) -> Alert {
        Alert { key, severity: Severity::Critical, text: Some(text), event: None }
    }

    pub fn warning(key: String, text: String) -> Alert {
        Alert { severity: Severity::Warning, ..Alert::critical(key, text) }
    }

    pub fn info(key: String, text: String) -> Alert {
        Alert { severity: Severity::Info, ..Alert::critical(key, text) }
    }
}
