//! What a call is aimed at, and P8: changeover touches only what is tagged for it, and its own hook.

use std::collections::BTreeSet;

use super::settings::setting_name;
use super::{Charge, InvariantChecker, Promise};
use crate::api::Input;
use crate::fleet::calls::last_part;
use crate::fleet::instance::Instance;
use crate::fleet::stage::Stage;
use crate::fleet::{DRAIN_HOOK, Fleet, GroupId, InstanceId, TaskId};
use crate::wire::Call;

pub(super) struct Touched {
    /// Those that it names, and those of its instances.
    pub groups: BTreeSet<GroupId>,
    pub instances: BTreeSet<InstanceId>,
    pub task: Option<TaskId>,
}

impl Touched {
    pub fn by(call: &Call, fleet: &Fleet) -> Self {
        let input = Input::new(call.service, &call.input);
        let inner = |list: &str, key: &'static str| {
            input.children(list).into_iter().filter_map(move |item| item.str(key))
        };
        let task = input.str("task").and_then(|arn| fleet.tasks_by_id.get(last_part(arn))).copied();
        let hosts = input.list("containerInstances").into_iter().chain(inner("attributes", "targetId"));
        let hosts = hosts.filter_map(|arn| fleet.hosts_by_id.get(last_part(arn)).copied());
        let hosts = hosts.chain(task.map(|task| fleet.tasks[task].host));
        let named = ["InstanceId", "InstanceIds", "ResourceId"].into_iter().flat_map(|key| input.list(key));
        let named = named.chain(inner("Targets", "Id")).chain(inner("Instances", "InstanceId"));
        let mut instances: BTreeSet<InstanceId> =
            named.filter_map(|id| fleet.instances_by_id.get(id).copied()).collect();
        instances.extend(hosts.map(|host| fleet.hosts[host].instance));
        let names = input.list("AutoScalingGroupName").into_iter().chain(inner("Tags", "ResourceId"));
        let mut groups: BTreeSet<GroupId> = names.filter_map(|name| fleet.group_named(name)).collect();
        if let Some(token) = input.str("LifecycleActionToken") {
            let members = groups.iter().flat_map(|group| fleet.members(*group));
            let held = members.filter(|(_, it)| it.actions.iter().any(|action| action.token == token));
            instances.extend(held.map(|(id, _)| id));
        }
        groups.extend(instances.iter().filter_map(|id| fleet.instances[*id].group));
        Self { groups, instances, task }
    }
}

/// Whether the call answers changeover's hook, or drains an instance that is leaving a group which has that hook.
fn answers_own_hook(fleet: &Fleet, call: &Call, touched: &Touched, group: GroupId) -> bool {
    let has_hook = fleet.groups[group].hooks.iter().any(|hook| hook.name == DRAIN_HOOK);
    let is_held = |id: &InstanceId| fleet.instances[*id].actions.iter().any(|action| action.measured);
    let is_leaving = |id: &InstanceId| is_held(id) || (has_hook && fleet.instances[*id].stage.is_leaving());
    match call.operation.as_str() {
        "CompleteLifecycleAction" | "RecordLifecycleActionHeartbeat" => {
            (has_hook && call.input["LifecycleHookName"] == DRAIN_HOOK)
                || touched.instances.iter().all(is_held)
        }
        "UpdateContainerInstancesState" | "StopTask" | "SendCommand" => {
            touched.instances.iter().all(is_leaving)
        }
        _ => false,
    }
}

impl InvariantChecker {
    pub(super) fn trespasses(&self, fleet: &Fleet, call: &Call, touched: &Touched) -> Vec<Charge> {
        let groups = touched.groups.iter().filter(|id| {
            let settings = &self.groups[id.0].settings;
            let was_just_untagged = settings.has_had_mode() && self.is_news(settings.changed, fleet.now);
            !settings.has_mode() && !was_just_untagged && !answers_own_hook(fleet, call, touched, **id)
        });
        let nodes = touched.instances.iter().map(|id| &fleet.instances[*id]).filter(|instance| {
            let starting = instance.node.iter().flat_map(|node| node.tags.keys());
            let mut keys = instance.machine.now().tags.keys().chain(starting);
            instance.group.is_none() && !keys.any(|key| setting_name(key).as_deref() == Some("set"))
        });
        let names = groups.map(|id| &fleet.groups[*id].spec.name).chain(nodes.map(|node| &node.name));
        let text = || format!("is not tagged for changeover, which called {}", call.operation);
        let mut charges: Vec<Charge> = names.map(|name| (Promise::P8, name.clone(), text())).collect();
        if call.input["LifecycleActionResult"] == "ABANDON" {
            let is_new = |it: &Instance| it.stage == Stage::PendingWait && !it.original;
            let instances = touched.instances.iter().map(|id| &fleet.instances[*id]);
            let spared = instances.filter(|it| !it.actions.is_empty() && !is_new(it));
            charges.extend(spared.map(|it| {
                (Promise::P8, it.name.clone(), "was abandoned, and is no new instance".to_owned())
            }));
        }
        charges
    }
}
