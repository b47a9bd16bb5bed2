//! Lifecycle hooks, and the actions that hold an instance.

use serde_json::json;

use super::host::HostStatus;
use super::scaling::Cause;
use super::stage::Stage;
use super::{DRAIN_HOOK, DRAIN_HOOK_TAG, Due, Fleet, HostId, InstanceId, Kind, Notice, without_nulls};
use crate::api::ACCOUNT;
use crate::scenario::{HookResult, Period, Transition};
use crate::time::{HOUR, Moment, SECOND};

pub(super) const MANAGED_DRAINING_HOOK: &str = "ecs-managed-draining-termination-hook";
const LONGEST_WAIT: u64 = 48 * HOUR;

#[derive(Clone)]
pub(super) struct Hook {
    pub name: String,
    pub transition: Transition,
    pub timeout_seconds: u64,
    pub default_result: HookResult,
    pub target: Option<String>,
    pub role: Option<String>,
    pub metadata: Option<String>,
    /// When the tool that owns the hook answers it.
    pub completes_after: Option<Period>,
}

impl Hook {
    pub fn new(name: &str, transition: Transition) -> Self {
        Self {
            name: name.to_owned(),
            transition,
            timeout_seconds: 3600,
            default_result: HookResult::Abandon,
            target: None,
            role: None,
            metadata: None,
            completes_after: None,
        }
    }

    pub fn longest_wait(&self) -> u64 {
        LONGEST_WAIT.min(100 * self.timeout_seconds * SECOND)
    }

    pub fn transition_name(&self) -> &'static str {
        match self.transition {
            Transition::Launch => "autoscaling:EC2_INSTANCE_LAUNCHING",
            Transition::Terminate => "autoscaling:EC2_INSTANCE_TERMINATING",
        }
    }
}

/// One hook holding one instance.
pub(super) struct Action {
    pub hook: Hook,
    pub token: String,
    pub began: Moment,
    pub deadline: Moment,
    /// Whether the result's `drains` counts it.
    pub measured: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Completed(HookResult),
    TimedOut(HookResult),
    HookDeleted,
}

impl Ending {
    pub const CONTINUED: Self = Self::Completed(HookResult::Continue);
}

impl Fleet {
    pub(super) fn start_launch_hooks(&mut self, id: InstanceId) {
        self.hold(id, Stage::PendingWait);
    }

    pub(super) fn start_termination_hooks(&mut self, id: InstanceId) {
        let is_reused = self.instances[id].stage == Stage::Returning;
        self.hold(id, if is_reused { Stage::ReturningWait } else { Stage::TerminatingWait });
    }

    /// Enters a waiting stage and starts its hooks, or passes through it if there are none.
    pub(super) fn hold(&mut self, id: InstanceId, stage: Stage) {
        let Some(group) = self.instances[id].group.map(|group| &self.groups[group]) else { return };
        let transition = if stage == Stage::PendingWait { Transition::Launch } else { Transition::Terminate };
        let hooks: Vec<Hook> =
            group.hooks.iter().filter(|hook| hook.transition == transition).cloned().collect();
        let drain_hook = group.tags.get(DRAIN_HOOK_TAG).map_or(DRAIN_HOOK, |tag| tag.value.trim()).to_owned();
        self.instances[id].stage = stage;
        if hooks.is_empty() {
            return self.proceed(id, HookResult::Continue);
        }
        for hook in hooks {
            let token = self.random.uuid();
            self.note_instance(id, Kind::HookStarted { hook: hook.name.clone() });
            self.announce_action(id, &hook, &token);
            if let Some(delay) = hook.completes_after.map(|period| self.random.draw(period)) {
                self.after(delay, Due::HookAnswer { instance: id, token: token.clone() });
            }
            if hook.name == MANAGED_DRAINING_HOOK {
                match self.instances[id].host {
                    Some(host) => self.wake_host(host),
                    None => self
                        .after(super::ECS_REACTION, Due::HookAnswer { instance: id, token: token.clone() }),
                }
            }
            let measured = transition == Transition::Terminate && hook.name == drain_hook;
            let action = Action { hook, token: token.clone(), began: self.now, deadline: self.now, measured };
            self.instances[id].actions.push(action);
            self.heartbeat(id, &token);
        }
        self.recount(id);
    }

