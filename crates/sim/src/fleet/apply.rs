//! Carries out a scenario's events.

use serde_json::{Value, json};

use super::group::{Life, MAX_ZONES};
use super::launch::{Image, Source};
use super::replacement::Replacer;
use super::scaling::Cause;

use super::{Due, Fleet, GroupId, HostId, InstanceId, Kind, Notice, ServiceId, zone_name};
use crate::api::{ApiError, Service};
use crate::scenario::{Action, Flaw, Period, Process};
use crate::time::MINUTE;

const SPOT_NOTICE: u64 = 2 * MINUTE;
const REFRESH_WARMUP: Period = Period::seconds(300);

impl Fleet {
    /// Fails if AWS would refuse the action at this moment, or if it is not an action on the fleet.
    pub fn apply(&mut self, action: &Action) -> Result<(), String> {
        let outcome = self.act(action);
        self.last_change = self.now;
        self.advance(self.now);
        outcome
    }

    fn act(&mut self, action: &Action) -> Result<(), String> {
        match action {
            Action::UpdateLaunch {
                group,
                flaw,
                launch,
                after,
                image,
                cpu,
                memory,
                instance_type,
                trunking,
            } => {
                let id = self.live_group(group)?;
                let spec = &mut self.groups[id].spec;
                spec.launch = launch.unwrap_or(spec.launch);
                (spec.cpu, spec.memory) = (cpu.unwrap_or(spec.cpu), memory.unwrap_or(spec.memory));
                spec.instance_type = instance_type.clone().or(spec.instance_type.take());
                spec.trunking = trunking.unwrap_or(spec.trunking);
                self.update_launch(id, Image { name: image.clone(), flaw: flaw.clone(), after: *after })?;
            }
            Action::CrashService { service, lasts, at_start } => {
                self.crash_service(self.service_named(service)?, *lasts, *at_start)
            }
            Action::DeployService { service, fails_for } => {
                self.deploy(self.service_named(service)?, *fails_for)
            }
            Action::Resize { group, min, max, desired } => self.update_sizes(group, *min, *desired, *max)?,
            Action::ScheduledAction { group, min, max, desired } => {
                let id = self.live_group(group)?;
                if self.groups[id].allows(Process::ScheduledActions) {
                    let sizes = self.groups[id].sizes.updated(*min, *desired, *max).map_err(refusal)?;
                    self.resize(id, sizes);
                }
            }
            Action::ScalingPolicy { group, desired, simple } => {
                self.set_policy(self.live_group(group)?, *desired, *simple)
            }
            Action::ResizeElsewhere { group, desired, place } => {
                let request =
                    json!({ "autoScalingGroupName": group, "minSize": 0, "desiredCapacity": desired });
                let detail = self.logged_call("autoscaling", "UpdateAutoScalingGroup", request, Value::Null);
                self.notices.push(Notice::Forwarded {
                    from: *place,
                    source: "aws.autoscaling".to_owned(),
                    detail,
                });
            }
            Action::ZoneOutage { zone, lasts } => {
                self.zone_outages[*zone as usize - 1] = self.now + self.random.draw(*lasts);
            }
            Action::StopSsmAgent { instance } => {
                let id = self.named(instance)?;
                self.instances[id].has_ssm_agent = false;
            }
            Action::AddZone { group } => {
                let id = self.live_group(group)?;
                if self.groups[id].zones().len() == MAX_ZONES {
                    return Err(format!("{group} is already in all {MAX_ZONES} zones"));
                }
                self.groups[id].spec.zones += 1;
            }
            Action::InstanceRefresh { group, batch, pause, new_image, flaw } => {
                let id = self.idle_group(group)?;
                let source = (*new_image || flaw.is_some()).then(|| self.publish_update(id, with(flaw)));
                let batch = batch.unwrap_or(self.groups[id].sizes.desired.div_ceil(10)).max(1);
                let pause = self.random.draw(pause.unwrap_or(REFRESH_WARMUP));
                self.start_replacement(id, Replacer::Refresh, source, batch, pause);
            }
            Action::StackRollingUpdate { group, batch, pause, flaw } => {
                let id = self.idle_group(group)?;
                self.update_launch(id, with(flaw))?;
                let pause = self.random.draw(pause.unwrap_or_default());
                self.start_replacement(id, Replacer::Stack, None, batch.unwrap_or(1), pause);
            }
            Action::DeleteGroup { group } => self.delete_group(group)?,
            Action::Terminate { instance, decrement } => {
                let id = &self.instances[self.named(instance)?].id;
                let input = json!({ "InstanceId": id, "ShouldDecrementDesiredCapacity": decrement });
                self.as_owner("TerminateInstanceInAutoScalingGroup", input)?;
            }
            Action::MarkUnhealthy { instance } => self.mark_unhealthy(self.named(instance)?),
            Action::PowerOff { instance } => self.terminate_machine(self.named(instance)?),
            Action::SpotInterruption { instance } => self.interrupt(self.named(instance)?),
            Action::Protect { instance } => self.protect(self.named(instance)?, true),
            Action::Unprotect { instance } => self.protect(self.named(instance)?, false),
            Action::DisconnectAgent { instance, lasts } => {
                let host = self.host_named(instance)?;
                self.disconnect(host);
                if let Some(lasts) = lasts.map(|period| self.random.draw(period)) {
                    self.after(lasts, Due::Reconnect(host));
                }
            }
            Action::ImpairRuntime { instance, lasts } => {
                let host = self.host_named(instance)?;
                self.set_impaired(host, true);
                if let Some(lasts) = lasts.map(|period| self.random.draw(period)) {
                    self.after(lasts, Due::RuntimeRecovers(host));
                }
            }
            Action::BreakNextLaunch { group } => {
                let id = self.live_group(group)?;
                self.groups[id].tally.launches_to_break += 1;
            }
            Action::RegisterAgain { instance } => {
                let host = &self.hosts[self.host_named(instance)?];
                self.register_again(host.instance, host.cluster);
            }
            Action::Tag { group, node, instance, tags } => {
                let changes = tags.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
                self.retag(
                    group.as_deref(),
                    node.as_ref().or(instance.as_ref()),
                    "CreateOrUpdateTags",
                    changes,
                )?;
            }
            Action::Untag { group, node, instance, keys } => {
                let changes = keys.iter().map(|key| (key.clone(), None)).collect();
                self.retag(group.as_deref(), node.as_ref().or(instance.as_ref()), "DeleteTags", changes)?;
            }
            Action::Alarm { name, state } => self.set_alarm(name, *state),
            Action::FailCalls { operation, code, message, lasts } => {
                let until = self.now + self.random.draw(*lasts);
                self.refusals.fail(operation, code, message.as_deref(), until);
            }
            Action::StopExecution { .. }
            | Action::RedriveExecution { .. }
            | Action::StartExecution { .. }
            | Action::Run { .. } => return Err("this is not an action on the fleet".to_owned()),
        }
        Ok(())
    }

