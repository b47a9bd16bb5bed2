//! One pass over a draining instance: look, reach a verdict, act on it.

use aws_sdk_ecs::types::ContainerInstanceStatus;
use changeover_core::cluster::HostStatus;
use changeover_core::drain::{Drain, Hold, StopReason, Verdict, verdict};
use changeover_core::fleet::{InstanceId, Phase};
use changeover_core::policy::Policy;
use changeover_core::time::{STALE, passed, seconds};
use jiff::Timestamp;
use serde_json::json;

use crate::aws::groups::Group;
use crate::store::Slot;
use crate::{Engine, Error, HOOK, Result, each};

/// What prompted a pass, which decides how much it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    Routine,
    /// The remembered tasks have just been described.
    TaskStopped,
    Timer,
}

pub(super) struct Pass<'a> {
    pub engine: &'a Engine,
    pub group: &'a Group,
    pub policy: Policy,
    pub slot: Slot<Drain>,
    pub drain: Drain,
    pub occasion: Occasion,
}

impl Engine {
    /// When to try again after an error. Drains that failed together must not come back together.
    pub(super) fn after_error(&self) -> Timestamp {
        self.now() + seconds(fastrand::i64(2..=8))
    }

    pub(super) async fn start_timer(&self, instance: &InstanceId, due: Timestamp) -> Result<()> {
        let wait = due.duration_since(self.now()).as_secs_f64().ceil().max(1.0) as u64;
        let name = format!("{instance}-{}", due.as_millisecond());
        let input = json!({ "instance": instance, "seconds": wait });
        self.start_execution(&self.stack.timer_machine, &name, &input).await
    }
}

