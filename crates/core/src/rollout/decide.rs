//! The planner: the next step, from one observation and the record.

use jiff::{SignedDuration, Timestamp};

use super::pace::Barrier;
use super::{
    Action, Census, Change, Course, Ending, Heading, Outcome, Rest, Role, Rollout, State, Step, Wait,
};
use crate::fleet::{Fleet, InstanceId};
use crate::policy::{Handling, OnFailure, Policy, Strategy};
use crate::time::{STALE, passed, seconds};

/// Alarms are evaluated by the minute.
const ALARM_LOOK: SignedDuration = seconds(60);

/// What the planner concludes: a step for the engine, or a change to the record after which it
/// must think again.
pub(super) enum Next {
    Step(Step),
    Fail(String),
    Halt(Outcome, String),
    /// With the number of instances skipped.
    Done(Ending, u32),
    Begin,
    Count(u32),
    Repointed(String),
    StartResting,
    AskApproval,
    Pass(Barrier),
    Recheck(Vec<InstanceId>),
    Correct(InstanceId),
    Change(Change),
    /// With the failure, if the instance did not take its new type.
    EndChange(Option<String>),
}

impl From<Step> for Next {
    fn from(step: Step) -> Next {
        Next::Step(step)
    }
}

pub fn decide(rollout: &mut Rollout, fleet: &Fleet, policy: &Policy, now: Timestamp) -> Step {
    rollout.heed(policy);
    loop {
        match Census::take(fleet, rollout, policy, now).next() {
            Next::Step(Step::Wait(wait, rest)) if !policy.alarms.is_empty() && !wait.is_idle() => {
                return Step::Wait(wait, rest.at_most(ALARM_LOOK));
            }
            Next::Step(step) => return step,
            Next::Fail(failure) => fail(rollout, failure, policy),
            Next::Halt(outcome, reason) => rollout.halt(outcome, reason),
            Next::Done(Ending { outcome, reason }, skipped) => {
                rollout.skipped = skipped;
                rollout.halt(outcome, reason);
            }
            Next::Begin => rollout.underway = Some(now),
            Next::Count(total) => rollout.progress.total = total,
            Next::Repointed(what) => {
                if let Course::Back { changed, .. } = &mut rollout.course {
                    *changed = Some(what);
                }
            }
            Next::StartResting => rollout.progress.resting_since = Some(now),
            Next::AskApproval => rollout.progress.asked = Some(now),
            Next::Pass(barrier) => rollout.progress.pass(barrier),
            Next::Correct(id) => {
                rollout.progress.corrections += 1;
                rollout.mark(&[id], |known| known.asked = true);
            }
            Next::Change(change) => rollout.change = Some(change),
            Next::EndChange(failure) => {
                rollout.end_change(failure.is_some(), now);
                failure.into_iter().for_each(|failure| fail(rollout, failure, policy));
            }
            Next::Recheck(ids) => {
                rollout.mark(&ids, |known| known.check = None);
                return Step::Wait(Wait::Settling, Rest::Poll(seconds(1)));
            }
        }
    }
}

fn fail(rollout: &mut Rollout, failure: String, policy: &Policy) {
    match (&rollout.course, policy.on_failure) {
        (Course::GivingBack(_), _) => {}
        (Course::Back { cause, .. }, _) => {
            rollout.halt(Outcome::Failed, format!("{cause}, and then the rollback failed: {failure}"));
        }
        (_, OnFailure::Halt) => rollout.halt(Outcome::Failed, failure),
        (_, OnFailure::Pause) => rollout.course = Course::Stalled { failure },
        (_, OnFailure::Rollback) => rollout.turn_back(failure),
    }
}

