//! Where a rollout is heading, as operators order and the planner decides.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Progress, Rollout};
use crate::policy::{Mode, OnFailure, Policy};
use crate::rollout::{Decision, Direction, Ending, Orders, Outcome, Request, Scope, Step, Verb, Wait};
use crate::time::seconds;

impl Rollout {
    /// Stops replacing and starts restoring. The first reason given stands.
    pub(super) fn halt(&mut self, outcome: Outcome, reason: String) {
        if self.ending().is_none() {
            (self.0.direction, self.0.refused) = (Direction::Restoring(Ending { outcome, reason }), None);
            self.0.progress.repacked.clear();
        }
    }

    pub(super) fn roll_back(&mut self, cause: String) {
        self.0.direction = Direction::Back { cause, changed: None };
        (self.0.targets.failed, self.0.targets.no_way_back) = (true, None);
        (self.0.paused, self.0.refused, self.0.progress) = (false, None, Progress::default());
        self.0.instances.values_mut().for_each(|record| record.asked = false);
    }

    pub(super) fn give_up_rollback(&mut self, why: String) {
        if let Direction::Back { cause, .. } = &self.direction {
            self.halt(Outcome::Failed, cause.clone());
            self.0.targets.no_way_back = Some(why);
        }
    }

    pub fn abort_if_unmanaged(&mut self, policy: &Policy) {
        match policy.mode {
            Some(Mode::Roll | Mode::Drain) => {}
            Some(Mode::Off) => self.halt(Outcome::Aborted, "changeover:mode was set to off".into()),
            None => self.halt(Outcome::Aborted, "the group has no changeover:mode tag".into()),
        }
    }

    /// Whether it waits for the groups ahead, and this request for a rollout ends that.
    pub fn goes_ahead_on(&self, request: &Request, policy: &Policy) -> bool {
        self.awaits_groups_ahead(policy) && request.scope == Scope::Outdated && !request.follows_waves
    }
    pub fn go_ahead(&mut self, request: Request) {
        self.0.request = request;
    }

    /// Applies those that are new since the last pass.
    pub fn apply_orders(&mut self, given: &Orders, now: Timestamp) {
        for order in given.orders.iter().skip(self.orders.len()) {
            match order.verb {
                Verb::Pause => self.0.paused = true,
                Verb::Resume => self.resume(now),
                Verb::Approve => {
                    // An approval is for the checkpoint that was waiting, not for one reached later.
                    self.0.progress.approved |=
                        order.answers.is_some() && order.answers == self.progress.asked;
                }
                Verb::Abort => self.halt(Outcome::Aborted, format!("{} aborted it", order.by)),
                Verb::Rollback if self.is_rolling_back() => {}
                Verb::Rollback => self.roll_back(format!("{} asked for a rollback", order.by)),
            }
            self.0.orders.push(order.clone());
        }
        if let Some(sizes) = &mut self.0.restore.sizes {
            given.resizes.iter().for_each(|call| sizes.note_foreign(call));
        }
    }

