//! Rollouts for age or repair. They change no source, so they must not hide the last rollout that did.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Fields, Rollout};
use crate::rollout::{Outcome, Reason, Request, Scope};
use crate::{InstanceId, Target};

impl Rollout {
    /// `target` is what the group launches, so that a change from that is not taken for part of the upkeep.
    pub fn for_upkeep(
        (group, target): (&str, &Target),
        broken: BTreeMap<InstanceId, Reason>,
        last: Option<&Rollout>,
        random: u16,
        now: Timestamp,
    ) -> Rollout {
        // A repair gets what a scale-out would, and waits for nobody.
        let (by, follows_waves) =
            if broken.is_empty() { ("changeover:max-age", true) } else { ("changeover:repair-after", false) };
        let request = Request { by: by.into(), scope: Scope::Upkeep, follows_waves, ..Request::default() };
        let mut rollout = Rollout::new(group, request, last, None, random, now);
        let targets = &mut rollout.0.targets;
        (targets.current, targets.tried, targets.previous) =
            (Some(target.clone()), vec![target.clone()], None);
        rollout.set_broken(broken);
        rollout
    }

    /// Whether it only replaces old or broken instances with their like.
    pub fn is_upkeep(&self) -> bool {
        self.request.scope == Scope::Upkeep && !self.changes_source()
    }

    /// The group's latest rollout that was not for upkeep, as far as that is known.
    pub fn last_change(&self) -> &Rollout {
        self.before_upkeep.as_deref().filter(|_| self.is_upkeep()).unwrap_or(self)
    }

    /// The same, unless this one is under way or unfinished.
    pub fn last_of_note(&self) -> &Rollout {
        if self.outcome() == Some(Outcome::Succeeded) { self.last_change() } else { self }
    }

    /// What an upkeep rollout that follows this one keeps of it.
    pub(super) fn kept_through_upkeep(&self) -> Option<Box<Rollout>> {
        let Rollout(last) = Some(self.last_change()).filter(|it| !it.is_upkeep())?.clone();
        Some(Box::new(Rollout(Fields {
            baseline: None,
            recent: Default::default(),
            before_upkeep: None,
            ..last
        })))
    }

    /// Whether it has ended without bringing the group to a target that it tried.
    pub fn did_not_finish(&self, target: &Target) -> bool {
        self.outcome().is_some_and(|it| it != Outcome::Succeeded) && self.targets.tried.contains(target)
    }
}
