//! Harm and progress, as the simulated cloud sees them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::counts::{Counts, GroupTally};
use super::group::{Group, Life, Sizes};
use super::hooks::Ending;
use super::instance::{BootStep, Instance, Registration};
use super::scheduler::Service;
use super::stage::Stage;
use super::{Due, Fleet, GroupView, InstanceId, InstanceView, Phase, ServiceView, Snapshot, zone_name};
use crate::scenario::HookResult;
use crate::time::{Moment, SECOND, seconds};

/// Time that a drainer may take to be sure that a host which just went DRAINING is empty.
const TIME_TO_BE_SURE: u64 = 20 * SECOND;

#[derive(Default)]
pub(super) struct Tally {
    pub tasks_killed: u32,
    /// The family of each task that StopTask ended, and the reason given.
    pub stops: Vec<(String, String)>,
    pub tasks_finished: u32,
    pub tasks_ended: u32,
    pub finite_tasks: u32,
    /// When an image that crashes tasks only after a while has had the time to do so repeatedly.
    pub late_crashes_show_by: Moment,
    pub nodes_down: u32,
    pub most_nodes_down: u32,
    released: u32,
    abandoned: u32,
    timed_out: u32,
    longest_drain: u64,
    worst_lag: u64,
    release_seconds: Vec<f64>,
    empty_seconds: Vec<f64>,
}

impl Tally {
    pub fn observe_nodes(&mut self, was_serving: u32, is_serving: u32) {
        self.nodes_down = self.nodes_down + was_serving - is_serving;
        self.most_nodes_down = self.most_nodes_down.max(self.nodes_down);
    }

    pub fn observe_ending(&mut self, ending: Ending) {
        match ending {
            Ending::Completed(result) => {
                self.released += 1;
                self.abandoned += u32::from(result == HookResult::Abandon);
            }
            Ending::TimedOut(_) => self.timed_out += 1,
            Ending::HookDeleted => {}
        }
    }
}

impl GroupTally {
    pub fn starting_at(counts: Counts, sizes: Sizes) -> Self {
        let mut tally = Self { lowest_serving: u32::MAX, lowest_serving_units: u32::MAX, ..Self::default() };
        tally.first_serving = counts.serving;
        tally.observe(counts, sizes);
        tally
    }

    pub fn is_troubled(&self, counts: Counts) -> bool {
        counts.flawed > 0 || counts.serving < self.first_serving
    }

    pub fn observe_source(&mut self, is_flawed: bool, now: Moment) {
        if is_flawed {
            self.exposed_since.get_or_insert(now);
        } else if let Some(since) = self.exposed_since.take() {
            self.exposed += now.since(since);
            self.last_troubled = now;
            self.time_to_detect = self.time_to_detect.or(self.first_doomed.map(|at| now.since(at)));
        }
    }

    pub fn observe(&mut self, counts: Counts, sizes: Sizes) {
        self.lowest_serving = self.lowest_serving.min(counts.serving);
        self.lowest_serving_units = self.lowest_serving_units.min(counts.serving_units);
        self.most_draining = self.most_draining.max(counts.draining);
        self.peak_instances = self.peak_instances.max(counts.powered);
        self.peak_desired = self.peak_desired.max(sizes.desired);
    }
}

impl Fleet {
    /// Whether nothing that the scenario set going is still to come: no hook, no finite task, no
    /// replacement by someone else, no starting instance short of its maximum lifetime, no outage.
    pub fn is_quiet(&self) -> bool {
        let is_busy = |group: &Group| {
            let will_expire =
                group.spec.max_lifetime.is_some_and(|lifetime| self.now.0 <= lifetime.longest());
            group.life == Life::Live && (group.replacement.is_some() || will_expire)
                || group.counts.hooked > 0
        };
        // Where a flawed instance is left, ECS may back off for ever.
        let may_recover = self.groups.iter().all(|group| group.counts.flawed == 0);
        let is_troubled = |service: &Service| {
            service.outage_ends > self.now
                || (service.next_start > self.now && may_recover)
                || service.rolling_back_to.is_some()
        };
        self.tally.finite_tasks == 0
            && self.tally.late_crashes_show_by <= self.now
            && !self.timers.values().any(|due| matches!(due, Due::Reconnect(_) | Due::RuntimeRecovers(_)))
            && !self.groups.iter().any(is_busy)
            && !self.services.iter().any(is_troubled)
    }

