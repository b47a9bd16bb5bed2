//! What a pass must read from ECS, and what the answers mean.
//!
//! All drains share ECS's 20 reads a second, so a pass reads only as much as could change the verdict.
//! One call proves "hold". Only a recent listing can prove "release".

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{Drain, Freshness, Registration};
use crate::policy::Policy;
use crate::time::{LONGEST_STALE, STALE, passed, seconds};
use crate::{Host, HostStatus, Service, TaskDetails};

/// How long a listing serves while a known task holds the instance anyway.
const LISTING_WHILE_HELD: SignedDuration = seconds(170);
/// How long it serves otherwise. This spares a further one once the daemons have stopped.
const LISTING_FOR_RELEASE: SignedDuration = seconds(30);

/// What a pass found, beyond what the record keeps.
#[derive(Clone, Debug, Default)]
pub struct DrainObservation {
    /// EC2 says that the machine is stopped, terminated or on its way there.
    pub dead: bool,
    pub launched: Option<Timestamp>,
    /// The account has no ECS cluster.
    pub no_clusters: bool,
    /// The group's other instances are known to join one.
    pub group_uses_ecs: bool,
    /// ECS's count of the tasks behind its connected agents. It can prove a task, never the lack of one.
    pub counted: usize,
    /// Some of its CPU or memory is taken.
    pub in_use: bool,
    /// The group is going to zero, and these services have no other capacity, active or on its way.
    pub nowhere_to_go: BTreeSet<String>,
    /// Behind a dead agent: the services that are whole without their tasks here.
    pub replaced: BTreeSet<String>,
}

/// What prompted a pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Routine,
    /// The end of the task that it waited for has just been announced.
    TaskStopped,
    Timer,
}

#[derive(Clone, Copy)]
pub struct Reads {
    /// A task that was listed lately holds the instance.
    held: bool,
    /// Search the clusters for the instance, and list its tasks.
    pub search: bool,
    /// Describe its container instances.
    pub hosts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostStep {
    SetDraining,
    /// Whoever set a host that was drained by hand to ACTIVE again has ended the maintenance.
    EndDrain,
}

impl Drain {
    pub fn reads(&self, policy: &Policy, occasion: Occasion, now: Timestamp) -> Reads {
        let listed_within = |span| self.last_listing.is_some_and(|at| !passed(at, span, now));
        // Without a hook, a rollout may be waiting for the list to settle.
        let held = self.has_live_work(policy)
            && listed_within(LISTING_WHILE_HELD)
            && !self.lacks_counted_task()
            && (self.hook.is_some() || self.is_settled());
        // A machine that was in no cluster may have joined one since, and is open to tasks.
        let joined = !self.registrations.is_empty();
        let listed = held || (joined && self.is_settled() && listed_within(LISTING_FOR_RELEASE));
        let quiet = self.is_draining() && self.registrations.iter().all(|it| it.disconnected.is_none());
        Reads { held, search: !listed, hosts: !(held && quiet && occasion != Occasion::Timer) }
    }

    /// For when the hosts have been described.
    pub fn needs_listing(&self, reads: Reads, seen: &DrainObservation) -> bool {
        let missing = self.tasks.values().any(|record| record.missing.is_some());
        let is_unsure = self.settled.is_none() || self.needs_fresher_listing();
        reads.search || (is_unsure && !reads.held) || missing || self.may_lack_a_task(seen)
    }

    /// Whether ECS's figures for the instance point to a task that is not remembered.
    pub fn may_lack_a_task(&self, seen: &DrainObservation) -> bool {
        seen.counted > self.tasks.len() || (seen.in_use && self.tasks.is_empty())
    }

    pub fn add_registration(&mut self, cluster: &str, arn: String) {
        if self.registrations.iter().all(|known| known.arn != arn) {
            self.listening = None;
            self.registrations.push(Registration {
                cluster: cluster.to_owned(),
                arn,
                ..Registration::default()
            });
        }
    }

