//! Terminating the instances that are ready to go.

use super::decide::Next;
use super::pace::Barrier;
use super::proof::Keep;
use super::{Action, Census, Heading, Standing, State, Step};
use crate::drain::Claim;
use crate::fleet::{InstanceId, Phase};
use crate::policy::Strategy;

impl Census<'_> {
    /// The next thing to do for instances that have been taken, unless that is to wait.
    pub(super) fn retire(&self) -> Option<Next> {
        let taken = self.all(|standing| standing.state == State::Taken);
        if taken.is_empty() {
            return None;
        }
        if self.strategy() == Strategy::BlueGreen {
            // A standby that did not happen leaves the instance serving. It is chosen afresh.
            let missed: Vec<Standing> =
                taken.iter().filter(|standing| self.missed_standby(standing)).copied().collect();
            if let Some(step) = self.put_back(&missed).or_else(|| self.advance(&taken, Claim::Park)) {
                return Some(step.into());
            }
            if taken.iter().any(|standing| self.keeps(standing, Claim::Park).is_some()) {
                return None;
            }
            if let Some(next) = self.unsettled().map(Next::Step).or_else(|| self.rest(Barrier::Cutover)) {
                return Some(next);
            }
        }
        if let Some(step) = self.advance(&taken, Claim::Retire) {
            return Some(step.into());
        }
        let ready: Vec<Standing> =
            taken.into_iter().filter(|standing| self.keeps(standing, Claim::Retire).is_none()).collect();
        (!ready.is_empty()).then(|| self.closed_window().map_or_else(|| self.remove(&ready), Next::Step))
    }

    fn missed_standby(&self, standing: &Standing) -> bool {
        standing.member.phase != Phase::Standby
            && self.rollout.taken.get(&standing.member.id).is_some_and(|taken| taken.standby)
    }

    /// Whatever must be asked of AWS before [`Census::keeps`] can say more.
    fn advance(&self, taken: &[Standing], claim: Claim) -> Option<Step> {
        let kept_by = |keep: Keep| -> Option<Vec<InstanceId>> {
            let kept = taken.iter().filter(|standing| self.keeps(standing, claim).as_ref() == Some(&keep));
            Some(kept.map(Standing::id).collect::<Vec<_>>()).filter(|ids| !ids.is_empty())
        };
        let drain = |ids| Step::act(Heading::Drain, Action::Drain(ids, claim));
        kept_by(Keep::Undrained).map(drain).or_else(|| kept_by(Keep::Unread).map(Step::Inspect))
    }

    pub(super) fn remove(&self, ready: &[Standing]) -> Next {
        match ready.first().filter(|_| self.fleet.set.is_some()) {
            Some(plain) => self.begin_change(plain),
            None => self.terminate(ready).into(),
        }
    }

    /// Terminates without decrement, so that the successor boots while the instance drains. The last
    /// ones decrement instead, which gives the surge back and launches nothing in vain.
    fn terminate(&self, ready: &[Standing]) -> Step {
        if let Some(step) = self.suspend(&["Launch"]).filter(|_| self.strategy() == Strategy::Stateful) {
            return step;
        }
        let (mut extra, mut outdated) = (self.ledger.extra(), self.outdated());
        let (mut replaced, mut removed) = (Vec::new(), Vec::new());
        for standing in ready {
            let weight = if standing.is_capacity() { standing.member.weight } else { 0 };
            outdated = outdated.saturating_sub(weight);
            if weight > 0 && extra >= weight + self.surge_for(outdated) {
                extra -= weight;
                removed.push(standing.id());
            } else {
                replaced.push(standing.id());
            }
        }
        // The decrements wait for the next step, so that each step has one kind of effect.
        if !replaced.is_empty() {
            return Step::act(
                Heading::Terminate,
                Action::Terminate { instances: replaced, decrement: false },
            );
        }
        let action = Action::Terminate { instances: removed, decrement: true };
        Step::shift(Heading::Terminate, self.ledger.held, action, self.ledger.with_extra(extra))
    }

    /// Keeps the policy's processes suspended, and Launch only while a stateful member goes.
    pub(super) fn hold_processes(&self) -> Option<Step> {
        self.rollout.underway?;
        let stateful = self.strategy() == Strategy::Stateful;
        let going = self.any(|standing| standing.known.terminated);
        let keep_launch =
            stateful && (going || (self.gap() == 0 && !self.rollout.paused && self.is_mid_removal()));
        let cancelling = self.outdated() == 0 && self.ledger.extra() > 0;
        // Weighted launches overshoot, and Auto Scaling would trim that by terminating an old, serving
        // instance. Our own terminations work all the same.
        let trimming = self.is_weighted().then_some("Terminate");
        let wanted: Vec<&str> = self.policy.suspend.iter().map(String::as_str).chain(trimming).collect();
        self.resume(&["Launch"]).filter(|_| !keep_launch && !cancelling).or_else(|| self.suspend(&wanted))
    }

    /// Launch has just been suspended for a termination that is the next step.
    fn is_mid_removal(&self) -> bool {
        self.rollout.waiting.is_none() && self.any(|standing| standing.is_due())
    }

    pub(super) fn suspend(&self, processes: &[&str]) -> Option<Step> {
        let running = processes.iter().filter(|process| !self.fleet.suspended.contains(**process));
        let running: Vec<String> = running.map(ToString::to_string).collect();
        (!running.is_empty()).then(|| Step::act(Heading::Surge, Action::Suspend(running)))
    }

    /// Resumes those of `processes` that this rollout suspended.
    pub(super) fn resume(&self, processes: &[&str]) -> Option<Step> {
        let ours = processes.iter().filter(|process| self.rollout.suspended.contains(**process));
        let ours: Vec<String> = ours.map(ToString::to_string).collect();
        (!ours.is_empty()).then(|| Step::act(Heading::Restore, Action::Resume(ours)))
    }
}
