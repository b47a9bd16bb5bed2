//! Bringing a rollout's record into line with what has been observed.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Action, Census, Doing, Role, Rollout, State};
use crate::fleet::{Fleet, InstanceId};
use crate::policy::Policy;
use crate::time::{STALE, passed, seconds};

/// A function that has claimed a step makes no call for it after this long.
pub const ACT_WITHIN: SignedDuration = seconds(45);

/// A rollout that waits for proof looks more often than this.
const LONGEST_BLINK: SignedDuration = seconds(60);

/// Returns false if the last step's effects are still unknown, so that nothing may be decided.
pub fn track(rollout: &mut Rollout, fleet: &Fleet, policy: &Policy, now: Timestamp) -> bool {
    let accounted = account_for_step(rollout, fleet, now);
    forget_departed(rollout, fleet);
    watch_gates(rollout, fleet, policy, now);
    watch_launches(rollout, fleet, policy, now);
    watch_trials(rollout, fleet, policy, now);
    if fleet.rival.is_some() {
        // A refresh launches from a source that the group does not show.
        rollout.target_since = now;
    }
    rollout.looked = now;
    accounted
}

fn account_for_step(rollout: &mut Rollout, fleet: &Fleet, now: Timestamp) -> bool {
    let doing = rollout.doing.clone();
    let over = doing.as_ref().and_then(|doing| doing.ended.or(doing.claimed.map(|at| at + ACT_WITHIN)));
    let may_yet_show = over.is_some_and(|over| !passed(over, STALE, now));
    let complete = doing.as_ref().is_none_or(|doing| doing.done == doing.actions.len());
    if !complete && may_yet_show {
        return false;
    }
    if let (Some(ledger), Some(Doing { claimed: None, .. })) = (&mut rollout.ledger, &doing) {
        ledger.withdraw();
    }
    if !rollout.ledger.as_mut().is_none_or(|ledger| ledger.reconcile(fleet.sizes, may_yet_show, now)) {
        return false;
    }
    let Some(doing) = doing else { return true };
    let unseen = |action: &Action| match action {
        Action::Suspend(processes) => processes.iter().any(|process| !fleet.suspended.contains(process)),
        Action::Repoint(_) => rollout.tried.contains(&fleet.target),
        _ => false,
    };
    if may_yet_show && doing.actions.iter().any(unseen) {
        return false;
    }
    let (done, unknown) = doing.actions.split_at(doing.done.min(doing.actions.len()));
    done.iter().for_each(|action| rollout.settle(action, now));
    unknown.iter().for_each(|action| rollout.revoke(action, fleet));
    if complete {
        rollout.refused = None;
    } else if let Some(error) = doing.error {
        rollout.refused = Some((rollout.refused.take().map_or(now, |(since, _)| since), error));
    }
    rollout.doing = None;
    // A process that someone has resumed is no longer ours to resume.
    rollout.suspended.retain(|process| fleet.suspended.contains(process));
    true
}

fn forget_departed(rollout: &mut Rollout, fleet: &Fleet) {
    let listed: BTreeSet<&InstanceId> = fleet.members.iter().map(|member| &member.id).collect();
    rollout.known.retain(|id, _| listed.contains(id));
    let going = fleet.members.iter().filter(|member| member.phase.is_leaving() || member.is_gone());
    let going: BTreeSet<&InstanceId> = going.map(|member| &member.id).collect();
    rollout.taken.retain(|id, _| listed.contains(id) && !going.contains(id));
}

fn watch_gates(rollout: &mut Rollout, fleet: &Fleet, policy: &Policy, now: Timestamp) {
    for member in fleet.members.iter().filter(|member| member.phase.is_capacity()) {
        let role = rollout.role(member);
        let Some(known) = rollout.known.get_mut(&member.id) else { continue };
        if member.gate.is_some() || role == Role::Unknown {
            let never_passed = known.booting && known.passing_since.is_none();
            known.down_since.get_or_insert(known.launched.filter(|_| never_passed).unwrap_or(now));
            known.passing_since = None;
            continue;
        }
        if !known.booting {
            (known.down_since, known.returning) = (None, false);
            continue;
        }
        // An instance that keeps dropping out of its warm-up must still run into the timeout.
        if !passed(*known.passing_since.get_or_insert(now), policy.warmup, now) {
            continue;
        }
        if let Some(launched) = known.launched.filter(|at| *at >= rollout.target_since) {
            let boot = rollout.looked.duration_since(launched).max(SignedDuration::ZERO);
            rollout.shortest_boot = Some(rollout.shortest_boot.map_or(boot, |shortest| shortest.min(boot)));
        }
        (known.booting, known.passing_since, known.down_since) = (false, None, None);
        rollout.progress.barren_since = None;
        rollout.progress.last_change = Some(now);
    }
}

/// Auto Scaling replaces an unhealthy instance itself, so none may live to reach the timeout. The
/// clock therefore runs on from one to the next, and through failed launches.
fn watch_launches(rollout: &mut Rollout, fleet: &Fleet, policy: &Policy, now: Timestamp) {
    let census = Census::take(fleet, rollout, policy, now);
    let stillborn = census.all(|standing| {
        standing.role == Role::New
            && standing.known.booting
            && !standing.known.terminated
            && !standing.is_present()
    });
    let failed =
        fleet.failed_launch.as_ref().map(|failed| failed.at).filter(|at| *at >= rollout.target_since);
    let setback = stillborn.iter().filter_map(|standing| standing.known.launched).chain(failed).min();
    let expecting = census.gap() > 0 || census.any(|standing| standing.state == State::Booting);
    let progress = &mut rollout.progress;
    let setback = setback.map(|at| progress.last_change.map_or(at, |change| at.max(change)));
    progress.barren_since = progress.barren_since.or(setback).filter(|_| expecting);
}

fn watch_trials(rollout: &mut Rollout, fleet: &Fleet, policy: &Policy, now: Timestamp) {
    // Proof needs a witness, so time in which nobody looked does not count against it.
    let unwatched = (now.duration_since(rollout.looked) - LONGEST_BLINK).max(SignedDuration::ZERO);
    rollout.taken.values_mut().for_each(|taken| taken.at = now.min(taken.at + unwatched));
    let progress = &mut rollout.progress;
    let earlier = std::mem::take(&mut progress.trials);
    for (service, tasks) in fleet.cluster.iter().flat_map(|cluster| &cluster.trials) {
        let going_on = earlier.get(service).filter(|(task, _)| tasks.get(task) == Some(&true)).cloned();
        let starting = || tasks.iter().find(|(_, healthy)| **healthy).map(|(task, _)| (task.clone(), now));
        match going_on.or_else(starting) {
            Some((_, since)) if passed(since, policy.prove_for, now) => {
                progress.proved.insert(service.clone());
            }
            Some(trial) => {
                progress.trials.insert(service.clone(), trial);
            }
            None => {}
        }
    }
}
