//! Auto Scaling's writing calls, apart from those on hooks.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::group_reads::DEFAULT_COOLDOWN;
use super::{Reply, one_to};
use crate::api::{ApiError, Input, Service};
use crate::fleet::group::{Sizes, Tag};
use crate::fleet::launch::{Override, Reference, Source};
use crate::fleet::scaling::Cause;
use crate::fleet::stage::Stage;
use crate::fleet::{Due, Fleet, GroupId, InstanceId, Kind};
use crate::scenario::{MAX_INSTANCES, Process};
use crate::time::SECOND;

fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::invalid(Service::AutoScaling, message)
}

impl Sizes {
    /// Where no desired capacity is given, the old one is pulled within the new bounds.
    pub(in crate::fleet) fn updated(
        self,
        min: Option<u32>,
        desired: Option<u32>,
        max: Option<u32>,
    ) -> Result<Sizes, ApiError> {
        let (min, max) = (min.unwrap_or(self.min), max.unwrap_or(self.max));
        if min > max {
            return Err(invalid(format!(
                "Max bound, {max}, must be greater than or equal to min bound, {min}"
            )));
        }
        let desired = desired.unwrap_or(self.desired.clamp(min, max));
        if !(min..=max).contains(&desired) {
            return Err(invalid(format!(
                "Desired capacity:{desired} must be between the specified min size:{min} and max size:{max}"
            )));
        }
        // A blue/green rollout doubles the largest group that a scenario may have.
        if desired > 2 * MAX_INSTANCES {
            return Err(ApiError::not_modelled("a desired capacity above 20,000"));
        }
        Ok(Sizes { min, desired, max })
    }

    fn lowered(self, units: u32) -> Result<Sizes, ApiError> {
        if self.desired < self.min + units {
            return Err(invalid(format!(
                "Currently, desiredSize equals minSize ({}). Terminating instance without replacement will \
                 violate group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false \
                 or lower group's min size.",
                self.min
            )));
        }
        Ok(Sizes { desired: self.desired - units, ..self })
    }
}

fn size(input: &Input, key: &str) -> Result<Option<u32>, ApiError> {
    let checked = |size| u32::try_from(size).map_err(|_| invalid(format!("{key} must not be negative.")));
    input.int(key)?.map(checked).transpose()
}

impl Fleet {
    pub(super) fn update_group(&mut self, input: &Input) -> Reply {
        let id = self.required_group(input)?;
        let group = &self.groups[id];
        let sizes = group.sizes.updated(
            size(input, "MinSize")?,
            size(input, "DesiredCapacity")?,
            size(input, "MaxSize")?,
        )?;
        let unchangeable = [
            (
                "HealthCheckType",
                input.str("HealthCheckType").is_some_and(|it| json!(it) != json!(group.spec.health_check)),
            ),
            (
                "HealthCheckGracePeriod",
                size(input, "HealthCheckGracePeriod")?
                    .is_some_and(|it| u64::from(it) * SECOND != group.spec.grace.longest()),
            ),
            ("DefaultCooldown", size(input, "DefaultCooldown")?.is_some_and(|it| it != DEFAULT_COOLDOWN)),
            (
                "TerminationPolicies",
                input
                    .list("TerminationPolicies")
                    .iter()
                    .any(|it| json!(it) != json!(group.spec.termination_policy)),
            ),
        ];
        if let Some((name, _)) = unchangeable.iter().find(|(_, differs)| *differs) {
            return Err(ApiError::not_modelled(format_args!("a change of {name}")));
        }
        let source = self.read_source(input, &group.source)?;
        if source.is_some() && group.replacement.as_ref().is_some_and(|refresh| refresh.source.is_some()) {
            return Err(invalid(
                "An active instance refresh with a desired configuration exists. All configuration options \
                 derived from the desired configuration are not available for update while it is active.",
            ));
        }
        input.finish()?;
        self.resize(id, sizes);
        if let Some(source) = source {
            self.groups[id].source = source;
            self.resolve_source(id);
        }
        Ok(json!({}))
    }

