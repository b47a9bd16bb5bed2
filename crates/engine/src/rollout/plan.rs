//! The state machine's Plan task: observe, decide, record.

use std::ops::ControlFlow::{self, Break, Continue};

use changeover_core::deaths::FailedImage;
use changeover_core::gates::CHECKS;
use changeover_core::planner::{Turn, waits};
use changeover_core::rollout::{
    Blocker, Ending, ExecutionStatus, Outcome, Request, Rollout, Step, Wait, WaitMode, alerts,
};
use changeover_core::time::{STALE, seconds};
use changeover_core::trigger::LastSeen;
use tracing::{Span, field, instrument};

use super::announce::announce;
use super::inspect::inspect;
use super::{Execution, ExecutionState, end, gates, lock, observe, orders, wake};
use crate::aws::documents::Command;
use crate::records::ClusterTurn;
use crate::store::{Stored, until_no_conflict};
use crate::{Engine, Error, Result, each, refuse};

#[instrument(skip_all, fields(group = state.group, rollout = field::Empty))]
pub async fn plan(engine: &Engine, state: ExecutionState, execution: &Execution) -> Result<ExecutionState> {
    until_no_conflict(async || {
        let state = ExecutionState { turns: state.turns + 1, seconds: 0, stamp: None, ..state.clone() };
        let mut stored = engine.store.load::<Rollout>(&state.group).await?;
        let rollout = match stored.value.clone().filter(|it| it.lock.execution == execution.name) {
            Some(own) => own,
            None => match take_lock(engine, &state, execution, &mut stored).await? {
                Continue(new) => new,
                Break(state) => return Ok(state),
            },
        };
        Span::current().record("rollout", &rollout.id);
        let state = ExecutionState { rollout: Some(rollout.id.clone()), ..state };
        if !rollout.is_active() {
            return Ok(end::tell(engine, state, &rollout).await);
        }
        if state.is_past_last_turn() {
            lock::hand_over(engine, stored, ExecutionStatus::Running).await?;
            return Ok(
                state.to("HandedOver", "a fresh execution carries on, to stay within the history limit")
            );
        }
        if let Some(span) = waits::rest(&rollout, engine.now()) {
            return Ok(state.waiting(WaitMode::Poll(span), &rollout.status));
        }
        Box::pin(take_turn(engine, state, stored, rollout)).await
    })
    .await
}

/// For an execution that does not hold the lock. One that a person started or redrove takes it if
/// it is free. Any other breaks with its next state.
async fn take_lock(
    engine: &Engine,
    state: &ExecutionState,
    execution: &Execution,
    stored: &mut Stored<Rollout>,
) -> Result<ControlFlow<ExecutionState, Rollout>> {
    if let Some(ended) = end::ended_by(&engine.store, state, execution).await? {
        return Ok(Break(end::tell(engine, state.clone(), &ended).await));
    }
    let (name, redriven, last) = (&state.group, execution.redrive_count > 0, stored.value.as_ref());
    let leave = |step: &str, status: String| Ok(Break(state.clone().to(step, status)));
    match last.filter(|rollout| rollout.is_active()) {
        Some(other) if redriven && other.ending().is_some() => {
            let status = "waiting for the stopped rollout to restore the group";
            return Ok(Break(state.clone().waiting(WaitMode::Poll(seconds(10)), status)));
        }
        Some(other) => return leave("Idle", format!("execution {} is rolling {name}", other.lock.execution)),
        None if state.rollout.is_some() && !redriven => return leave("Idle", "its rollout has ended".into()),
        None => {}
    }
    let allowed = async {
        refuse(engine.existing_group(name).await?.why_unmanaged())?;
        lock::refuse_during_removal(&engine.store).await
    };
    match allowed.await {
        Err(error @ (Error::NoSuchGroup(_) | Error::Refused(_))) => {
            return leave("Refused", error.to_string());
        }
        other => other?,
    }
    let earlier = last.filter(|_| redriven).map(|last| last.request.clone());
    let request = Request { by: "the Step Functions console".into(), ..earlier.unwrap_or_default() };
    let new =
        Rollout::new(name, request, last, None, fastrand::u16(..), engine.now()).held_by(&execution.name);
    engine.store.save(stored, &new).await.map(|()| Continue(new))
}