    /// Takes in a drain's figures so far: at its end, and when a task ends an empty spell.
    pub(super) fn measure_drain(&mut self, id: InstanceId) {
        let (length, lag) = self.drain_so_far(&self.instances[id]);
        self.tally.longest_drain = self.tally.longest_drain.max(length);
        self.tally.worst_lag = self.tally.worst_lag.max(lag);
    }

    /// Times a release from the end of the last task, or from the start of the hook if it found none.
    pub(super) fn measure_release(&mut self, id: InstanceId, held_since: Moment) {
        match self.instances[id].host.map(|host| &self.hosts[host]) {
            Some(host) if !host.live.is_empty() => {}
            Some(host) if host.empty_since > held_since => {
                self.tally.release_seconds.push(seconds(self.now.since(host.empty_since)));
            }
            _ => self.tally.empty_seconds.push(seconds(self.now.since(held_since))),
        }
    }

    /// From the first new image until nothing was flawed or short any more.
    fn time_to_recover(&self, group: &Group) -> Option<f64> {
        let Group { tally, counts, spec, .. } = group;
        let mut last = tally.last_troubled;
        for service in self.services.iter().filter(|it| spec.cluster.as_ref() == Some(&it.spec.cluster)) {
            last = last.max(service.last_short()?);
        }
        let is_well = tally.exposed_since.is_none() && !tally.is_troubled(*counts);
        tally.first_update.filter(|_| is_well).map(|first| seconds(last.max(first).since(first)))
    }

    fn drain_so_far(&self, instance: &Instance) -> (u64, u64) {
        let Some(action) = instance.actions.iter().find(|action| action.measured) else { return (0, 0) };
        let length = self.now.since(action.began);
        let lag = match instance.host.map(|host| &self.hosts[host]) {
            None => length,
            Some(host) if !host.live.is_empty() => 0,
            Some(host) => {
                let idle = action.began.max(host.empty_since);
                let excused =
                    |drained: Moment| self.now.min(drained + TIME_TO_BE_SURE).since(idle.max(drained));
                self.now.since(idle) - host.drained_at.map_or(0, excused)
            }
        };
        (length, lag)
    }

    pub fn result(&self) -> Map<String, Value> {
        let groups: Map<_, _> = self
            .groups
            .iter()
            .map(|group| (group.spec.name.clone(), summary(group, self.time_to_recover(group), self.now)))
            .collect();
        let services = self.services.iter().map(|service| {
            let figures = json!({
                "lowest_healthy": service.lowest_healthy,
                "healthy": service.healthy,
                "moves": service.moves,
                "lost_task_seconds": seconds(service.lost_until(self.now)),
            });
            (service.spec.name.clone(), figures)
        });
        let nodes = self.instances.iter().filter(|instance| instance.node.is_some()).map(|node| {
            (
                node.name.clone(),
                json!({ "type": node.machine.now().instance_type, "serving": node.answers() }),
            )
        });
        let tally = &self.tally;
        let unfinished = self.instances.iter().map(|instance| self.drain_so_far(instance));
        let (longest, lag) =
            unfinished.fold((tally.longest_drain, tally.worst_lag), |a, b| (a.0.max(b.0), a.1.max(b.1)));
        let stops: Vec<_> = tally
            .stops
            .iter()
            .map(|(family, reason)| json!({ "family": family, "reason": reason }))
            .collect();
        let tasks = json!({
            "killed": tally.tasks_killed,
            "stopped": stops.len(),
            "stops": stops,
            "finished": tally.tasks_finished,
            "ended": tally.tasks_ended,
        });
        let drains = json!({
            "released": tally.released,
            "abandoned": tally.abandoned,
            "timed_out": tally.timed_out,
            "longest_seconds": seconds(longest),
            "worst_lag_seconds": seconds(lag),
            "release_seconds": tally.release_seconds,
            "empty_seconds": tally.empty_seconds,
        });
        let parts = [
            ("groups", groups.into()),
            ("services", services.collect()),
            ("tasks", tasks),
            ("drains", drains),
            ("nodes", nodes.chain([("most_down".to_owned(), json!(tally.most_nodes_down))]).collect()),
            ("documents", self.scripts.summary()),
        ];
        parts.into_iter().map(|(name, part)| (name.to_owned(), part)).collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        let groups = self.groups.iter().map(|group| GroupView {
            name: group.spec.name.clone(),
            min: group.sizes.min,
            desired: group.sizes.desired,
            max: group.sizes.max,
            serving: group.counts.serving,
            outdated: group.counts.outdated,
        });
        let powered = self.instances.iter().filter(|instance| instance.counted.powered > 0);
        let services = self.services.iter().map(|service| ServiceView {
            name: service.spec.name.clone(),
            desired: service.spec.count,
            healthy: service.healthy,
        });
        Snapshot {
            at: self.now,
            groups: groups.collect(),
            instances: powered.map(|instance| self.view(instance)).collect(),
            services: services.collect(),
            tasks_killed: self.tally.tasks_killed,
        }
    }

