//! What becomes of a service's task once it is placed: when it is healthy, and whether it dies.

use super::task::{Reason, Step};
use super::{Due, Fleet, Kind, ServiceId, TaskId};
use crate::scenario::{Flaw, Period};
use crate::time::{HOUR, MINUTE, Moment, SECOND};

/// ECS counts a task that nothing checks as healthy this long after it reaches RUNNING.
const UNCHECKED_IS_HEALTHY: u64 = 40 * SECOND;

/// How long ECS waits after a task has failed to start. It documents only the longest.
const FIRST_BACK_OFF: u64 = 10 * SECOND;
const LONGEST_BACK_OFF: u64 = 27 * MINUTE;

impl Fleet {
    pub(super) fn plan_life(&mut self, id: ServiceId, task: TaskId) {
        let (service, definition) = (&self.services[id], &self.definitions[self.tasks[task].definition]);
        let (spec, instance) = (&service.spec, &self.instances[self.hosts[self.tasks[task].host].instance]);
        let start = self.random.draw(spec.start);
        // A daemon has no health check, so RUNNING is all that ECS can say of it.
        let usual = if spec.daemon { start } else { start / 4 };
        let pending = spec.pending.map_or(usual, |pending| self.random.draw(pending));
        let up = start.max(pending);
        let is_checked = spec.daemon || definition.has_health_check || service.target_group_arn().is_some();
        let healthy = if is_checked { up } else { pending + UNCHECKED_IS_HEALTHY };

        let is_crashed = matches!(&instance.flaw, Some(Flaw::Crashes(name)) if *name == spec.name);
        let cannot_start = matches!(&instance.flaw, Some(Flaw::CannotStart(name)) if *name == spec.name);
        let is_impaired = self.hosts[self.tasks[task].host].state.now().impaired;
        if cannot_start || is_impaired || (service.fails_at_start && self.now < service.outage_ends) {
            if let Some(group) = instance.group.filter(|_| cannot_start) {
                self.groups[group].tally.first_doomed.get_or_insert(self.now);
            }
            self.tasks[task].will_crash = true;
            return self.after(pending, Due::Task(task, Step::FailToStart));
        }
        let after = self.sources.images.get(&instance.origin.image).and_then(|image| image.after);
        let deaths = [
            is_crashed.then(|| after.map_or(up.min(healthy), |after| pending + self.random.draw(after))),
            (self.now + up < service.outage_ends).then_some(up.min(healthy)),
            definition.is_broken.then_some((pending + SECOND).min(healthy)),
            spec.dies_after.map(|lives| pending + self.random.draw(lives)),
        ];
        if let Some(group) = instance.group.filter(|_| is_crashed) {
            let first = *self.groups[group].tally.first_doomed.get_or_insert(self.now);
            let shown = after.map_or(Moment(0), |after| first + HOUR.min(6 * after.longest()));
            self.tally.late_crashes_show_by = self.tally.late_crashes_show_by.max(shown);
        }
        self.after(pending, Due::Task(task, Step::Run));
        if let Some(lives) = deaths.into_iter().flatten().min() {
            self.doom(task, lives);
        }
        self.after(healthy, Due::Task(task, Step::PassHealthCheck));
    }

    /// Only tasks that never reach RUNNING slow a service down. Those that fail together count once.
    pub(super) fn fail_to_start(&mut self, task: TaskId) {
        if let Some(id) = self.tasks[task].service.filter(|id| self.services[*id].next_start <= self.now) {
            let service = &mut self.services[id];
            let wait = LONGEST_BACK_OFF.min(FIRST_BACK_OFF << service.failed_starts.min(10));
            (service.failed_starts, service.next_start) = (service.failed_starts + 1, self.now + wait);
            if !service.spec.daemon {
                self.after(wait, Due::Schedule(id));
            }
        }
        self.end_task(task, Reason::FailedToStart);
    }

    pub(super) fn doom(&mut self, task: TaskId, lives: u64) {
        self.tasks[task].will_crash = true;
        self.after(lives, Due::Task(task, Step::Crash));
    }

    /// Something that the service depends on fails, such as its database.
    pub(super) fn crash_service(&mut self, id: ServiceId, lasts: Period, at_start: bool) {
        let ends = self.now + self.random.draw(lasts);
        let service = &mut self.services[id];
        (service.outage_ends, service.fails_at_start) = (service.outage_ends.max(ends), at_start);
        let name = service.spec.name.clone();
        service.wanted.clone().into_iter().for_each(|task| self.doom(task, 0));
        self.note(None, None, Kind::Outage { service: name });
    }
}
