//! Bringing a rollout's record into line with what has been observed.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::Rollout;
use crate::drain::Drain;
use crate::gates::daemons;
use crate::planner::{Observation, PlanContext, State};
use crate::policy::Policy;
use crate::rollout::{ACT_WITHIN, Action, Check, Role, Wait};
use crate::time::{LONGEST_STALE, STALE, passed, seconds};
use crate::{Ec2Instances, Fleet, Group, InstanceId, Lifecycle};

/// A rollout that waits for proof observes more often than this.
const LONGEST_GAP: SignedDuration = seconds(60);
/// Services that keep losing tasks are seldom whole all at once, so each counts for this long.
const WHOLE_FOR: SignedDuration = seconds(60);

/// How long the launch of a borrowed instance may fail before the rollout does without it.
const BORROWS_WITHIN: SignedDuration = SignedDuration::from_mins(3);

impl Observation {
    /// Returns false if the last step's effects are still unknown, so that nothing may be decided.
    pub fn track(&mut self) -> bool {
        let unchecked = self.fleet.group.members.iter().filter(|member| !self.is_checked(member));
        let unchecked: Vec<InstanceId> = unchecked.map(|member| member.id.clone()).collect();
        let crowded = daemons::first_crowded_out(self);
        self.rollout.0.progress.daemons_start_in = daemons::quickest_start(self);
        let (rollout, fleet, policy, now) = (&mut self.rollout, &self.fleet, &self.policy, self.now);
        rollout.0.progress.crowded = rollout.0.progress.crowded.take().or(crowded);
        rollout.mark(&unchecked, |record| record.check = None);
        // A tag that cannot be read may be that of a further check.
        let is_kept = |check: &Check| policy.problems.is_empty() || !matches!(check, Check::Passed { .. });
        for (id, check) in fleet.evidence.checks.iter().filter(|(_, check)| is_kept(check)) {
            rollout.0.instances.entry(id.clone()).and_modify(|record| record.check = Some(check.clone()));
        }
        rollout.0.daemons = fleet.cluster.as_ref().map(|cluster| cluster.daemons.clone());
        let accounted = rollout.track_step(fleet, now);
        rollout.0.most_desired =
            rollout.most_desired.max(rollout.restore.sizes.as_ref().map(|it| it.baseline.desired));
        rollout.track_standstill(now);
        rollout.forget_departed(fleet, now);
        rollout.track_repairs(fleet, policy);
        rollout.track_gates(fleet, policy, now);
        rollout.track_launches(fleet, policy, now);
        rollout.track_services(fleet, now);
        rollout.track_proof(fleet, policy, now);
        if fleet.conflicting_update.is_some() {
            rollout.0.progress.target_since = Some(rollout.target_since());
            // A refresh launches from a source that the group does not show.
            rollout.0.targets.since = now;
        }
        if fleet.alarms.is_empty() && policy.problems.is_empty() {
            rollout.0.progress.alarms_clear = Some(now - LONGEST_STALE);
        }
        rollout.0.observed = now;
        accounted
    }
}

/// Whether the group shows that an action has not been done which must not be forgotten if it has.
fn is_unseen(action: &Action, group: &Group) -> bool {
    match action {
        Action::Suspend(processes) => processes.iter().any(|process| !group.suspended.contains(process)),
        Action::Terminate { instances, .. } | Action::AbandonLaunch(instances) => {
            group.members.iter().any(|it| it.lifecycle.is_staying() && instances.contains(&it.id))
        }
        _ => false,
    }
}

/// Whether an action that moves the desired capacity has left all its instances as they were. Any move is then another's.
fn has_not_shifted(action: &Action, group: &Group) -> bool {
    let are_all = |ids: &[InstanceId], test: fn(Lifecycle) -> bool| {
        group.members.iter().filter(|it| ids.contains(&it.id) && test(it.lifecycle)).count() == ids.len()
    };
    match action {
        Action::Terminate { instances, decrement: true } => are_all(instances, |it| it.is_staying()),
        Action::EnterStandby(ids) => are_all(ids, |it| it == Lifecycle::InService),
        Action::ExitStandby(ids) => are_all(ids, |it| it == Lifecycle::Standby),
        _ => false,
    }
}

impl Rollout {
    /// Returns whether someone has resized the group. That is to be stored before anything else can fail,
    /// since the next read may be older.
    pub fn note_resize(&mut self, fleet: &Fleet, described: &Ec2Instances, now: Timestamp) -> bool {
        let age = self.age_of(fleet, described, now);
        self.0.restore.sizes.as_mut().is_some_and(|sizes| sizes.note_resize(fleet.group.sizes, age))
    }

