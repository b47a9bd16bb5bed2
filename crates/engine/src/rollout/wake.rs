//! Waiting on a task token, and ending that wait.

use super::ExecutionState;
use crate::records::TaskToken;
use crate::store::{Store, Stored};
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
    let woken = async {
        let mut stored = store.note::<TaskToken>(group, None).await?;
        let Some(token) = stored.value.as_ref().and_then(|it| it.token.as_ref()) else { return Ok(()) };
        aws.end_wait(token).await?;
        store.save(&mut stored, &TaskToken::default()).await
    };
    match woken.await {
        // Another has woken it too, or it has planned since.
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