    /// Why one more order, after those `given`, would do nothing.
    pub fn refusal(&self, verb: Verb, given: &Orders, now: Timestamp) -> Option<&'static str> {
        let mut next = self.clone();
        next.apply_orders(given, now);
        let awaits_approval = next.waiting.as_ref().is_some_and(|waiting| waiting.wait == Wait::Approval);
        match verb {
            Verb::Approve if !awaits_approval => Some("is not waiting for approval"),
            Verb::Resume if !next.paused && !matches!(next.direction, Direction::Stalled { .. }) => {
                Some("is not paused")
            }
            Verb::Pause if next.ending().is_some() => Some("is already ending"),
            _ => None,
        }
    }

    fn resume(&mut self, now: Timestamp) {
        let fields = &mut self.0;
        fields.paused = false;
        if matches!(fields.direction, Direction::Stalled { .. }) {
            (fields.direction, fields.refused) = (Direction::Forward, None);
            (fields.progress.launches_failing_since, fields.progress.resumed) = (None, Some(now));
            (fields.targets.failed, fields.targets.deaths) = (false, None);
            fields
                .instances
                .values_mut()
                .for_each(|record| record.down_since = record.down_since.map(|_| now));
        }
    }

    /// Returns the step to take, or None if the planner must run again.
    pub(crate) fn apply(&mut self, decision: Decision, policy: &Policy, now: Timestamp) -> Option<Step> {
        match decision {
            Decision::Step(step) => return Some(step),
            Decision::Fail(failure) => self.fail(failure, policy),
            Decision::Dying { service, evidence } => {
                (self.0.targets.deaths, self.0.targets.dying) = (Some(evidence.clone()), Some(service));
                self.fail(evidence, policy);
            }
            Decision::NoWayBack(why) => self.give_up_rollback(why),
            Decision::NoteBaseline(baseline) => self.0.baseline = Some(baseline),
            Decision::NoteFits => self.0.progress.fits = true,
            Decision::NoteDeaths { outages, suspects, failed_starts, due } => {
                self.0.progress.failed_starts = failed_starts;
                let progress = &mut self.0.progress;
                (progress.outages, progress.suspects, progress.deaths_due) = (outages, suspects, Some(due));
            }
            Decision::NoteWhole(names) => {
                self.0.progress.whole.get_or_insert_with(|| (BTreeSet::new(), now)).0.extend(names)
            }
            Decision::NoteNotOnOld(names) => {
                let all = self.0.baseline.iter_mut().flat_map(|baseline| &mut baseline.services);
                for (_, record) in all.filter(|(name, _)| names.contains(name)) {
                    (record.on_old, record.left_old) = (false, true);
                }
            }
            Decision::RestartProofClock(id) => {
                _ = self.0.restore.taken.entry(id).and_modify(|taken| taken.at = now)
            }
            Decision::End(Ending { outcome, reason }, skipped) => {
                self.0.skipped = skipped;
                self.halt(outcome, reason);
            }
            Decision::Begin => (self.0.underway, self.0.progress.released) = (Some(now), true),
            Decision::Release => self.0.progress.released = true,
            Decision::SetTotal(total) => self.0.progress.total = total,
            Decision::Repointed(what) => {
                if let Direction::Back { changed, .. } = &mut self.0.direction {
                    *changed = Some(what);
                }
            }
            Decision::StartBarrier => self.0.progress.barrier_since = Some(now),
            Decision::AskApproval => self.0.progress.asked = Some(now),
            Decision::PassBarrier(barrier) => self.0.progress.pass(barrier),
            Decision::ReplaceForZones(id) => {
                self.0.progress.corrections += 1;
                self.mark(&[id], |record| (record.asked, record.why) = (true, None));
            }
            Decision::Keep { desired, instances, obstacle } => {
                self.0.restore.keep(desired, instances, obstacle)
            }
            Decision::Retype(retyping) => self.0.restore.retyping = Some(retyping),
            Decision::EndRetype(failure) => {
                if let Some(done) =
                    self.0.restore.retyping.take().filter(|_| failure.is_none() && self.ending().is_none())
                {
                    self.0.progress.terminated += 1;
                    self.0.replaced += 1;
                    self.mark(&[done.instance], |record| record.asked = false);
                }
                (self.0.progress.last_change, self.0.refused) = (Some(now), None);
                failure.into_iter().for_each(|failure| self.fail(failure, policy));
            }
            Decision::Recheck(ids) => {
                self.mark(&ids, |record| record.check = None);
                return Some(Step::poll(Wait::Settling, seconds(1)));
            }
        }
        None
    }

    fn fail(&mut self, failure: String, policy: &Policy) {
        self.0.targets.failed |= self.ending().is_none() && self.changes_source();
        match (&self.direction, policy.on_failure.unwrap_or(OnFailure::Rollback)) {
            (Direction::Restoring(_), _) => {}
            (Direction::Back { cause, .. }, _) => {
                self.halt(Outcome::Failed, format!("{cause}, and then the rollback failed: {failure}"));
            }
            (_, OnFailure::Pause) => self.0.direction = Direction::Stalled { failure },
            (_, OnFailure::Rollback) if self.changes_source() => self.roll_back(failure),
            (_, OnFailure::Rollback | OnFailure::Halt) => self.halt(Outcome::Failed, failure),
        }
    }
}