impl Census<'_> {
    fn next(&self) -> Next {
        if let Some(next) = self.carry_on_change() {
            return next;
        }
        if let Some(ending) = self.rollout.ending() {
            return self.give_back(ending).into();
        }
        self.put_back_spared()
            .map(Next::Step)
            .or_else(|| self.held_up().map(Next::Step))
            .or_else(|| self.point_back())
            .or_else(|| self.start())
            .or_else(|| self.failure())
            .or_else(|| self.operator_pause().map(Next::Step))
            .or_else(|| self.prepare().map(Next::Step))
            .unwrap_or_else(|| self.replace())
    }

    /// Instances that were taken and are no longer to go: the target turned back to theirs, or the
    /// rollout has stalled.
    fn put_back_spared(&self) -> Option<Step> {
        let stalled = matches!(self.rollout.course, Course::Stalled { .. });
        let repointing = matches!(self.rollout.course, Course::Back { changed: None, .. });
        let spared = self.all(|standing| {
            standing.state == State::Taken && (stalled || repointing || standing.role != Role::Replace)
        });
        self.put_back(&spared)
    }

    fn held_up(&self) -> Option<Step> {
        if let Course::Stalled { failure } = &self.rollout.course {
            let wait = Wait::Stalled { failure: failure.clone() };
            return Some(self.hold_processes().unwrap_or_else(|| self.wait_for_person(wait)));
        }
        if let Some(problems) = self.policy.objection(" ") {
            return Some(self.wait_for_person(Wait::BadTags(problems)));
        }
        let rival = self.fleet.rival.clone()?;
        Some(
            self.resume(&["Launch"]).unwrap_or(Step::Wait(Wait::Rival(rival), Rest::UntilWoken(seconds(20)))),
        )
    }

    fn point_back(&self) -> Option<Next> {
        let Course::Back { changed: None, .. } = &self.rollout.course else { return None };
        let target = &self.fleet.target;
        if !self.rollout.tried.contains(target) {
            return Some(Next::Repointed(format!("The group now launches {target}")));
        }
        Some(match (&self.fleet.no_way_back, &self.rollout.previous) {
            (None, Some(previous)) => {
                let repoint = || Step::act(Heading::Restore, Action::Repoint(previous.clone())).into();
                self.refused_too_long().map_or_else(repoint, Next::Fail)
            }
            (why, _) => Next::Fail(why.clone().unwrap_or_else(|| "no earlier launch source is known".into())),
        })
    }

    fn start(&self) -> Option<Next> {
        let due = self.all(|standing| standing.is_due() || standing.is_left(Handling::Wait)).len() as u32;
        if self.rollout.progress.total == 0 && due > 0 {
            return Some(Next::Count(due));
        }
        if self.rollout.underway.is_some() {
            return None;
        }
        if self.any(|standing| standing.role == Role::Unknown && standing.is_present()) {
            return Some(self.wait_for_fleet().into());
        }
        // A set's instances are tagged one by one, and EC2 takes a moment to show that.
        if self.fleet.set.is_some() && !passed(self.rollout.target_since, STALE, self.now) {
            return Some(Step::Wait(Wait::Settling, Rest::Poll(STALE)).into());
        }
        if due == 0 && self.fleet.outdated_warm.is_empty() {
            return Some(self.succeed());
        }
        Some(match self.blockers().into_iter().next() {
            Some(blocker) if blocker.is_refusal() => Next::Halt(Outcome::Failed, blocker.refusal()),
            Some(blocker) => self.wait_for_person(Wait::Blocked(blocker)).into(),
            None => self.closed_window().map_or(Next::Begin, Next::Step),
        })
    }

    fn operator_pause(&self) -> Option<Step> {
        self.rollout
            .paused
            .then(|| self.hold_processes().unwrap_or_else(|| self.wait_for_person(Wait::Paused)))
    }

    /// Everything that is borrowed before an instance is touched.
    fn prepare(&self) -> Option<Step> {
        self.renew_warm_pool().or_else(|| self.hold_processes()).or_else(|| {
            let extra = self.ledger.extra().max(self.surge_for(self.outdated()));
            let (from, to) = (self.ledger.held, self.ledger.with_extra(extra));
            let heading = if extra > 0 { Heading::Surge } else { Heading::Restore };
            (from != to).then(|| Step::resize(heading, from, to))
        })
    }

    /// The pool goes first, or else its outdated instances would be the surge.
    fn renew_warm_pool(&self) -> Option<Step> {
        let outdated = &self.fleet.outdated_warm;
        if outdated.is_empty() {
            None
        } else if outdated.iter().all(|id| self.rollout.progress.discarded.contains(id)) {
            Some(Step::Wait(Wait::WarmPool, Rest::Poll(self.patience().max(seconds(10)))))
        } else {
            Some(Step::act(Heading::Terminate, Action::DiscardWarm(outdated.clone())))
        }
    }

    fn replace(&self) -> Next {
        if let Some(next) = self.retire() {
            return next;
        }
        if self.any(|standing| standing.is_due() && standing.state != State::Taken) {
            return self.pick();
        }
        if self.any(|standing| standing.state == State::Taken) {
            return self.wait_for_taken().into();
        }
        self.conclude()
    }

    /// Nothing more is to be terminated.
    fn conclude(&self) -> Next {
        if let Some(step) = self.return_capacity().or_else(|| self.unsettled()) {
            return step.into();
        }
        if let Some(left) = self.all(|standing| standing.is_left(Handling::Wait)).first() {
            let wait = if left.state == State::Standby {
                Wait::Standby(left.id())
            } else {
                Wait::Protected(left.id())
            };
            return Step::Wait(wait, Rest::UntilWoken(self.patience())).into();
        }
        if let Some(id) = self.correction() {
            return Next::Correct(id);
        }
        let baked_already = self.strategy() == Strategy::BlueGreen;
        self.rest(Barrier::End).filter(|_| !baked_already).unwrap_or_else(|| self.succeed())
    }

    fn succeed(&self) -> Next {
        let count = self.rollout.replaced;
        let plural = if count == 1 { "" } else { "s" };
        let verb = if self.fleet.set.is_some() { "retyped" } else { "replaced" };
        let skipped = self.all(|standing| standing.is_left(Handling::Skip));
        let names: Vec<String> = skipped.iter().take(20).map(|standing| standing.id().0).collect();
        let note = match skipped.len() {
            0 => String::new(),
            count => {
                format!(", and skipped {count} in standby or protected from scale-in: {}", names.join(" "))
            }
        };
        let ending = match &self.rollout.course {
            Course::Back { cause, changed } => Ending {
                outcome: Outcome::RolledBack,
                reason: format!("{cause}. {}{note}", changed.as_deref().unwrap_or_default()),
            },
            _ => Ending {
                outcome: Outcome::Succeeded,
                reason: format!("{verb} {count} instance{plural}{note}"),
            },
        };
        Next::Done(ending, skipped.len() as u32)
    }
}
