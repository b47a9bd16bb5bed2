//! Follows a simulation, and keeps only what changes.

use std::collections::BTreeMap;

use changeover_core::Units;
use changeover_core::policy::Policy;
use changeover_sim::Simulation;
use changeover_sim::fleet::{InstanceView, Phase};
use changeover_sim::scenario::{Action, Event, Group, Scenario};
use changeover_sim::time::{Moment, SECOND};
use changeover_sim::timeline::Entry;

use super::chart::{Life, State, Steps};
use crate::simulation::{Frame, Outcome};

/// A chart is about this many pixels wide, so sampling more often in a long, quiet run shows no more.
const SAMPLES: u64 = 1500;

pub struct Recording {
    pub(super) groups: Vec<GroupRecord>,
    /// By name in the scenario.
    pub(super) instances: BTreeMap<String, InstanceRecord>,
    pub(super) services: BTreeMap<String, ServiceRecord>,
    pub(super) last_change: u64,
    /// Those that have not happened yet, the latest first.
    events: Vec<Event>,
    next_sample: Moment,
    /// Names in the scenario, by simulated id.
    names: BTreeMap<String, String>,
    /// What the reader calls an instance, by its name in the scenario.
    labels: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(super) struct GroupRecord {
    /// With its tags as they stand, and the desired capacity that its owner wants.
    pub spec: Group,
    pub serving: Steps<u32>,
    pub powered: Steps<u32>,
    pub floor: Steps<u32>,
}

pub(super) struct InstanceRecord {
    pub group: Option<String>,
    pub life: Life,
    seen: u64,
}

#[derive(Default)]
pub(super) struct ServiceRecord {
    pub healthy: Steps<u32>,
    /// Empty for a daemon.
    pub desired: Steps<u32>,
}

fn state(instance: &InstanceView) -> State {
    match instance.phase {
        Phase::Booting => State::Booting,
        Phase::Serving if instance.outdated => State::Outdated,
        Phase::Serving => State::Current,
        Phase::Draining => State::Draining,
        // Its hook holds it while the tasks move off.
        Phase::Terminating if !instance.tasks.is_empty() => State::Draining,
        Phase::Terminating => State::Terminating,
    }
}

/// The number in a name such as `web/3`.
pub(super) fn serial(name: &str) -> usize {
    name.rsplit_once('/').and_then(|(_, number)| number.parse().ok()).unwrap_or(0)
}

impl Recording {
    pub fn new(scenario: &Scenario) -> Recording {
        let record = |spec: &Group| GroupRecord {
            spec: spec.clone(),
            serving: Steps::default(),
            powered: Steps::default(),
            floor: Steps::default(),
        };
        let mut events = scenario.events.clone();
        events.sort_by_key(|event| event.at.longest());
        events.reverse();
        Recording {
            groups: scenario.groups.iter().map(record).collect(),
            instances: BTreeMap::new(),
            services: BTreeMap::new(),
            last_change: 0,
            events,
            next_sample: Moment(0),
            names: BTreeMap::new(),
            labels: BTreeMap::new(),
        }
    }

    /// Runs a simulation to its end.
    pub fn follow(&mut self, mut simulation: Simulation) -> Outcome {
        let mut timeline = self.advance(&mut simulation);
        while !simulation.is_over() {
            timeline.extend(self.advance(&mut simulation));
        }
        Outcome { timeline, ..simulation.finish() }
    }

    /// Runs a simulation for one more second, and returns what that put on its timeline.
    pub fn advance(&mut self, simulation: &mut Simulation) -> Vec<Entry> {
        let is_first = self.next_sample == Moment(0);
        simulation.run_until(if is_first { Moment(0) } else { simulation.now() + SECOND });
        let (entries, now) = (simulation.take_timeline(), simulation.now());
        if !entries.is_empty() || now >= self.next_sample || simulation.is_over() {
            self.sample(&simulation.frame());
            self.next_sample = now + (now.0 / SAMPLES).max(SECOND);
        }
        if !entries.is_empty() {
            self.last_change = now.0;
        }
        entries
    }

