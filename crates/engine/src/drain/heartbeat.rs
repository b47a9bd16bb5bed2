//! Keeping hooks alive, whatever else is failing.

use std::collections::BTreeMap;

use changeover_core::drain::{Drain, explain};
use changeover_core::hook::HOOK;
use changeover_core::{Group, InstanceId, Lifecycle};

use super::pass::Pass;
use crate::concurrent::all_of;
use crate::store::Stored;
use crate::{Engine, Result};

pub async fn send(Pass { engine, drain, .. }: &mut Pass<'_>) -> Result<()> {
    let now = engine.now();
    let Some(hook) = drain.hook.as_mut().filter(|hook| hook.needs_heartbeat(now)) else { return Ok(()) };
    let Err(error) = engine.aws.heartbeat(&drain.group, &hook.name, &drain.instance).await else {
        hook.heartbeat = now;
        return Ok(());
    };
    engine.alerts.send(&drain.group, explain::heartbeat_alert(drain, &error.to_string(), now)).await?;
    Err(error)
}

/// Sends the heartbeats that no pass has: where a record shows one missed, or a waiting instance has no record. It
/// writes nothing, and either `drains` or `groups` is enough, so it works while the other cannot be read.
pub async fn keep_hooks_alive(
    engine: &Engine,
    drains: &BTreeMap<String, Stored<Drain>>,
    groups: &[Group],
) -> Result<()> {
    let mut due: Vec<(&str, String, &InstanceId)> = Vec::new();
    for drain in drains.values().filter_map(|stored| stored.value.as_ref()) {
        let missed = drain.hook.as_ref().filter(|hook| hook.has_missed_heartbeat(engine.now()));
        due.extend(missed.map(|hook| (&*drain.group, hook.name.clone(), &drain.instance)));
    }
    let is_recorded =
        |id: &InstanceId| drains.get(&id.0).is_some_and(|it| it.value.iter().any(|it| it.hook.is_some()));
    for group in groups {
        for member in group
            .members
            .iter()
            .filter(|it| it.lifecycle == Lifecycle::TerminatingWait && !is_recorded(&it.id))
        {
            let policy = group.policy();
            let hooks = policy.hook.into_iter().chain([HOOK.to_owned()]).filter(|_| policy.mode.is_some());
            due.extend(hooks.map(|hook| (&*group.name, hook, &member.id)));
        }
    }
    all_of(
        due.iter()
            .map(async |(group, hook, instance)| engine.aws.heartbeat(group, hook, instance).await.map(drop)),
    )
    .await
}
