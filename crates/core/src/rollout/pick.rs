//! Choosing the next instances to take out of service.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::decide::Next;
use super::{Action, Census, Check, Heading, Rest, Standing, State, Step, Wait};
use crate::drain::Claim;
use crate::policy::Strategy;
use crate::time::{passed, seconds};

/// The instances still to be taken, in the order in which they go.
///
/// Those that do no work come first. Then the `changeover:order` tag counts, then the zone with the
/// most outdated instances, the fewest tasks and the greatest age. One that answered "me last" is last.
pub fn queue<'a>(census: &Census<'a>) -> Vec<Standing<'a>> {
    let daemons = census.daemons();
    let rank = |standing: &Standing| {
        let last = matches!(standing.known.check, Some(Check::Passed { last: true, .. }));
        let empty = standing.host.is_some() && standing.tasks() <= daemons;
        let order = standing.known.order.unwrap_or(i64::MAX);
        (standing.state == State::Serving, last, order, !empty)
    };
    let mut due = census.all(|standing| standing.is_due() && standing.state != State::Taken);
    due.sort_by_key(|standing| (rank(standing), standing.tasks(), standing.known.launched));
    // Within a rank, an instance's depth is how many of its zone are left when its turn comes.
    let mut left: BTreeMap<&str, usize> = BTreeMap::new();
    let mut ranked: Vec<(usize, Standing)> = Vec::with_capacity(due.len());
    for standing in due.into_iter().rev() {
        let depth = left.entry(&standing.member.zone).or_default();
        *depth += 1;
        ranked.push((*depth, standing));
    }
    // The last instances go without a successor, so they should be those of the fullest zones.
    let zones = census.zones();
    let fullness = |standing: &Standing| zones.get(standing.member.zone.as_str()).copied();
    ranked
        .sort_by_key(|(depth, it)| (rank(it), Reverse(*depth), fullness(it), it.tasks(), it.known.launched));
    ranked.into_iter().map(|(_, standing)| standing).collect()
}

impl<'a> Census<'a> {
    pub(super) fn pick(&self) -> Next {
        let taken = self.any(|standing| standing.state == State::Taken);
        let allowance = match self.next_barrier() {
            Some((_, 0)) if taken => return self.wait_for_taken().into(),
            Some((barrier, 0)) => {
                let waiting = self.unsettled().map(Next::Step).or_else(|| self.rest(barrier));
                return waiting.unwrap_or(Next::Pass(barrier));
            }
            Some((_, allowance)) => allowance as usize,
            None => usize::MAX,
        };
        if let Some(next) = self.closed_window().map(Next::Step).or_else(|| self.strategy_waits(taken)) {
            return next;
        }
        let mut chosen = self.within_budgets();
        chosen.truncate(allowance);
        if chosen.is_empty() {
            return self.wait_for_budget().into();
        }
        chosen.truncate(self.before_zones_must_settle());
        if chosen.is_empty() {
            return Step::Wait(
                Wait::Launch { failing: None },
                Rest::Poll(self.patience().min(seconds(60)) - seconds(3)),
            )
            .into();
        }
        match &self.fleet.cluster {
            Some(cluster) => self.drain_what_fits(cluster, chosen).into(),
            None => self.take_without_ecs(&chosen),
        }
    }

    fn strategy_waits(&self, taken: bool) -> Option<Next> {
        match self.strategy() {
            Strategy::Rolling => None,
            _ if taken => Some(self.wait_for_taken().into()),
            Strategy::BlueGreen if self.rollout.progress.resting_since.is_some() => {
                Some(Next::Pass(super::pace::Barrier::Cutover))
            }
            Strategy::BlueGreen => self.unsettled().map(Next::Step),
            Strategy::Stateful => self.ring_not_whole(),
        }
    }

