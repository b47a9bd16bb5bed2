//! Pauses, checkpoints, bakes and windows, and how long each kind of wait lasts.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::decide::Next;
use super::{Census, Progress, Rest, Role, Standing, State, Step, Wait};
use crate::policy::Strategy;
use crate::time::seconds;

/// Alarms are still watched at this interval while a rollout waits for a person or a window. A day
/// of that is under a thousand state transitions.
const IDLE_LOOK: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Barrier {
    Pause,
    Checkpoint,
    /// Blue-green: the work has moved, and the old instances are about to go.
    Cutover,
    End,
}

impl Progress {
    pub(super) fn pass(&mut self, barrier: Barrier) {
        if barrier == Barrier::Checkpoint {
            self.checkpoint = self.terminated;
        }
        self.pause = self.terminated;
        (self.resting_since, self.asked, self.approved) = (None, None, false);
    }
}

impl Census<'_> {
    /// The counts of terminated instances at which to bake.
    pub(super) fn checkpoints(&self, total: u32) -> BTreeSet<u32> {
        let counts = self.policy.checkpoints.iter().map(|point| point.rounded_up(total));
        counts.filter(|count| (1..total).contains(count)).collect()
    }

    /// The next barrier, and how many more instances may be taken before it.
    pub(super) fn next_barrier(&self) -> Option<(Barrier, u32)> {
        if self.strategy() == Strategy::BlueGreen {
            return None;
        }
        let progress = &self.rollout.progress;
        let checkpoint =
            self.checkpoints(progress.total).into_iter().find(|count| *count > progress.checkpoint);
        let checkpoint =
            checkpoint.filter(|_| !self.rollout.is_going_back()).map(|at| (Barrier::Checkpoint, at));
        let pause =
            self.policy.pause.is_positive().then_some((Barrier::Pause, progress.pause + self.budgets.batch));
        let (barrier, at) = checkpoint.into_iter().chain(pause).min_by_key(|(_, at)| *at)?;
        let committed =
            progress.terminated + self.all(|standing| standing.state == State::Taken).len() as u32;
        Some((barrier, at.saturating_sub(committed)))
    }

    /// Sits out a barrier. Returns None once it is over.
    pub(super) fn rest(&self, barrier: Barrier) -> Option<Next> {
        let (policy, progress) = (self.policy, &self.rollout.progress);
        let length = match barrier {
            Barrier::Pause => policy.pause,
            _ if self.rollout.is_going_back() => return None,
            Barrier::Checkpoint => policy.bake.max(policy.pause),
            Barrier::Cutover | Barrier::End => policy.bake,
        };
        let Some(since) = progress.resting_since else { return Some(Next::StartResting) };
        let until = since + length;
        if self.now < until {
            let left = until.duration_since(self.now);
            let wait = if barrier == Barrier::Pause { Wait::Pause { until } } else { Wait::Bake { until } };
            let look = if left > seconds(600) { seconds(60) } else { seconds(30) };
            return Some(Step::Wait(wait, Rest::Bake(left.min(look))).into());
        }
        if !policy.approval || matches!(barrier, Barrier::Pause | Barrier::End) || progress.approved {
            return None;
        }
        Some(progress.asked.map_or(Next::AskApproval, |_| self.wait_for_person(Wait::Approval).into()))
    }

    pub(super) fn closed_window(&self) -> Option<Step> {
        let opens = self.policy.window.as_ref().filter(|_| !self.rollout.is_going_back())?.opens_at(self.now);
        let left = opens.duration_since(self.now);
        left.is_positive().then(|| Step::Wait(Wait::Window { opens }, Rest::UntilWoken(left.min(IDLE_LOOK))))
    }

    pub(super) fn wait_for_person(&self, wait: Wait) -> Step {
        Step::Wait(wait, Rest::UntilWoken(IDLE_LOOK))
    }

    /// For a wait that nothing announces and that may last: a tenth of what it has lasted so far.
    pub(super) fn patience(&self) -> SignedDuration {
        let since = self.rollout.waiting.as_ref().map_or(self.now, |waiting| waiting.since);
        (self.now.duration_since(since) / 10).clamp(self.poll(), IDLE_LOOK)
    }

    /// A look at a large group takes many calls, and ECS allows only twenty a second.
    pub(super) fn poll(&self) -> SignedDuration {
        seconds(5 + self.standings.len() as i64 / 250)
    }

    /// Waits until the replaced instances are gone and their successors serve. None if they do.
    pub(super) fn unsettled(&self) -> Option<Step> {
        // In a group that keeps scaling out there is always some instance booting.
        let whole = self.serving() >= self.ledger.held.desired;
        if !whole && (self.gap() > 0 || !self.unready().is_empty()) {
            return Some(self.wait_for_fleet());
        }
        let leaving = self.all(|standing| standing.role == Role::Replace && standing.state == State::Leaving);
        (!leaving.is_empty()).then(|| self.wait_for_drains(&leaving))
    }

    /// Waits for more instances to serve.
    pub(super) fn wait_for_fleet(&self) -> Step {
        let unready = self.unready();
        if let Some(first) = unready.iter().min_by_key(|standing| standing.known.launched.unwrap_or(self.now))
        {
            let wait = Wait::Boot {
                instance: first.id(),
                gate: first.member.gate.clone(),
                others: unready.len() - 1,
            };
            let soonest = unready.iter().map(|standing| self.until_next_look(standing)).min();
            return Step::Wait(wait, Rest::Poll(soonest.unwrap_or(self.poll())));
        }
        if self.gap() > 0 {
            let failing = self.fleet.failed_launch.as_ref().map(|failed| failed.message.clone());
            let shortest = self.rollout.shortest_boot.unwrap_or(seconds(10)).min(seconds(30));
            return Step::Wait(
                Wait::Launch { failing },
                Rest::Poll(shortest.max(self.patience().min(seconds(60)))),
            );
        }
        let idle = |standing: &&Standing| standing.is_capacity() && standing.state != State::Serving;
        let wait = self.standings.iter().find(idle).map_or(Wait::Settling, |standing| Wait::NotServing {
            instance: standing.id(),
            gate: standing.member.gate.clone(),
        });
        Step::Wait(wait, Rest::Poll(self.patience().min(seconds(60))))
    }

    /// Sleeps through the part of a boot in which no instance has been ready yet, then looks often.
    pub(super) fn until_next_look(&self, standing: &Standing) -> SignedDuration {
        let left = |moment: Timestamp| moment.duration_since(self.now).min(seconds(30));
        if let Some(since) = standing.known.passing_since {
            return left(since + self.policy.warmup);
        }
        let age = standing.known.launched.map_or(SignedDuration::ZERO, |at| self.now.duration_since(at));
        let look = match self.rollout.shortest_boot {
            Some(shortest) if age < shortest => {
                left(self.now + (shortest - age)).max(self.poll() - seconds(3))
            }
            Some(shortest) if age < shortest + seconds(10) => self.poll() - seconds(3),
            _ => (age / 30).clamp(self.poll(), seconds(30)),
        };
        // An instance that has yet to join its cluster must then start its daemons, so it is not nearly ready.
        if self.daemons() > 0 && standing.host.is_none() { look.max(self.poll() * 2) } else { look }
    }

    /// Waits for one of `draining` to be released.
    pub(super) fn wait_for_drains(&self, draining: &[Standing]) -> Step {
        let began = |standing: &&Standing| standing.drain.map_or(self.now, |drain| drain.began);
        let Some(oldest) = draining.iter().min_by_key(began) else { return self.wait_for_fleet() };
        let hold = oldest.drain.and_then(|drain| drain.hold.clone());
        let wait = Wait::Drain { instance: oldest.id(), hold };
        // Being woken by each of many releases would cost more than it gains.
        if draining.len() > 10 {
            return Step::Wait(wait, Rest::Poll(self.patience().min(seconds(60))));
        }
        let held_by_us = |standing: &Standing| standing.drain.is_some_and(|drain| drain.hold.is_some());
        let timeout =
            if draining.iter().all(held_by_us) { self.patience().max(seconds(60)) } else { self.patience() };
        Step::Wait(wait, Rest::UntilWoken(timeout))
    }
}
