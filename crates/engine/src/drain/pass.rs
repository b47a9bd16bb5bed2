//! What one pass over a draining instance works with.

use changeover_core::drain::{Drain, HookWait, Occasion};
use changeover_core::hook::{self, HOOK};
use changeover_core::policy::Policy;
use changeover_core::rollout::Rollout;
use changeover_core::{Group, InstanceId, Lifecycle};

use crate::store::Stored;
use crate::{Engine, Result};

pub struct Pass<'a> {
    pub engine: &'a Engine,
    pub group: &'a Group,
    pub policy: Policy,
    pub stored: Stored<Drain>,
    pub drain: Drain,
    pub occasion: Occasion,
    /// The rollout that claims the instance. What it knows of the cluster need not be read.
    pub rollout: Option<&'a Rollout>,
    /// Why the group could not be read. Its settings are then unknown, so nothing is stopped or released.
    pub unread: Option<String>,
}

impl<'a> Pass<'a> {
    pub fn new(engine: &'a Engine, group: &'a Group, stored: Stored<Drain>) -> Pass<'a> {
        let new = || Drain::new(&group.name, &stored.name.as_str().into(), engine.now());
        let drain = stored.value.clone().unwrap_or_else(new);
        Pass {
            engine,
            group,
            policy: group.policy_with(&drain.overrides),
            stored,
            drain,
            occasion: Occasion::Routine,
            rollout: None,
            unread: None,
        }
    }

    pub async fn load(engine: &'a Engine, group: &'a Group, instance: &InstanceId) -> Result<Pass<'a>> {
        Ok(Pass::new(engine, group, engine.store.load(&instance.0).await?))
    }

    pub fn is_changed(&self) -> bool {
        self.stored.value.as_ref() != Some(&self.drain)
    }

    pub async fn save(&mut self) -> Result<()> {
        self.engine.store.save(&mut self.stored, &self.drain).await
    }

    /// Notes the hook in the record, if it really holds the instance. A message may be late or repeated.
    pub async fn join_hook(&mut self, lifecycle: Option<Lifecycle>) -> Result<bool> {
        if self.drain.is_held_by_hook() {
            return Ok(true);
        }
        let Some(mut hook) = self.hook_to_answer().await else { return Ok(false) };
        let (Engine { aws, stack, .. }, group, instance) =
            (self.engine, &self.group.name, &self.drain.instance);
        // The tasks can move even if no heartbeat can be sent.
        let is_held_by = async |name: &str| {
            aws.heartbeat(group, name, instance).await.inspect_err(|error| tracing::warn!(%error)).ok()
        };
        let mut holds = is_held_by(&hook.name).await == Some(true);
        // The owner's hook may be newer than this termination.
        if !holds && hook.name != HOOK && is_held_by(HOOK).await == Some(true) {
            (hook, holds) = (HookWait::new(&stack.hook(), aws.now()), true);
        }
        // Auto Scaling can show an instance as waiting before it accepts calls for the hook.
        if !holds && !self.drain.is_released() {
            holds = match lifecycle {
                Some(lifecycle) => lifecycle == Lifecycle::TerminatingWait,
                None => aws.membership(instance).await? == Some((group.clone(), Lifecycle::TerminatingWait)),
            };
        }
        if holds {
            self.drain.hook = None;
            self.drain.restart_if_unwanted(aws.now());
            self.drain.hook = Some(hook);
        }
        Ok(holds)
    }

    /// Tries again to read the timeout of the owner's hook.
    pub async fn read_hook(&mut self) {
        if let Some(unread) = self.drain.hook.clone().filter(|hook| hook.is_unread)
            && let Some(read) = self.hook_to_answer().await.filter(|hook| hook.name == unread.name)
        {
            self.drain.hook = Some(HookWait { since: unread.since, heartbeat: unread.heartbeat, ..read });
        }
    }

    /// In a group without its tag that is changeover's own, and only if it is still there.
    async fn hook_to_answer(&self) -> Option<HookWait> {
        let (Engine { aws, stack, .. }, policy) = (self.engine, &self.policy);
        let ours = || HookWait::new(&stack.hook(), aws.now());
        let hooks = async || {
            aws.termination_hooks(&self.group.name).await.inspect_err(|error| tracing::warn!(%error))
        };
        match (policy.mode, &policy.hook) {
            (None, _) => hooks().await.ok().is_none_or(|hooks| hook::ours(&hooks).is_some()).then(ours),
            (_, Some(name)) if name != HOOK => Some(match hooks().await {
                Ok(hooks) => {
                    hook::owners(&hooks, policy).map_or_else(ours, |hook| HookWait::new(hook, aws.now()))
                }
                Err(_) => HookWait::unread(name, aws.now()),
            }),
            _ => Some(ours()),
        }
    }
}

/// With an error comes a group that has only its name. That is enough to move the tasks and to hold the instance.
pub async fn group_or_name(engine: &Engine, name: &str) -> Option<(Group, Option<String>)> {
    match engine.aws.group_without_members(name).await {
        Ok(group) => Some((group?, None)),
        Err(error) => Some((Group { name: name.to_owned(), ..Group::default() }, Some(error.to_string()))),
    }
}
