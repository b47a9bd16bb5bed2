//! Whether a drained instance may be terminated, which cannot be taken back.

use jiff::Timestamp;

use super::{InstanceView, PlanContext, State, control_group, ids, recovery, waits};
use crate::drain::{Claim, Drain, Hold, TaskKind};
use crate::policy::show_duration;
use crate::rollout::{Action, Decision, Inspection, Role, StateName, Step, Wait};
use crate::time::{passed, seconds};
use crate::{Cluster, InstanceId, Units, strategy};

/// What still keeps an instance that has been taken.
#[derive(Clone, Debug, PartialEq)]
pub enum Keep {
    /// Its drain has to be started, or to be asked for more.
    Undrained,
    /// Its tasks must be read before more can be said.
    Unread,
    /// This service has neither run on a new instance nor recovered on other old ones.
    Unproved(String),
    Draining,
}

pub(super) fn unproved<'a>(cx: &PlanContext, drain: &'a Drain) -> Vec<&'a str> {
    drain.replicas().filter(|service| cx.lacks_proof(service)).collect()
}

/// None if the instance may be terminated. `claim` is how far its drain must have gone.
pub fn keeps(cx: &PlanContext, view: &InstanceView, claim: Claim) -> Option<Keep> {
    let runs_document = claim == Claim::Terminate && cx.policy.drain_document.is_some();
    if cx.fleet.cluster.is_none() && !runs_document {
        return None;
    }
    let claimed =
        |drain: &&Drain| drain.rollout == Some(claim) || (drain.rollout.is_some() && !runs_document);
    let Some(drain) = view.drain.filter(claimed) else { return Some(Keep::Undrained) };
    if view.host.is_some() && drain.last_listing.is_some() && drain.registrations.is_empty() {
        // It has joined the cluster since its drain searched for it.
        return Some(Keep::Undrained);
    }
    let held = drain.hold.as_ref().map(|_| Keep::Draining);
    let Some(cluster) = cx.fleet.cluster.as_ref().filter(|_| drain.is_listed()) else { return held };
    if let Some(keep) =
        unproved(cx, drain).into_iter().find_map(|service| awaited(cx, cluster, drain, service))
    {
        return Some(keep);
    }
    // A task placed just before the drain may not be listed yet. That matters only if its
    // service could be one without proof.
    let safe = |name: &String| {
        !cx.lacks_proof(name) || cluster.services.get(name).is_some_and(|service| service.daemon)
    };
    let is_unsure = !drain.is_settled() || drain.lacks_counted_task() || !drain.departed.is_empty();
    let could_hide = is_unsure && !cluster.service_names.iter().all(safe);
    let has_job = drain.tasks_of(&[TaskKind::Standalone], cx.policy).next().is_some();
    held.filter(|_| has_job || runs_document || could_hide || !strategy::of(cx).rules().terminates_on_proof)
}

/// A service without proof keeps the instance unless it has left for other old instances.
fn awaited(cx: &PlanContext, cluster: &Cluster, drain: &Drain, name: &str) -> Option<Keep> {
    let service = cluster.services.get(name).filter(|service| service.desired > 0)?;
    if !cluster.tasks.contains_key(&drain.instance) {
        return Some(Keep::Unread);
    }
    let here = cx.to_move(cluster, &drain.instance).into_iter().filter(|it| *it == name).count();
    // With no surge, only this instance's successor can give a task that fits nowhere else its proof.
    let waits_for_successor = || {
        cx.budgets.surge == Units::ZERO
            && here == 0
            && cx.count(|it| it.is_draining()) == 1
            && !recovery::has_task_on_new(cx, cluster, name)
            && !cx.expects_instances()
            && recovery::no_room(cx, cluster, name).is_some()
    };
    if !recovery::is_whole_on_old(cx, cluster, name, service) && !waits_for_successor() {
        return Some(Keep::Unproved(name.to_owned()));
    }
    // Leaving is believed only from a listing that is too late to be stale.
    (here > 0 || !drain.is_settled()).then_some(Keep::Draining)
}

/// Whatever must be asked of AWS before [`keeps`] can say more.
pub fn advance(cx: &PlanContext, taken: &[InstanceView], claim: Claim) -> Option<Step> {
    let kept_by = |keep: Keep| {
        let kept = taken.iter().filter(|it| keeps(cx, it, claim).as_ref() == Some(&keep));
        Some(ids(kept)).filter(|ids| !ids.is_empty())
    };
    let drain = |ids| Step::act(StateName::Drain, Action::Drain(ids, claim));
    kept_by(Keep::Undrained)
        .map(drain)
        .or_else(|| kept_by(Keep::Unread).map(Inspection::Hosts).map(Step::Inspect))
}

