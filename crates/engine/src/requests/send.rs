//! Sending a request, with no more right than to invoke a function.

use changeover_core::rollout::Request;
use changeover_core::set::{self, set_name};
use changeover_core::steering::{Command, Role, SteeringRequest};
use changeover_core::time::seconds;
use serde_json::json;

use super::{Answer, Reply};
use crate::rollout::sets;
use crate::{Engine, Error, Result, refuse};

/// Goes to the operators' function only if the other will not do.
pub async fn send(engine: &Engine, command: Command, request: Request) -> Result<Answer> {
    let asked = SteeringRequest { command, request: Request { id: Some(fastrand::u32(..)), ..request } };
    match send_as(engine, asked.command.role(), &asked).await {
        Err(needed @ Error::NeedsOperator(_)) => match send_as(engine, Role::Operator, &asked).await {
            Err(error) if error.is_denied() => Err(needed),
            result => result,
        },
        result => result,
    }
}

async fn send_as(engine: &Engine, role: Role, asked: &SteeringRequest) -> Result<Answer> {
    let function = match role {
        Role::Ci => &engine.stack.request_function,
        Role::Operator => &engine.stack.operator_function,
    };
    let old =
        || Error::Refused("changeover's stack is older than this command. Deploy the same release".into());
    let function = function.as_deref().ok_or_else(old)?;
    let mut pauses = [1, 2, 4, 8].into_iter();
    loop {
        let error = match engine.aws.invoke(function, json!(asked)).await {
            Ok(Reply::Done(answer)) => return Ok(answer),
            Ok(Reply::NeedsOperator(what)) => return Err(Error::NeedsOperator(what)),
            Ok(Reply::NoSuchGroup(name)) => return Err(Error::NoSuchGroup(name)),
            Ok(Reply::Refused(why)) => return Err(Error::Refused(why)),
            Ok(Reply::TryAgain(why)) => why,
            Err(error) if error.is_transient() || matches!(error, Error::FunctionFailed(_)) => {
                error.to_string()
            }
            Err(error) => return Err(error),
        };
        let Some(pause) = pauses.next() else { return Err(Error::Unanswered(error)) };
        engine.aws.sleep(seconds(pause)).await;
    }
}

/// Starts a change of type, and tags every instance of the set with it. Nothing is tagged unless all can take it.
pub async fn retype(engine: &Engine, name: &str, to: &str, request: Request) -> Result<Answer> {
    let (found, to) = (engine.group(&set_name(name)).await?, to.trim().to_lowercase());
    let group = found
        .ok_or_else(|| Error::Refused(format!("no instance is tagged changeover:set={}", name.trim())))?;
    let changing =
        set::instances(&group).iter().filter(|it| it.instance_type != to).map(|it| (it, to.clone()));
    let refusals = sets::refusals(&engine.aws, changing.collect()).await?;
    refuse(
        refusals.iter().map(|(id, why)| format!("{id} {why}.")).reduce(|all, next| format!("{all}\n{next}")),
    )?;
    // The lock comes first, or the new tags would start a rollout without this one's settings. It
    // waits a moment for them before it decides anything.
    let answer = send(engine, Command::Roll(group.name.clone()), request).await?;
    engine.aws.tag_instances(&group.member_ids(), "instance-type", &to).await.map(|()| answer)
}
