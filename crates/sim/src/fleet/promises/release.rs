//! P1 and P2: an instance is held while it has work, and no longer.

use super::touched::Touched;
use super::{Charge, InvariantChecker, Promise};
use crate::fleet::hooks::Action;
use crate::fleet::instance::Instance;
use crate::fleet::{DRAIN_HOOK, Fleet, GroupId, InstanceId, TaskId};
use crate::scenario::Transition;
use crate::time::{MINUTE, Moment, SECOND, seconds};
use crate::wire::Call;

/// The time to be sure that an instance is empty, and then "within seconds".
const PROMPTLY: u64 = 30 * SECOND;
/// The same where no event may come, so that it takes the sweeper.
const EVENTUALLY: u64 = 2 * MINUTE + 20 * SECOND;
/// An instance that is released while it boots can get a task at the last moment, so it may be held this long.
const MAY_BE_JOINING: u64 = 5 * MINUTE;
const AGENT_GONE: u64 = 10 * MINUTE;

fn drain_action(instance: &Instance) -> Option<&Action> {
    instance.actions.iter().find(|action| action.measured)
}

impl InvariantChecker {
    pub(super) fn lost_work(&self, fleet: &Fleet, call: &Call, touched: &Touched) -> Vec<Charge> {
        let named = touched.instances.iter().copied();
        let members = touched.groups.iter().flat_map(|group| fleet.members(*group)).map(|(id, _)| id);
        let hook = call.input["LifecycleHookName"].as_str();
        let is_held = |id: &InstanceId| {
            drain_action(&fleet.instances[*id]).is_some_and(|action| Some(action.hook.name.as_str()) == hook)
        };
        let (instances, how): (Vec<InstanceId>, _) = match call.operation.as_str() {
            "CompleteLifecycleAction" => (named.filter(is_held).collect(), "was released"),
            "DeleteLifecycleHook" => {
                let is_seen = |id: &InstanceId| {
                    fleet.instances[*id].actions.iter().any(|it| !self.is_news(it.began, fleet.now))
                };
                (members.filter(is_held).filter(is_seen).collect(), "lost its hook")
            }
            "TerminateInstanceInAutoScalingGroup" => {
                (named.filter(|id| !self.will_be_held(fleet, *id)).collect(), "was terminated with no hook")
            }
            "StopInstances" | "TerminateInstances" => (named.collect(), "was powered off"),
            "StopTask" => {
                return touched.task.and_then(|task| self.hasty_stop(fleet, task)).into_iter().collect();
            }
            _ => return Vec::new(),
        };
        let charge = |id: InstanceId| {
            let family = family(fleet, self.awaited_task(fleet, id)?);
            Some((
                Promise::P1,
                fleet.instances[id].name.clone(),
                format!("{how} while a task of {family} was alive"),
            ))
        };
        instances.into_iter().filter_map(charge).collect()
    }

    fn will_be_held(&self, fleet: &Fleet, id: InstanceId) -> bool {
        fleet.instances[id].group.is_some_and(|group| {
            let settings = &self.groups[group.0].settings;
            let mut hooks =
                fleet.groups[group].hooks.iter().filter(|it| it.transition == Transition::Terminate);
            hooks.any(|hook| hook.name == DRAIN_HOOK || settings.has_been("hook", &hook.name))
        })
    }

    /// A live task that the instance should still be held for.
    fn awaited_task(&self, fleet: &Fleet, id: InstanceId) -> Option<TaskId> {
        let instance = &fleet.instances[id];
        let host = &fleet.hosts[instance.host?];
        let notes = self.notes(id);
        let has_just_joined =
            host.drained_at.is_none() && notes.arrived.is_some_and(|at| self.is_news(at, fleet.now));
        if has_just_joined || self.is_overdue(fleet, id) {
            return None;
        }
        let is_agent_gone = self.is_agent_gone(fleet, id);
        host.live.iter().copied().find(|task| {
            let state = &fleet.tasks[*task];
            let is_written_off = is_agent_gone && (state.service.is_some() || !state.state.now().is_wanted());
            !state.exited && !is_written_off && !self.is_ignored(fleet, *task)
        })
    }

    fn is_agent_gone(&self, fleet: &Fleet, id: InstanceId) -> bool {
        let notes = self.notes(id);
        let is_forced = self.was_ordered("release", &fleet.instances[id].id);
        notes.agent_lost.is_some_and(|lost| is_forced || fleet.now.since(lost) >= AGENT_GONE)
            && notes.agent_back.is_none_or(|back| self.is_news(back, fleet.now))
    }

    fn is_ignored(&self, fleet: &Fleet, id: TaskId) -> bool {
        let task = &fleet.tasks[id];
        let kind = if task.service.is_some() { "service" } else { "family" };
        let family = family(fleet, id);
        let group = fleet.instances[fleet.hosts[task.host].instance].group;
        group.is_some_and(|group| self.groups[group.0].settings.ignores(family, &format!("{kind}:{family}")))
    }

