//! Changing a plain instance's type in place: stop, retype, start, and wait for the gates.
//!
//! Which instance is next, and when, is decided as for any stateful group.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::decide::Next;
use super::{Action, Census, Heading, Rest, Rollout, Standing, Step, Wait};
use crate::fleet::{InstanceId, Power};
use crate::launch::Source;
use crate::policy::show_duration;
use crate::time::{STALE, passed, seconds};

/// How often a call is made before the new type is given up.
const TRIES: u32 = 3;

/// The one instance that is being changed. Whatever else happens, it is brought back up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub instance: InstanceId,
    pub from: String,
    pub to: String,
    /// Once set, `to` is the old type again.
    pub failure: Option<String>,
    /// The latest call, when it was last made, and how often in a row.
    call: Option<(Action, Timestamp)>,
    tries: u32,
}

impl Rollout {
    pub(super) fn note_call(&mut self, action: &Action, now: Timestamp) {
        let Some(change) = &mut self.change else { return };
        let repeated = change.call.as_ref().is_some_and(|(last, _)| last == action);
        change.tries = if repeated { change.tries + 1 } else { 1 };
        change.call = Some((action.clone(), now));
        if let (Action::Start(_), Some(known)) = (action, self.known.get_mut(&change.instance)) {
            (known.booting, known.launched, known.check) = (true, Some(now), None);
            (known.passing_since, known.down_since) = (None, None);
        }
    }

    /// The instance is up again, or nothing more can be done for it.
    pub(super) fn end_change(&mut self, failed: bool, now: Timestamp) {
        if let Some(change) = self.change.take().filter(|_| !failed && self.ending().is_none()) {
            self.progress.terminated += 1;
            self.replaced += 1;
            self.mark(&[change.instance], |known| known.asked = false);
        }
        self.progress.last_change = Some(now);
        self.refused = None;
    }
}

impl Change {
    fn reverted(&self, failure: Option<String>) -> Next {
        Next::Change(Change { to: self.from.clone(), failure, call: None, tries: 0, ..self.clone() })
    }
}

impl Census<'_> {
    /// What terminating is for a member of a group.
    pub(super) fn begin_change(&self, standing: &Standing) -> Next {
        let instance = standing.id();
        if let Some(why) = self.fleet.set.as_ref().and_then(|set| set.refusals.get(&instance)) {
            return Next::Fail(format!("{instance} {why}"));
        }
        let from = standing.member.origin.instance_type.clone();
        let wanted = match &self.fleet.target.base {
            Source::Types(types) => types.get(&instance).cloned(),
            _ => None,
        };
        // One that is asked for by name and has no new type is only stopped and started.
        let to = wanted.unwrap_or_else(|| from.clone());
        Next::Change(Change { instance, from, to, failure: None, call: None, tries: 0 })
    }

    pub(super) fn carry_on_change(&self) -> Option<Next> {
        let change = self.rollout.change.as_ref()?;
        let (id, to) = (&change.instance, &change.to);
        let (Some(standing), Some(power)) =
            (self.get(id), self.fleet.set.as_ref().and_then(|set| set.power.get(id)))
        else {
            return Some(Next::EndChange(Some(format!("{id} left the set while it was being changed"))));
        };
        let started = matches!(change.call, Some((Action::Start(_), _)));
        // A read from before the latest call would show that call as never made.
        let fresh = change.call.as_ref().is_none_or(|(_, at)| passed(*at, STALE, self.now));
        let retyped = standing.member.origin.instance_type == *to;
        let untouched = matches!(change.call, None | Some((Action::Stop(_), _)));
        if self.rollout.ending().is_some() && untouched && *to != change.from {
            return Some(change.reverted(None));
        }
        let wait = |goal: &str| {
            let wait = Wait::Power { instance: id.clone(), goal: goal.to_owned() };
            Step::Wait(wait, Rest::Poll(self.patience().min(seconds(60)))).into()
        };
        Some(match power {
            Power::Stopped if retyped && (fresh || !started) => {
                self.call(change, Heading::Start, Action::Start(id.clone()))
            }
            Power::Stopped if !retyped && (fresh || untouched) => {
                self.call(change, Heading::Retype, Action::Retype(id.clone(), to.clone()))
            }
            Power::Running if started && retyped && fresh => self.boot(change, standing),
            Power::Running if fresh => self.call(change, Heading::Stop, Action::Stop(id.clone())),
            _ if started => wait("start"),
            _ if untouched => wait("stop"),
            _ => wait("show its new type"),
        })
    }

    fn call(&self, change: &Change, heading: Heading, action: Action) -> Next {
        let last = change.call.as_ref().filter(|(last, _)| *last == action);
        let Some((_, at)) = last.filter(|_| change.tries >= TRIES) else {
            return Step::act(heading, action).into();
        };
        let error = self.rollout.refused.as_ref().map_or("it had no effect", |(_, error)| error);
        let (id, to) = (&change.instance, &change.to);
        match heading {
            Heading::Stop => {
                let failure =
                    change.failure.iter().cloned().chain([format!("{id} could not be stopped ({error})")]);
                Next::EndChange(Some(failure.collect::<Vec<_>>().join(", and ")))
            }
            _ if *to != change.from => {
                change.reverted(Some(format!("{id} could not start as {to} ({error})")))
            }
            // The old type too can be short of capacity. The instance is never left stopped.
            _ if passed(*at, seconds(60), self.now) => Step::act(heading, action).into(),
            _ => {
                let wait = Wait::Power { instance: id.clone(), goal: format!("start as {to} ({error})") };
                Step::Wait(wait, Rest::Poll(seconds(60))).into()
            }
        }
    }

    fn boot(&self, change: &Change, standing: &Standing) -> Next {
        let (id, from, limit) = (&change.instance, &change.from, self.policy.ready_timeout);
        if !standing.known.booting {
            return Next::EndChange(
                change.failure.as_ref().map(|failure| format!("{failure}, so it is a {from} again")),
            );
        }
        let overdue = standing.known.down_since.is_some_and(|since| passed(since, limit, self.now));
        let Some(gate) = standing.member.gate.as_ref().filter(|_| overdue) else {
            let wait = Wait::Boot { instance: id.clone(), gate: standing.member.gate.clone(), others: 0 };
            return Step::Wait(wait, Rest::Poll(self.until_next_look(standing))).into();
        };
        let failure = format!("{id} {gate} after {} as {}", show_duration(limit), change.to);
        match &change.failure {
            Some(first) => Next::EndChange(Some(format!("{first}. Put back, {failure}"))),
            None if change.to == *from => Next::EndChange(Some(failure)),
            None => change.reverted(Some(failure)),
        }
    }
}
