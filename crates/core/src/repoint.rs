//! What the repoint function remembers of a group, and where it may point it.
//!
//! A rollout's record says what is wanted, but others can write that. Only this record says what is allowed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::rollout::Rollout;
use crate::time::{LONGEST_STALE, passed};
use crate::{Ec2Instances, Group, Image, Reference, Source, Target};

/// How many targets are remembered, and as many sources of instances.
const MOST: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SeenSources {
    /// Tells a group from an earlier one of the same name.
    pub arn: String,
    /// What the group has been seen to launch, and what its instances came from. The latest is last.
    targets: Vec<Target>,
    launched: Vec<Source>,
    pub pin: Option<Pin>,
}

/// A rollback has put fixed versions in place of what the owner named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub named: Target<Reference>,
    /// What that resolved to when it was rolled back.
    pub failed: Target,
    /// What the function has had the group name since. Anything else is the owner's change.
    ours: Vec<Target<Reference>>,
    at: Timestamp,
}

pub enum Wish<'a> {
    RollBack(&'a Target),
    Retry(&'a Target),
    FollowAlias,
    Nothing,
}

/// What the group's latest rollout calls for, while the group launches `present`.
pub fn wish<'a>(rollout: Option<&'a Rollout>, present: &Target) -> Wish<'a> {
    let Some(rollout) = rollout.filter(|rollout| rollout.is_active()) else { return Wish::FollowAlias };
    // If the owner has moved on, that change stands.
    let is_wanted = rollout.is_repointing() && rollout.targets.tried.contains(present);
    let back = rollout.targets.previous.as_ref().filter(|_| is_wanted).map(Wish::RollBack);
    back.or(rollout.source_to_retry(present).map(Wish::Retry)).unwrap_or(Wish::Nothing)
}

fn remember<T: PartialEq>(all: &mut Vec<T>, item: T) {
    all.retain(|earlier| *earlier != item);
    all.push(item);
    all.drain(..all.len().saturating_sub(MOST));
}

impl SeenSources {
    pub fn of(stored: Option<SeenSources>, group: &Group) -> SeenSources {
        let new = || SeenSources { arn: group.arn.clone(), ..SeenSources::default() };
        stored.filter(|seen| seen.arn == group.arn).unwrap_or_else(new)
    }

    pub fn is_latest(&self, target: &Target) -> bool {
        self.targets.last() == Some(target)
    }

    pub fn note(&mut self, group: &Group, present: &Target, described: &Ec2Instances) {
        remember(&mut self.targets, present.clone());
        for member in &group.members {
            let Some(mut source) = member.origin.source.clone() else { continue };
            if let Source::Template { image, .. } = &mut source {
                let id = described.get(&member.id).and_then(|instance| instance.image.clone());
                *image = id.map(|id| Image { id, public: false });
            }
            remember(&mut self.launched, source);
        }
    }

    /// Whether the group has been seen to use `wanted`, or each of its sources with the present instance types.
    pub fn allows(&self, wanted: &Target, present: &Target) -> bool {
        let is_seen = |wanted: &Source| {
            self.targets.iter().flat_map(Target::sources).chain(&self.launched).any(|seen| {
                match (wanted, seen) {
                    (
                        Source::Template { id, version, image },
                        Source::Template { id: seen_id, version: seen_version, .. },
                    ) => {
                        let same_image =
                            image.as_ref().is_none_or(|it| seen.image().is_some_and(|seen| seen.id == it.id));
                        (id, version) == (seen_id, seen_version) && same_image
                    }
                    _ => wanted == seen,
                }
            })
        };
        let lines = |target: &Target| target.with_sources(std::iter::repeat(()));
        self.targets.contains(wanted) || (lines(wanted) == lines(present) && wanted.sources().all(is_seen))
    }

    /// Notes what the group names, before it is rolled back. A pin that still holds keeps the owner's words.
    pub fn pin(&mut self, named: &Target<Reference>, failed: &Target, now: Timestamp) {
        let earlier = self.pin.take().filter(|pin| pin.ours.contains(named));
        let (named, ours) = earlier.map_or((named.clone(), Vec::new()), |pin| (pin.named, pin.ours));
        self.pin = Some(Pin { named, failed: failed.clone(), ours, at: now });
    }

    /// Notes what the group is about to be pointed at.
    pub fn note_pointing(&mut self, to: &Target<Reference>, now: Timestamp) {
        if let Some(pin) = &mut self.pin {
            pin.at = now;
            if *to != pin.named {
                remember(&mut pin.ours, to.clone());
            }
        }
    }

    /// Drops the pin if the group names the owner's source again, or another. `restored` is that source
    /// as it would be set now.
    pub fn unpin_if_changed(
        &mut self,
        named: &Target<Reference>,
        restored: &Target<Reference>,
        now: Timestamp,
    ) {
        self.pin.take_if(|pin| match *named == pin.named {
            true => named == restored && passed(pin.at, LONGEST_STALE, now),
            false => !pin.ours.contains(named),
        });
    }

    /// Whether something may come to resolve to a new source, so that the function must look again.
    pub fn awaits_alias(&self) -> bool {
        self.pin.as_ref().is_some_and(|pin| pin.named.alias(&pin.failed).is_some())
    }
}

/// Why a copy of a template's version must not be added: it would become another group's `$Latest`.
pub fn why_no_copy(template: &str, group: &str, all: &[Group]) -> Option<String> {
    let follows = |other: &&Group| {
        let mut named =
            other.auto_scaling().and_then(|it| it.launch.as_ref()).into_iter().flat_map(Target::sources);
        other.name != group && named.any(|reference| reference.latest_of() == Some(template))
    };
    let other = &all.iter().find(follows)?.name;
    Some(format!(
        "the old image needs a new version of launch template {template}, which group {other} would launch as $Latest"
    ))
}
