//! Seeing to it that a rollout has one running execution.

use changeover_core::rollout::{ExecutionStatus, Rollout, alerts};
use serde_json::json;
use tracing::instrument;

use crate::records::Removal;
use crate::store::{Store, Stored};
use crate::{Engine, Error, Result, refuse};

/// Takes the lock. `stored` must hold no active rollout.
pub async fn start(engine: &Engine, mut stored: Stored<Rollout>, rollout: &Rollout) -> Result<()> {
    refuse_during_removal(&engine.store).await?;
    engine.store.save(&mut stored, rollout).await?;
    tracing::info!(rollout = rollout.id, by = rollout.request.by, "starting a rollout");
    start_execution(engine, rollout).await
}

pub async fn refuse_during_removal(store: &Store) -> Result<()> {
    refuse(store.get::<Removal>(Removal::NAME).await?.map(|_| "changeover's stack is being deleted"))
}

async fn start_execution(Engine { aws, stack, .. }: &Engine, rollout: &Rollout) -> Result<()> {
    let input = json!({ "group": rollout.group, "rollout": rollout.id });
    aws.start_execution(stack.machine_of(rollout), &rollout.lock.execution, &input).await
}

/// `status` is that of the execution that holds the lock now.
pub async fn hand_over(engine: &Engine, mut stored: Stored<Rollout>, status: ExecutionStatus) -> Result<()> {
    let Some(mut rollout) = stored.value.take() else { return Ok(()) };
    rollout.hand_over(status);
    engine.store.save(&mut stored, &rollout).await?;
    start_execution(engine, &rollout).await
}

/// An execution that Step Functions has announced as over.
#[derive(Clone, Debug, PartialEq)]
pub struct EndedExecution {
    pub name: String,
    pub status: ExecutionStatus,
}

/// `ended` counts only if the execution cannot be described, since it may have been redriven since.
#[instrument(skip_all, fields(group = stored.name))]
pub async fn supervise(
    engine: &Engine,
    stored: Stored<Rollout>,
    ended: Option<&EndedExecution>,
) -> Result<()> {
    let Some(rollout) = stored.value.clone().filter(Rollout::is_active) else { return Ok(()) };
    let name = &rollout.lock.execution;
    let status = engine.aws.execution_status(engine.stack.machine_of(&rollout), name).await;
    let result = match status
        .or_else(|error| ended.filter(|it| it.name == *name).map(|it| Some(it.status)).ok_or(error))
    {
        Ok(None) => start_execution(engine, &rollout).await,
        Ok(Some(ExecutionStatus::Running)) => Ok(()),
        Ok(Some(status)) => hand_over(engine, stored, status).await,
        Err(error) => Err(error),
    };
    if let Err(error @ Error::Aws { .. }) = &result {
        let alert = alerts::unsupervised(&rollout, &error.to_string(), &engine.stack.log_group, engine.now());
        engine.alerts.send(&rollout.group, alert).await?;
    }
    result
}
