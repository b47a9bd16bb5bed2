//! What a rollout knows about each instance, and what it means to do with it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Not;

use jiff::Timestamp;
use jiff::fmt::serde::timestamp::second;
use serde::{Deserialize, Serialize};

use super::{Course, Ledger, Progress, Rollout, Scope};
use crate::fleet::{Fleet, InstanceId, Member};
use crate::launch::{Image, Match, Source, Target};
use crate::policy::Policy;
use crate::time::{DOUBT, passed};

/// A group has thousands of these in one record, so absent values take no space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Known {
    #[serde(rename = "t", with = "second::optional", skip_serializing_if = "Option::is_none")]
    pub launched: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(rename = "ip", skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// Its `changeover:order` tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<i64>,
    /// To be replaced whether or not it is outdated.
    #[serde(skip_serializing_if = "Not::not")]
    pub asked: bool,
    /// It has not yet passed the gates, warm-up included.
    #[serde(skip_serializing_if = "Not::not")]
    pub booting: bool,
    #[serde(with = "second::optional", skip_serializing_if = "Option::is_none")]
    pub passing_since: Option<Timestamp>,
    #[serde(with = "second::optional", skip_serializing_if = "Option::is_none")]
    pub down_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(skip_serializing_if = "Not::not")]
    pub cordoned: bool,
    /// It was put back into service, and has not been seen passing the gates since.
    #[serde(skip_serializing_if = "Not::not")]
    pub returning: bool,
    /// We have asked for its termination. It counts as gone whatever a read shows.
    #[serde(skip_serializing_if = "Not::not")]
    pub terminated: bool,
}

/// The state of an instance's document and function gates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Running { sent: Timestamp, failed_before: Option<String> },
    Failed { at: Timestamp, setting: String, detail: String },
    Passed { at: Timestamp, last: bool },
}

/// What EC2 says about an instance.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub launched: Option<Timestamp>,
    pub image: Option<String>,
    pub address: Option<IpAddr>,
    pub order: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Replace,
    /// From the present target.
    New,
    /// Outdated, but not this rollout's business.
    Keep,
    Unknown,
}

impl Rollout {
    /// The members about which EC2 must be asked before [`Rollout::enrol`].
    pub fn strangers(&self, fleet: &Fleet, policy: &Policy) -> Vec<InstanceId> {
        let (images, addresses) = (self.needs_images(fleet), needs_addresses(policy));
        let complete = |known: &Known| {
            known.launched.is_some()
                && (!images || known.image.is_some())
                && (!addresses || known.address.is_some())
        };
        let present = fleet.members.iter().filter(|member| !member.phase.is_leaving() && !member.is_gone());
        present
            .filter(|member| !self.known.get(&member.id).is_some_and(complete))
            .map(|m| m.id.clone())
            .collect()
    }

    fn needs_images(&self, fleet: &Fleet) -> bool {
        self.tried.iter().chain(&self.previous).chain([&fleet.target]).any(Target::depends_on_images)
    }

    /// Takes in the group's present target and members.
    pub fn enrol(
        &mut self,
        fleet: &Fleet,
        facts: &BTreeMap<InstanceId, Facts>,
        policy: &Policy,
        now: Timestamp,
    ) {
        let first_look = self.ledger.is_none();
        let (images, addresses) = (self.needs_images(fleet), needs_addresses(policy));
        for member in &fleet.members {
            let arrival = Known { booting: !first_look, ..Known::default() };
            let known = self.known.entry(member.id.clone()).or_insert(arrival);
            if let Some(facts) = facts.get(&member.id) {
                known.launched = facts.launched;
                known.order = facts.order;
                known.image = facts.image.clone().filter(|_| images);
                known.address = facts.address.filter(|_| addresses);
            }
        }
        self.follow(&fleet.target, now);
        if first_look {
            self.ledger = Some(Ledger::new(fleet.sizes, now));
            self.was_even = super::zones::is_even(fleet);
            self.open_roster(fleet, policy, now);
        }
    }

