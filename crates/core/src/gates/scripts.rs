//! `check-document` and then `check-function`. After a failure they start again, until both pass.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Gate, GateFailure, Member, Observation, Read};
use crate::CommandState;
use crate::policy::Policy;
use crate::rollout::Check;
use crate::time::{passed, seconds};

/// The line with which a document asks for its instance to go last.
const GO_LAST: &str = "changeover:last";

const FUNCTION: &str = "check-function";

pub struct Scripts;

#[derive(Debug, PartialEq)]
pub enum CheckStep {
    /// A new [`Check::Running`] has its document sent once the rollout's record holds it.
    Record(Check),
    ReadCommand {
        document: String,
        sent: Timestamp,
        /// What stays recorded while the command runs.
        running: Check,
    },
    Invoke {
        function: String,
        last: bool,
    },
}

#[derive(Deserialize)]
pub struct FunctionReply {
    pub ready: bool,
    #[serde(default)]
    pub last: bool,
    pub reason: Option<String>,
}

fn first_step(check: Option<Check>, policy: &Policy, now: Timestamp) -> CheckStep {
    let running = |failed_before, by_function| {
        CheckStep::Record(Check::Running { sent: now, failed_before, by_function })
    };
    match (check, policy.check_document.clone()) {
        (Some(check @ Check::Passed { .. }), _) => CheckStep::Record(check),
        (Some(check @ Check::Failed { at, .. }), _) if !passed(at, seconds(10), now) => {
            CheckStep::Record(check)
        }
        (_, None) => after_document(false, policy, now),
        (Some(running @ Check::Running { sent, .. }), Some(document)) => {
            CheckStep::ReadCommand { document, sent, running }
        }
        (Some(Check::Failed { setting, detail, .. }), Some(_)) => running(Some(detail), setting == FUNCTION),
        (None, Some(_)) => running(None, false),
    }
}

fn after_document(last: bool, policy: &Policy, now: Timestamp) -> CheckStep {
    match policy.check_function.clone() {
        Some(function) => CheckStep::Invoke { function, last },
        None => CheckStep::Record(Check::Passed { at: now, last }),
    }
}

pub fn after_command(
    state: CommandState,
    sent: Timestamp,
    running: Check,
    policy: &Policy,
    now: Timestamp,
) -> CheckStep {
    CheckStep::Record(match state {
        CommandState::Succeeded { output } => {
            return after_document(output.lines().any(|line| line.trim() == GO_LAST), policy, now);
        }
        CommandState::Failed { status } | CommandState::Undelivered { status } => {
            Check::document_failed(status, now)
        }
        CommandState::NotFound if passed(sent, seconds(60), now) => {
            Check::document_failed("it did not start".into(), now)
        }
        CommandState::NotFound | CommandState::Running | CommandState::Pending { .. } => running,
    })
}

pub fn after_function(reply: Result<FunctionReply, String>, last: bool, now: Timestamp) -> Check {
    let detail = match reply {
        Ok(reply) if reply.ready => return Check::Passed { at: now, last: last || reply.last },
        Ok(reply) => reply.reason.map_or("not ready".into(), |reason| reason.chars().take(200).collect()),
        Err(error) => error,
    };
    Check::Failed { at: now, setting: FUNCTION.into(), detail }
}

impl Gate for Scripts {
    fn names(&self, seen: &Observation) -> Vec<String> {
        let document = seen.policy.check_document.iter().map(|name| format!("document {name}"));
        document.chain(seen.policy.check_function.iter().map(|name| format!("function {name}"))).collect()
    }

    fn applies_to(&self, seen: &Observation, member: &Member) -> bool {
        seen.is_checked(member)
    }

    fn to_read(&self, seen: &Observation, members: &[&Member]) -> Option<Read> {
        let check = |member: &Member| seen.rollout.instances.get(&member.id)?.check.clone();
        let steps = members.iter().map(|it| (it.id.clone(), first_step(check(it), &seen.policy, seen.now)));
        Some(Read::Checks(steps.collect()))
    }

    fn judge(&self, seen: &Observation, member: &Member) -> Option<GateFailure> {
        match seen.fleet.evidence.checks.get(&member.id) {
            Some(Check::Passed { .. }) => None,
            Some(Check::Failed { setting, detail, .. }) => Some(GateFailure::check(setting, detail)),
            Some(Check::Running { failed_before: Some(detail), by_function, .. }) => {
                Some(GateFailure::check(if *by_function { FUNCTION } else { "check-document" }, detail))
            }
            _ => Some(GateFailure::check("check-document", "it is running")),
        }
    }
}
