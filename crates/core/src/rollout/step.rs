//! What the planner can ask for, and how each step is noted before it is taken.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Course, Doing, Ending, Resize, Role, Rollout, Taken, Wait, Waiting};
use crate::drain::Claim;
use crate::fleet::{Fleet, InstanceId, Sizes};
use crate::launch::Target;
use crate::time::{passed, seconds};

/// Marking an instance unhealthy may have no effect while it is on its way into the warm pool.
const DISCARD_AGAIN: SignedDuration = seconds(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Read these instances' tasks, and ask again.
    Inspect(Vec<InstanceId>),
    /// `sizes` is what the group's sizes are once every action is done.
    Act {
        heading: Heading,
        actions: Vec<Action>,
        sizes: Option<Sizes>,
    },
    Wait(Wait, Rest),
    Finish(Ending),
}

/// The state of the state machine that carries a step out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heading {
    Surge,
    Drain,
    Terminate,
    Restore,
    Stop,
    Retype,
    Start,
}

/// How a wait is spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// Nothing announces the end: look again after this long.
    Poll(SignedDuration),
    Bake(SignedDuration),
    /// A drain's end or an operator's order wakes the rollout, or else this long passes.
    UntilWoken(SignedDuration),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Writes only the sizes that differ.
    Resize {
        from: Sizes,
        to: Sizes,
    },
    Suspend(Vec<String>),
    Resume(Vec<String>),
    Cordon(Vec<InstanceId>),
    Uncordon(Vec<InstanceId>),
    Drain(Vec<InstanceId>, Claim),
    Undrain(Vec<InstanceId>),
    /// Lowers the desired capacity by their weight. Leaving standby raises it again.
    EnterStandby(Vec<InstanceId>),
    ExitStandby(Vec<InstanceId>),
    Terminate {
        instances: Vec<InstanceId>,
        decrement: bool,
    },
    DiscardWarm(Vec<InstanceId>),
    Repoint(Target),
    Stop(InstanceId),
    Retype(InstanceId, String),
    Start(InstanceId),
}

impl Rest {
    pub(super) fn at_most(self, longest: SignedDuration) -> Rest {
        match self {
            Rest::Poll(span) => Rest::Poll(span.min(longest)),
            Rest::Bake(span) => Rest::Bake(span.min(longest)),
            Rest::UntilWoken(span) => Rest::UntilWoken(span.min(longest)),
        }
    }
}

impl Step {
    pub(super) fn act(heading: Heading, action: Action) -> Step {
        Step::Act { heading, actions: vec![action], sizes: None }
    }

    pub(super) fn resize(heading: Heading, from: Sizes, to: Sizes) -> Step {
        Step::Act { heading, actions: vec![Action::Resize { from, to }], sizes: Some(to) }
    }

    /// Wraps an action that itself takes the desired capacity from `from` to `to`.
    ///
    /// The bounds are first set to exactly where it should end, so that AWS refuses a repeat.
    pub(super) fn shift(heading: Heading, from: Sizes, action: Action, to: Sizes) -> Step {
        let before =
            Sizes { min: from.min.min(to.desired), desired: from.desired, max: from.max.max(to.desired) };
        let after = Sizes { desired: to.desired, ..before };
        // The minimum goes back to its baseline in a later step, so that this one writes it once.
        let to = Sizes { min: before.min, max: to.max.max(before.min), ..to };
        let resize = |from: Sizes, to: Sizes| (from != to).then_some(Action::Resize { from, to });
        let actions = [resize(from, before), Some(action), resize(after, to)].into_iter().flatten().collect();
        Step::Act { heading, actions, sizes: Some(to) }
    }
}

impl Rollout {
    /// Notes a step in the record, which must be stored before the step is taken.
    pub fn commit(&mut self, step: &Step, fleet: &Fleet, now: Timestamp) {
        match step {
            Step::Inspect(_) => {}
            Step::Wait(wait, _) => {
                if *wait != Wait::Settling {
                    // The step that was refused is no longer being tried.
                    self.refused = None;
                }
                self.wait(wait.clone(), now);
                if *wait == Wait::WarmPool
                    && self.waiting.as_ref().is_some_and(|it| passed(it.since, DISCARD_AGAIN, now))
                {
                    self.progress.discarded.clear();
                }
            }
            Step::Finish(ending) => self.finish(ending.clone(), now),
            Step::Act { actions, sizes, .. } => {
                if let (Some(ledger), Some(sizes)) = (&mut self.ledger, sizes) {
                    ledger.intend(*sizes, !matches!(actions[..], [Action::Resize { .. }]));
                }
                actions.iter().for_each(|action| self.borrow(action, fleet, now));
                self.doing = Some(Doing {
                    actions: actions.clone(),
                    claimed: None,
                    ended: None,
                    done: 0,
                    error: None,
                });
                self.waiting.take_if(|_| !matches!(actions[..], [Action::DiscardWarm(_)]));
            }
        }
    }

