//! Running Systems Manager documents on an instance.

use aws_sdk_ssm::types::{CommandFilter, CommandFilterKey, CommandInvocationStatus};
use changeover_core::time::seconds;
use changeover_core::{COMMAND_STARTS_WITHIN, CommandState, InstanceId};
use jiff::Timestamp;

use super::{Aws, During, timestamp};
use crate::{Result, Unless};

/// One command. SendCommand has no idempotency token, so it is found again by its
/// comment, even if the reply to the send was lost.
pub(crate) struct Command<'a> {
    pub document: &'a str,
    pub instance: &'a InstanceId,
    pub since: Timestamp,
}

impl Command<'_> {
    fn comment(&self) -> String {
        format!("changeover {}", self.since.as_millisecond())
    }
}

impl Aws {
    pub async fn has_document(&self, name: &str) -> Result<bool> {
        let reply = self.clients.ssm().describe_document().name(name).send().await.during("DescribeDocument");
        Ok(reply.unless(|error| error.code() == "InvalidDocument")?.is_some())
    }

    pub(crate) async fn send_command(&self, command: &Command<'_>) -> Result<()> {
        let request = self
            .clients
            .ssm_once()
            .send_command()
            .document_name(command.document)
            .instance_ids(&command.instance.0);
        request
            .comment(command.comment())
            .timeout_seconds(COMMAND_STARTS_WITHIN.as_secs() as i32)
            .send()
            .await
            .during("SendCommand")
            .map(drop)
    }

    pub(crate) async fn command_state(&self, command: &Command<'_>) -> Result<CommandState> {
        let after = (command.since - seconds(60)).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let filter = CommandFilter::builder().key(CommandFilterKey::InvokedAfter).value(after).build().ok();
        let request =
            self.clients.ssm().list_command_invocations().instance_id(&command.instance.0).details(true);
        let pages = request.set_filters(filter.map(|filter| vec![filter])).into_paginator().items().send();
        let found = pages.try_collect().await.during("ListCommandInvocations")?;
        let Some(found) = found.iter().find(|it| it.comment() == Some(&command.comment())) else {
            return Ok(CommandState::NotFound);
        };
        use CommandInvocationStatus::{Cancelled, Delayed, Failed, Pending, Success, TimedOut};
        let outcome = |status: &str| format!("command {}: {status}", found.command_id().unwrap_or_default());
        // The docs spell these with spaces, and replies without.
        let details = found.status_details().unwrap_or_default();
        let is_undelivered =
            matches!(details.replace(' ', "").as_str(), "Undeliverable" | "DeliveryTimedOut");
        Ok(match found.status() {
            Some(Success) => {
                let outputs: Vec<&str> =
                    found.command_plugins().iter().filter_map(|plugin| plugin.output()).collect();
                CommandState::Succeeded { output: outputs.join("\n") }
            }
            _ if is_undelivered => CommandState::Undelivered { status: outcome(details) },
            Some(status @ (Failed | TimedOut | Cancelled)) => {
                CommandState::Failed { status: outcome(status.as_str()) }
            }
            Some(Pending | Delayed) => CommandState::Pending {
                sent: found.requested_date_time().and_then(timestamp).unwrap_or(command.since),
            },
            _ => CommandState::Running,
        })
    }
}
