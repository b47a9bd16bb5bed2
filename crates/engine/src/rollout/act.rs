//! Carrying out the step that Plan recorded. No choice is made here.

use changeover_core::drain::{Claim, Drain};
use changeover_core::rollout::{ACT_WITHIN, Action, Rollout};
use changeover_core::{Group, InstanceId, hook};
use tracing::instrument;

use super::{Execution, ExecutionState};
use crate::concurrent::{all_of, all_with_results};
use crate::store::until_no_conflict;
use crate::{Engine, Error, Result, drain, each, refuse, repoint};

/// The step is claimed first, so it is carried out once at most, however often this is called.
#[instrument(skip_all, fields(group = state.group, rollout = state.rollout))]
pub async fn act(engine: &Engine, state: ExecutionState, execution: &Execution) -> Result<ExecutionState> {
    let (mut stored, claimed) = (engine.store.load::<Rollout>(&state.group).await?, engine.now());
    let Some(mut rollout) = stored.value.take().filter(|it| it.lock.execution == execution.name) else {
        return Ok(state);
    };
    let Some(mut step) = rollout.claim_step(claimed) else { return Ok(state) };
    engine.store.save(&mut stored, &rollout).await?;

    let work = async {
        let group =
            check_again(engine, &rollout, &step.actions).await.inspect_err(|_| step.claimed = None)?;
        while let Some(action) = step.actions.get(step.done) {
            let drains = Box::pin(perform(engine, &rollout, group.as_ref(), action)).await?;
            step.done += 1;
            rollout.spare_unproved(&mut step, &drains);
        }
        Ok::<(), Error>(())
    };
    let result = engine.aws.until(claimed + ACT_WITHIN, work).await;
    step.is_final = matches!(result, Some(Err(Error::CannotRepoint(_))));
    let are_hooks_unread = matches!(result, Some(Err(Error::HooksUnread(_))));
    step.is_refused = matches!(&result, Some(Err(error)) if error.is_refusal());
    step.error = match result {
        Some(result) => result.err().map(|error| error.to_string()),
        None => Some("the step ran out of time".into()),
    };
    step.ended = Some(engine.now());
    // Also if the execution has been stopped meanwhile: its successor is waiting to hear.
    until_no_conflict(async || {
        let mut stored = engine.store.load::<Rollout>(&state.group).await?;
        let Some(mut rollout) = stored.value.take() else { return Ok(()) };
        if are_hooks_unread {
            rollout.note_hooks_unread(claimed);
        }
        if rollout.end_step(claimed, &step) { engine.store.save(&mut stored, &rollout).await } else { Ok(()) }
    })
    .await?;
    let Some(error) = step.error else { return Ok(state) };
    tracing::warn!(error, "a step was not completed");
    Ok(ExecutionState { status: format!("{}, which did not complete ({error})", state.status), ..state })
}

/// Reads once more what the plan rests on, just before it is too late. Returns the group, if that had to be read.
async fn check_again(engine: &Engine, rollout: &Rollout, actions: &[Action]) -> Result<Option<Group>> {
    let resizes = actions.iter().any(|action| matches!(action, Action::Resize { .. }));
    let going = actions.iter().filter(|_| rollout.cluster.is_some()).find_map(|action| match action {
        Action::Terminate { instances, .. } | Action::AbandonLaunch(instances) => Some(instances),
        _ => None,
    });
    if !resizes && going.is_none() {
        return Ok(None);
    }
    let group = group_of(engine, rollout).await?;
    refuse(rollout.why_step_is_stale(&group))?;
    if let Some(going) = going {
        check_hook(engine, rollout, &group, going).await?;
    }
    Ok(Some(group))
}

