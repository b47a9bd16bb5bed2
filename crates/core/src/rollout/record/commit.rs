//! Noting a step before it is taken, so that a successor can always tell what may have happened.

use jiff::{SignedDuration, Timestamp};

use super::Rollout;
use crate::drain::Drain;
use crate::policy::Policy;
use crate::rollout::{Action, Check, Direction, Ending, PendingStep, Role, Step, Wait, WaitMode, Waiting};
use crate::time::{passed, seconds};
use crate::{Fleet, Group, InstanceId};

/// Marking an instance unhealthy may have no effect while it is on its way into the warm pool.
const DISCARD_AGAIN: SignedDuration = seconds(60);

/// How long restoring waits for a read that would only help it to choose which instances go.
const RESTORE_ANYWAY: SignedDuration = seconds(120);

impl Rollout {
    pub(crate) fn commit(
        &mut self,
        step: &Step,
        status: String,
        fleet: &Fleet,
        policy: &Policy,
        now: Timestamp,
    ) {
        (self.0.status, self.0.alert_after) = (status, policy.alert_after);
        match step {
            Step::Inspect(_) => {}
            Step::Wait(wait, _) => {
                // The step that was refused is no longer being tried.
                self.0.refused.take_if(|_| *wait != Wait::Settling);
                let since = self.note_wait(wait, now);
                if matches!(wait, Wait::Unclean { .. }) {
                    self.0.progress.unclean = Some(now);
                }
                if *wait == Wait::WarmPool && passed(since, DISCARD_AGAIN, now) {
                    self.0.progress.discarded.clear();
                }
            }
            Step::Finish(ending) => self.finish(ending, now),
            Step::Act { actions, sizes: to, .. } => {
                if let (Some(sizes), Some(to)) = (&mut self.0.restore.sizes, to) {
                    sizes.begin_write(*to, !matches!(actions[..], [Action::Resize { .. }]));
                }
                actions.iter().for_each(|action| self.before(action, fleet, now));
                self.0.pending = Some(PendingStep { actions: actions.clone(), ..PendingStep::default() });
                self.0.waiting.take_if(|_| !matches!(actions[..], [Action::DiscardWarm(_)]));
            }
        }
    }

    /// For a rollout that has nothing to restore, or no group to restore it in.
    pub fn end_at_once(&mut self, ending: Ending, now: Timestamp) -> Step {
        self.0.status =
            format!("{}: the rollout ended because {}.", self.group, ending.reason.trim_end_matches('.'));
        self.finish(&ending, now);
        Step::Finish(ending)
    }

    /// An error is never read as an answer. The rollout holds, and says why.
    pub fn hold_for_error(&mut self, error: String, now: Timestamp) -> Step {
        let wait = Wait::CallFailed { error };
        self.0.status = wait.to_string();
        let lasted = now.duration_since(self.note_wait(&wait, now));
        self.0.skips_failing_reads |= self.ending().is_some() && lasted >= RESTORE_ANYWAY;
        let longest = seconds(if self.ending().is_some() { 60 } else { 300 });
        Step::Wait(wait, WaitMode::UntilWoken((lasted / 4).clamp(seconds(3), longest)))
    }

    /// Returns the step to carry out, unless a function has taken it on before.
    pub fn claim_step(&mut self, now: Timestamp) -> Option<PendingStep> {
        let pending = self.0.pending.as_mut().filter(|it| it.claimed.or(it.ended).is_none())?;
        pending.claimed = Some(now);
        Some(pending.clone())
    }

    /// Takes out of a step's termination the instances whose `drains`, just started, show more than services with proof.
    pub fn spare_unproved(&self, step: &mut PendingStep, drains: &[Drain]) {
        let ([Action::Drain(..)], [Action::Terminate { instances, .. }]) =
            step.actions.split_at_mut(step.done)
        else {
            return;
        };
        let may_go = |id: &InstanceId| {
            drains
                .iter()
                .any(|it| it.instance == *id && it.shows_only(|name| self.has_moved_with_proof(name)))
        };
        step.spared.extend(instances.extract_if(.., |id| !may_go(id)));
    }

    /// Notes how the step that was `claimed` went. Returns false if that is no longer the pending one.
    pub fn end_step(&mut self, claimed: Timestamp, outcome: &PendingStep) -> bool {
        let pending = self.0.pending.as_mut().filter(|it| it.claimed == Some(claimed));
        let Some(pending) = pending else { return false };
        pending.clone_from(outcome);
        let (done, ended) = (&outcome.actions[..outcome.done], outcome.ended.unwrap_or(claimed));
        done.iter().for_each(|action| self.0.recent.note_done(action, ended));
        if let Some(sizes) = &mut self.0.restore.sizes {
            for (index, action) in outcome.actions.iter().enumerate().take(outcome.done + 1) {
                // A resize starts from what the action before it has left.
                let Action::Resize { from, to } = action else { continue };
                if index > 0 {
                    sizes.note_written(*from, ended);
                }
                if index < outcome.done {
                    sizes.note_written(*to, ended);
                }
            }
            match outcome.actions.get(outcome.done) {
                None => sizes.end_write(ended),
                // Nothing after it was tried.
                Some(Action::Resize { to, .. }) => sizes.begin_write(*to, false),
                Some(_) => {}
            }
        }
        true
    }

