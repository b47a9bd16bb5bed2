//! What one pass over a draining instance works with.

use changeover_core::drain::{Drain, HookWait, Occasion};
use changeover_core::hook::{self, HOOK};
use changeover_core::policy::Policy;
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
        let (Engine { aws, stack, .. }, group, instance) =
            (self.engine, &self.group.name, &self.drain.instance);
        let hooks = if self.policy.hook.is_some() { aws.termination_hooks(group).await? } else { Vec::new() };
        let mut hook = HookWait::new(hook::owners(&hooks, &self.policy).unwrap_or(&stack.hook()), aws.now());
        let mut holds = aws.heartbeat(group, &hook.name, instance).await?;
        // The owner's hook may be newer than this termination.
        if !holds && hook.name != HOOK && aws.heartbeat(group, HOOK, instance).await? {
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
}
