//! EC2 instances and their types.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{self, AttributeValue, Filter, Instance, InstanceAttributeName, LocationType, Tag};
use changeover_core::policy::PREFIX;
use changeover_core::{Ec2Instance, Ec2Instances, InstanceId, InstanceType};

use super::{Aws, During, count, owned, timestamp};
use crate::{Result, Unless, each};

fn instance(it: &Instance) -> Ec2Instance {
    let mut owners = it.network_interfaces().iter().filter_map(|it| it.association()?.ip_owner_id());
    Ec2Instance {
        id: InstanceId(owned(it.instance_id())),
        state: owned(it.state().and_then(|state| state.name())),
        instance_type: owned(it.instance_type()),
        zone: owned(it.placement().and_then(|placement| placement.availability_zone())),
        vpc: it.vpc_id.clone(),
        tags: it.tags().iter().map(|tag| (owned(tag.key()), owned(tag.value()))).collect(),
        launched: it.launch_time().and_then(timestamp),
        image: it.image_id.clone(),
        address: it.private_ip_address().or(it.ipv6_address()).and_then(|ip| ip.parse().ok()),
        architecture: owned(it.architecture()),
        has_ena: it.ena_support() == Some(true),
        is_spot: owned(it.instance_lifecycle()) == "spot",
        has_instance_store_root: owned(it.root_device_type()) == "instance-store",
        can_hibernate: it.hibernation_options().is_some_and(|it| it.configured() == Some(true)),
        has_dynamic_address: owners.any(|owner| owner == "amazon"),
    }
}

fn instance_type(it: &types::InstanceTypeInfo) -> InstanceType {
    let architectures = it.processor_info().into_iter().flat_map(|it| it.supported_architectures());
    InstanceType {
        architectures: architectures.map(ToString::to_string).collect(),
        needs_ena: owned(it.network_info().and_then(|it| it.ena_support())) == "required",
        has_instance_store: it.instance_storage_supported() == Some(true),
        most_interfaces: it.network_info().and_then(|it| it.maximum_network_interfaces()).map(count),
        vcpus: count(it.v_cpu_info().and_then(|it| it.default_v_cpus())),
        memory: it.memory_info().and_then(|it| it.size_in_mib()?.try_into().ok()).unwrap_or(0),
        gpus: it.gpu_info().into_iter().flat_map(|it| it.gpus()).map(|it| count(it.count())).sum(),
    }
}

pub(super) fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(Into::into).collect())).build()
}

impl Aws {
    /// Asking by filter makes an instance that EC2 does not know yet no error.
    pub async fn instances(&self, ids: &[InstanceId]) -> Result<Ec2Instances> {
        let mut instances = Ec2Instances::new();
        // One batch at a time: a described instance is several kilobytes.
        for batch in ids.chunks(200) {
            let found =
                self.describe_instances(vec![filter("instance-id", batch.iter().map(|id| &id.0))]).await?;
            instances.extend(found.into_iter().map(|it| (it.id.clone(), it)));
        }
        Ok(instances)
    }

    pub async fn instance(&self, id: &InstanceId) -> Result<Option<Ec2Instance>> {
        Ok(self.instances(std::slice::from_ref(id)).await?.remove(id))
    }

    pub(super) async fn describe_instances(&self, filters: Vec<Filter>) -> Result<Vec<Ec2Instance>> {
        let request = self.clients.ec2().describe_instances().set_filters(Some(filters)).max_results(1000);
        let found =
            request.into_paginator().items().send().try_collect().await.during("DescribeInstances")?;
        Ok(found.iter().flat_map(|reservation| reservation.instances()).map(instance).collect())
    }

    pub(crate) async fn instance_types(&self, names: &[&str]) -> Result<BTreeMap<String, InstanceType>> {
        let pages = each(names.chunks(100).map(async |batch| {
            let names = batch.iter().map(|name| (*name).into()).collect();
            let request = self.clients.ec2().describe_instance_types().set_instance_types(Some(names));
            request.into_paginator().items().send().try_collect().await.during("DescribeInstanceTypes")
        }));
        Ok(pages.await?.iter().flatten().map(|it| (owned(it.instance_type()), instance_type(it))).collect())
    }

    /// None if there is no such type.
    pub async fn instance_type(&self, name: &str) -> Result<Option<InstanceType>> {
        let found =
            self.instance_types(&[name]).await.unless(|error| error.code() == "InvalidInstanceType")?;
        Ok(found.and_then(|mut found| found.remove(name)))
    }

    pub(crate) async fn is_offered(&self, name: &str, zone: &str) -> Result<bool> {
        let request = self.clients.ec2().describe_instance_type_offerings();
        let request = request.filters(filter("instance-type", [name])).filters(filter("location", [zone]));
        let pages = request.location_type(LocationType::AvailabilityZone).into_paginator().items().send();
        Ok(!pages.try_collect().await.during("DescribeInstanceTypeOfferings")?.is_empty())
    }

    pub(crate) async fn has_stop_protection(&self, id: &InstanceId) -> Result<bool> {
        let request = self.clients.ec2().describe_instance_attribute().instance_id(&id.0);
        let reply = request.attribute(InstanceAttributeName::DisableApiStop).send().await;
        Ok(reply.during("DescribeInstanceAttribute")?.disable_api_stop.and_then(|it| it.value) == Some(true))
    }

    /// Never forced: that would risk the instance's file systems.
    pub(crate) async fn stop_instance(&self, id: &InstanceId) -> Result<()> {
        self.clients.ec2().stop_instances().instance_ids(&id.0).send().await.during("StopInstances").map(drop)
    }

    pub(crate) async fn start_instance(&self, id: &InstanceId) -> Result<()> {
        let request = self.clients.ec2().start_instances().instance_ids(&id.0);
        request.send().await.during("StartInstances").map(drop)
    }

    pub(crate) async fn set_instance_type(&self, id: &InstanceId, to: &str) -> Result<()> {
        let request = self.clients.ec2().modify_instance_attribute().instance_id(&id.0);
        let request = request.instance_type(AttributeValue::builder().value(to).build());
        request.send().await.during("ModifyInstanceAttribute").map(drop)
    }

    /// Sets `changeover:<name>` on instances.
    pub async fn tag_instances(&self, ids: &[InstanceId], name: &str, value: &str) -> Result<()> {
        for batch in ids.chunks(1000) {
            let tag = Tag::builder().key(format!("{PREFIX}{name}")).value(value).build();
            let request = self.clients.ec2().create_tags().set_resources(super::id_list(batch)).tags(tag);
            request.send().await.during("CreateTags")?;
        }
        Ok(())
    }
}
