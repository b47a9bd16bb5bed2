//! One pass over a draining instance: observe, reach a verdict, act on it.

use changeover_core::drain::{
    DocumentStep, Hold, Registration, ReturnStep, SendFailure, StopReason, Verdict, verdict,
};
use changeover_core::hook::{self, HOOK};
use changeover_core::time::{STALE, passed, seconds};
use changeover_core::{CommandState, InstanceId, Lifecycle};
use jiff::Timestamp;
use serde_json::json;

use super::pass::Pass;
use super::{explain, heartbeat, prepare};
use crate::aws::documents::Command;
use crate::rollout::wake;
use crate::{Engine, Error, Result, each};

/// When to try again after an error. Drains that failed together must not come back together.
fn after_error(engine: &Engine) -> Timestamp {
    engine.now() + seconds(fastrand::i64(2..=8))
}

pub async fn start_timer(engine: &Engine, instance: &InstanceId, due: Option<Timestamp>) -> Result<()> {
    let Some(due) = due else { return Ok(()) };
    let wait = due.duration_since(engine.now()).as_secs_f64().ceil().max(1.0) as u64;
    let (name, input) =
        (format!("{instance}-{}", due.as_millisecond()), json!({ "instance": instance, "seconds": wait }));
    engine.aws.start_execution(&engine.stack.timer_machine, &name, &input).await
}

pub async fn run(pass: &mut Pass<'_>) -> Result<()> {
    let engine = pass.engine;
    if !pass.drain.is_wanted() {
        // Even in a group that has lost its tag: this only undoes what changeover did.
        return put_back(pass).await;
    }
    let is_untagged = pass.policy.mode.is_none() && pass.unread.is_none();
    if (is_untagged && pass.drain.hook.is_none()) || pass.drain.is_released() {
        return Ok(());
    }
    let before = pass.stored.value.as_ref().filter(|it| it.decided.is_some()).map(|it| it.hold.clone());
    let heartbeat = heartbeat::send(pass).await;
    pass.read_hook().await;
    let (hold, again) = match Box::pin(decide(pass)).await {
        Ok(outcome) => outcome,
        Err(conflict @ Error::Conflict(_)) => return Err(conflict),
        Err(error) => (Some(Hold::CallFailed { error: error.to_string() }), Some(after_error(engine))),
    };
    pass.drain.note_verdict(hold, engine.now());
    let timer = pass.drain.set_timer(again, engine.now());
    pass.save().await?;
    let (drain, changed) = (&pass.drain, before.as_ref() != Some(&pass.drain.hold));
    if drain.is_released() {
        tracing::info!("released");
        let held = engine.now().duration_since(drain.began).as_secs();
        tracing::info!(target: "metrics", metric = "DrainSeconds", value = held);
    } else if let Some(hold) = drain.hold.as_ref().filter(|_| changed) {
        tracing::info!("{hold}");
    }
    let timed = start_timer(engine, &drain.instance, timer).await;
    if drain.is_released() || (changed && before.is_some() && drain.hook.is_none()) {
        wake::wake(engine, &pass.group.name).await;
    }
    let is_orphaned =
        is_untagged && before.is_none() && drain.hook.as_ref().is_some_and(|it| it.name == HOOK);
    let told = engine.alerts.send(&drain.group, is_orphaned.then(|| hook::orphaned_alert(pass.group))).await;
    explain::alert_if_stuck(pass).await.and(heartbeat).and(timed).and(told)
}

/// Returns what holds the instance, and when to make the next pass if no event will prompt one.
async fn decide(pass: &mut Pass<'_>) -> Result<(Option<Hold>, Option<Timestamp>)> {
    let seen = prepare::prepare(pass).await?;
    loop {
        match verdict(&pass.drain, &seen, &pass.policy, pass.engine.now()) {
            Verdict::Hold { why, again } => return Ok((Some(why), again)),
            Verdict::StopTasks { tasks, why } => stop_tasks(pass, &tasks, why).await?,
            Verdict::RunDocument(name) if run_document(pass, &name).await? == DocumentStep::Ended => {}
            Verdict::RunDocument(name) => {
                return Ok((Some(Hold::Document { name }), Some(pass.engine.now() + seconds(3))));
            }
            Verdict::Release => return Ok((None, release(pass).await?)),
        }
    }
}

