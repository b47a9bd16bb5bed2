//! Carrying out the step that Plan recorded. No choice is made here.

use aws_smithy_async::future::timeout::Timeout;
use aws_smithy_async::rt::sleep::AsyncSleep;
use changeover_core::fleet::InstanceId;
use changeover_core::rollout::{ACT_WITHIN, Action, Doing, Rollout};
use jiff::Timestamp;
use tracing::instrument;

use super::{Baton, Execution};
use crate::aws::groups::Group;
use crate::store::until_no_conflict;
use crate::{Engine, Error, Result, all_of, each};

impl Engine {
    /// The step is claimed first, so it is carried out once at most, however often this is called.
    #[instrument(skip_all, fields(group = baton.group, rollout = baton.rollout))]
    pub async fn act(&self, baton: Baton, execution: &Execution) -> Result<Baton> {
        let mut slot = self.load::<Rollout>(&baton.group).await?;
        let Some(mut rollout) = slot.value.clone().filter(|it| it.execution == execution.name) else {
            return Ok(baton);
        };
        let Some(mut doing) = rollout.doing.clone().filter(|doing| doing.claimed.or(doing.ended).is_none())
        else {
            return Ok(baton);
        };
        let claimed = self.now();
        doing.claimed = Some(claimed);
        rollout.doing = Some(doing.clone());
        self.save(&mut slot, &rollout).await?;

        let work = async {
            self.check_premises(&rollout, &doing.actions).await.inspect_err(|_| doing.claimed = None)?;
            for action in &doing.actions {
                Box::pin(self.perform(&rollout, action)).await?;
                doing.done += 1;
            }
            Ok::<(), Error>(())
        };
        let time_left = (claimed + ACT_WITHIN).duration_since(self.now()).try_into().unwrap_or_default();
        doing.error = match Timeout::new(work, self.sleeper.sleep(time_left)).await {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(_) => Some("the step ran out of time".into()),
        };
        doing.ended = Some(self.now());
        self.note_outcome(&baton.group, claimed, &doing).await?;
        Ok(match doing.error {
            None => baton,
            Some(error) => {
                tracing::warn!(error, "a step was not completed");
                Baton { status: format!("{}, which did not complete ({error})", baton.status), ..baton }
            }
        })
    }

    /// Also if the execution has been stopped meanwhile: its successor is waiting to hear.
    async fn note_outcome(&self, group: &str, claimed: Timestamp, doing: &Doing) -> Result<()> {
        until_no_conflict(async || {
            let mut slot = self.load::<Rollout>(group).await?;
            let same =
                |rollout: &Rollout| rollout.doing.as_ref().is_some_and(|it| it.claimed == Some(claimed));
            let Some(rollout) = slot.value.clone().filter(same) else { return Ok(()) };
            self.save(&mut slot, &Rollout { doing: Some(doing.clone()), ..rollout }).await
        })
        .await
    }

    /// Looks once more at what the plan rests on, just before it is too late.
    async fn check_premises(&self, rollout: &Rollout, actions: &[Action]) -> Result<()> {
        let resizes = actions.iter().any(|action| matches!(action, Action::Resize { .. }));
        let terminates = actions.iter().any(|action| matches!(action, Action::Terminate { .. }));
        // An instance may be terminated with tasks on it only because the hook will hold it. The
        // sweeper installs a missing one within a minute.
        let needs_hook = terminates && rollout.cluster.is_some();
        if !resizes && !needs_hook {
            return Ok(());
        }
        let name = &rollout.group;
        let group = self.group_of(rollout).await?;
        if rollout.ledger.as_ref().is_some_and(|ledger| ledger.held != group.sizes) {
            return Err(Error::Refused("someone else has just changed the group's sizes".into()));
        }
        if needs_hook && !self.has_hook(name, &group.policy()).await? {
            return Err(Error::Refused("the group has no lifecycle hook to hold its instances".into()));
        }
        Ok(())
    }

    async fn group_of(&self, rollout: &Rollout) -> Result<Group> {
        self.group_without_members(&rollout.group)
            .await?
            .ok_or_else(|| Error::NoSuchGroup(rollout.group.clone()))
    }

    async fn perform(&self, rollout: &Rollout, action: &Action) -> Result<()> {
        let name = &rollout.group;
        match action {
            Action::Resize { from, to } => self.resize(name, *from, *to).await,
            Action::Suspend(processes) => self.suspend(name, processes).await,
            Action::Resume(processes) => self.resume(name, processes).await,
            Action::Cordon(ids) => self.cordon(rollout, ids, true).await,
            Action::Uncordon(ids) => self.cordon(rollout, ids, false).await,
            Action::Drain(ids, claim) => {
                let group = self.group_of(rollout).await?;
                all_of(ids.iter().map(|id| self.claim(&group, id, *claim, &rollout.request.overrides))).await
            }
            Action::Undrain(ids) => {
                let group = self.group_of(rollout).await?;
                all_of(ids.iter().map(|id| self.unclaim(&group, id))).await
            }
            Action::EnterStandby(ids) => self.enter_standby(name, ids).await,
            Action::ExitStandby(ids) => self.exit_standby(name, ids).await,
            Action::Terminate { instances, decrement } => self.terminate(name, instances, *decrement).await,
            Action::DiscardWarm(ids) => all_of(ids.iter().map(|id| self.mark_unhealthy(id))).await,
            Action::Stop(id) => self.stop_instance(id).await,
            Action::Retype(id, to) => self.set_instance_type(id, to).await,
            Action::Start(id) => self.start_instance(id).await,
            Action::Repoint(target) => self.repoint(&self.group_of(rollout).await?, rollout, target).await,
        }
    }

    async fn cordon(&self, rollout: &Rollout, instances: &[InstanceId], cordoned: bool) -> Result<()> {
        let Some(cluster) = &rollout.cluster else { return Ok(()) };
        let arns = each(instances.chunks(40).map(|batch| self.host_arns_of(cluster, batch))).await?;
        self.set_cordon(cluster, &arns.concat(), cordoned).await
    }
}
