//! Trying a source again after a rollback. The group is first pointed at it, and the rest is as usual.

use jiff::Timestamp;

use super::Rollout;
use super::recent::Recent;
use crate::Target;
use crate::policy::Policy;
use crate::rollout::{ACT_WITHIN, Action, Ending, Outcome, PendingStep, Request, StateName, Step, Wait};
use crate::time::{STALE, passed, seconds};

impl Rollout {
    /// The rollout that starts the last one of note again. This one has ended, and the group launches `present`.
    pub fn retried(&self, request: Request, present: Target, random: u16, now: Timestamp) -> Rollout {
        let last = self.last_of_note();
        let targets = &last.targets;
        let was_pointed_back =
            targets.current.as_ref() == Some(&present) && !targets.tried.contains(&present);
        let failed = targets.tried.last().filter(|_| was_pointed_back && targets.failed);
        let from = Some(present.clone()).filter(|_| failed.is_some()).or(targets.previous.clone());
        let mut again = Rollout::new(&self.group, request, Some(last), from, random, now);
        again.0.recent = Recent::handed_on(self, now);
        again.0.targets.retrying = failed.map(|failed| (present, failed.clone()));
        again
    }

    /// The source to point the group at, while it still launches what the rollback left.
    pub fn source_to_retry(&self, present: &Target) -> Option<&Target> {
        let (left, failed) = self.targets.retrying.as_ref()?;
        (left == present && self.ending().is_none()).then_some(failed)
    }

    /// The step to take before the first observation, if there is one. It is committed.
    pub fn point_at_retried(&mut self, present: &Target, policy: &Policy, now: Timestamp) -> Option<Step> {
        let Some(failed) = self.source_to_retry(present).cloned() else {
            if let Some((left, _)) = self.0.targets.retrying.take().filter(|(left, _)| left != present) {
                self.note_replaced(left, now);
            }
            self.0.pending = None;
            return None;
        };
        let last = self.pending.clone().unwrap_or_default();
        if last.ended.or(last.claimed.map(|at| at + ACT_WITHIN)).is_some_and(|over| !passed(over, STALE, now))
        {
            return Some(Step::poll(Wait::Settling, seconds(4)));
        }
        if last.is_final || passed(self.started, policy.ready_timeout, now) {
            let why = last.error.unwrap_or_else(|| "that had no effect".into());
            let reason = format!("the group could not be pointed at {failed} again: {why}");
            // So that another retry knows what to do.
            let targets = &mut self.0.targets;
            (targets.current, targets.tried, targets.failed) = (Some(present.clone()), vec![failed], true);
            return Some(self.end_at_once(Ending { outcome: Outcome::Failed, reason }, now));
        }
        self.0.status = format!("pointing the group at {failed} again");
        self.0.recent.expect(&failed);
        let action = Action::Repoint(failed);
        self.0.pending = Some(PendingStep { actions: vec![action.clone()], ..PendingStep::default() });
        Some(Step::act(StateName::Surge, action))
    }
}
