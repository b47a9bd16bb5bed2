//! The `request` and `operator` functions.

use changeover_core::rollout::Rollout;
use changeover_core::steering::{Command, Role, SteeringRequest};
use tracing::instrument;

use super::{Answer, Reply};
use crate::drain::by_hand;
use crate::rollout::{control, orders};
use crate::store::until_no_conflict;
use crate::{Engine, Error, Result, freeze, refuse};

pub async fn serve(engine: &Engine, role: Role, asked: SteeringRequest) -> Reply {
    match check_and_carry_out(engine, role, &asked).await {
        Ok(answer) => Reply::Done(answer),
        Err(Error::NeedsOperator(what)) => Reply::NeedsOperator(what),
        Err(Error::NoSuchGroup(name)) => Reply::NoSuchGroup(name),
        Err(error) if error.is_transient() => Reply::TryAgain(error.to_string()),
        Err(error @ Error::Aws { .. }) => {
            Reply::Refused(format!("AWS refused a call of changeover's function. {error}"))
        }
        Err(error) => Reply::Refused(error.to_string()),
    }
}

async fn check_and_carry_out(engine: &Engine, role: Role, asked: &SteeringRequest) -> Result<Answer> {
    refuse(asked.why_malformed())?;
    if role == Role::Ci && asked.command.role() == Role::Operator {
        return Err(Error::NeedsOperator("give orders, or act on an instance".into()));
    }
    until_no_conflict(async || carry_out(engine, role, asked).await).await
}

#[instrument(skip_all, fields(group = command.group()))]
async fn carry_out(
    engine: &Engine,
    role: Role,
    SteeringRequest { command, request }: &SteeringRequest,
) -> Result<Answer> {
    tracing::info!(by = request.by, ?command, "a request");
    let gives_rollout = !matches!(command, Command::Pause { .. } | Command::Resume { .. });
    if let Some(group) = command.group().filter(|_| gives_rollout) {
        // If the first try died before it had started the execution, the sweeper does that.
        if let Some(rollout) =
            engine.store.get::<Rollout>(group).await?.filter(|it| it.has_served(request.id))
        {
            return Ok(Answer::Rollout(Box::new(rollout)));
        }
    }
    let rollout = match command {
        Command::Roll(group) => control::roll(engine, group, request.clone(), role).await,
        Command::Retry(group) => control::retry(engine, group, request, role).await,
        Command::Rollback(group) => control::rollback(engine, group, request, role).await,
        Command::Order(group, verb) => orders::give(engine, group, *verb, &request.by, request.id).await,
        Command::Pause { group, until } => {
            return freeze::pause(engine, group.as_deref(), *until, request).await.map(Answer::Said);
        }
        Command::Resume { group } => {
            return freeze::resume(engine, group.as_deref(), request).await.map(Answer::Said);
        }
        Command::ByHand(instance, action) => {
            return by_hand::act(engine, instance, *action, request).await.map(Answer::Hold);
        }
    };
    Ok(Answer::Rollout(Box::new(rollout?)))
}
