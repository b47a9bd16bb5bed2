//! What happened in a run, in order.

use std::fmt;

use serde::Serialize;

use crate::Failure;
use crate::fleet::Happening;
use crate::time::Moment;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub at: Moment,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Fleet(Happening),
    /// An execution entered a state with a new sentence.
    State(Progress),
    Execution {
        group: String,
        name: String,
        status: &'static str,
        failure: Option<Failure>,
    },
    Alert(String),
    Denied(String),
    FunctionError {
        function: String,
        failure: Failure,
    },
    Command {
        line: String,
        outcome: Result<String, String>,
    },
    /// An event of the scenario could not happen, such as the end of an instance that was gone already.
    Skipped(String),
    Log(String),
}

/// Where a running execution stands.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Progress {
    pub group: String,
    pub state: String,
    pub sentence: String,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fleet(happening) => happening.fmt(f),
            Self::State(Progress { group, state, sentence }) => write!(f, "{group} [{state}] {sentence}"),
            Self::Execution { name, status, failure, .. } => {
                write!(f, "execution {name} is {status}")?;
                failure.iter().try_for_each(|failure| write!(f, ": {failure}"))
            }
            Self::Alert(text) => write!(f, "alert: {text}"),
            Self::Denied(text) => write!(f, "denied: {text}"),
            Self::FunctionError { function, failure } => write!(f, "function {function} fails: {failure}"),
            Self::Command { line, outcome: Ok(output) } => write!(f, "`changeover {line}` says: {output}"),
            Self::Command { line, outcome: Err(error) } => write!(f, "`changeover {line}` fails: {error}"),
            Self::Skipped(reason) => write!(f, "skipped: {reason}"),
            Self::Log(line) => f.write_str(line),
        }
    }
}

/// The time, then the event, with any further lines set under the first.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  {}", self.at, self.event.to_string().trim_end().replace('\n', "\n          "))
    }
}
