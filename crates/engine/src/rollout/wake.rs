//! Waiting on a task token, and ending that wait.

use super::ExecutionState;
use crate::records::TaskToken;
use crate::store::{Store, Stored, until_no_conflict};
use crate::{Engine, Error, Result};

/// Stores the token, unless a wake-up has come since the plan began. Then the wait is over already.
pub async fn wait(engine: &Engine, state: &ExecutionState, token: &str) -> Result<()> {
    let mut stored = Stored { write: state.stamp.clone(), ..Stored::empty(&state.group) };
    match engine.store.save(&mut stored, &TaskToken { token: Some(token.to_owned()) }).await {
        Err(Error::Conflict(_)) => engine.aws.end_wait(token).await,
        result => result,
    }
}

/// Has the group's rollout, if it has one, plan again. Every wait has a timeout, so a failure only delays that.
pub(crate) async fn wake(Engine { aws, store, .. }: &Engine, group: &str) {
    let woken = until_no_conflict(async || {
        let mut stored = store.load::<TaskToken>(group).await?;
        let Some(TaskToken { token }) = &stored.value else { return Ok(()) };
        if let Some(token) = token {
            aws.end_wait(token).await?;
        }
        store.save(&mut stored, &TaskToken::default()).await
    });
    match woken.await {
        // If so many others are waking it, it is awake.
        Ok(()) | Err(Error::Conflict(_)) => {}
        Err(error) => tracing::warn!(%error, "could not wake the rollout"),
    }
}

/// The stamp for a wait that follows an observation made from now on.
pub(super) async fn stamp(store: &Store, group: &str) -> Result<Option<String>> {
    let mut stored = store.load::<TaskToken>(group).await?;
    if stored.value.is_none() {
        store.save(&mut stored, &TaskToken::default()).await?;
    }
    Ok(stored.write)
}