    fn track_step(&mut self, fleet: &Fleet, now: Timestamp) -> bool {
        let (pending, group, age) =
            (self.pending.clone(), &fleet.group, self.age_of(fleet, &Ec2Instances::new(), now));
        let over = pending.as_ref().and_then(|it| it.ended.or(it.claimed.map(|at| at + ACT_WITHIN)));
        let is_just_over = over.is_some_and(|over| !passed(over, STALE, now));
        let complete = pending.as_ref().is_none_or(|it| it.done == it.actions.len());
        if !complete && is_just_over {
            return false;
        }
        // A call with no reply has failed only if a read that is surely later does not show it.
        let is_unanswered = pending.as_ref().is_some_and(|it| it.claimed.is_some() && !it.is_refused);
        let may_yet_show = is_unanswered && over.is_some_and(|over| age.may_be_before(over));
        if let (Some(sizes), Some(step)) = (&mut self.0.restore.sizes, &pending) {
            if step.claimed.is_none() {
                sizes.cancel_write();
            } else if step.in_doubt().any(|it| has_not_shifted(it, group)) {
                if may_yet_show {
                    return false;
                }
                sizes.cancel_shift();
            }
        }
        if !self.0.restore.sizes.as_mut().is_none_or(|sizes| sizes.reconcile(group.sizes, may_yet_show, age))
        {
            return false;
        }
        let Some(pending) = pending else { return true };
        let (done, unknown) = pending.actions.split_at(pending.done.min(pending.actions.len()));
        let is_repointing =
            matches!(done, [Action::Repoint(_)]) && self.targets.tried.contains(&fleet.target);
        if (is_repointing && is_just_over)
            || (may_yet_show && pending.in_doubt().any(|it| is_unseen(it, group)))
        {
            return false;
        }
        done.iter().for_each(|action| self.after(action, now));
        self.note_terminated(&pending.spared, fleet, false);
        for action in unknown {
            self.revoke(action, fleet);
            if matches!(action, Action::Suspend(_)) && !is_unseen(action, group) {
                self.0.recent.note_done(action, now);
            }
        }
        let lost_only_reply =
            matches!(unknown.first(), Some(Action::Resize { to, .. }) if *to == group.sizes);
        if complete || lost_only_reply {
            self.0.refused = None;
        } else if let Some(why) = pending.error.clone().filter(|_| pending.is_final) {
            self.give_up_rollback(why);
        } else if let Some(error) = pending.error {
            self.0.refused = Some((self.0.refused.take().map_or(now, |(since, _)| since), error));
        }
        self.0.pending = None;
        // A process that someone has resumed is no longer ours to resume.
        self.0.restore.suspended.retain(|process| group.suspended.contains(process));
        true
    }

    fn track_standstill(&mut self, now: Timestamp) {
        let wait = self.waiting.as_ref().map(|it| it.wait.clone());
        let Some(wait) =
            wait.filter(|it| (it.is_standstill() || *it == Wait::Paused) && self.underway.is_some())
        else {
            return;
        };
        // A launch that was cancelled with the surge is no failure of the next one.
        self.0.progress.last_change = Some(now);
        // The group has been free to scale in.
        self.0.most_desired = self.restore.sizes.as_ref().map(|it| it.baseline.desired);
        if !matches!(wait, Wait::Window { .. } | Wait::Paused) {
            self.0.held_for += now.duration_since(self.observed).max(SignedDuration::ZERO);
        }
    }

    fn forget_departed(&mut self, fleet: &Fleet, now: Timestamp) {
        let members = || fleet.group.members.iter();
        let listed: BTreeSet<&InstanceId> = members().map(|member| &member.id).collect();

        let staying: BTreeSet<&InstanceId> =
            members().filter(|it| it.lifecycle.is_staying()).map(|it| &it.id).collect();
        self.0.restore.taken.retain(|id, _| staying.contains(id));
        let fields = &mut self.0;
        fields.recent.forget_old(now);
        for (id, record) in fields.instances.iter().filter(|(id, _)| !staying.contains(id)) {
            // The record of one that we terminated says as much, for as long as it is kept.
            let is_young = record.launched.is_none_or(|at| !passed(at, LONGEST_STALE, now));
            if !record.terminated || is_young || !listed.contains(id) {
                fields.recent.note_left(id, now);
            }
        }
        fields.instances.retain(|id, _| listed.contains(id));
    }

