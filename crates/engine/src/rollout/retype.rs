//! Whether a plain instance can change type without losing anything.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{
    DeviceType, EnaSupport, InstanceAttributeName, InstanceType, InstanceTypeInfo, LocationType,
};
use changeover_core::fleet::{InstanceId, Power, Set};
use changeover_core::rollout::{Request, Rollout};

use crate::aws::groups::Group;
use crate::aws::machines::filter;
use crate::aws::sets::{Plain, set_name};
use crate::{During, Engine, Error, Result, Unless, each};

impl Engine {
    /// Tags every instance of a set with a new type, and starts the change. Nothing is tagged unless
    /// all of them can take it.
    pub async fn retype(&self, set: &str, to: &str, request: Request) -> Result<Rollout> {
        let (name, to) = (set_name(set), to.trim().to_lowercase());
        let set = self
            .group(&name)
            .await?
            .ok_or_else(|| Error::Refused(format!("no instance is tagged changeover:set={}", set.trim())))?;
        let changing = set.plain.iter().filter(|it| it.instance_type() != to).map(|it| (it, to.clone()));
        let refusals: Vec<String> =
            self.refusals(changing).await?.iter().map(|(id, why)| format!("{id} {why}.")).collect();
        if !refusals.is_empty() {
            return Err(Error::Refused(refusals.join("\n")));
        }
        let (slot, rollout) = self.prepare_rollout(&set, request).await?;
        let ids: Vec<InstanceId> = set.members.iter().map(|member| member.id.clone()).collect();
        // The lock comes first, or the new tags would start a rollout without this one's settings. It
        // waits a moment for them before it decides anything.
        self.start_rollout(slot, &rollout).await?;
        self.tag_instances(&ids, "instance-type", &to).await?;
        Ok(rollout)
    }

    pub(super) async fn observe_set(&self, set: &Group, rollout: &Rollout) -> Result<Set> {
        let power = set.plain.iter().map(|it| (it.machine.id.clone(), it.power())).collect();
        let due = set.plain.iter().filter_map(|it| {
            let asked = rollout.known.get(&it.machine.id).is_some_and(|known| known.asked);
            let to = it.wanted_type().unwrap_or_else(|| it.instance_type());
            (asked || to != it.instance_type()).then_some((it, to))
        });
        let choosing = rollout.change.is_none() && rollout.ending().is_none();
        Ok(Set { power, refusals: self.refusals(due.filter(|_| choosing)).await? })
    }

    async fn refusals<'a>(
        &self,
        changes: impl Iterator<Item = (&'a Plain, String)>,
    ) -> Result<BTreeMap<InstanceId, String>> {
        let found =
            each(changes.map(async |(it, to)| {
                Ok(self.refusal(it, &to).await?.map(|why| (it.machine.id.clone(), why)))
            }));
        Ok(found.await?.into_iter().flatten().collect())
    }

    async fn refusal(&self, plain: &Plain, to: &str) -> Result<Option<String>> {
        let (instance, id) = (&plain.described, &plain.machine.id);
        if let Some(why) = refusal_by_itself(plain) {
            return Ok(Some(why.into()));
        }
        let Some(wanted) = self.type_info(to).await? else {
            return Ok(Some(format!("cannot become {to}, which is no instance type")));
        };
        let architectures = wanted.processor_info().map_or(&[][..], |info| info.supported_architectures());
        let architecture = instance.architecture().map_or("", |it| it.as_str());
        let needs_ena =
            wanted.network_info().and_then(|info| info.ena_support()) == Some(&EnaSupport::Required);
        let present = self.type_info(&plain.instance_type()).await?;
        Ok(if present.is_none_or(|info| info.instance_storage_supported() == Some(true)) {
            Some("has instance store volumes, whose data a stop erases".into())
        } else if architectures.iter().all(|it| it.as_str() != architecture) {
            Some(format!("has the architecture {architecture}, which {to} cannot run"))
        } else if needs_ena && instance.ena_support() != Some(true) {
            Some(format!("lacks ENA support, which {to} needs"))
        } else if !self.is_offered(to, &plain.zone()).await? {
            Some(format!("is in {}, where {to} is not offered", plain.zone()))
        } else if self.has_stop_protection(id).await? {
            Some("has stop protection".into())
        } else if let Some((cluster, _)) =
            self.locate(std::slice::from_ref(id), None).await?.registrations().first()
        {
            Some(format!("is an ECS container instance of cluster {cluster}, which cannot change type"))
        } else {
            None
        })
    }

    async fn type_info(&self, name: &str) -> Result<Option<InstanceTypeInfo>> {
        let reply = self
            .clients
            .ec2()
            .describe_instance_types()
            .instance_types(InstanceType::from(name))
            .send()
            .await;
        let reply =
            reply.during("DescribeInstanceTypes").unless(|error| error.code() == "InvalidInstanceType")?;
        Ok(reply.and_then(|reply| reply.instance_types?.pop()))
    }

    async fn is_offered(&self, name: &str, zone: &str) -> Result<bool> {
        let request = self
            .clients
            .ec2()
            .describe_instance_type_offerings()
            .location_type(LocationType::AvailabilityZone);
        let request = request.filters(filter("instance-type", [name])).filters(filter("location", [zone]));
        Ok(!request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .during("DescribeInstanceTypeOfferings")?
            .is_empty())
    }

    async fn has_stop_protection(&self, instance: &InstanceId) -> Result<bool> {
        let request = self.clients.ec2().describe_instance_attribute().instance_id(&instance.0);
        let reply = request
            .attribute(InstanceAttributeName::DisableApiStop)
            .send()
            .await
            .during("DescribeInstanceAttribute")?;
        Ok(reply.disable_api_stop().and_then(|it| it.value()) == Some(true))
    }
}

/// The reasons that hold whatever the new type.
fn refusal_by_itself(plain: &Plain) -> Option<&'static str> {
    let instance = &plain.described;
    let mut owners = instance.network_interfaces().iter().filter_map(|it| it.association()?.ip_owner_id());
    let reasons = [
        (
            plain.machine.tags.contains_key("aws:autoscaling:groupName"),
            "is a member of an Auto Scaling group, which would replace it",
        ),
        (
            instance.instance_lifecycle().is_some_and(|it| it.as_str() == "spot"),
            "is a Spot Instance, which cannot change type",
        ),
        (
            instance.root_device_type() == Some(&DeviceType::InstanceStore),
            "has an instance store root volume, and cannot be stopped",
        ),
        (
            instance.hibernation_options().is_some_and(|it| it.configured() == Some(true)),
            "has hibernation enabled, and cannot change type",
        ),
        (
            owners.any(|owner| owner == "amazon"),
            "has a public address that a stop would change; give it an Elastic IP address",
        ),
        (plain.power() == Power::Stopped, "is stopped, so nothing would show that the new type works"),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
}