    fn read_source(&self, input: &Input, current: &Source) -> Result<Option<Source>, ApiError> {
        let policy = input.child("MixedInstancesPolicy");
        Ok(Some(match (input.str("LaunchConfigurationName"), input.child("LaunchTemplate"), policy) {
            (None, None, None) => return Ok(None),
            (Some(name), None, None) if self.sources.configurations.contains_key(name) => {
                Source::Configuration(name.to_owned())
            }
            (Some(name), None, None) => {
                return Err(invalid(format!(
                    "Launch configuration name not found - Launch configuration {name} not found"
                )));
            }
            (None, Some(template), None) => Source::Template(self.read_reference(&template)?),
            (None, None, Some(policy)) => self.read_policy(&policy, current)?,
            _ => {
                return Err(invalid(
                    "Valid requests must contain either LaunchTemplate, LaunchConfigurationName or MixedInstancesPolicy",
                ));
            }
        }))
    }

    /// A part of the policy that the call leaves out stays as it is.
    fn read_policy(&self, policy: &Input, current: &Source) -> Result<Source, ApiError> {
        let template = policy.child("LaunchTemplate").ok_or_else(|| policy.missing("LaunchTemplate"))?;
        let reference = |input: &Input| {
            input
                .child("LaunchTemplateSpecification")
                .map(|reference| self.read_reference(&reference))
                .transpose()
        };
        let read_override = |choice: &Input| {
            let instance_type = choice.required_str("InstanceType")?.to_owned();
            let weight = size(choice, "WeightedCapacity")?;
            if weight.is_some_and(|weight| !(1..=999).contains(&weight)) {
                return Err(invalid("WeightedCapacity must be between 1 and 999."));
            }
            Ok(Override { instance_type, weight, template: reference(choice)? })
        };
        let overrides: Vec<_> =
            template.children("Overrides").iter().map(read_override).collect::<Result<_, _>>()?;
        match (reference(&template)?, current) {
            (new, Source::Mixed { base, overrides: old }) => Ok(Source::Mixed {
                base: new.unwrap_or_else(|| base.clone()),
                overrides: if overrides.is_empty() { old.clone() } else { overrides },
            }),
            (Some(base), _) => Ok(Source::Mixed { base, overrides }),
            (None, _) => Err(template.missing("LaunchTemplateSpecification")),
        }
    }

    fn read_reference(&self, input: &Input) -> Result<Reference, ApiError> {
        let (id, name) = (input.str("LaunchTemplateId"), input.str("LaunchTemplateName"));
        if id.is_some() == name.is_some() {
            return Err(invalid("Valid requests must contain either launchTemplateId or LaunchTemplateName"));
        }
        let version = input.str("Version").unwrap_or("$Default").to_owned();
        let template = self
            .sources
            .template(id, name)
            .filter(|it| self.sources.templates[*it].number(&version).is_some());
        let template = template.ok_or_else(|| {
            invalid("You must use a valid fully-formed launch template. The template or its version does not exist.")
        })?;
        Ok(Reference { template, version })
    }

    pub(super) fn set_desired_capacity(&mut self, input: &Input) -> Reply {
        let id = self.required_group(input)?;
        let desired = size(input, "DesiredCapacity")?.ok_or_else(|| input.missing("DesiredCapacity"))?;
        let sizes = self.groups[id].sizes.updated(None, Some(desired), None)?;
        input.ignore(&["HonorCooldown"]);
        input.finish()?;
        self.resize(id, sizes);
        Ok(json!({}))
    }

    /// No simulated group collects metrics, so there is none to turn off.
    pub(super) fn disable_metrics(&self, input: &Input) -> Reply {
        self.required_group(input)?;
        input.ignore(&["Metrics"]);
        Ok(json!({}))
    }

    pub(super) fn group_of(&self, name: &str) -> Option<(GroupId, InstanceId)> {
        let id = *self.instances_by_id.get(name)?;
        Some((self.instances[id].group.filter(|_| self.instances[id].stage != Stage::Outside)?, id))
    }

