//! How far a group that goes first has come with another group's change.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::rollout::{Alarm, Direction, Outcome, Rollout, Scope};
use crate::status::Troubles;
use crate::{Ec2Instances, Group};

/// The change that a group waits to roll out.
#[derive(Clone, Debug, Default)]
pub struct AwaitedChange {
    pub seen: Timestamp,
    /// All that the group now launches.
    images: BTreeSet<String>,
    /// Those that are new to it. Empty if something else has changed.
    new_images: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Ahead {
    pub group: Group,
    /// Newest first.
    pub rollouts: Vec<Rollout>,
    /// Those that are staying. They matter only if an image has changed.
    pub instances: Ec2Instances,
    // These three are read only once it has the change.
    pub alarms: Vec<Alarm>,
    pub troubles: Troubles,
    pub deaths: Option<String>,
}

pub enum Standing {
    Rolling,
    /// With the end of a sentence about the group.
    Idle(&'static str),
    /// It has had the change since then.
    Done(Timestamp),
}

impl AwaitedChange {
    /// `old` are instances that the rollout is to replace.
    pub fn of(rollout: &Rollout, old: &Ec2Instances) -> AwaitedChange {
        let images = images_of(rollout).cloned().unwrap_or_default();
        let old: BTreeSet<String> = old.values().filter_map(|it| it.image.clone()).collect();
        let unseen = Some(&images - &old).filter(|it| !it.is_empty());
        let new_images =
            unseen.unwrap_or_else(|| if old.is_subset(&images) { BTreeSet::new() } else { images.clone() });
        AwaitedChange { seen: rollout.target_since(), images, new_images }
    }

    pub fn is_of_image(&self) -> bool {
        !self.new_images.is_empty()
    }
}

fn images_of(rollout: &Rollout) -> Option<&BTreeSet<String>> {
    rollout.targets.change.as_ref().map(|change| &change.images)
}

/// Whether it has succeeded, and has brought the whole group to another source.
fn has_rolled_out_a_change(rollout: &Rollout) -> bool {
    let is_change = match rollout.request.scope {
        Scope::Outdated => true,
        Scope::All | Scope::Upkeep => rollout.changes_source(),
        Scope::Instances(_) => false,
    };
    is_change && rollout.replaced > 0 && rollout.outcome() == Some(Outcome::Succeeded)
}

/// A retry keeps the mark of the failure that it follows.
fn has_failed(rollout: &Rollout) -> bool {
    let is_good = rollout.direction == Direction::Forward
        || rollout.ending().is_some_and(|it| it.outcome == Outcome::Succeeded);
    rollout.targets.failed && !is_good
}

impl Ahead {
    /// A replacement for age or a repair says nothing of any change.
    fn changes(&self) -> impl Iterator<Item = &Rollout> {
        self.rollouts.iter().filter(|rollout| !rollout.is_upkeep())
    }

    fn runs(&self, change: &AwaitedChange) -> bool {
        let running: Option<BTreeSet<String>> = self.instances.values().map(|it| it.image.clone()).collect();
        change.is_of_image()
            && running.is_some_and(|it| change.new_images.is_subset(&it) && it.is_subset(&change.images))
    }

    /// The rollout in which the change's image failed, unless a later one has tried it again.
    pub fn failure(&self, change: &AwaitedChange) -> Option<&Rollout> {
        let has_image =
            |it: &&Rollout| images_of(it).is_some_and(|images| !images.is_disjoint(&change.new_images));
        let tells =
            |it: &&Rollout| has_failed(it) || it.is_active() || it.outcome() == Some(Outcome::Succeeded);
        let latest = self.changes().filter(has_image).find(tells)?;
        // A group that runs the image after its rollback has failed with something else.
        (has_failed(latest) && !(latest.has_turned_back() && self.runs(change))).then_some(latest)
    }

    /// The latest rollout of a change, unless a later one has failed or undone it.
    pub fn last_success(&self) -> Option<&Rollout> {
        let matters = |it: &&Rollout| has_rolled_out_a_change(it) || it.outcome() != Some(Outcome::Succeeded);
        self.changes().find(matters).filter(|it| has_rolled_out_a_change(it))
    }

    pub fn standing(&self, change: &AwaitedChange) -> Standing {
        match self.changes().next().map(Rollout::outcome) {
            Some(None) => return Standing::Rolling,
            Some(Some(Outcome::Failed | Outcome::Aborted)) => {
                return Standing::Idle("did not finish its last rollout");
            }
            _ => {}
        }
        let has_images = |it: &Rollout| {
            change.is_of_image() && images_of(it).is_some_and(|it| change.new_images.is_subset(it))
        };
        // Instances that were replaced for their age may be only some of the group.
        let counts = |it: &&Rollout| {
            it.request.scope != Scope::Upkeep && (it.lock.ended > Some(change.seen) || has_images(it))
        };
        let rolled = self.last_success().filter(counts).and_then(|it| it.lock.ended);
        // With no rollout to judge them, instances show that they work only once they have had time to fail.
        let oldest = self.instances.values().filter_map(|it| it.launched).min().filter(|_| self.runs(change));
        match rolled.or(oldest.map(|at| at + self.group.policy().ready_timeout)) {
            Some(since) => Standing::Done(since),
            None if change.is_of_image() => {
                Standing::Idle("neither runs the same image nor has rolled out a change since")
            }
            None => Standing::Idle("has not rolled out a change since this one"),
        }
    }

    /// Why it does not run clean, as a clause.
    pub fn trouble(&self) -> Option<String> {
        let alarm = self.alarms.first().map(|Alarm { name, exists }| match exists {
            true => format!("alarm {name} has fired"),
            false => format!("alarm {name} does not exist"),
        });
        alarm
            .or_else(|| self.deaths.clone())
            .or_else(|| self.troubles.clauses(&self.group).into_iter().next().map(|it| it.1))
    }
}
