//! Settings that name something: a port, a path, a document, an alarm or a scaling process.

use std::fmt;
use std::str::FromStr;

use super::BadValue;
use super::choices::not_among;
use super::spelling::{find, items, squash};

/// The right to tag a group must not become the right to run any code, so IAM allows only these names.
const RUNNABLE: &str = "changeover-";

pub const SUSPENDABLE: &[&str] = &[
    "AZRebalance",
    "AlarmNotification",
    "HealthCheck",
    "InstanceRefresh",
    "ReplaceUnhealthy",
    "ScheduledActions",
];

/// An instance that launches while `AddToLoadBalancer` is suspended stays unregistered after it resumes.
const NEEDED: &[&str] = &["Launch", "Terminate", "AddToLoadBalancer"];

/// A request to an instance's own address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpCheck {
    pub port: u16,
    /// Starts with one `/`. Appended to a URL or resolved against one, it cannot change the host.
    pub path: String,
}

impl FromStr for HttpCheck {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (before, path) = text.find('/').map_or((text, "/"), |slash| text.split_at(slash));
        if path.starts_with("//") {
            return Err(BadValue::new(
                "The check goes to the instance's own address. Write only a port and a path, such as 8080/healthz.",
            ));
        }
        let port = match before.trim() {
            "" => 80,
            before => port(before).map_err(|_| {
                BadValue::new("Write a port from 1 to 65535 and a path, such as 8080/healthz.")
            })?,
        };
        if let Some(c) = path.chars().find(|c| !c.is_ascii_graphic() || matches!(c, '\\' | '#')) {
            return Err(BadValue::new(format!("A path cannot hold {c:?}. Percent-encode it.")));
        }
        Ok(Self { port, path: path.to_owned() })
    }
}

impl fmt::Display for HttpCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.port, self.path)
    }
}

pub(super) fn port(text: &str) -> Result<u16, BadValue> {
    match text.strip_prefix(':').unwrap_or(text).parse() {
        Ok(port @ 1..) => Ok(port),
        _ => Err(BadValue::new("Write one port from 1 to 65535, such as 22.")),
    }
}

pub(super) fn document(text: &str) -> Result<String, BadValue> {
    runnable(text, "document", "-_.")
}

/// A colon brings in an alias or a version.
pub(super) fn function(text: &str) -> Result<String, BadValue> {
    runnable(text, "function", "-_:")
}

pub(super) fn cluster(text: &str) -> Result<String, BadValue> {
    name(text, "cluster", if text.starts_with("arn:") { "-_:/" } else { "-_" })
}

pub(super) fn hook(text: &str) -> Result<String, BadValue> {
    name(text, "hook", "-_/")
}

/// An alarm's name may hold spaces, so spaces separate names only where no comma does.
pub(super) fn alarms(text: &str) -> Vec<String> {
    if text.contains(',') {
        distinct(text.split(',').map(str::trim).filter(|name| !name.is_empty()))
    } else {
        list(text)
    }
}

/// A set's name has no case, and a group's has.
pub(super) fn groups(text: &str) -> Vec<String> {
    let is_set = |name: &str| name.to_lowercase().starts_with("set:");
    alarms(text).into_iter().map(|name| if is_set(&name) { name.to_lowercase() } else { name }).collect()
}

pub(super) fn list(text: &str) -> Vec<String> {
    distinct(items(text))
}

pub(super) fn processes(text: &str) -> Result<Vec<String>, BadValue> {
    if squash(text) == "none" {
        return Ok(Vec::new());
    }
    let named = items(text).map(process).collect::<Result<Vec<_>, _>>()?;
    if named.is_empty() {
        return Err(BadValue::new("Name scaling processes such as AZRebalance, or write none."));
    }
    Ok(distinct(named))
}

fn process(text: &str) -> Result<&'static str, BadValue> {
    if let Some(needed) = find(text, NEEDED.iter().copied()) {
        return Err(BadValue::new(format!("A rollout cannot work with {needed} suspended. Leave it out.")));
    }
    find(text, SUSPENDABLE.iter().copied()).ok_or_else(|| not_among(text, SUSPENDABLE))
}

fn runnable(text: &str, what: &str, marks: &str) -> Result<String, BadValue> {
    if !text.starts_with(RUNNABLE) {
        return Err(BadValue::new(format!(
            "Write the name of a {what} that starts with {RUNNABLE}, in lower case. changeover may run no other."
        )));
    }
    name(text, what, marks)
}

fn name(text: &str, what: &str, marks: &str) -> Result<String, BadValue> {
    match text.chars().find(|c| !c.is_ascii_alphanumeric() && !marks.contains(*c)) {
        Some(c) => Err(BadValue::new(format!("Write the name of one {what}. It cannot hold {c:?}."))),
        None => Ok(text.to_owned()),
    }
}

fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for name in names {
        if !kept.iter().any(|earlier| earlier == name) {
            kept.push(name.to_owned());
        }
    }
    kept
}