    fn live_group(&self, name: &str) -> Result<GroupId, String> {
        self.group_named(name).ok_or_else(|| format!("there is no group {name}"))
    }

    fn service_named(&self, name: &str) -> Result<ServiceId, String> {
        let found = self.services.iter().position(|service| service.spec.name == name);
        found.map(ServiceId).ok_or_else(|| format!("there is no service {name}"))
    }

    fn idle_group(&self, name: &str) -> Result<GroupId, String> {
        let id = self.live_group(name)?;
        match self.groups[id].replacement {
            Some(_) => Err(format!("a refresh or a rolling update of {name} is already in progress")),
            None => Ok(id),
        }
    }

    fn named(&self, name: &str) -> Result<InstanceId, String> {
        let id = self.instances_by_name.get(name).filter(|id| !self.instances[**id].is_destroyed());
        id.copied().ok_or_else(|| format!("instance {name} is gone"))
    }

    fn host_named(&self, name: &str) -> Result<HostId, String> {
        self.instances[self.named(name)?].host.ok_or_else(|| format!("instance {name} is in no ECS cluster"))
    }

    /// Calls Auto Scaling as anyone else would, so that the same rules and events apply.
    fn as_owner(&mut self, operation: &str, input: Value) -> Result<(), String> {
        let input = super::without_nulls(input);
        self.dispatch(Service::AutoScaling, operation, &input, self.now).map(drop).map_err(refusal)
    }