    /// A stateful member goes only if every other passes the gates, and has just shown so.
    fn ring_not_whole(&self) -> Option<Next> {
        let leaving = self.all(|standing| standing.state == State::Leaving);
        if !leaving.is_empty() {
            return Some(self.wait_for_drains(&leaving).into());
        }
        let out = self.all(|standing| standing.is_capacity() && standing.state != State::Serving);
        let goes_next = |only: &Standing| only.is_due() && only.state != State::Doubtful;
        if self.gap() > 0 || !(out.is_empty() || matches!(&out[..], [only] if goes_next(only))) {
            return Some(self.wait_for_fleet().into());
        }
        let last_change = self.rollout.progress.last_change.unwrap_or(self.rollout.target_since);
        let stale = self.all(|standing| match standing.known.check {
            Some(Check::Passed { at, .. }) => {
                standing.is_capacity() && (at < last_change || passed(at, seconds(120), self.now))
            }
            _ => false,
        });
        (!stale.is_empty()).then(|| Next::Recheck(stale.iter().map(Standing::id).collect()))
    }

    /// The head of the queue, as far as there are free drain slots and instances to spare.
    ///
    /// With 12 desired, a floor of 12, 14 serving, a batch of 3 and 2 draining, there are two to
    /// spare but one slot, so one goes.
    fn within_budgets(&self) -> Vec<Standing<'a>> {
        let budgets = &self.budgets;
        let mut draining = self.units(|standing| standing.is_draining());
        let mut spare = i64::from(self.serving()) - i64::from(budgets.floor);
        // An instance that does no work needs no spare. But if every one looks so, the checks may be
        // wrong, and no more than a batch is given up until successors have passed them.
        let unavailable = self.ledger.baseline.desired.saturating_sub(budgets.floor);
        let unproved = self.gap() + self.unready().iter().map(|standing| standing.member.weight).sum::<u32>();
        let mut ventures = i64::from(self.ledger.extra() + unavailable + budgets.batch)
            - i64::from(unproved)
            - i64::from(self.units(|standing| standing.state == State::Taken));
        let mut chosen = Vec::new();
        for standing in queue(self) {
            let weight = standing.member.weight;
            let needs_slot = !standing.is_draining();
            if needs_slot && draining > 0 && draining + weight > budgets.batch {
                continue;
            }
            match standing.state {
                State::Serving if spare >= i64::from(weight) => spare -= i64::from(weight),
                State::Serving => break,
                _ if spare < 0 && (standing.state == State::Doubtful || standing.is_warming()) => continue,
                State::Standby => {}
                _ if ventures > 0 => ventures -= i64::from(weight),
                _ => continue,
            }
            draining += if needs_slot { weight } else { 0 };
            chosen.push(standing);
            if self.strategy() == Strategy::Stateful {
                break;
            }
        }
        chosen
    }

    fn wait_for_budget(&self) -> Step {
        let lightest =
            self.all(|standing| standing.is_due()).iter().map(|standing| standing.member.weight).min();
        let has_spare = self.serving() >= self.budgets.floor + lightest.unwrap_or(1);
        let coming = self.gap() > 0 || !self.unready().is_empty();
        let draining = self.all(|standing| standing.is_draining());
        if self.any(|standing| standing.state == State::Taken) {
            self.wait_for_taken()
        } else if has_spare || !coming {
            self.wait_for_drains(&draining)
        } else {
            self.wait_for_fleet()
        }
    }

    fn take_without_ecs(&self, chosen: &[Standing]) -> Next {
        let ids = |standings: &[Standing]| standings.iter().map(Standing::id).collect::<Vec<_>>();
        let serving: Vec<Standing> =
            chosen.iter().filter(|standing| standing.state == State::Serving).copied().collect();
        if self.strategy() == Strategy::BlueGreen && !serving.is_empty() && self.ledger.extra() > 0 {
            let mut extra = self.ledger.extra();
            let covered = |standing: &&Standing| {
                extra.checked_sub(standing.member.weight).map(|rest| extra = rest).is_some()
            };
            let parked: Vec<Standing> = serving.iter().take_while(covered).copied().collect();
            if !parked.is_empty() {
                let action = Action::EnterStandby(ids(&parked));
                return Step::shift(Heading::Drain, self.ledger.held, action, self.ledger.with_extra(extra))
                    .into();
            }
        }
        if self.policy.drain_document.is_some() {
            return Step::act(Heading::Drain, Action::Drain(ids(chosen), Claim::Retire)).into();
        }
        self.remove(chosen)
    }
}