    fn follow(&mut self, target: &Target, now: Timestamp) {
        if self.target.as_ref() == Some(target) || (self.ending().is_some() && self.target.is_some()) {
            return;
        }
        let change_undone = self.target.is_some() && self.previous.as_ref() == Some(target);
        if !self.is_going_back() && !change_undone && !self.tried.contains(target) {
            self.tried.push(target.clone());
        }
        if matches!(self.course, Course::Stalled { .. }) {
            self.course = Course::Forward;
        }
        self.target = Some(target.clone());
        self.target_since = now;
        self.progress = Progress { put_back: self.progress.put_back, ..Progress::default() };
        self.shortest_boot = None;
        self.taken.values_mut().for_each(|taken| taken.at = now);
    }

    fn open_roster(&mut self, fleet: &Fleet, policy: &Policy, now: Timestamp) {
        for member in &fleet.members {
            let asked = match &self.request.scope {
                Scope::Outdated => false,
                Scope::All => true,
                Scope::Instances(ids) => ids.contains(&member.id),
            };
            let current = self.judge(&fleet.target, member) != Match::Outdated;
            let known = self.known.entry(member.id.clone()).or_default();
            let young = known.launched.is_none_or(|at| !passed(at, policy.ready_timeout, now));
            known.asked = asked;
            known.booting = current && young && !asked;
        }
        if !self.is_going_back() {
            let in_use =
                |target: &Target| fleet.members.iter().any(|m| self.judge(target, m) == Match::Current);
            // Instances do not name a launch configuration that has been deleted.
            let nameless = |target: &Target| {
                matches!(target.base, Source::Configuration(_))
                    && fleet.members.iter().any(|it| it.origin.source.is_none())
            };
            let suggested = self.previous.clone().filter(|target| *target != fleet.target);
            let known_good = suggested.clone().filter(in_use).or_else(|| self.commonest_outdated(fleet));
            self.previous = known_good.or(suggested.filter(nameless));
        }
    }

    /// What most of the outdated instances run, for a group whose earlier target was never seen.
    fn commonest_outdated(&self, fleet: &Fleet) -> Option<Target> {
        let mut counts: BTreeMap<Source, usize> = BTreeMap::new();
        let good =
            |m: &&Member| self.judge(&fleet.target, m) == Match::Outdated && !self.is_from_tried_target(m);
        for member in fleet.members.iter().filter(good) {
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
        self.known.get(&member.id)?.image.as_deref()
    }

    fn judge(&self, target: &Target, member: &Member) -> Match {
        target.judge(&member.origin, self.image_of(member))
    }

    pub(super) fn is_from_tried_target(&self, member: &Member) -> bool {
        self.tried.iter().any(|tried| self.judge(tried, member) == Match::Current)
    }

    /// Whether an old instance was launched so shortly before the rollout that being in service may not
    /// yet mean that it works.
    pub fn may_still_boot(&self, member: &Member, policy: &Policy, now: Timestamp) -> bool {
        let launched = self.known.get(&member.id).and_then(|known| known.launched);
        let is_young = |at| at <= self.started && !passed(at, policy.ready_timeout.min(DOUBT), now);
        launched.is_some_and(is_young) && self.role(member) != Role::New
    }

    pub fn role(&self, member: &Member) -> Role {
        let Some(target) = &self.target else { return Role::Unknown };
        if self.known.get(&member.id).is_some_and(|known| known.asked) {
            return Role::Replace;
        }
        match self.judge(target, member) {
            Match::Current => Role::New,
            Match::Unknown => Role::Unknown,
            Match::Outdated if self.is_going_back() && !self.is_from_tried_target(member) => Role::Keep,
            Match::Outdated if self.is_from_tried_target(member) => Role::Replace,
            Match::Outdated if matches!(self.request.scope, Scope::Instances(_)) => Role::Keep,
            Match::Outdated => Role::Replace,
        }
    }
}

fn needs_addresses(policy: &Policy) -> bool {
    policy.check_tcp.is_some() || policy.check_http.is_some() || policy.check_function.is_some()
}
