//! Systems Manager's Run Command.

use serde_json::{Value, json};

use super::{Paging, Reply, epoch_seconds, last_part, listing, one_to};
use crate::api::{ApiError, Input};
use crate::fleet::instance::BootStep;
use crate::fleet::scripts::Command;
use crate::fleet::{Fleet, InstanceId};
use crate::time::{Moment, SECOND};

struct Invocation {
    status: &'static str,
    details: &'static str,
    code: i32,
    output: String,
}

/// None if it did not exist at `seen`.
fn progress(command: &Command, instance: InstanceId, seen: Moment) -> Option<Invocation> {
    let end =
        command.invocations.get(&instance).filter(|_| command.sent <= seen)?.filter(|(at, _)| *at <= seen);
    let waiting = if command.undelivered.contains_key(&instance) { "Pending" } else { "InProgress" };
    let (status, code, output) =
        end.map_or((waiting, -1, String::new()), |(_, outcome)| outcome.as_invocation());
    Some(Invocation { status, details: end.map_or(status, |(_, outcome)| outcome.details()), code, output })
}

impl Fleet {
    pub(super) fn send_command(&mut self, input: &Input) -> Reply {
        let name = last_part(input.required_str("DocumentName")?);
        let script = self.scripts.documents.get(name).cloned();
        let script = script
            .ok_or_else(|| ApiError::new("InvalidDocument", format!("Document {name} does not exist.")))?;
        let names = one_to(input, "InstanceIds", 50)?;
        let reachable = |name: &&str| {
            let id = self
                .instances_by_id
                .get(*name)
                .copied()
                .filter(|id| self.instances[*id].progress >= BootStep::Up);
            id.ok_or_else(|| {
                ApiError::new(
                    "InvalidInstanceId",
                    format!("Instances [[{name}]] not in a valid state for account"),
                )
            })
        };
        let instances: Vec<_> = names.iter().map(reachable).collect::<Result<_, _>>()?;
        let timeout = input.int("TimeoutSeconds")?.unwrap_or(3600);
        if !(30..=2_592_000).contains(&timeout) {
            return Err(input.invalid("TimeoutSeconds must be from 30 to 2592000."));
        }
        if input.str("Comment").is_some_and(|comment| comment.chars().count() > 100) {
            return Err(input.invalid("Comment can have at most 100 characters."));
        }
        input.finish()?;
        let comment = input.str("Comment").unwrap_or_default();
        let id = self.start_command(&script, &instances, comment, timeout.unsigned_abs() * SECOND);
        Ok(
            json!({ "Command": { "CommandId": id, "DocumentName": name, "InstanceIds": names, "Status": "Pending" } }),
        )
    }

    pub(super) fn get_invocation(&self, input: &Input, seen: Moment) -> Reply {
        let (id, name) = (input.required_str("CommandId")?, input.required_str("InstanceId")?);
        let found = self.scripts.commands.get(id).zip(self.instances_by_id.get(name));
        let found =
            found.and_then(|(command, instance)| Some((command, progress(command, *instance, seen)?)));
        let (command, Invocation { status, details, code, output }) =
            found.ok_or_else(|| ApiError::new("InvocationDoesNotExist", ""))?;
        Ok(json!({
            "CommandId": id,
            "InstanceId": name,
            "DocumentName": command.document,
            "Comment": command.comment,
            "Status": status,
            "StatusDetails": details,
            "ResponseCode": code,
            "StandardOutputContent": output,
            "StandardErrorContent": "",
        }))
    }

    pub(super) fn list_invocations(&self, input: &Input, seen: Moment) -> Reply {
        let (wanted, name) = (input.str("CommandId"), input.str("InstanceId"));
        let with_details = input.bool("Details")?.unwrap_or(false);
        let mut commands: Vec<_> =
            self.scripts.commands.iter().filter(|(id, _)| wanted.is_none_or(|it| it == *id)).collect();
        for filter in input.children("Filters") {
            let value = filter.required_str("value")?;
            let time = || {
                value.parse::<jiff::Timestamp>().map_err(|_| input.invalid(format!("{value} is not a time.")))
            };
            match filter.required_str("key")? {
                "DocumentName" => commands.retain(|(_, command)| command.document == value),
                "InvokedAfter" => {
                    time().map(|time| commands.retain(|(_, command)| command.sent.timestamp() >= time))?
                }
                other => return Err(ApiError::not_modelled(format_args!("the filter {other}"))),
            }
        }
        commands.sort_by_key(|(_, command)| std::cmp::Reverse(command.sent));
        let invocations = commands.into_iter().flat_map(|(id, command)| {
            let instances = command
                .invocations
                .keys()
                .filter(|it| name.is_none_or(|name| name == self.instances[**it].id));
            instances.filter_map(move |instance| {
                Some((id, command, *instance, progress(command, *instance, seen)?))
            })
        });
        let (page, token) = Paging::results(50, 50).page(input, invocations.enumerate())?;
        let described =
            page.into_iter().map(|(id, command, instance, Invocation { status, details, code, output })| {
                let step = json!({ "Name": "run", "Status": status, "ResponseCode": code, "Output": output });
                json!({
                    "CommandId": id,
                    "InstanceId": self.instances[instance].id,
                    "DocumentName": command.document,
                    "Comment": command.comment,
                    "RequestedDateTime": epoch_seconds(command.sent.timestamp()),
                    "Status": status,
                    "StatusDetails": details,
                    "CommandPlugins": with_details.then_some(step).into_iter().collect::<Value>(),
                })
            });
        Ok(listing("CommandInvocations", described, "NextToken", token))
    }
}