/// An instance may be terminated with tasks on it only because the hook will hold it. The sweeper installs a missing
/// one within a minute.
async fn check_hook(engine: &Engine, rollout: &Rollout, group: &Group, going: &[InstanceId]) -> Result<()> {
    let policy = group.policy_with(&rollout.request.overrides);
    match engine.aws.termination_hooks(&group.name).await {
        Ok(hooks) => {
            let missing = hook::ours(&hooks).or(hook::owners(&hooks, &policy)).is_none();
            refuse(missing.then_some("the group has no lifecycle hook to hold its instances"))
        }
        Err(error) => {
            let drains = each(going.iter().map(|id| engine.store.get::<Drain>(&id.0))).await?;
            let are_empty =
                drains.iter().all(|drain| drain.as_ref().is_some_and(|it| it.is_emptied(&policy)));
            if are_empty { Ok(()) } else { Err(Error::HooksUnread(error.to_string())) }
        }
    }
}

async fn group_of(engine: &Engine, rollout: &Rollout) -> Result<Group> {
    let found = engine.aws.group_without_members(&rollout.group).await?;
    found.ok_or_else(|| Error::NoSuchGroup(rollout.group.clone()))
}

async fn start_drains(
    engine: &Engine,
    rollout: &Rollout,
    group: Option<&Group>,
    ids: &[InstanceId],
    claim: Claim,
) -> Result<Vec<Drain>> {
    let group = match group {
        Some(group) => group,
        None => &group_of(engine, rollout).await?,
    };
    all_with_results(ids.iter().map(|id| drain::claim(engine, group, id, claim, rollout))).await
}

/// Any one of the group's launch hooks will do that still holds the instance.
async fn abandon(engine: &Engine, group: &str, hooks: &[String], instance: &InstanceId) -> Result<()> {
    for hook in hooks {
        if engine.aws.abandon_launch(group, hook, instance).await? {
            return Ok(());
        }
    }
    Err(Error::Refused(format!("no launch hook holds {instance} any longer")))
}

/// Returns the drains that it has started. `group` is given if the step has read it already.
async fn perform(
    engine: &Engine,
    rollout: &Rollout,
    group: Option<&Group>,
    action: &Action,
) -> Result<Vec<Drain>> {
    let (aws, name, cluster) = (&engine.aws, &rollout.group, rollout.cluster.as_deref().unwrap_or_default());
    let done = match action {
        Action::Resize { from, to } => aws.resize(name, *from, *to).await,
        Action::Suspend(processes) => aws.set_suspended(name, processes, true).await,
        Action::Resume(processes) => aws.set_suspended(name, processes, false).await,
        Action::Cordon(ids) => aws.set_cordon(cluster, ids, true).await,
        Action::Uncordon(ids) => aws.set_cordon(cluster, ids, false).await,
        Action::Drain(ids, claim) => return start_drains(engine, rollout, group, ids, *claim).await,
        Action::DrainUntaken(ids) | Action::Empty(ids) => {
            return start_drains(engine, rollout, None, ids, Claim::MoveTasks).await;
        }
        Action::Undrain(ids) => {
            let group = group_of(engine, rollout).await?;
            all_of(ids.iter().map(|id| drain::unclaim(engine, &group, id))).await
        }
        Action::EnterStandby(ids) => aws.set_standby(name, ids, true).await,
        Action::ExitStandby(ids) => aws.set_standby(name, ids, false).await,
        Action::Terminate { instances, decrement } => aws.terminate(name, instances, *decrement).await,
        Action::AbandonLaunch(ids) => {
            let hooks = aws.launch_hooks(name).await?;
            all_of(ids.iter().map(|id| abandon(engine, name, &hooks, id))).await
        }
        Action::DiscardWarm(ids) => all_of(ids.iter().map(|id| aws.mark_unhealthy(id))).await,
        Action::Stop(id) => aws.stop_instance(id).await,
        Action::Retype(id, to) => aws.set_instance_type(id, to).await,
        Action::Start(id) => aws.start_instance(id).await,
        Action::Repoint(_) => {
            repoint::call(engine, name).await?.refused.map_or(Ok(()), |why| Err(Error::CannotRepoint(why)))
        }
    };
    done.map(|()| Vec::new())
}