    fn announce_action(&mut self, id: InstanceId, hook: &Hook, token: &str) {
        let instance = &self.instances[id];
        let Some(group) = instance.group.map(|group| &self.groups[group]) else { return };
        let (origin, destination, verb, shouted) = match instance.stage {
            Stage::PendingWait if instance.starts > 1 => {
                ("WarmPool", "AutoScalingGroup", "launch", "LAUNCHING")
            }
            Stage::PendingWait => ("EC2", "AutoScalingGroup", "launch", "LAUNCHING"),
            Stage::ReturningWait => ("AutoScalingGroup", "WarmPool", "terminate", "TERMINATING"),
            Stage::WarmTerminatingWait => ("WarmPool", "EC2", "terminate", "TERMINATING"),
            _ => ("AutoScalingGroup", "EC2", "terminate", "TERMINATING"),
        };
        let detail = without_nulls(json!({
            "LifecycleActionToken": token,
            "AutoScalingGroupName": group.spec.name,
            "LifecycleHookName": hook.name,
            "EC2InstanceId": instance.id,
            "LifecycleTransition": hook.transition_name(),
            "NotificationMetadata": hook.metadata,
            "Origin": origin,
            "Destination": destination,
        }));
        let resources = vec![group.arn.clone()];
        let subject =
            format!("Auto Scaling:  Lifecycle action '{shouted}' for instance {} in progress.", instance.id);
        self.notify(hook, subject, detail.clone());
        self.announce("aws.autoscaling", &format!("EC2 Instance-{verb} Lifecycle Action"), resources, detail);
    }

    /// Sends a message to the hook's topic, if it has one.
    pub(super) fn notify(&mut self, hook: &Hook, subject: String, mut message: serde_json::Value) {
        let Some(topic_arn) = hook.target.clone() else { return };
        message["Service"] = json!("AWS Auto Scaling");
        message["Time"] = json!(format!("{:.3}", self.now.timestamp()));
        message["RequestId"] = json!(self.random.uuid());
        message["AccountId"] = json!(ACCOUNT);
        self.notices.push(Notice::Sns { topic_arn, subject, message: message.to_string() });
    }

    pub(super) fn heartbeat(&mut self, id: InstanceId, token: &str) {
        let Some(action) = self.instances[id].actions.iter_mut().find(|action| action.token == token) else {
            return;
        };
        // ECS keeps its own hook alive for as long as it can.
        let is_managed = action.hook.name == MANAGED_DRAINING_HOOK;
        let renewed = self.now + if is_managed { LONGEST_WAIT } else { action.hook.timeout_seconds * SECOND };
        action.deadline = renewed.min(action.began + action.hook.longest_wait());
        let wait = action.deadline.since(self.now);
        self.after(wait, Due::HookTimeout { instance: id, token: token.to_owned() });
    }

    pub(super) fn time_out(&mut self, id: InstanceId, token: &str) {
        let mut actions = self.instances[id].actions.iter();
        if let Some(action) = actions.find(|action| action.token == token && action.deadline <= self.now) {
            self.complete(id, token, Ending::TimedOut(action.hook.default_result));
        }
    }

    pub(super) fn complete(&mut self, id: InstanceId, token: &str, ending: Ending) {
        let Some(index) = self.instances[id].actions.iter().position(|action| action.token == token) else {
            return;
        };
        self.measure_drain(id);
        let actions = &mut self.instances[id].actions;
        let Action { hook: Hook { name: hook, .. }, measured, began, .. } = actions.remove(index);
        let (result, kind) = match ending {
            Ending::Completed(result) => (result, Kind::HookCompleted { hook }),
            Ending::TimedOut(result) => (result, Kind::HookTimedOut { hook }),
            Ending::HookDeleted => (HookResult::Continue, Kind::HookCompleted { hook }),
        };
        if result == HookResult::Abandon {
            actions.clear();
        }
        let is_last = actions.is_empty();
        if measured {
            self.tally.observe_ending(ending);
            self.measure_release(id, began);
        }
        self.note_instance(id, kind);
        if is_last {
            self.proceed(id, result);
        }
    }

    fn proceed(&mut self, id: InstanceId, result: HookResult) {
        match (self.instances[id].stage, result) {
            (Stage::PendingWait, HookResult::Continue) => self.enter_service(id),
            (Stage::PendingWait, HookResult::Abandon) => self.terminate(id, Cause::AbandonedLaunch),
            (Stage::ReturningWait, HookResult::Continue) if !self.instances[id].is_destroyed() => {
                self.park(id)
            }
            (Stage::WarmTerminatingWait, _) => self.finish_termination(id, Stage::WarmTerminatingProceed),
            _ => self.finish_termination(id, Stage::TerminatingProceed),
        }
    }

    /// ECS managed draining: drains a host that its hook holds, and answers once the host is empty.
    pub(super) fn drain_as_ecs(&mut self, host: HostId) {
        let id = self.hosts[host].instance;
        let action =
            self.instances[id].actions.iter().find(|action| action.hook.name == MANAGED_DRAINING_HOOK);
        let Some(token) = action.map(|action| action.token.clone()) else { return };
        if self.hosts[host].state.now().status == HostStatus::Active {
            self.set_host_status(host, HostStatus::Draining);
        }
        if self.hosts[host].live.is_empty() {
            self.complete(id, &token, Ending::CONTINUED);
        }
    }
}
