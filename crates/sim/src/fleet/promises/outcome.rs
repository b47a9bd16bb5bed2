//! P10: a success leaves the services whole, and a failure leaves the group on what last worked.

use std::collections::{BTreeMap, BTreeSet};

use super::{BLIND, BLIND_IN_TROUBLE, InvariantChecker, Promise};
use crate::fleet::counts::Counts;
use crate::fleet::launch::Source;
use crate::fleet::scheduler::Service;
use crate::fleet::{Fleet, GroupId, InstanceId, ServiceId};
use crate::time::{MINUTE, Moment};

/// Services are not all read in one instant, and one that keeps losing tasks is whole only now and then.
const WHOLE_WITHIN: u64 = MINUTE + BLIND;

/// What the checker has seen of a rollout, from its first change to the group.
pub(super) struct Attempt {
    healthy: BTreeMap<ServiceId, u32>,
    moved: BTreeSet<ServiceId>,
}

fn healthy_over(service: &Service, span: u64, now: Moment) -> impl Iterator<Item = u32> {
    let moments = (now.0.saturating_sub(span)..=now.0).rev().step_by(100);
    moments.filter_map(|at| service.healthy_before.at(Moment(at)).copied())
}

/// Whether a group could return to what it launches now, and should want to. An owner deletes a launch
/// configuration on replacing it.
pub(super) fn is_worth_returning_to(fleet: &Fleet, id: GroupId) -> bool {
    let group = &fleet.groups[id];
    group.tally.exposed_since.is_none() && !matches!(group.source, Source::Configuration(_))
}

impl InvariantChecker {
    pub(super) fn note_attempt(&mut self, fleet: &Fleet, id: GroupId, counted: &[(InstanceId, Counts)]) {
        let began_draining = counted.iter().filter(|(member, old)| {
            fleet.instances[*member].counted.draining > old.draining
                && !self.is_drained_for_others(fleet, *member)
        });
        let hosts = began_draining.filter_map(|(member, _)| fleet.instances[*member].host);
        let tasks = hosts.flat_map(|host| &fleet.hosts[host].live);
        let moved: Vec<ServiceId> = tasks.filter_map(|task| fleet.tasks[*task].service).collect();
        let attempt = self.groups[id.0].attempt.get_or_insert_with(|| {
            let replicas = fleet.groups[id].cluster.iter().flat_map(|it| &fleet.clusters[*it].replicas);
            let least = |it: ServiceId| healthy_over(&fleet.services[it], BLIND_IN_TROUBLE, fleet.now).min();
            Attempt {
                healthy: replicas.filter_map(|it| Some((*it, least(*it)?))).collect(),
                moved: BTreeSet::new(),
            }
        });
        attempt.moved.extend(moved);
    }

    /// `may_use_templates` says that the stack has the rights for a rollback.
    pub fn hear_outcome(&mut self, fleet: &Fleet, name: &str, outcome: &str, may_use_templates: bool) {
        let Some(id) = fleet.group_named(name) else { return };
        let attempt = self.groups[id.0].attempt.take();
        let fault = match (outcome, attempt) {
            ("succeeded", attempt) => {
                self.hear_success(fleet, name);
                self.groups[id.0].has_way_back = is_worth_returning_to(fleet, id);
                attempt.and_then(|attempt| self.short_service(fleet, &attempt))
            }
            ("failed" | "rolled-back", Some(_)) if may_use_templates => self.flaw_left(fleet, id, outcome),
            _ => None,
        };
        self.groups[id.0].images = 0;
        if let Some(text) = fault {
            self.blame(fleet, Promise::P10, name, text);
        }
    }

    fn short_service(&self, fleet: &Fleet, attempt: &Attempt) -> Option<String> {
        let span = WHOLE_WITHIN + if self.has_had_faults { BLIND_IN_TROUBLE } else { 0 };
        attempt.healthy.iter().filter(|(id, _)| attempt.moved.contains(id)).find_map(|(id, before)| {
            let service = &fleet.services[*id];
            let (name, healthy) = (&service.spec.name, service.healthy);
            // A drain that was under way at the start may have had it run more than it wants.
            let before = service.spec.count.map_or(*before, |wanted| wanted.min(*before));
            healthy_over(service, span, fleet.now).all(|count| count < before).then(|| {
                format!("has a rollout that succeeded, while {name} has {healthy} healthy tasks of {before}")
            })
        })
    }

    fn flaw_left(&self, fleet: &Fleet, id: GroupId, outcome: &str) -> Option<String> {
        let (notes, group) = (&self.groups[id.0], &fleet.groups[id]);
        let is_owners_choice = ["halt", "pause"].iter().any(|it| notes.settings.has_been("on-failure", it));
        let is_unseen = group.tally.exposed_since.is_some_and(|at| self.is_news(at, fleet.now));
        // The owner may have published another flawed image while the first was being rolled back.
        if !notes.has_way_back || is_owners_choice || self.unseen_orders || is_unseen || notes.images > 1 {
            return None;
        }
        if group.tally.exposed_since.is_some() {
            return Some(format!("has a rollout that {outcome}, and still launches its flawed image"));
        }
        let mut staying = fleet.members(id).map(|(_, it)| it).filter(|it| it.stage.is_capacity());
        let flawed = staying.find(|instance| instance.flaw.is_some())?;
        Some(format!("has a rollout that {outcome}, and still runs the flawed image on {}", flawed.name))
    }
}