    fn view(&self, instance: &Instance) -> InstanceView {
        let mut tasks = BTreeMap::new();
        for task in instance.host.iter().flat_map(|host| &self.hosts[*host].live) {
            *tasks.entry(self.definitions[self.tasks[*task].definition].family.clone()).or_default() += 1;
        }
        let is_deregistered = instance.stage == Stage::InService
            && instance.progress == BootStep::Booted
            && matches!(instance.registration, Registration::Out { .. });
        let phase = match instance.stage {
            stage if stage.is_leaving() => Phase::Terminating,
            _ if instance.counted.serving > 0 => Phase::Serving,
            stage if stage.is_standby() || is_deregistered || self.is_drained(instance) => Phase::Draining,
            _ => Phase::Booting,
        };
        InstanceView {
            id: instance.id.clone(),
            name: instance.name.clone(),
            group: instance.group.map(|group| self.groups[group].spec.name.clone()),
            zone: zone_name(instance.zone),
            phase,
            outdated: instance.counted.outdated > 0,
            flawed: instance.flaw.is_some(),
            tasks,
        }
    }
}

fn summary(group: &Group, recovered_in: Option<f64>, now: Moment) -> Value {
    let Group { sizes, counts, tally, .. } = group;
    let replaced = tally.first_update.zip(tally.last_outdated_off).filter(|_| counts.outdated == 0);
    json!({
        "min": sizes.min,
        "max": sizes.max,
        "desired": sizes.desired,
        "suspended": group.suspended,
        "instances": counts.powered,
        "serving": counts.serving,
        "outdated": counts.outdated,
        "draining": counts.waiting,
        "originals": counts.originals,
        "flawed": counts.flawed,
        "launches_flawed": tally.exposed_since.is_some(),
        "exposed_seconds": seconds(tally.exposed + tally.exposed_since.map_or(0, |since| now.since(since))),
        "detected_in_seconds": tally.time_to_detect.map(seconds),
        "recovered_in_seconds": recovered_in,
    "warm": counts.warm,
        "warm_outdated": counts.warm_outdated,
        "zones": group.zones(),
        "hooks": group.hooks.iter().map(|hook| &hook.name).collect::<Vec<_>>(),
        "launched": tally.launched,
        "boot_seconds": tally.boot_seconds,
        "terminated": tally.terminated.len(),
        "terminated_order": tally.terminated,
        "lowest_serving": tally.lowest_serving,
        "lowest_serving_units": tally.lowest_serving_units,
        "most_draining": tally.most_draining,
        "peak_instances": tally.peak_instances,
        "peak_desired": tally.peak_desired,
        "replaced_in_seconds": replaced.map(|(first, last)| seconds(last.since(first))),
    })
}