    fn update_sizes(
        &mut self,
        group: &str,
        min: Option<u32>,
        desired: Option<u32>,
        max: Option<u32>,
    ) -> Result<(), String> {
        let input = json!({ "AutoScalingGroupName": group, "MinSize": min, "DesiredCapacity": desired, "MaxSize": max });
        self.as_owner("UpdateAutoScalingGroup", input)
    }

    fn publish_update(&mut self, id: GroupId, image: Image) -> Source {
        self.groups[id].tally.first_update.get_or_insert(self.now);
        self.publish(id, image)
    }

    fn update_launch(&mut self, id: GroupId, image: Image) -> Result<(), String> {
        let old = self.groups[id].source.clone();
        let new = self.publish_update(id, image);
        // An owner who relies on an alias only moves that, whatever has become of the group.
        if new == std::mem::replace(&mut self.groups[id].owners_source, new.clone()) {
            self.resolve_source(id);
            return Ok(());
        }
        let (key, mut member) = self.sources.member(&new);
        name_templates_by_id(&mut member);
        self.as_owner(
            "UpdateAutoScalingGroup",
            json!({ "AutoScalingGroupName": self.groups[id].spec.name, key: member }),
        )?;
        if let Source::Configuration(name) = old {
            self.sources.configurations.remove(&name);
        }
        Ok(())
    }

    fn delete_group(&mut self, name: &str) -> Result<(), String> {
        let id = self.live_group(name)?;
        self.update_sizes(name, Some(0), Some(0), Some(0))?;
        self.groups[id].life = Life::Emptying;
        for member in
            self.members_where(id, |instance| instance.stage.is_capacity() || instance.stage.is_standby())
        {
            self.terminate(member, Cause::Deletion);
        }
        self.wake_group(id);
        Ok(())
    }

    fn interrupt(&mut self, id: InstanceId) {
        let instance = &self.instances[id];
        // This event's ARN has the zone in place of the Region, and no account.
        let resources = vec![format!("arn:aws:ec2:{}:instance/{}", zone_name(instance.zone), instance.id)];
        let detail = json!({ "instance-id": instance.id, "instance-action": "terminate" });
        self.announce("aws.ec2", "EC2 Spot Instance Interruption Warning", resources, detail);
        self.note_instance(id, Kind::SpotNotice);
        self.after(SPOT_NOTICE, Due::Reclaim(id));
    }

    pub(super) fn protect(&mut self, id: InstanceId, protected: bool) {
        self.instances[id].protected = protected;
        self.list(id);
        if let Some(group) = self.instances[id].group {
            self.wake_group(group);
        }
    }

    fn retag(
        &mut self,
        group: Option<&str>,
        instance: Option<&String>,
        operation: &str,
        changes: Vec<(String, Option<String>)>,
    ) -> Result<(), String> {
        if let Some(instance) = instance {
            self.tag_instance(self.named(instance)?, changes);
            return Ok(());
        }
        let tags = changes.iter().map(|(key, value)| {
            json!({ "ResourceId": group, "ResourceType": "auto-scaling-group", "Key": key, "Value": value })
        });
        self.as_owner(operation, json!({ "Tags": tags.collect::<Value>() }))
    }
}

fn with(flaw: &Option<Flaw>) -> Image {
    Image { flaw: flaw.clone(), ..Image::default() }
}

fn refusal(error: ApiError) -> String {
    error.message
}

/// A description gives a template's id and its name, but a request may give only one.
fn name_templates_by_id(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(name_templates_by_id),
        Value::Object(members) => {
            members.remove("LaunchTemplateName");
            members.values_mut().for_each(name_templates_by_id);
        }
        _ => {}
    }
}