async fn take_turn(
    engine: &Engine,
    mut state: ExecutionState,
    mut stored: Stored<Rollout>,
    mut before: Rollout,
) -> Result<ExecutionState> {
    let store = &engine.store;
    state.stamp = wake::stamp(store, &before.group).await?;
    let (_, given) = orders::load(store, &before).await?;
    before.apply_orders(&given, engine.now());
    let mut rollout = before.clone();
    let (step, document) = match Box::pin(decide(engine, &mut rollout)).await {
        Ok(decided) => decided,
        Err(conflict @ Error::Conflict(_)) => return Err(conflict),
        Err(error) => {
            rollout = before.clone();
            (rollout.hold_for_error(error.to_string(), engine.now()), None)
        }
    };
    if rollout.status != before.status {
        tracing::info!("{}", rollout.status);
    }
    if !rollout.is_active() {
        // The lock is kept until the end is reported, so that it is even if this function dies now.
        store.save(&mut stored, &before.ending_as(&rollout)).await?;
        end::record(store, &rollout).await?;
        let state = end::tell(engine, state, &rollout).await;
        return store.save(&mut stored, &rollout).await.map(|()| state);
    }
    store.save(&mut stored, &rollout).await?;
    if let Some(document) = document
        && !send_checks(engine, &document, &before, &mut rollout).await?
    {
        store.save(&mut stored, &rollout).await?;
    }
    for alert in alerts::progress(&before, &rollout, &engine.stack.log_group, engine.now()) {
        if let Err(error) = announce(engine, &rollout, alert).await {
            tracing::warn!(%error, "could not announce the rollout's progress");
        }
    }
    Ok(match step {
        Step::Act { state: name, .. } => state.to(&format!("{name:?}"), &rollout.status),
        Step::Wait(_, mode) => state.waiting(mode, &rollout.status),
        Step::Inspect(_) | Step::Finish(_) => state.ended(&rollout),
    })
}

/// Decides the next step, and commits it to `rollout`. With it comes the group's check document.
async fn decide(engine: &Engine, rollout: &mut Rollout) -> Result<(Step, Option<String>)> {
    let Engine { aws, store, .. } = engine;
    let end = |rollout: &mut Rollout, ending| Ok((rollout.end_at_once(ending, aws.now()), None));
    let Some(group) = engine.group(&rollout.group).await?.filter(|group| !group.deleting) else {
        return end(rollout, Ending { outcome: Outcome::Aborted, reason: "the group was deleted".into() });
    };
    // Before observing, so that a rollout whose calls fail can still be stopped.
    rollout.abort_if_unmanaged(&group.policy());
    if !rollout.has_observed() {
        if let Some(ending) = rollout.ending().cloned() {
            return end(rollout, ending);
        } else if let Some(blocker) =
            Blocker::past_limit(group.members.len(), store.count::<LastSeen>().await?)
        {
            return end(rollout, Ending { outcome: Outcome::Failed, reason: blocker.refusal() });
        } else if rollout.targets.retrying.is_some() {
            let (present, policy) =
                (aws.target(&group).await?, group.policy_with(&rollout.request.overrides));
            if let Some(step) = rollout.point_at_retried(&present, &policy, aws.now()) {
                return Ok((step, None));
            }
        }
    }
    let target = match rollout.target_while_restoring() {
        Some(target) => target,
        None => aws.target(&group).await?,
    };
    let (fleet, described) = observe::read_members(aws, &group, target, rollout).await?;
    if rollout.may_be_stale(&fleet, &described, aws.now()) {
        tracing::debug!("the group may have been read as it was earlier");
        return Ok((Step::poll(Wait::Settling, seconds(4)), None));
    }
    if rollout.note_resize(&fleet, &described, aws.now()) {
        return Ok((Step::poll(Wait::Settling, seconds(1)), None));
    }
    let (mut seen, turn) = observe::observe(engine, (fleet, described), rollout).await?;
    let checked = Box::pin(gates::judge(aws, CHECKS, &mut seen)).await;
    observe::unless_restoring(&mut seen, checked)?;
    seen.now = aws.now();
    let mut step = if seen.track() { seen.decide() } else { seen.wait_for_reads() };
    while let Step::Inspect(what) = &step {
        Box::pin(inspect(engine, &mut seen, what)).await?;
        seen.now = aws.now();
        step = seen.decide();
    }
    // Two groups must not both count on the same room. The loser of this race plans again.
    if let (Some(mut turn), Some(claim)) = (turn, seen.turn_claimed(rollout, &step)) {
        let earlier = turn.value.as_ref().and_then(|it| it.reserved_by.clone());
        let reserved_by = if claim == Turn::Rollout { Some(group.name.clone()) } else { earlier };
        store
            .save(
                &mut turn,
                &ClusterTurn { group: group.name.clone(), until: aws.now() + STALE, reserved_by },
            )
            .await?;
    }
    for failed in seen.failed_images(rollout) {
        let name = FailedImage::name(seen.rollout.cluster.as_deref().unwrap_or_default(), &failed.image);
        store.save(&mut store.load(&name).await?, &failed).await?;
    }
    seen.now = aws.now();
    seen.commit(&step);
    *rollout = seen.rollout;
    Ok((step, seen.policy.check_document))
}

/// Sends the checks that have just been recorded, and notes those that AWS refuses. Returns whether all went.
async fn send_checks(
    engine: &Engine,
    document: &str,
    before: &Rollout,
    rollout: &mut Rollout,
) -> Result<bool> {
    let sends = rollout.checks_to_send(before).into_iter().map(async |(instance, since)| {
        let sent = engine.aws.send_command(&Command { document, instance: &instance, since }).await;
        Ok(sent.err().map(|error| (instance, error.to_string())))
    });
    let refused: Vec<_> = each(sends).await?.into_iter().flatten().collect();
    refused.iter().for_each(|(id, error)| rollout.note_check_not_sent(id.clone(), error, engine.now()));
    Ok(refused.is_empty())
}
