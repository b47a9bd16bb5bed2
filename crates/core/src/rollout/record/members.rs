//! The targets that a rollout works towards, and which of them each instance came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Direction, InstanceRecord, Progress, Rollout, Scope};
use crate::planner::zones;
use crate::policy::Policy;
use crate::rollout::{Outcome, Request, SizeBaseline};
use crate::set::is_set;
use crate::text::some_of;
use crate::time::passed;
use crate::{Ec2Instances, Fleet, Image, InstanceId, Match, Member, Source, Target};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Targets {
    /// What the group launches, and since when that is known. None before the first observation.
    #[serde(rename = "target")]
    pub current: Option<Target>,
    #[serde(rename = "target_since")]
    pub since: Timestamp,
    /// Every target that this rollout has worked towards, apart from a rollback's.
    pub tried: Vec<Target>,
    /// The last good target, which a rollback returns to.
    pub previous: Option<Target>,
    /// About the last of `tried`. None until it has been read.
    #[serde(default, rename = "tried_change", skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// The last of `tried` has failed, or someone asked to roll it back.
    #[serde(default, rename = "tried_failed", skip_serializing_if = "Not::not")]
    pub failed: bool,
    /// The evidence that a service dies on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deaths: Option<String>,
    /// The service that such evidence was last about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dying: Option<String>,
    /// Why a rollback was given up before it had pointed the group back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_way_back: Option<String>,
    /// For a retry: what the rollback left the group launching, and the source that had failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retrying: Option<(Target, Target)>,
}

/// What people need to know of a target if it fails.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub images: BTreeSet<String>,
    /// What the group followed to get it, such as `$Latest`.
    pub alias: Option<String>,
}

impl Rollout {
    /// Before the first observation, this says where to search first.
    pub fn set_cluster(&mut self, cluster: Option<String>) {
        self.0.cluster = cluster;
    }

    pub fn needs_change(&self) -> bool {
        let is_forward = !self.is_rolling_back() && self.ending().is_none();
        is_forward
            && self.targets.change.is_none()
            && self.targets.current.as_ref() == self.targets.tried.last()
    }

    /// Such as ` of image ami-1`, to follow the word "rollout".
    pub fn of_images(&self) -> String {
        let images = self.targets.change.as_ref().map(|change| &change.images).filter(|it| !it.is_empty());
        images.map(|images| format!(" of image {}", some_of(images, 3))).unwrap_or_default()
    }

    /// What it took the group from, and to. A rollback goes from the source that failed.
    pub fn from_and_to(&self) -> (Option<&Target>, Option<&Target>) {
        let Targets { current, tried, previous, failed, .. } = &self.targets;
        let is_back = *failed && current.as_ref().is_some_and(|it| !tried.contains(it));
        match is_back || self.has_turned_back() {
            true => (tried.last(), current.as_ref().filter(|_| is_back).or(previous.as_ref())),
            false => (previous.as_ref(), tried.last().or(current.as_ref())),
        }
    }

    pub fn set_change(&mut self, change: Change) {
        self.0.targets.change = Some(change);
    }

    /// For thinking through the rollout of a change that is yet to be made.
    pub fn assume_next_change(&mut self) {
        self.0.targets.previous = self.targets.current.clone();
        self.0.targets.tried.clear();
    }

    /// The members about which EC2 must be asked before [`Rollout::note_members`].
    pub fn undescribed(&self, fleet: &Fleet, policy: &Policy) -> Vec<InstanceId> {
        let (images, addresses) = (self.needs_images(fleet), policy.needs_addresses());
        let complete = |it: &InstanceRecord| {
            it.launched.is_some()
                && (!images || it.image.is_some())
                && (!addresses || it.address.is_some())
                && (!policy.checks_ports() || it.vpc.is_some())
        };
        let staying = fleet.group.members.iter().filter(|member| member.lifecycle.is_staying());
        staying
            .filter(|it| !self.instances.get(&it.id).is_some_and(complete))
            .map(|it| it.id.clone())
            .collect()
    }