    fn sample(&mut self, frame: &Frame) {
        let (fleet, now) = (&frame.fleet, frame.fleet.at.0);
        while let Some(event) = self.events.pop_if(|event| event.at.longest() <= now) {
            self.groups.iter_mut().for_each(|group| group.apply(&event.action));
        }
        let mut changed = false;
        let mut members: BTreeMap<&str, Vec<&InstanceView>> = BTreeMap::new();
        for view in &fleet.instances {
            if !self.instances.contains_key(&view.name) {
                let record = InstanceRecord { group: view.group.clone(), life: Life::default(), seen: now };
                self.instances.insert(view.name.clone(), record);
                self.names.insert(view.id.clone(), view.name.clone());
            }
            if let Some(record) = self.instances.get_mut(&view.name) {
                changed |= record.life.set(now, Some(state(view)));
                record.seen = now;
            }
            view.group.iter().for_each(|group| members.entry(group).or_default().push(view));
        }
        for record in self.instances.values_mut().filter(|record| record.seen != now) {
            changed |= record.life.set(now, None);
        }
        for (group, view) in self.groups.iter_mut().zip(&fleet.groups) {
            // During a rollout the group's own figure includes the surge.
            if frame.executions.iter().all(|execution| execution.group != view.name) {
                group.spec.desired = view.desired;
            }
            group.sample(now, members.get(view.name.as_str()).map_or(&[], Vec::as_slice));
        }
        for view in &fleet.services {
            let record = self.services.entry(view.name.clone()).or_default();
            changed |= record.healthy.set(now, view.healthy);
            view.desired.iter().for_each(|desired| _ = record.desired.set(now, *desired));
        }
        if changed {
            self.last_change = now;
        }
    }

    /// Gives instances other labels than their names in the scenario.
    pub fn rename(&mut self, labels: impl IntoIterator<Item = (String, String)>) {
        self.labels.extend(labels);
    }

    pub(super) fn label<'a>(&'a self, name: &'a str) -> &'a str {
        self.labels.get(name).map_or(name, String::as_str)
    }

    /// `text` with each simulated id, which means nothing to the reader, as that instance's label.
    pub fn with_names(&self, text: &str) -> String {
        let is_break = |c: char| !c.is_ascii_alphanumeric() && c != '-';
        let words = text.split_inclusive(is_break).flat_map(|piece| {
            let word = piece.trim_end_matches(is_break);
            [self.names.get(word).map_or(word, |name| self.label(name)), &piece[word.len()..]]
        });
        words.collect()
    }
}

impl GroupRecord {
    fn apply(&mut self, action: &Action) {
        let spec = &mut self.spec;
        match action {
            Action::Resize { group, desired: Some(desired), .. }
            | Action::ScheduledAction { group, desired: Some(desired), .. }
            | Action::ScalingPolicy { group, desired, .. }
                if *group == spec.name =>
            {
                spec.desired = *desired;
            }
            Action::Tag { group: Some(group), tags, .. } if *group == spec.name => {
                spec.tags.extend(tags.clone())
            }
            Action::Untag { group: Some(group), keys, .. } if *group == spec.name => {
                spec.tags.retain(|key, _| !keys.contains(key));
            }
            _ => {}
        }
    }

    fn sample(&mut self, now: u64, members: &[&InstanceView]) {
        let units = |view: &&InstanceView| self.spec.weight_of(serial(&view.name).saturating_sub(1));
        self.powered.set(now, members.iter().map(units).sum());
        self.serving.set(now, members.iter().filter(|view| view.phase == Phase::Serving).map(units).sum());
        let policy = Policy::read(self.spec.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        if policy.mode.is_some() {
            self.floor.set(now, policy.budgets(Units(self.spec.desired)).floor.0);
        }
    }
}