impl Pass<'_> {
    pub async fn save(&mut self) -> Result<()> {
        self.engine.save(&mut self.slot, &self.drain).await
    }

    /// Prepares the record of an instance that nobody wanted drained until now.
    pub fn revive(&mut self) {
        if !self.drain.is_wanted() {
            self.drain.restart(self.engine.now());
        }
    }

    /// Notes the hook in the record, if it really holds the instance. A message may be late or repeated.
    pub async fn join_hook(&mut self, phase: Option<Phase>) -> Result<bool> {
        if self.drain.hook.as_ref().is_some_and(|hook| !hook.released) {
            return Ok(true);
        }
        let (engine, instance) = (self.engine, &self.drain.instance);
        let mut hook = engine.hook_of(&self.group.name, &self.policy).await?;
        let mut holds = engine.heartbeat(&self.group.name, &hook.name, instance).await?;
        // The owner's hook may be newer than this termination.
        if !holds && hook.name != HOOK && engine.heartbeat(&self.group.name, HOOK, instance).await? {
            (hook, holds) = (engine.own_hook(), true);
        }
        if !holds {
            // Auto Scaling can show an instance as waiting before it accepts calls for the hook.
            let waiting = match phase {
                _ if self.drain.is_released() => false,
                Some(phase) => phase == Phase::Hooked,
                None => engine.membership(instance).await? == Some((self.group.name.clone(), Phase::Hooked)),
            };
            if !waiting {
                return Ok(false);
            }
        }
        self.drain.hook = None;
        self.revive();
        self.drain.hook = Some(hook);
        Ok(true)
    }

    pub async fn run(&mut self) -> Result<()> {
        if !self.drain.is_wanted() {
            // Even in a group that has lost its tag: this only undoes what changeover did.
            return self.put_back().await;
        }
        if self.policy.mode.is_none() || self.drain.is_released() {
            return Ok(());
        }
        let before = self.slot.value.as_ref().filter(|it| it.judged.is_some()).map(|it| it.hold.clone());
        let beat = self.keep_hook_alive().await;
        let (hold, again) = match Box::pin(self.judge()).await {
            Ok(outcome) => outcome,
            Err(conflict @ Error::Conflict(_)) => return Err(conflict),
            Err(error) => {
                (Some(Hold::CannotSee { error: error.to_string() }), Some(self.engine.after_error()))
            }
        };
        self.drain.note_verdict(hold, self.engine.now());
        let timer = self.drain.set_timer(again, self.engine.now());
        self.save().await?;
        let changed = before.as_ref() != Some(&self.drain.hold);
        match &self.drain.hold {
            _ if self.drain.is_released() => {
                let held = self.engine.now().duration_since(self.drain.began).as_secs();
                tracing::info!("released");
                tracing::info!(target: "metrics", metric = "DrainSeconds", value = held);
            }
            Some(hold) if changed => tracing::info!("{hold}"),
            _ => {}
        }
        if let Some(due) = timer {
            self.engine.start_timer(&self.drain.instance, due).await?;
        }
        if self.drain.is_released() || (changed && before.is_some() && self.drain.hook.is_none()) {
            self.engine.wake(&self.group.name).await?;
        }
        self.alert_if_stuck().await?;
        beat
    }

    /// Returns what holds the instance, and when to look again if no event will say.
    async fn judge(&mut self) -> Result<(Option<Hold>, Option<Timestamp>)> {
        let sight = self.look().await?;
        loop {
            match verdict(&self.drain, &sight, &self.policy, self.engine.now()) {
                Verdict::Hold { why, again } => return Ok((Some(why), again)),
                Verdict::StopTasks { tasks, why } => self.stop_tasks(&tasks, why).await?,
                Verdict::RunDocument(name) => {
                    if !self.run_document(&name).await? {
                        return Ok((Some(Hold::Document { name }), Some(self.engine.now() + seconds(3))));
                    }
                }
                Verdict::Release => return Ok((None, self.release().await?)),
            }
        }
    }

    async fn stop_tasks(&mut self, tasks: &[String], why: StopReason) -> Result<()> {
        tracing::info!(tasks = tasks.len(), "{}", why.text());
        let stops = tasks.iter().filter_map(|arn| {
            let cluster = &self.drain.registration_of(&self.drain.tasks.get(arn)?.task)?.cluster;
            Some(self.engine.stop_task(cluster, arn, why.text()))
        });
        each(stops).await?;
        let now = self.engine.now();
        for known in self.drain.tasks.values_mut().filter(|known| tasks.contains(&known.task.arn)) {
            known.stop_sent = Some(now);
        }
        Ok(())
    }

    async fn release(&mut self) -> Result<Option<Timestamp>> {
        let (engine, group, instance) = (self.engine, &self.group.name, &self.drain.instance);
        let Some(hook) = &mut self.drain.hook else { return Ok(None) };
        if hook.name != HOOK {
            // Ours is still there if the owner named their own a moment ago.
            engine.complete_hook(group, HOOK, instance).await?;
        }
        // A refusal is final if the instance has moved on. While it waits, a later try may work.
        hook.released = engine.complete_hook(group, &hook.name, instance).await?
            || engine.membership(instance).await?.is_none_or(|(_, phase)| phase != Phase::Hooked);
        if hook.released {
            return Ok(None);
        }
        hook.refusals += 1;
        Ok((hook.refusals <= 12).then(|| engine.now() + seconds(2)))
    }

    async fn keep_hook_alive(&mut self) -> Result<()> {
        let Some(hook) = &mut self.drain.hook else { return Ok(()) };
        let now = self.engine.now();
        if passed(hook.heartbeat, hook.heartbeat_timeout / 6, now) {
            self.engine.heartbeat(&self.group.name, &hook.name, &self.drain.instance).await?;
            hook.heartbeat = now;
        }
        Ok(())
    }

    /// Sets back to ACTIVE what we drained. The record stays until a read that cannot be stale shows
    /// that, since a pass that began earlier may still be setting it to DRAINING.
    async fn put_back(&mut self) -> Result<()> {
        let now = self.engine.now();
        let first_time = self.drain.returned.is_none();
        if self.drain.returned.is_some_and(|at| !passed(at, STALE, now)) {
            return Ok(());
        }
        if first_time {
            self.save().await?;
        }
        let mut clean = !first_time;
        for registration in self.drain.registrations.iter().filter(|registration| registration.ours) {
            let (cluster, arns) = (&registration.cluster, std::slice::from_ref(&registration.arn));
            let status = self.engine.describe_hosts(cluster, arns).await?.pop().map(|host| host.status);
            if status == Some(HostStatus::Draining) || (first_time && status == Some(HostStatus::Active)) {
                self.engine.set_host_state(cluster, arns, ContainerInstanceStatus::Active).await?;
                tracing::info!("set back to ACTIVE");
                clean = false;
            }
        }
        if clean {
            return self.engine.forget(&mut self.slot).await;
        }
        self.drain.returned = Some(self.engine.now());
        self.save().await
    }
}