    fn needs_images(&self, fleet: &Fleet) -> bool {
        let Targets { tried, previous, .. } = &self.targets;
        tried.iter().chain(previous).chain([&fleet.target]).any(Target::depends_on_images)
    }

    /// Takes in the group's present target and members.
    pub fn note_members(&mut self, fleet: &Fleet, described: &Ec2Instances, policy: &Policy, now: Timestamp) {
        let (booting, images) = (self.has_observed(), self.needs_images(fleet));
        for member in &fleet.group.members {
            let arrival = InstanceRecord {
                booting: booting && (member.lifecycle.is_staying() || !self.recent.has_left(&member.id)),
                ..InstanceRecord::default()
            };
            let record = self.0.instances.entry(member.id.clone()).or_insert(arrival);
            if let Some(instance) = described.get(&member.id) {
                (record.launched, record.order) = (instance.launched, instance.order());
                record.image = instance.image.clone().filter(|_| images);
                record.address = instance.address.filter(|_| policy.needs_addresses());
                let vpcs = &mut self.0.vpcs;
                record.vpc = instance.vpc.as_ref().filter(|_| policy.checks_ports()).map(|vpc| {
                    vpcs.iter().position(|known| known == vpc).unwrap_or_else(|| {
                        vpcs.push(vpc.clone());
                        vpcs.len() - 1
                    })
                });
            }
        }
        self.follow(fleet, policy, now);
        if !self.has_observed() {
            let (before, sizes) = (self.0.recent.sizes.take(), fleet.group.sizes);
            self.0.restore.sizes =
                Some(before.map_or(SizeBaseline::new(sizes, now), |it| it.succeeded_by(sizes, now)));
            self.0.was_even = zones::is_even(&fleet.group);
            self.note_first_members(fleet, policy, now);
        }
    }

    fn follow(&mut self, fleet: &Fleet, policy: &Policy, now: Timestamp) {
        let (target, earlier) = (&fleet.target, self.targets.current.clone());
        if earlier.as_ref() == Some(target) || (self.ending().is_some() && earlier.is_some()) {
            return;
        }
        if earlier.is_some() && self.is_upkeep() && self.last_change().did_not_finish(target) {
            return self.halt(
                Outcome::Aborted,
                format!("the group launches {target} again, which an earlier rollout did not finish"),
            );
        }
        // A fix must not wait for other groups while instances of the failed source are in service.
        let mut staying = fleet.group.members.iter().filter(|member| member.lifecycle.is_staying());
        let is_fix = self.targets.failed && staying.any(|member| self.is_from_tried_target(member));
        self.0.recent.expect(target);
        if let Some(earlier) = &earlier {
            self.note_replaced(earlier.clone(), now);
            self.turn_rollback(target);
        }
        if earlier.is_some() && !self.changes_source() && !is_set(&self.group) {
            // It had only been replacing instances with their like, so that source is the one to return to.
            (self.0.targets.previous, self.0.targets.tried) = (earlier.clone(), Vec::new());
        }
        let change_undone = earlier.is_some() && self.targets.previous.as_ref() == Some(target);
        if let Some(earlier) = earlier.filter(|_| !self.is_rolling_back()) {
            let request = &mut self.0.request;
            if request.scope == Scope::Upkeep && policy.rolls_on(target.moved_only_by_aws(&earlier)) {
                *request = Request::for_change();
            }
            request.follows_waves = request.scope != Scope::Upkeep && !change_undone && !is_fix;
        }
        if !self.is_rolling_back() && !change_undone {
            let targets = &mut self.0.targets;
            targets.failed &= targets.tried.last() == Some(target);
            targets.tried.retain(|tried| tried != target);
            targets.tried.push(target.clone());
            (targets.change, targets.deaths) = (None, None);
        }
        let fields = &mut self.0;
        if matches!(fields.direction, Direction::Stalled { .. }) {
            fields.direction = Direction::Forward;
        }
        (fields.targets.current, fields.targets.since, fields.shortest_boot) =
            (Some(target.clone()), now, None);
        fields.progress = Progress { put_back: fields.progress.put_back, ..Progress::default() };
        fields.restore.taken.values_mut().for_each(|taken| taken.at = now);
    }