async fn stop_tasks(
    Pass { engine, drain, .. }: &mut Pass<'_>,
    tasks: &[String],
    why: StopReason,
) -> Result<()> {
    tracing::info!(tasks = tasks.len(), "{}", why.text());
    let stops = tasks.iter().filter_map(|arn| {
        let cluster = &drain.registration_of(&drain.tasks.get(arn)?.task)?.cluster;
        Some(engine.aws.stop_task(cluster, arn, why.text()))
    });
    each(stops).await?;
    let stopped = drain.tasks.values_mut().filter(|record| tasks.contains(&record.task.arn));
    stopped.for_each(|record| record.stop_sent = Some(engine.now()));
    Ok(())
}

async fn run_document(pass: &mut Pass<'_>, document: &str) -> Result<DocumentStep> {
    let (aws, instance, now) = (&pass.engine.aws, pass.drain.instance.clone(), pass.engine.now());
    let command = Command { document, instance: &instance, since: pass.drain.began };
    let state = if pass.drain.document.is_some() {
        aws.command_state(&command).await?
    } else {
        CommandState::NotFound
    };
    let step = pass.drain.note_command(state, now);
    if step != DocumentStep::Send {
        return Ok(step);
    }
    pass.save().await?;
    Ok(pass.drain.note_send(aws.send_command(&command).await.map_err(|error| match error.code() {
        _ if error.is_transient() => SendFailure::Transient,
        "InvalidInstanceId" => SendFailure::UnknownInstance(error.to_string()),
        _ => SendFailure::Refused(error.to_string()),
    })))
}

async fn release(Pass { engine, group, drain, .. }: &mut Pass<'_>) -> Result<Option<Timestamp>> {
    let (aws, instance) = (&engine.aws, &drain.instance);
    let Some(hook) = &mut drain.hook else { return Ok(None) };
    if hook.name != HOOK {
        // Ours is still there if the owner named their own a moment ago.
        aws.complete_hook(&group.name, HOOK, instance).await?;
    }
    // A refusal is final if the instance has moved on. While it waits, a later try may work.
    hook.released = aws.complete_hook(&group.name, &hook.name, instance).await?
        || aws.membership(instance).await?.is_none_or(|(_, it)| it != Lifecycle::TerminatingWait);
    hook.refusals += u32::from(!hook.released);
    Ok((!hook.released && hook.refusals <= 12).then(|| aws.now() + seconds(2)))
}

/// Sets back to ACTIVE what we drained. The record stays until a read that cannot be stale shows
/// that, since a pass that began earlier may still be setting it to DRAINING.
async fn put_back(pass: &mut Pass<'_>) -> Result<()> {
    let Engine { aws, store, .. } = pass.engine;
    match pass.drain.returned {
        Some(at) if !passed(at, STALE, aws.now()) => return Ok(()),
        Some(_) => {}
        None => pass.save().await?,
    }
    let (returned, mut confirmed) = (pass.drain.returned, pass.drain.returned.is_some());
    for registration in pass.drain.registrations.iter_mut().filter(|it| it.was_active) {
        let Registration { cluster, arn, .. } = &*registration;
        let host = aws.describe_host(cluster, arn, false).await?;
        let step = registration.return_step(host.as_ref(), returned, aws.now());
        if step == ReturnStep::SetActive {
            registration.version = Some(aws.set_draining(cluster, arn, false).await?.version);
            pass.drain.returned = Some(aws.now());
            tracing::info!("set back to ACTIVE");
        }
        confirmed &= step == ReturnStep::Done;
    }
    if confirmed {
        return store.delete(&mut pass.stored).await;
    }
    pass.drain.returned.get_or_insert(aws.now());
    pass.save().await
}
