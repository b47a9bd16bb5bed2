//! Reading EC2 instances.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{Filter, Instance, InstanceType};
use changeover_core::fleet::InstanceId;
use changeover_core::policy;
use changeover_core::rollout::Facts;

use super::{count, owned, timestamp};
use crate::{During, Engine, Result, each};

#[derive(Clone, Debug)]
pub struct Machine {
    pub id: InstanceId,
    pub state: String,
    pub vpc: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub facts: Facts,
}

impl Machine {
    pub(crate) fn new(instance: &Instance) -> Machine {
        let mut machine = Machine {
            id: InstanceId(owned(instance.instance_id())),
            state: owned(instance.state().and_then(|state| state.name()).map(|name| name.as_str())),
            vpc: instance.vpc_id.clone(),
            tags: instance.tags().iter().map(|tag| (owned(tag.key()), owned(tag.value()))).collect(),
            facts: Facts {
                launched: instance.launch_time().and_then(timestamp),
                image: instance.image_id.clone(),
                address: instance
                    .private_ip_address()
                    .or(instance.ipv6_address())
                    .and_then(|ip| ip.parse().ok()),
                order: None,
            },
        };
        machine.facts.order = machine.tag("order").and_then(|order| order.parse().ok());
        machine
    }

    /// The value of `changeover:<name>`.
    pub fn tag(&self, name: &str) -> Option<&str> {
        policy::tag(self.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())), name)
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.state.as_str(), "shutting-down" | "terminated" | "stopping" | "stopped")
    }
}

pub(crate) fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(Into::into).collect())).build()
}

impl Engine {
    /// Leaves out those that EC2 does not know yet. Asking by filter makes that no error.
    pub async fn machines(&self, ids: &[InstanceId]) -> Result<BTreeMap<InstanceId, Machine>> {
        let mut machines = BTreeMap::new();
        // One batch at a time: a described instance is several kilobytes.
        for batch in ids.chunks(200) {
            let found = self.instances(vec![filter("instance-id", batch.iter().map(|id| &id.0))]).await?;
            machines.extend(found.iter().map(Machine::new).map(|machine| (machine.id.clone(), machine)));
        }
        Ok(machines)
    }

    pub(crate) async fn instances(&self, filters: Vec<Filter>) -> Result<Vec<Instance>> {
        let request = self.clients.ec2().describe_instances().set_filters(Some(filters)).max_results(1000);
        let reservations =
            request.into_paginator().items().send().try_collect().await.during("DescribeInstances")?;
        Ok(reservations
            .into_iter()
            .flat_map(|reservation| reservation.instances.unwrap_or_default())
            .collect())
    }

    /// How many network interfaces each of these instance types can have.
    pub(crate) async fn interface_limits(&self, types: &[&str]) -> Result<BTreeMap<String, u32>> {
        let pages = each(types.chunks(100).map(async |batch| {
            let types = batch.iter().map(|name| InstanceType::from(*name)).collect();
            let request = self.clients.ec2().describe_instance_types().set_instance_types(Some(types));
            request.into_paginator().items().send().try_collect().await.during("DescribeInstanceTypes")
        }));
        let limits = pages.await?.into_iter().flatten().filter_map(|info| {
            Some((
                info.instance_type()?.to_string(),
                count(info.network_info()?.maximum_network_interfaces()?),
            ))
        });
        Ok(limits.collect())
    }
}