    /// The group's source has changed during a rollback, which may be the rollback's own doing.
    fn turn_rollback(&mut self, target: &Target) {
        let Targets { tried, previous, .. } = &self.targets;
        // A copy of a version has a number that nobody knew beforehand.
        let may_be_copy =
            previous.as_ref().is_some_and(Target::depends_on_images) && self.progress.has_repointed;
        let (is_failed, is_good) = (tried.contains(target), previous.as_ref() == Some(target) || may_be_copy);
        match &mut self.0.direction {
            Direction::Back { changed, .. } if is_failed => *changed = None,
            // The owner has published a fix, which needs proof like any other change.
            direction @ Direction::Back { .. } if !is_good => *direction = Direction::Forward,
            _ => {}
        }
    }

    fn note_first_members(&mut self, fleet: &Fleet, policy: &Policy, now: Timestamp) {
        let members = &fleet.group.members;
        self.note_asked(fleet, policy, now);
        for member in members {
            let current = self.match_of(&fleet.target, member) != Match::Outdated;
            let record = self.0.instances.entry(member.id.clone()).or_default();
            let young = record.launched.is_none_or(|at| !passed(at, policy.ready_timeout, now));
            record.booting = current && young && !record.asked;
        }
        // The instances that a rollback has kept differ from its copy of their version in name only.
        let follows_rollback = self
            .before_upkeep
            .as_ref()
            .is_some_and(|it| it.has_turned_back() && it.targets.current.as_ref() == Some(&fleet.target));
        if !self.is_rolling_back() && !follows_rollback {
            let in_use =
                |target: &Target| members.iter().any(|it| self.match_of(target, it) == Match::Current);
            // Instances do not name a launch configuration that has been deleted.
            let deleted = |target: &Target| {
                matches!(target.base, Source::Configuration(_))
                    && members.iter().any(|it| it.origin.source.is_none())
            };
            let suggested = self.targets.previous.clone().filter(|target| *target != fleet.target);
            let known_good = suggested.clone().filter(in_use).or_else(|| self.commonest_outdated(fleet));
            self.0.targets.previous = known_good.or(suggested.filter(deleted));
        }
    }

    /// What most of the outdated instances run, for a group whose earlier target was never seen.
    fn commonest_outdated(&self, fleet: &Fleet) -> Option<Target> {
        let mut counts: BTreeMap<Source, usize> = BTreeMap::new();
        let good = |it: &&Member| {
            self.match_of(&fleet.target, it) == Match::Outdated && !self.is_from_tried_target(it)
        };
        for member in fleet.group.members.iter().filter(good) {
            let Some(mut source) = member.origin.source.clone() else { continue };
            if let Source::Template { image, .. } = &mut source {
                *image = self.image_of(member).map(|id| Image { id: id.to_owned(), public: false });
            }
            *counts.entry(source).or_default() += 1;
        }
        let (source, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
        fleet.target.overrides.is_none().then(|| Target::of(source))
    }

    fn image_of(&self, member: &Member) -> Option<&str> {
        self.instances.get(&member.id)?.image.as_deref()
    }

    pub fn match_of(&self, target: &Target, member: &Member) -> Match {
        target.judge(&member.origin, self.image_of(member))
    }

    pub fn is_from_tried_target(&self, member: &Member) -> bool {
        self.targets.tried.iter().any(|tried| self.match_of(tried, member) == Match::Current)
    }
}