    fn named_members(&self, group: GroupId, names: &[&str]) -> Result<BTreeSet<InstanceId>, ApiError> {
        let member = |name: &&str| match self.group_of(name) {
            Some((_, id)) if self.instances[id].stage.is_warmed() => Err(invalid(format!(
                "The instance {name} is in a warm pool, so this operation is not allowed."
            ))),
            Some((owner, id)) if owner == group => Ok(id),
            Some(_) => Err(invalid(format!("The instance {name} is not part of the Auto Scaling group."))),
            None => Err(not_managed(name)),
        };
        names.iter().map(member).collect()
    }

    fn refuse_if_busy(&self, members: &BTreeSet<InstanceId>) -> Result<(), ApiError> {
        let is_busy = |id: &InstanceId| {
            matches!(self.instances[*id].stage, Stage::PendingWait | Stage::EnteringStandby)
        };
        match self.aws.busy_refuses_termination && members.iter().any(is_busy) {
            true => Err(ApiError::new("ScalingActivityInProgress", "A scaling activity is in progress.")),
            false => Ok(()),
        }
    }

    pub(super) fn terminate_members(&mut self, input: &Input) -> Reply {
        let decrement = input.required_bool("ShouldDecrementDesiredCapacity")?;
        let single = input.str("InstanceId");
        let (group, names) = match single {
            Some(name) => (self.group_of(name).ok_or_else(|| not_managed(name))?.0, vec![name]),
            None => (self.required_group(input)?, one_to(input, "InstanceIds", 100)?),
        };
        let members = self.named_members(group, &names)?;
        input.finish()?;
        self.refuse_if_busy(&members)?;
        if decrement {
            let instances = members.iter().map(|id| &self.instances[*id]);
            let counted =
                instances.filter(|instance| self.aws.decrement_again || !instance.stage.is_leaving());
            let sizes = self.groups[group].sizes.lowered(counted.map(|instance| instance.weight()).sum())?;
            self.resize(group, sizes);
        }
        members.iter().for_each(|id| self.terminate(*id, Cause::Request { decrement }));
        let group = &self.groups[group];
        let activities = members.iter().filter_map(|id| self.instances[*id].activity);
        let activities: Value =
            activities.map(|index| self.describe_activity(group, &group.activities[index])).collect();
        Ok(if single.is_some() {
            json!({ "Activity": activities[0] })
        } else {
            json!({ "Activities": activities })
        })
    }

    pub(super) fn set_processes(&mut self, input: &Input, suspend: bool) -> Reply {
        let id = self.required_group(input)?;
        let read = |name| {
            serde_json::from_value(json!(name)).map_err(|_| invalid(format!("Invalid process type: {name}")))
        };
        let named: Vec<Process> =
            input.list("ScalingProcesses").into_iter().map(read).collect::<Result<_, _>>()?;
        input.finish()?;
        let suspended = &mut self.groups[id].suspended;
        for process in if named.is_empty() { Process::ALL.into() } else { named } {
            if suspend {
                suspended.insert(process)
            } else {
                suspended.remove(&process)
            };
        }
        self.last_change = self.now;
        self.list_group(id);
        if !suspend {
            self.members_where(id, |_| true).into_iter().for_each(|member| self.check_health(member));
            self.wake_group(id);
        }
        Ok(json!({}))
    }

    fn members_in(
        &self,
        input: &Input,
        most: usize,
        stages: &[Stage],
    ) -> Result<(GroupId, BTreeSet<InstanceId>), ApiError> {
        let group = self.required_group(input)?;
        let members = self.named_members(group, &one_to(input, "InstanceIds", most)?)?;
        match members.iter().map(|id| &self.instances[*id]).find(|instance| !stages.contains(&instance.stage))
        {
            Some(instance) => {
                let stages: Vec<_> = stages.iter().map(|stage| stage.name()).collect();
                Err(invalid(format!("The instance {} is not in {}.", instance.id, stages.join(" or "))))
            }
            None => Ok((group, members)),
        }
    }

