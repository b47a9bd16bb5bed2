//! One rollout per group, and one execution per rollout.
//!
//! The rollout's record names the execution that may act. The name derives from the rollout's id and
//! a generation, so anyone may start it, and starting it twice does nothing.

use aws_sdk_sfn::types::ExecutionStatus;
use changeover_core::launch::Target;
use changeover_core::rollout::{Outcome, Request, Rollout, Scope};
use serde_json::json;

use crate::aws::executions::execution_arn;
use crate::aws::sets::is_set;
use crate::store::Slot;
use crate::{Engine, Error, Result};

/// At most 80 characters, all of them safe.
fn execution_name(group: &str, id: &str, generation: u32) -> String {
    let safe = group.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' });
    format!("{}-{id}-{generation}", safe.take(48).collect::<String>())
}

impl Engine {
    /// `last` is the group's latest rollout, and `from` the target before the change, where known.
    pub fn new_rollout(
        &self,
        group: &str,
        request: Request,
        last: Option<&Rollout>,
        from: Option<Target>,
    ) -> Rollout {
        let now = self.now();
        let id = format!("{}-{:04x}", now.strftime("%Y%m%dT%H%M%S"), fastrand::u16(..));
        let mut rollout = Rollout::new(id.clone(), group, execution_name(group, &id, 1), request, now);
        let unfinished =
            last.filter(|last| matches!(last.outcome(), Some(Outcome::Failed | Outcome::Aborted)));
        rollout.previous = unfinished.and_then(|last| last.previous.clone()).or(from);
        if let Some(last) = unfinished.filter(|_| rollout.request.scope == Scope::Outdated) {
            // What that one launched is no more to be trusted now, and a rollback replaces it too.
            rollout.tried = last.tried.iter().rev().take(10).rev().cloned().collect();
        }
        rollout
    }

    /// Takes the lock. `slot` must hold no active rollout.
    pub(crate) async fn start_rollout(&self, mut slot: Slot<Rollout>, rollout: &Rollout) -> Result<()> {
        self.refuse_while_being_removed().await?;
        self.save(&mut slot, rollout).await?;
        tracing::info!(rollout = rollout.id, by = rollout.request.by, "starting a rollout");
        self.launch(rollout).await
    }

    pub(super) async fn refuse_while_being_removed(&self) -> Result<()> {
        match self.is_being_removed().await? {
            true => Err(Error::Refused("changeover's stack is being deleted".into())),
            false => Ok(()),
        }
    }

    async fn launch(&self, rollout: &Rollout) -> Result<()> {
        let input = json!({ "group": rollout.group, "rollout": rollout.id });
        self.start_execution(self.machine_of(rollout), &rollout.execution, &input).await
    }

    fn machine_of(&self, rollout: &Rollout) -> &str {
        if is_set(&rollout.group) { &self.stack.retype_machine } else { &self.stack.rollout_machine }
    }

    pub fn execution_arn(&self, rollout: &Rollout) -> String {
        execution_arn(self.machine_of(rollout), &rollout.execution)
    }

    /// Passes the rollout to a fresh execution, which also shuts out the present one.
    pub(super) async fn hand_over(&self, slot: &mut Slot<Rollout>, mut rollout: Rollout) -> Result<()> {
        rollout.generation += 1;
        rollout.execution = execution_name(&rollout.group, &rollout.id, rollout.generation);
        self.save(slot, &rollout).await?;
        self.launch(&rollout).await
    }

    /// Sees to it that an active rollout has a running execution. A stopped execution runs no
    /// clean-up state, so it gets a successor that only gives back.
    pub(crate) async fn supervise(&self, mut slot: Slot<Rollout>) -> Result<()> {
        let Some(mut rollout) = slot.value.clone().filter(Rollout::is_active) else { return Ok(()) };
        match self.execution_status(self.machine_of(&rollout), &rollout.execution).await? {
            None => return self.launch(&rollout).await,
            Some(ExecutionStatus::Aborted) => rollout.halt(Outcome::Aborted, "its execution was stopped"),
            Some(ExecutionStatus::Failed | ExecutionStatus::TimedOut) => {
                rollout.halt(Outcome::Failed, format!("its execution {} failed", rollout.execution));
            }
            Some(ExecutionStatus::Succeeded) => {}
            Some(_) => return Ok(()),
        }
        self.hand_over(&mut slot, rollout).await
    }
}
