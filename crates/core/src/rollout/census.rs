//! Sorting a group's instances by what they are doing, and the counts that follow.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Known, Ledger, Role, Rollout};
use crate::cluster::{Host, HostStatus};
use crate::drain::Drain;
use crate::fleet::{Fleet, Gate, InstanceId, Member, Phase};
use crate::policy::{Budgets, Handling, Policy, Strategy};
use crate::time::{DOUBT, passed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Has never passed the gates.
    Booting,
    Serving,
    /// Not counted as serving, but it may be.
    Doubtful,
    Down,
    /// Out of service at this rollout's wish, and not terminated.
    Taken,
    /// Being drained by someone else, and not terminated.
    Drained,
    Standby,
    Leaving,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct Standing<'a> {
    pub member: &'a Member,
    pub known: &'a Known,
    pub host: Option<&'a Host>,
    pub drain: Option<&'a Drain>,
    pub role: Role,
    pub state: State,
    /// What the policy says to do about its scale-in protection or standby, if it has either.
    pub handling: Option<Handling>,
}

impl Standing<'_> {
    pub fn id(&self) -> InstanceId {
        self.member.id.clone()
    }

    /// Whether Auto Scaling counts it towards the desired capacity.
    pub fn is_capacity(&self) -> bool {
        self.member.phase.is_capacity() && !self.known.terminated
    }

    pub fn is_present(&self) -> bool {
        !matches!(self.state, State::Leaving | State::Gone)
    }

    /// Still to be replaced, and nothing in the policy says to leave it.
    pub fn is_due(&self) -> bool {
        self.role == Role::Replace
            && self.is_present()
            && self.handling.is_none_or(|how| how == Handling::Replace)
    }

    pub fn is_left(&self, how: Handling) -> bool {
        self.role == Role::Replace && self.is_present() && self.handling == Some(how)
    }

    pub fn is_draining(&self) -> bool {
        matches!(self.state, State::Taken | State::Drained | State::Leaving)
    }

    /// Not counted as serving yet, although it passes the gates and may be doing work.
    pub fn is_warming(&self) -> bool {
        self.state == State::Booting && self.member.gate.is_none()
    }

    pub fn tasks(&self) -> u32 {
        self.host.map_or(0, |host| host.counted_tasks)
    }
}

/// Everything that one decision is made from.
pub struct Census<'a> {
    pub fleet: &'a Fleet,
    pub rollout: &'a Rollout,
    pub policy: &'a Policy,
    pub ledger: Ledger,
    pub budgets: Budgets,
    pub standings: Vec<Standing<'a>>,
    pub now: Timestamp,
    index: BTreeMap<&'a InstanceId, usize>,
}

impl<'a> Census<'a> {
    pub fn take(fleet: &'a Fleet, rollout: &'a Rollout, policy: &'a Policy, now: Timestamp) -> Census<'a> {
        let enrolled =
            fleet.members.iter().filter_map(|member| Some((member, rollout.known.get(&member.id)?)));
        let standings: Vec<_> =
            enrolled.map(|(m, known)| standing(m, known, fleet, rollout, policy, now)).collect();
        let index = standings.iter().enumerate().map(|(at, standing)| (&standing.member.id, at)).collect();
        let ledger = rollout.ledger.clone().unwrap_or_else(|| Ledger::new(fleet.sizes, now));
        let budgets = policy.budgets(ledger.baseline.desired);
        Census { fleet, rollout, policy, ledger, budgets, standings, now, index }
    }

    pub fn get(&self, id: &InstanceId) -> Option<&Standing<'a>> {
        self.index.get(id).map(|at| &self.standings[*at])
    }