    pub(super) fn set_protection(&mut self, input: &Input) -> Reply {
        let (_, members) = self.members_in(input, 50, &[Stage::InService, Stage::Standby])?;
        let protected = input.required_bool("ProtectedFromScaleIn")?;
        input.finish()?;
        members.into_iter().for_each(|member| self.protect(member, protected));
        Ok(json!({}))
    }

    pub(super) fn set_health(&mut self, input: &Input) -> Reply {
        let name = input.required_str("InstanceId")?;
        let member = self.instances_by_id.get(name).copied().filter(|id| self.instances[*id].group.is_some());
        let member = member
            .ok_or_else(|| input.invalid(format!("Instance {name} is not in an Auto Scaling group.")))?;
        if input.required_str("HealthStatus")? != "Unhealthy"
            || input.bool("ShouldRespectGracePeriod")? != Some(false)
        {
            return Err(ApiError::not_modelled(
                "setting any health but Unhealthy, or within the grace period",
            ));
        }
        input.finish()?;
        self.mark_unhealthy(member);
        Ok(json!({}))
    }

    fn units(&self, members: &BTreeSet<InstanceId>) -> u32 {
        members.iter().map(|id| self.instances[*id].weight()).sum()
    }

    pub(super) fn enter_standby(&mut self, input: &Input) -> Reply {
        let (group, members) = self.members_in(input, 20, &[Stage::InService])?;
        let units =
            if input.required_bool("ShouldDecrementDesiredCapacity")? { self.units(&members) } else { 0 };
        let sizes = self.groups[group].sizes.lowered(units)?;
        input.finish()?;
        self.resize(group, sizes);
        for member in members {
            self.note_instance(member, Kind::EnteredStandby);
            self.set_stage(member, Stage::EnteringStandby);
            let wait = self.deregister(member);
            self.after(wait, Due::Standby(member));
        }
        Ok(json!({ "Activities": [] }))
    }

    pub(super) fn exit_standby(&mut self, input: &Input) -> Reply {
        let (group, members) = self.members_in(input, 20, &[Stage::Standby, Stage::EnteringStandby])?;
        self.refuse_if_busy(&members)?;
        let sizes = self.groups[group].sizes;
        let sizes = sizes.updated(None, Some(sizes.desired + self.units(&members)), None)?;
        input.finish()?;
        self.resize(group, sizes);
        for member in members {
            self.note_instance(member, Kind::LeftStandby);
            self.start_launch_hooks(member);
        }
        Ok(json!({ "Activities": [] }))
    }

    pub(super) fn tag_groups(&mut self, input: &Input, put: bool) -> Reply {
        let mut changes = Vec::new();
        for tag in input.children("Tags") {
            let group = self.existing_group(input, tag.required_str("ResourceId")?)?;
            let (key, value) = (tag.required_str("Key")?, tag.str("Value").unwrap_or_default());
            if tag.str("ResourceType") != Some("auto-scaling-group") {
                return Err(invalid("The only supported ResourceType is auto-scaling-group."));
            }
            super::instances::check_tag(input, key, value)?;
            let propagates = tag.bool("PropagateAtLaunch")?.unwrap_or(false);
            changes.push((group, key.to_owned(), Tag { value: value.to_owned(), propagates }));
        }
        if !(1..=25).contains(&changes.len()) {
            return Err(invalid("A call takes 1 to 25 tags."));
        }
        for (id, ..) in changes.iter().filter(|_| put) {
            let added = changes.iter().filter(|(group, ..)| group == id).map(|(_, key, _)| key);
            let keys: BTreeSet<_> = self.groups[*id].tags.keys().chain(added).collect();
            if keys.iter().filter(|key| !key.starts_with("aws:")).count() > 50 {
                return Err(ApiError::new("LimitExceeded", "A group can have at most 50 tags."));
            }
        }
        input.finish()?;
        for (group, key, tag) in changes {
            let tags = &mut self.groups[group].tags;
            if put {
                tags.insert(key, tag)
            } else {
                tags.remove(&key)
            };
            self.list_group(group);
        }
        Ok(json!({}))
    }
}

fn not_managed(name: &str) -> ApiError {
    invalid(format!("Instance Id not found - No managed instance found for instance ID {name}"))
}