    /// Takes in what ECS says of one registration. `host` is None if that is gone.
    pub fn note_host(
        &mut self,
        index: usize,
        host: Option<&Host>,
        seen: &mut DrainObservation,
        now: Timestamp,
    ) -> Option<HostStep> {
        if host.is_some_and(|host| self.note_if_late(index, host, now)) {
            return None;
        }
        let only_by_hand = self.is_only_by_hand();
        let Registration { was_active, draining_since, disconnected, .. } = &mut self.registrations[index];
        let connected = host.filter(|host| host.connected);
        *disconnected = disconnected.or(Some(now)).filter(|_| connected.is_none());
        seen.counted += connected.map_or(0, |host| host.counted_tasks as usize);
        seen.in_use |= connected.is_some_and(|host| host.in_use);
        match (host.map_or(HostStatus::Inactive, |host| host.status), *draining_since) {
            (HostStatus::Active, Some(since)) if !passed(since, STALE, now) => {}
            (HostStatus::Active, Some(_)) if only_by_hand => return Some(HostStep::EndDrain),
            // If we have just put it back, a read of DRAINING may be from before that.
            (status @ HostStatus::Active, _) | (status @ HostStatus::Draining, None)
                if *was_active || status == HostStatus::Active =>
            {
                if draining_since.is_some() {
                    self.freshness = Freshness::default();
                }
                (*was_active, *draining_since, self.settled) = (true, None, None);
                return Some(HostStep::SetDraining);
            }
            (HostStatus::Registering, _) => (*draining_since, self.settled) = (None, None),
            (HostStatus::Draining, None) => self.note_draining(index, host?, now - LONGEST_STALE, now),
            (_, since) => *draining_since = since.or(Some(now)),
        }
        None
    }

    /// The service of each remembered task on a registration.
    fn services_on<'a>(&'a self, registration: &'a Registration) -> impl Iterator<Item = &'a str> {
        let tasks = self.tasks.values().map(|record| &record.task);
        tasks.filter(|task| task.host == registration.arn).filter_map(|task| task.service())
    }

    /// A service is read once to learn whether it is a daemon, and each time behind a dead agent.
    pub fn services_to_read<'a>(&'a self, registration: &'a Registration) -> impl Iterator<Item = &'a str> {
        let unknown = |name: &&str| registration.disconnected.is_some() || !self.services.contains_key(*name);
        let departed = self.departed.iter().filter(|(_, host)| **host == registration.arn);
        self.services_on(registration).filter(unknown).chain(departed.map(|(name, _)| name.as_str()))
    }

    /// `is_daemon` answers for a cluster's service, if it can.
    pub fn note_known_services(&mut self, is_daemon: impl Fn(&str, &str) -> Option<bool>) {
        let on = |it| self.services_on(it).map(move |name| (it, name));
        let known = self.registrations.iter().flat_map(on);
        let known: Vec<_> =
            known.filter_map(|(it, name)| Some((name.to_owned(), is_daemon(&it.cluster, name)?))).collect();
        self.services.extend(known);
    }

    /// A task can be gone before a listing first shows it, and its service needs proof all the same.
    pub fn note_departures(&mut self, described: &[TaskDetails]) {
        for TaskDetails { task, stop, .. } in described.iter().filter(|_| self.rollout.is_some()) {
            // ECS's clock is not ours.
            let was_moved = stop.as_ref().is_some_and(|stop| stop.at >= self.began - seconds(1));
            if let Some(name) = task.service().filter(|name| was_moved && !self.services.contains_key(*name))
            {
                self.departed.insert(name.to_owned(), task.host.clone());
            }
        }
    }

    pub fn note_services(
        &mut self,
        registration: &Registration,
        services: BTreeMap<String, Service>,
        seen: &mut DrainObservation,
    ) {
        self.departed.retain(|_, host| *host != registration.arn);
        for (name, service) in services {
            self.services.insert(name.clone(), service.daemon);
            if service.is_whole_without(self.services_on(registration).filter(|it| *it == name).count()) {
                seen.replaced.insert(name);
            }
        }
    }
}