/// The service that keeps an instance for lack of proof, and when the rollout fails for that.
pub(super) fn missing(cx: &PlanContext, view: &InstanceView) -> Option<(String, Timestamp)> {
    let Keep::Unproved(service) = keeps(cx, view, Claim::MoveTasks)? else { return None };
    // The service may have been whole on the old instances until another of them was drained.
    let may_run_it = |id: &InstanceId| {
        cx.fleet.drains.get(id).is_none_or(|it| !it.is_settled() || it.services.contains_key(&service))
    };
    let taken = cx
        .rollout
        .restore
        .taken
        .iter()
        .filter(|(id, _)| cx.get(id).is_some_and(|it| it.state == State::Taken) && may_run_it(id));
    let since = taken.map(|(_, it)| it.at).fold(view.taken?.at, Timestamp::max);
    Some((service, since + cx.policy.ready_timeout + cx.policy.prove_for))
}

/// Whether it was drained for a source that is now superseded, whose instances hold the surge and must go first.
pub(super) fn is_out_of_reach(cx: &PlanContext, view: &InstanceView) -> bool {
    !view.is_superseded
        && cx.rollout.progress.put_back < Some(cx.rollout.targets.since)
        && cx.any(|it| it.is_superseded && it.is_queued())
        && !cx.any(|it| it.role == Role::New && it.is_present())
        && missing(cx, view).is_some()
}

/// Why the clock for a service's proof does not run.
fn excuse(cx: &PlanContext, name: &str) -> Option<String> {
    let cluster =
        cx.fleet.cluster.as_ref().filter(|_| !cx.rollout.progress.healthy_since.contains_key(name))?;
    let is_whole =
        recovery::healthy_on(cx, cluster, name).len() >= cluster.services.get(name)?.desired as usize;
    // With a surge, a service that lacks room gets a borrowed instance, or its own back.
    recovery::excuse(cx, cluster, name, is_whole || cx.budgets.surge > Units::ZERO)
}

/// If a drained instance's services or document have not come through.
pub(super) fn failure(cx: &PlanContext) -> Option<Decision> {
    let is_held = control_group::hold(cx).is_some();
    cx.taken().iter().find_map(|view| {
        if let Some(Hold::DocumentFailed { name, detail }) = view.drain.and_then(|drain| drain.hold.as_ref())
        {
            return Some(Decision::Fail(format!("document {name} failed on {} ({detail})", view.id())));
        }
        let missing = missing(cx, view);
        if is_held || missing.as_ref().is_some_and(|(service, _)| excuse(cx, service).is_some()) {
            return passed(view.taken?.at, seconds(60), cx.now)
                .then(|| Decision::RestartProofClock(view.id()));
        }
        let (service, _) = missing.filter(|(_, deadline)| *deadline <= cx.now)?;
        let limit = show_duration(cx.policy.ready_timeout);
        Some(Decision::Fail(format!(
            "service {service} did not run healthy on a new instance within {limit}"
        )))
    })
}

pub fn wait_for_taken(cx: &PlanContext) -> Step {
    let taken = cx.taken();
    let awaited =
        taken.iter().filter_map(|view| missing(cx, view)).map(|(service, _)| (excuse(cx, &service), service));
    if let Some((why, service)) = awaited.min_by_key(|(why, _)| why.is_some()) {
        let due =
            cx.rollout.progress.healthy_since.values().map(|(_, since)| *since + cx.policy.prove_for).min();
        let left = due.map_or(waits::backoff(cx), |due| due.duration_since(cx.now));
        return match why {
            Some(why) => Step::poll(Wait::Service { service, why }, left.min(seconds(60))),
            None => Step::poll(Wait::Proof { service }, left.min(seconds(20))),
        };
    }
    let just_taken = cx.rollout.restore.taken.values().any(|taken| !passed(taken.at, seconds(120), cx.now));
    match waits::for_drains(cx, &taken) {
        Step::Wait(wait, _) if cx.expects_instances() || just_taken => Step::poll(wait, waits::interval(cx)),
        step => step,
    }
}
