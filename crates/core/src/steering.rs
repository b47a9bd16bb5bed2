//! What people and pipelines may ask of changeover. They write no record: a function checks each request.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::InstanceId;
use crate::policy::{Policy, SETTINGS};
use crate::rollout::{MOST_INSTANCES, Request, Scope, Verb};

/// The most that Auto Scaling allows in a name. A user's or a session's is shorter.
const LONGEST_NAME: usize = 255;

/// IAM decides it, by which of two functions the caller may invoke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ci,
    Operator,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SteeringRequest {
    pub command: Command,
    /// Who asks, and for a rollout, what is to be replaced and with which flags.
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Roll(String),
    Retry(String),
    Rollback(String),
    Order(String, Verb),
    /// With no group, these are for all.
    Pause {
        group: Option<String>,
        until: Option<Timestamp>,
    },
    Resume {
        group: Option<String>,
    },
    ByHand(InstanceId, HandAction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HandAction {
    Drain,
    Undrain,
    Release,
}

/// What an operator did to an instance, for the group's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ByHand {
    pub group: String,
    pub instance: InstanceId,
    pub action: HandAction,
    pub by: String,
    pub at: Timestamp,
}

impl Command {
    pub fn group(&self) -> Option<&str> {
        match self {
            Command::Roll(group)
            | Command::Retry(group)
            | Command::Rollback(group)
            | Command::Order(group, _) => Some(group),
            Command::Pause { group, .. } | Command::Resume { group } => group.as_deref(),
            Command::ByHand(..) => None,
        }
    }

    /// The least that it can need.
    pub fn role(&self) -> Role {
        match self {
            Command::Roll(_) | Command::Retry(_) | Command::Rollback(_) => Role::Ci,
            Command::Order(..) | Command::Pause { .. } | Command::Resume { .. } | Command::ByHand(..) => {
                Role::Operator
            }
        }
    }
}

impl SteeringRequest {
    /// For a request that the `changeover` command would not have sent.
    pub fn why_malformed(&self) -> Option<String> {
        let Request { by, scope, overrides, .. } = &self.request;
        let subject = match &self.command {
            Command::ByHand(instance, _) => Some(instance.0.as_str()),
            other => other.group(),
        };
        let is_name = |text: &str| {
            (1..=LONGEST_NAME).contains(&text.chars().count()) && !text.contains(char::is_control)
        };
        let is_flag = |name: &&String| SETTINGS.iter().any(|it| it.name == *name && it.is_flag());
        if !subject.is_none_or(is_name) || !is_name(by) {
            Some(format!("a name has 1 to {LONGEST_NAME} characters, on one line"))
        } else if matches!(scope, Scope::Instances(ids) if ids.len() > MOST_INSTANCES) {
            Some(format!("a rollout takes at most {MOST_INSTANCES} instances"))
        } else if *scope == Scope::Upkeep {
            Some("only changeover itself starts a rollout for upkeep".into())
        } else if !matches!(self.command, Command::Roll(_))
            && (*scope != Scope::Outdated || !overrides.is_empty())
        {
            Some("only roll takes flags".into())
        } else {
            overrides
                .keys()
                .find(|name| !is_flag(name))
                .map(|name| format!("{name:.100} is no setting of one rollout"))
        }
    }
}

/// Why only an operator may start this rollout. Flags could move or remove the checkpoints at which approval is asked,
/// and a rollout of one instance has none.
pub fn why_not_for_ci(tags: &Policy, request: &Request) -> Option<&'static str> {
    let needs_approval = tags.approval || tags.problem_with("approval").is_some();
    let is_plain = request.overrides.is_empty() && !matches!(request.scope, Scope::Instances(_));
    (needs_approval && !is_plain).then_some("give settings or --instances to a rollout that needs approval")
}
