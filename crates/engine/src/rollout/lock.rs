//! Seeing to it that a rollout has one running execution.

use changeover_core::rollout::{ExecutionStatus, Rollout};
use serde_json::json;

use crate::records::Removal;
use crate::store::{Store, Stored};
use crate::{Engine, Result, refuse};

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

pub async fn supervise(engine: &Engine, stored: Stored<Rollout>) -> Result<()> {
    let Some(rollout) = stored.value.as_ref().filter(|it| it.is_active()) else { return Ok(()) };
    match engine.aws.execution_status(engine.stack.machine_of(rollout), &rollout.lock.execution).await? {
        None => start_execution(engine, rollout).await,
        Some(ExecutionStatus::Running) => Ok(()),
        Some(status) => hand_over(engine, stored, status).await,
    }
}