    fn track_gates(&mut self, fleet: &Fleet, policy: &Policy, now: Timestamp) {
        // A tag that cannot be read may be that of a gate.
        let gates_unknown = !policy.problems.is_empty() && self.ending().is_none();
        for member in fleet.group.members.iter().filter(|member| member.lifecycle.is_capacity()) {
            let (role, fields) = (self.role(member), &mut self.0);
            let Some(record) = fields.instances.get_mut(&member.id) else { continue };
            if member.gate.is_some() || role == Role::Unknown {
                let never_passed = record.booting && record.passing_since.is_none();
                // One from the warm pool may show the time when it was launched into the pool.
                let arrived = record.launched.map(|at| at.max(fields.observed));
                record.down_since.get_or_insert(arrived.filter(|_| never_passed).unwrap_or(now));
                record.passing_since = None;
                continue;
            }
            if !record.booting {
                (record.down_since, record.returning) = (None, false);
                continue;
            }
            // An instance that keeps dropping out of its warm-up must still run into the timeout.
            if !passed(*record.passing_since.get_or_insert(now), policy.warmup, now) || gates_unknown {
                continue;
            }
            if let Some(launched) = record.launched.filter(|at| *at >= fields.targets.since) {
                let boot = fields.observed.duration_since(launched).max(SignedDuration::ZERO);
                fields.shortest_boot = Some(fields.shortest_boot.map_or(boot, |shortest| shortest.min(boot)));
            }
            (record.booting, record.passing_since, record.down_since) = (false, None, None);
            (fields.progress.launches_failing_since, fields.progress.last_change) = (None, Some(now));
        }
    }

    /// Auto Scaling replaces an unhealthy instance itself, so none may live to reach the timeout. The
    /// clock therefore runs on from one to the next, and through failed launches.
    fn track_launches(&mut self, fleet: &Fleet, policy: &Policy, now: Timestamp) {
        let cx = PlanContext::new(fleet, self, policy, now);
        let died_booting = cx
            .all(|it| it.role == Role::New && it.record.booting && !it.record.terminated && !it.is_present());
        let failed = fleet.failed_launch.as_ref().map(|(at, _)| *at).filter(|at| *at >= self.targets.since);
        let first = died_booting
            .iter()
            .filter_map(|it| it.record.down_since.or(it.record.launched))
            .chain(failed)
            .min();
        let expecting = cx.is_launching() || cx.any(|it| it.state == State::Booting);
        let cannot_borrow = cx.is_failing_to_borrow();
        // A rollout can do with a part of its surge. The rest is no failure while it waits for something else.
        let can_do_without = self.waiting.as_ref().is_some_and(|it| it.wait.needs_no_launch())
            && !cannot_borrow
            && failed.is_some()
            && died_booting.is_empty()
            && cx.serving() >= cx.budgets.floor
            && cx.any(|it| it.role == Role::New && it.state == State::Serving);
        let progress = &mut self.0.progress;
        if cannot_borrow
            && progress.launches_failing_since.is_some_and(|since| passed(since, BORROWS_WITHIN, now))
        {
            progress.borrowing_failed = Some(now);
        }
        let first = first.map(|at| progress.last_change.map_or(at, |change| at.max(change)));
        let since = if can_do_without { Some(now) } else { progress.launches_failing_since.or(first) };
        progress.launches_failing_since = since.filter(|_| expecting);
    }

    fn track_services(&mut self, fleet: &Fleet, now: Timestamp) {
        let fields = &mut self.0;
        fields.progress.whole.take_if(|(_, since)| passed(*since, WHOLE_FOR, now));
        let Some(baseline) = &mut fields.baseline else { return };
        let drains = fields.restore.taken.keys().filter_map(|id| fleet.drains.get(id));
        for name in drains.flat_map(Drain::replicas) {
            let record = baseline.services.entry(name.to_owned()).or_default();
            (record.moved, record.on_old) = (true, true);
        }
    }

    fn track_proof(&mut self, fleet: &Fleet, policy: &Policy, now: Timestamp) {
        // Time in which the tasks were not observed does not count towards the timeout.
        let unobserved = (now.duration_since(self.observed) - LONGEST_GAP).max(SignedDuration::ZERO);
        self.0.restore.taken.values_mut().for_each(|taken| taken.at = now.min(taken.at + unobserved));
        let new = fleet.group.members.iter().filter(|member| self.role(member) == Role::New);
        let new: BTreeSet<&InstanceId> = new.map(|member| &member.id).collect();
        let progress = &mut self.0.progress;
        let mut earlier = std::mem::take(&mut progress.healthy_since);
        let Some(cluster) = &fleet.cluster else { return };
        for service in &cluster.health_read {
            let tasks = cluster.tasks_of(service).iter().filter(|(id, _)| new.contains(id));
            let healthy =
                tasks.filter(|(id, task)| cluster.is_healthy(id, task, &fleet.evidence.balancers, now));
            let healthy: BTreeSet<&String> = healthy.map(|(_, it)| &it.task.arn).collect();
            let still = earlier.remove(service).filter(|(task, _)| healthy.contains(task));
            match still.or_else(|| healthy.first().map(|task| (task.to_string(), now))) {
                Some((_, since)) if passed(since, policy.prove_for, now) && policy.problems.is_empty() => {
                    _ = progress.proved.insert(service.clone())
                }
                Some(task) => drop(progress.healthy_since.insert(service.clone(), task)),
                None => {}
            }
        }
    }
}