    pub fn wait(&mut self, wait: Wait, now: Timestamp) {
        let unchanged = self.waiting.as_ref().filter(|waiting| waiting.wait.kind() == wait.kind());
        self.waiting = Some(Waiting { since: unchanged.map_or(now, |waiting| waiting.since), wait });
    }

    pub fn finish(&mut self, ending: Ending, now: Timestamp) {
        self.course = Course::GivingBack(ending);
        self.ended = Some(now);
        self.waiting = None;
        self.doing = None;
        self.known.clear();
    }

    fn borrow(&mut self, action: &Action, fleet: &Fleet, now: Timestamp) {
        match action {
            Action::Resize { from, to } => {
                self.ledger.iter_mut().for_each(|ledger| ledger.note_own(Resize::between(*from, *to, now)));
            }
            Action::Suspend(processes) => self.suspended.extend(processes.iter().cloned()),
            Action::Cordon(ids) => self.mark(ids, |known| known.cordoned = true),
            Action::Drain(ids, _) | Action::EnterStandby(ids) => {
                for id in ids {
                    let taken = self.taken.entry(id.clone()).or_insert(Taken { at: now, standby: false });
                    taken.standby |= matches!(action, Action::EnterStandby(_));
                }
            }
            Action::Terminate { instances, .. } => {
                self.mark(instances, |known| known.terminated = true);
                self.count_terminations(instances, fleet, 1);
                self.progress.last_change = Some(now);
            }
            Action::Stop(_) | Action::Retype(..) | Action::Start(_) => self.note_call(action, now),
            _ => {}
        }
    }

    /// Notes an action that is known to have been done.
    pub(super) fn settle(&mut self, action: &Action, now: Timestamp) {
        match action {
            Action::Resume(processes) => self.suspended.retain(|process| !processes.contains(process)),
            Action::Cordon(_) => self.progress.recordon = false,
            Action::DiscardWarm(ids) => self.progress.discarded.clone_from(ids),
            Action::Uncordon(ids) => self.mark(ids, |known| known.cordoned = false),
            Action::Undrain(ids) => {
                self.taken.retain(|id, _| !ids.contains(id));
                self.mark(ids, |known| known.returning = !known.booting);
                self.progress.put_back = Some(now);
            }
            _ => {}
        }
    }

    /// Takes back the note of an action whose outcome was unknown, as far as it has not happened.
    pub(super) fn revoke(&mut self, action: &Action, fleet: &Fleet) {
        match action {
            Action::Terminate { instances, .. } => {
                let stayed = fleet.members.iter().filter(|m| !m.phase.is_leaving() && !m.is_gone());
                let stayed: Vec<_> =
                    stayed.map(|m| m.id.clone()).filter(|id| instances.contains(id)).collect();
                self.mark(&stayed, |known| known.terminated = false);
                self.count_terminations(&stayed, fleet, -1);
            }
            // Some may have been cordoned. Doing it again is harmless, and so is undoing it.
            Action::Cordon(_) => self.progress.recordon = true,
            _ => {}
        }
    }

    fn count_terminations(&mut self, ids: &[InstanceId], fleet: &Fleet, sign: i32) {
        if self.ending().is_some() {
            return;
        }
        for member in fleet.members.iter().filter(|member| ids.contains(&member.id)) {
            let failed = self.known.get(&member.id).is_some_and(|known| known.down_since.is_some());
            match self.role(member) {
                Role::Replace => {
                    self.progress.terminated = self.progress.terminated.saturating_add_signed(sign);
                    self.replaced = self.replaced.saturating_add_signed(sign);
                }
                Role::New if failed => {
                    self.progress.failures = self.progress.failures.saturating_add_signed(sign)
                }
                _ => {}
            }
        }
    }

    pub(super) fn mark(&mut self, ids: &[InstanceId], change: impl Fn(&mut super::Known)) {
        for id in ids {
            self.known.get_mut(id).map(&change);
        }
    }
}
