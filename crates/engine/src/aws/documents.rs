//! Running Systems Manager documents on an instance.

use aws_sdk_ssm::types::{CommandFilter, CommandFilterKey, CommandInvocationStatus};
use changeover_core::fleet::InstanceId;
use changeover_core::time::seconds;
use jiff::Timestamp;

use crate::{During, Engine, Result};

/// One run of a document. SendCommand has no idempotency token, so a run is found again by its
/// comment, even if the reply to the send was lost.
pub(crate) struct Run<'a> {
    pub document: &'a str,
    pub instance: &'a InstanceId,
    pub since: Timestamp,
}

pub(crate) enum RunState {
    NotFound,
    Running,
    Succeeded { output: String },
    Failed { status: String },
}

impl Run<'_> {
    fn comment(&self) -> String {
        format!("changeover {}", self.since.as_millisecond())
    }
}

impl Engine {
    pub(crate) async fn start_run(&self, run: &Run<'_>) -> Result<()> {
        let request =
            self.clients.ssm_once().send_command().document_name(run.document).instance_ids(&run.instance.0);
        request.comment(run.comment()).timeout_seconds(600).send().await.during("SendCommand").map(drop)
    }

    pub(crate) async fn run_state(&self, run: &Run<'_>) -> Result<RunState> {
        let after = (run.since - seconds(60)).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let filter = CommandFilter::builder().key(CommandFilterKey::InvokedAfter).value(after).build().ok();
        let request =
            self.clients.ssm().list_command_invocations().instance_id(&run.instance.0).details(true);
        let pages = request.set_filters(filter.map(|filter| vec![filter])).into_paginator().items().send();
        let found = pages.try_collect().await.during("ListCommandInvocations")?;
        let Some(found) = found.iter().find(|it| it.comment() == Some(&run.comment())) else {
            return Ok(RunState::NotFound);
        };
        use CommandInvocationStatus::{Cancelled, Failed, Success, TimedOut};
        Ok(match found.status() {
            Some(Success) => {
                let outputs: Vec<&str> =
                    found.command_plugins().iter().filter_map(|plugin| plugin.output()).collect();
                RunState::Succeeded { output: outputs.join("\n") }
            }
            Some(status @ (Failed | TimedOut | Cancelled)) => RunState::Failed {
                status: format!("command {}: {status}", found.command_id().unwrap_or_default()),
            },
            _ => RunState::Running,
        })
    }
}