    pub fn all(&self, test: impl Fn(&Standing) -> bool) -> Vec<Standing<'a>> {
        self.standings.iter().filter(|standing| test(standing)).copied().collect()
    }

    pub fn any(&self, test: impl Fn(&Standing) -> bool) -> bool {
        self.standings.iter().any(test)
    }

    pub fn units(&self, test: impl Fn(&Standing) -> bool) -> u32 {
        self.standings.iter().filter(|standing| test(standing)).map(|standing| standing.member.weight).sum()
    }

    /// A rollback of a blue-green rollout has no second fleet to wait for.
    pub fn strategy(&self) -> Strategy {
        match self.policy.strategy {
            Strategy::BlueGreen if self.rollout.is_going_back() => Strategy::Rolling,
            strategy => strategy,
        }
    }

    /// How many tasks a host runs when it has no other work.
    pub(super) fn daemons(&self) -> u32 {
        self.rollout.daemons.as_ref().map_or(0, |daemons| daemons.len() as u32)
    }

    pub fn capacity(&self) -> u32 {
        self.units(|standing| standing.is_capacity())
    }

    /// Capacity that is wanted and has not launched.
    pub fn gap(&self) -> u32 {
        self.ledger.held.desired.saturating_sub(self.capacity())
    }

    /// Serving units, less those that Auto Scaling is about to scale in. Weights may overshoot the
    /// desired capacity by less than one instance without that happening.
    pub fn serving(&self) -> u32 {
        let doomed = self.capacity().saturating_sub(self.ledger.held.desired + self.heaviest() - 1);
        self.units(|standing| standing.state == State::Serving).saturating_sub(doomed)
    }

    /// Capacity that is still to be replaced.
    pub fn outdated(&self) -> u32 {
        self.units(|standing| standing.is_due() && standing.is_capacity())
    }

    pub fn is_weighted(&self) -> bool {
        let mut weights =
            self.fleet.target.overrides.iter().flatten().filter_map(|line| line.weight.as_deref());
        self.heaviest() > 1 || weights.any(|weight| weight != "1")
    }

    fn heaviest(&self) -> u32 {
        self.standings.iter().map(|standing| standing.member.weight).max().unwrap_or(1)
    }

    /// The extra capacity to hold while `outdated` units remain. It is at least enough to spare the
    /// heaviest instance.
    pub fn surge_for(&self, outdated: u32) -> u32 {
        let unavailable = self.ledger.baseline.desired.saturating_sub(self.budgets.floor);
        match self.budgets.surge {
            0 => 0,
            surge => surge.max(self.heaviest().saturating_sub(unavailable)).min(outdated),
        }
    }

    /// New instances, and those that could be, which do not pass the gates.
    pub fn unready(&self) -> Vec<Standing<'a>> {
        self.all(|standing| {
            matches!(standing.role, Role::New | Role::Unknown)
                && matches!(standing.state, State::Booting | State::Doubtful | State::Down)
        })
    }
}

fn standing<'a>(
    member: &'a Member,
    known: &'a Known,
    fleet: &'a Fleet,
    rollout: &Rollout,
    policy: &Policy,
    now: Timestamp,
) -> Standing<'a> {
    let host = fleet.cluster.as_ref().and_then(|cluster| cluster.hosts.get(&member.id));
    let drain = fleet.drains.get(&member.id).filter(|drain| drain.is_wanted());
    let taken = rollout.taken.contains_key(&member.id);
    let believed_down = || known.down_since.is_some_and(|since| passed(since, DOUBT, now));
    let state = match member.phase {
        Phase::Gone | Phase::Warm | Phase::WarmHooked => State::Gone,
        Phase::Terminating | Phase::Hooked => State::Leaving,
        _ if known.terminated => State::Leaving,
        _ if taken => State::Taken,
        Phase::Standby => State::Standby,
        _ if drain.is_some() || host.is_some_and(|host| host.status == HostStatus::Draining) => {
            State::Drained
        }
        _ if known.booting => State::Booting,
        _ if member.gate.is_none() && known.launched.is_some_and(|at| !passed(at, policy.warmup, now)) => {
            State::Doubtful
        }
        _ if member.gate.is_none() => State::Serving,
        _ if known.returning && !believed_down() => State::Doubtful,
        _ if member.gate.as_ref().is_some_and(Gate::is_certain) || believed_down() => State::Down,
        _ => State::Doubtful,
    };
    // Protection that a group gives every instance at launch is no wish to keep a failed one.
    let owners_protection = member.protected && !fleet.managed_by_ecs && !rollout.is_going_back();
    let handling = match state {
        State::Taken => None,
        State::Standby => Some(policy.standby),
        _ => owners_protection.then_some(policy.protected),
    };
    Standing { member, known, host, drain, role: rollout.role(member), state, handling }
}
