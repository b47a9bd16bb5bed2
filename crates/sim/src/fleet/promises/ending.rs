//! The checks that time brings round, and those on how things end: P7, P9 and convergence.

use super::{InvariantChecker, Promise};
use crate::Progress;
use crate::fleet::group::Life;
use crate::fleet::{Fleet, GroupId};
use crate::time::{HOUR, MINUTE, Moment, SECOND};

/// Enough for a few rounds of the sweeper to mend what a crash or a stop left behind.
const TIME_TO_RESTORE: u64 = 5 * MINUTE;

impl InvariantChecker {
    pub const CHECKS_EVERY: u64 = 10 * SECOND;

    pub fn check_now(&mut self, fleet: &Fleet, executions: &[Progress]) {
        let (now, calm) = (fleet.now, self.trouble.unwrap_or_default());
        for (index, group) in fleet.groups.iter().enumerate() {
            self.check_holds(fleet, GroupId(index));
            let notes = &mut self.groups[index];
            let running = executions.iter().filter(|execution| execution.group == group.spec.name).count();
            if running > 0 {
                notes.rolled = now;
            }
            notes.crowded = (running > 1).then(|| notes.crowded.unwrap_or(now));
            let idle = now.since(notes.rolled.max(calm).max(notes.settings.changed));
            if notes.crowded.is_some_and(|since| now.since(since.max(calm)) > TIME_TO_RESTORE) {
                self.blame(fleet, Promise::P7, &group.spec.name, format!("has {running} executions at once"));
            }
            if idle > TIME_TO_RESTORE && self.is_answerable(fleet, index) {
                self.check_restored(fleet, GroupId(index));
            }
        }
    }

    fn is_answerable(&self, fleet: &Fleet, index: usize) -> bool {
        self.groups[index].settings.is_managed() && fleet.groups[index].life == Life::Live
    }

    /// A rollout that says it is done has left no outdated instance that it was free to replace.
    pub(super) fn hear_success(&mut self, fleet: &Fleet, name: &str) {
        let Some(id) = fleet.group_named(name) else { return };
        let has_moved_on =
            self.groups[id.0].launch_changed.is_some_and(|at| self.is_news(at + MINUTE, fleet.now));
        if has_moved_on || self.was_ordered("--instances", name) {
            return;
        }
        let is_managed_by_ecs = fleet.groups[id].spec.capacity_provider;
        let left = fleet.members(id).map(|(_, instance)| instance).find(|instance| {
            instance.counted.outdated > 0
                && instance.stage.is_capacity()
                && (!instance.protected || is_managed_by_ecs)
        });
        if let Some(instance) = left {
            let text = format!("has a rollout that succeeded, while {} is outdated", instance.name);
            self.blame(fleet, Promise::P9, name, text);
        }
    }

    /// `faults_ended` is given if the scenario ends its faults. An hour later, whatever still waits
    /// must have told someone why.
    pub fn finish(&mut self, fleet: &Fleet, executions: &[Progress], faults_ended: Option<Moment>) {
        let quiet = fleet.now.since(fleet.last_change.max(self.outage_ends));
        for (index, group) in fleet.groups.iter().enumerate() {
            let notes = &self.groups[index];
            if !self.is_answerable(fleet, index) {
                continue;
            }
            let execution = executions.iter().find(|execution| execution.group == group.spec.name);
            let is_silent = notes.alerted.is_none() && !notes.settings.has("window");
            let planned =
                ["bake", "pause", "alert-after"].iter().map(|it| notes.settings.longest(it)).sum::<u64>();
            let is_late = faults_ended.is_some_and(|at| fleet.now.since(at).min(quiet) > HOUR + planned);
            if let Some(execution) = execution.filter(|_| is_late && is_silent) {
                let text = format!("is stuck, and no alert says so: {}", execution.sentence);
                self.blame(fleet, Promise::Convergence, &group.spec.name, text);
            } else if execution.is_none() && fleet.now.since(notes.rolled).min(quiet) > TIME_TO_RESTORE {
                self.check_restored(fleet, GroupId(index));
            }
        }
    }
}