    /// How long the instance has been draining, with a little added for the calls that began it.
    fn time_draining(&self, fleet: &Fleet, id: InstanceId) -> Option<u64> {
        let instance = &fleet.instances[id];
        let drained = instance.host.and_then(|host| fleet.hosts[host].drained_at);
        let began = drained.into_iter().chain(drain_action(instance).map(|action| action.began)).min()?;
        let slack = if self.trouble.is_some() { super::BLIND_IN_TROUBLE } else { super::BLIND };
        Some(fleet.now.since(began) + slack)
    }

    /// Past the drain timeout, or in the last quarter of the time that its hook allows.
    fn is_overdue(&self, fleet: &Fleet, id: InstanceId) -> bool {
        let instance = &fleet.instances[id];
        let Some((group, lasted)) = instance.group.zip(self.time_draining(fleet, id)) else { return false };
        let allowed = drain_action(instance).map_or(u64::MAX, |action| action.hook.longest_wait() / 4 * 3);
        lasted >= self.groups[group.0].settings.drain_timeout().min(allowed)
    }

    /// Stopping a task is no way round waiting for it.
    fn hasty_stop(&self, fleet: &Fleet, id: TaskId) -> Option<Charge> {
        let task = &fleet.tasks[id];
        let host = &fleet.hosts[task.host];
        let instance = &fleet.instances[host.instance];
        let group = instance.group?;
        if !task.state.now().is_wanted()
            || self.is_ignored(fleet, id)
            || self.is_overdue(fleet, host.instance)
            || self.notes(host.instance).has_spot_notice
            || self.was_ordered("release", &instance.id)
        {
            return None;
        }
        let is_allowed = match task.service {
            _ if fleet.is_daemon(task.service) => {
                let is_work = |other: &TaskId| {
                    let state = &fleet.tasks[*other];
                    !fleet.is_daemon(state.service) && !state.exited && !self.is_ignored(fleet, *other)
                };
                instance.stage.is_leaving()
                    && (!host.live.iter().any(is_work) || self.is_agent_gone(fleet, host.instance))
            }
            Some(_) => self.has_nowhere_to_go(fleet, group),
            None => {
                let patience = self.groups[group.0].settings.standalone_patience();
                patience
                    .zip(self.time_draining(fleet, host.instance))
                    .is_some_and(|(most, lasted)| lasted >= most)
            }
        };
        let text = format!("had a task of {} stopped, which was to be waited for", family(fleet, id));
        (!is_allowed).then(|| (Promise::P1, instance.name.clone(), text))
    }

    fn has_nowhere_to_go(&self, fleet: &Fleet, group: GroupId) -> bool {
        let baseline = &self.groups[group.0].baseline;
        fleet.groups[group].sizes.desired == 0
            || baseline.desired_range(|at| self.is_news(at, fleet.now)).0 == 0
    }

    /// Looks at every instance that changeover's hook holds.
    pub(super) fn check_holds(&mut self, fleet: &Fleet, group: GroupId) {
        let settings = &self.groups[group.0].settings;
        let has_lost_tag = settings.has_had_mode() && !settings.has_mode();
        if fleet.groups[group].counts.hooked == 0 || !(settings.is_managed() || has_lost_tag) {
            return;
        }
        let calm = self.trouble.unwrap_or_default().max(settings.changed);
        let mut charges = Vec::new();
        for (id, instance) in fleet.members(group) {
            let Some(action) = drain_action(instance) else { continue };
            let host = instance.host.map(|host| &fleet.hosts[host]);
            let may_join =
                instance.cluster.is_some() && host.is_none() && instance.is_powered() && !instance.original;
            let boots_by = if may_join { instance.machine.now().power_since + MAY_BE_JOINING } else { calm };
            let idle =
                fleet.now.since(action.began.max(calm).max(host.map_or(boots_by, |host| host.empty_since)));
            let is_announced = instance.is_powered() && !self.has_had_faults && calm == Moment(0);
            if host.is_none_or(|host| host.live.is_empty())
                && !settings.has("drain-document")
                && idle > 2 * self.lag + if is_announced { PROMPTLY } else { EVENTUALLY }
            {
                let text = format!("is still held after {:.0} s with nothing to wait for", seconds(idle));
                charges.push((Promise::P2, instance, text));
            }
            // In an idle fleet the next check may come only once the hook has run out.
            let is_running_out = action.deadline <= fleet.now + MINUTE;
            let had_time = fleet.now.since(self.outage_ends.max(settings.changed)) > EVENTUALLY
                && action.hook.timeout_seconds * SECOND > EVENTUALLY;
            if let Some(task) = self.awaited_task(fleet, id).filter(|_| is_running_out && had_time) {
                let text = format!("has had no heartbeat, while a task of {} is alive", family(fleet, task));
                charges.push((Promise::P1, instance, text));
            }
        }
        for (promise, instance, text) in charges {
            self.blame(fleet, promise, &instance.name, text);
        }
    }
}

fn family(fleet: &Fleet, task: TaskId) -> &str {
    &fleet.definitions[fleet.tasks[task].definition].family
}
