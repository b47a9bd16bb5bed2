//! Following a drain through ECS's events. Most of them need no pass.

use changeover_core::InstanceId;
use changeover_core::drain::{Drain, DrainedHost, EndedTask, Occasion, TaskEnd};
use changeover_core::time::STALE;
use serde_json::json;
use tracing::instrument;

use super::carry_on;
use super::run::start_timer;
use crate::store::{Stored, with_record};
use crate::{Engine, Result};

/// The agent of a draining instance has gone away. The pass is made once every read shows that.
#[instrument(skip_all, fields(%instance))]
pub async fn agent_disconnected(engine: &Engine, instance: &InstanceId) -> Result<()> {
    let at = engine.now() + STALE;
    with_record(&engine.store, &instance.0, None, async |mut stored: Stored<Drain>| {
        let drain = stored.value.clone().filter(|it| it.is_under_way() && it.recheck < Some(at));
        let Some(mut drain) = drain else { return Ok(()) };
        drain.recheck = Some(at);
        let timer = drain.set_timer(None, engine.now());
        engine.store.save(&mut stored, &drain).await?;
        start_timer(engine, instance, timer).await
    })
    .await
}

/// Most such tasks are on instances that do not drain.
pub async fn task_stopped(engine: &Engine, task: &EndedTask) -> Result<()> {
    match engine.store.get(&task.host).await? {
        Some(DrainedHost { instance }) => Box::pin(note_end(engine, &instance, task)).await,
        None => Ok(()),
    }
}

/// Tasks often stop together. Each handler sees the ends that were noted before its own, so the last one acts.
#[instrument(skip_all, fields(%instance))]
async fn note_end(engine: &Engine, instance: &InstanceId, task: &EndedTask) -> Result<()> {
    let end = json!(TaskEnd { task: task.clone(), heard: engine.now() }).to_string();
    let noted = engine.store.note::<Drain>(&instance.0, Some(end)).await?;
    with_record(&engine.store, &instance.0, Some(noted), async |stored| {
        let is_due = stored.value.as_ref().is_some_and(|it| it.is_under_way() && !it.awaits_live_task());
        if is_due { carry_on(engine, stored, Occasion::TaskStopped).await } else { Ok(()) }
    })
    .await
}