    pub fn note_hooks_unread(&mut self, now: Timestamp) {
        self.0.hooks_unread = Some(now);
    }

    /// Why the pending step no longer fits the group as it has just been read.
    pub fn why_step_is_stale(&self, group: &Group) -> Option<&'static str> {
        let resized = self.restore.sizes.as_ref().is_some_and(|sizes| sizes.held != group.sizes);
        resized.then_some("someone else has just changed the group's sizes")
    }

    /// The check documents to send, now that this record has taken the place of `before`.
    pub fn checks_to_send(&self, before: &Rollout) -> Vec<(InstanceId, Timestamp)> {
        let is_new = |id, check: &Option<Check>| before.instances.get(id).is_none_or(|it| it.check != *check);
        let unsent = self.instances.iter().filter_map(|(id, record)| match record.check {
            Some(Check::Running { sent, .. }) if is_new(id, &record.check) => Some((id.clone(), sent)),
            _ => None,
        });
        unsent.collect()
    }

    pub fn note_check_not_sent(&mut self, id: InstanceId, error: &str, now: Timestamp) {
        self.mark(&[id], |record| record.check = Some(Check::document_failed(error.to_owned(), now)));
    }

    /// Returns since when it has waited for this kind of thing.
    fn note_wait(&mut self, wait: &Wait, now: Timestamp) -> Timestamp {
        let since =
            self.waiting.as_ref().filter(|it| it.wait.kind() == wait.kind()).map_or(now, |it| it.since);
        self.0.waiting = Some(Waiting { since, wait: wait.clone() });
        since
    }

    fn finish(&mut self, ending: &Ending, now: Timestamp) {
        (self.0.direction, self.0.lock.ended) = (Direction::Restoring(ending.clone()), Some(now));
        (self.0.waiting, self.0.pending) = (None, None);
        for (id, _) in std::mem::take(&mut self.0.instances).iter().filter(|(_, record)| record.terminated) {
            self.0.recent.note_left(id, now);
        }
    }

    fn before(&mut self, action: &Action, fleet: &Fleet, now: Timestamp) {
        self.0.restore.before(action, now);
        match action {
            Action::Cordon(ids) => self.mark(ids, |record| record.cordoned = true),
            Action::Repoint(target) => {
                self.0.recent.expect(target);
                self.0.progress.has_repointed = true;
            }
            Action::Terminate { instances, .. } | Action::AbandonLaunch(instances) => {
                self.note_terminated(instances, fleet, true);
                self.0.progress.last_change = Some(now);
            }
            Action::Start(id) => self.mark(std::slice::from_ref(id), |record| {
                (record.booting, record.launched, record.check) = (true, Some(now), None);
                (record.passing_since, record.down_since) = (None, None);
            }),
            _ => {}
        }
    }

    /// Notes an action that is known to have been done.
    pub(super) fn after(&mut self, action: &Action, now: Timestamp) {
        if let Action::Undrain(ids) = action {
            let was_for_room = |id: &&InstanceId| self.0.restore.taken.get(*id).is_some_and(|it| it.for_room);
            self.0.progress.repacked.extend(ids.iter().filter(was_for_room).cloned());
        }
        self.0.restore.after(action);
        match action {
            Action::Cordon(_) => self.0.progress.recordon = false,
            Action::DiscardWarm(ids) => self.0.progress.discarded.clone_from(ids),
            Action::Uncordon(ids) => self.mark(ids, |record| record.cordoned = false),
            Action::Undrain(ids) => {
                self.mark(ids, |record| record.returning = !record.booting);
                self.0.progress.put_back = Some(now);
            }
            _ => {}
        }
    }

    /// Takes back the note of an action whose outcome was unknown, as far as it has not happened.
    pub(super) fn revoke(&mut self, action: &Action, fleet: &Fleet) {
        match action {
            Action::Terminate { instances, .. } | Action::AbandonLaunch(instances) => {
                let stayed = fleet.group.members.iter().filter(|it| it.lifecycle.is_staying());
                let stayed: Vec<_> =
                    stayed.map(|it| it.id.clone()).filter(|id| instances.contains(id)).collect();
                self.note_terminated(&stayed, fleet, false);
            }
            // Some may have been cordoned. Doing it again is harmless, and so is undoing it.
            Action::Cordon(_) => self.0.progress.recordon = true,
            _ => {}
        }
    }

    pub(super) fn note_terminated(&mut self, ids: &[InstanceId], fleet: &Fleet, terminated: bool) {
        self.mark(ids, |record| record.terminated = terminated);
        if self.ending().is_some() {
            return;
        }
        let count = |total: &mut u32| *total = total.saturating_add_signed(if terminated { 1 } else { -1 });
        for member in fleet.group.members.iter().filter(|member| ids.contains(&member.id)) {
            let failed = self.instances.get(&member.id).is_some_and(|record| record.down_since.is_some());
            match self.role(member) {
                Role::Replace(reason) => {
                    [&mut self.0.progress.terminated, &mut self.0.replaced].into_iter().for_each(count);
                    self.note_replacement(&member.id, reason, terminated);
                }
                Role::New if failed => count(&mut self.0.progress.failures),
                _ => {}
            }
        }
    }
}
