//! ECS's calls on clusters and container instances.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{MISSING, Paging, Reply, epoch_seconds, last_part, listing, one_to};
use crate::api::{ApiError, Input};
use crate::fleet::host::{HostState, HostStatus};
use crate::fleet::{ClusterId, Fleet, HostId};
use crate::time::Moment;

const MAX_ATTRIBUTES: usize = 10;

/// The reply to a batch call, in which each item succeeds or fails by itself.
pub(super) fn batch(
    key: &str,
    items: impl IntoIterator<Item = (String, Result<Value, &'static str>)>,
) -> Value {
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for (arn, item) in items {
        match item {
            Ok(item) => found.push(item),
            Err(reason) => failures.push(json!({ "arn": arn, "reason": reason })),
        }
    }
    [(key, found), ("failures", failures)].into_iter().collect()
}

/// The ids in `ec2InstanceId == i-1` or `ec2InstanceId in ['i-1', 'i-2']`.
fn filtered_ids(filter: &str) -> Result<Vec<&str>, ApiError> {
    let list = || {
        let test = filter.trim().strip_prefix("ec2InstanceId")?.trim();
        test.strip_prefix("==")
            .or_else(|| test.strip_prefix("in")?.trim().strip_prefix('[')?.strip_suffix(']'))
    };
    let list = list().ok_or_else(|| ApiError::not_modelled(format_args!("the filter {filter}")))?;
    Ok(list.split(',').map(|id| id.trim().trim_matches(['\'', '"'])).collect())
}

impl Fleet {
    pub(super) fn cluster_of(&self, input: &Input) -> Result<ClusterId, ApiError> {
        let name = last_part(input.str("cluster").unwrap_or("default"));
        let index = self.clusters.iter().position(|cluster| cluster.name == name);
        index.map(ClusterId).ok_or_else(|| ApiError::new("ClusterNotFoundException", "Cluster not found."))
    }

    pub(super) fn host_in(&self, cluster: ClusterId, name: &str) -> Option<HostId> {
        self.hosts_by_id.get(last_part(name)).copied().filter(|host| self.hosts[*host].cluster == cluster)
    }

    /// Whether the scenario makes every item of this batch call fail.
    pub(super) fn loses_items(&self, operation: &str) -> bool {
        self.refusals.failure(operation, self.now).is_some()
    }

    /// The ARN that an item of a batch call has, or would have.
    pub(super) fn item_arn(&self, kind: &str, cluster: ClusterId, name: &str) -> String {
        crate::fleet::arn("ecs", format_args!("{kind}/{}/{}", self.clusters[cluster].name, last_part(name)))
    }

    pub(super) fn list_clusters(&self, input: &Input) -> Reply {
        let (page, token) = Paging::ecs(100).page(input, self.clusters.iter().enumerate())?;
        Ok(listing("clusterArns", page.into_iter().map(|cluster| json!(cluster.arn)), "nextToken", token))
    }

    /// A capacity provider has the name of its group.
    pub(super) fn describe_providers(&self, input: &Input) -> Reply {
        let items = one_to(input, "capacityProviders", 100)?.into_iter().map(|name| {
            let name = last_part(name);
            let arn = crate::fleet::arn("ecs", format_args!("capacity-provider/{name}"));
            let group = self.groups.iter().find(|it| it.spec.capacity_provider && it.spec.name == name);
            let provider = group.map(|group| {
                json!({
                    "capacityProviderArn": arn,
                    "name": name,
                    "status": "ACTIVE",
                    "autoScalingGroupProvider": { "autoScalingGroupArn": group.arn },
                })
            });
            (arn, provider.ok_or(MISSING))
        });
        Ok(batch("capacityProviders", items))
    }

    pub(super) fn list_hosts(&self, input: &Input, seen: Moment) -> Reply {
        let cluster = &self.clusters[self.cluster_of(input)?];
        let lacking =
            input.str("filter").and_then(|it| it.strip_prefix("attribute:")?.strip_suffix(" !exists"));
        let since = input.str("filter").and_then(|it| it.strip_prefix("registeredAt >= "));
        let since =
            since.map(str::parse::<Timestamp>).transpose().map_err(|it| input.invalid(it.to_string()))?;
        let ids = input.str("filter").filter(|_| lacking.is_none() && since.is_none());
        let ids = ids.map(filtered_ids).transpose()?;
        let instances: Option<Vec<_>> =
            ids.map(|ids| ids.iter().filter_map(|id| self.instances_by_id.get(*id)).collect());
        let status = input.str("status");
        let hosts = cluster.hosts.iter().map(|id| &self.hosts[*id]).enumerate().filter(|(_, host)| {
            let has_status = |state: &HostState| match status {
                Some(status) => status == state.status.name(),
                None => state.status != HostStatus::Inactive,
            };
            instances.as_ref().is_none_or(|instances| instances.contains(&&host.instance))
                && since.is_none_or(|since| host.registered >= since)
                && host.state.at(seen).is_some_and(|state| {
                    has_status(state) && lacking.is_none_or(|name| !state.attributes.contains_key(name))
                })
        });
        let (page, token) = Paging::ecs(100).page(input, hosts)?;
        Ok(listing("containerInstanceArns", page.into_iter().map(|host| json!(host.arn)), "nextToken", token))
    }

    fn show_host(&self, id: HostId, seen: Moment) -> Option<Value> {
        let host = &self.hosts[id];
        let state = host.state.at(seen)?;
        let mut description = self.describe_host(host, state);
        description["runningTasksCount"] = json!(state.running);
        description["pendingTasksCount"] = json!(state.pending);
        description["registeredAt"] = epoch_seconds(host.registered);
        let group = self.instances[host.instance].group.map(|group| &self.groups[group].spec);
        if let Some(provider) = group.filter(|group| group.capacity_provider) {
            description["capacityProviderName"] = json!(provider.name);
        }
        Some(description)
    }

    pub(super) fn describe_hosts(&self, input: &Input, seen: Moment) -> Reply {
        let cluster = self.cluster_of(input)?;
        let is_lost = self.loses_items("DescribeContainerInstances");
        let with_health = match input.list("include")[..] {
            [] => false,
            ["CONTAINER_INSTANCE_HEALTH"] => true,
            _ => return Err(ApiError::not_modelled("the tags of container instances")),
        };
        let show = |id: HostId| {
            let mut description = self.show_host(id, seen)?;
            if with_health {
                let status = if self.hosts[id].state.at(seen)?.impaired { "IMPAIRED" } else { "OK" };
                description["healthStatus"] = json!({ "overallStatus": status, "details": [{ "type": "CONTAINER_RUNTIME", "status": status }] });
            }
            Some(description)
        };
        let items = one_to(input, "containerInstances", 100)?.into_iter().map(|name| {
            let host = self.host_in(cluster, name).filter(|_| !is_lost).and_then(show);
            (self.item_arn("container-instance", cluster, name), host.ok_or(MISSING))
        });
        Ok(batch("containerInstances", items))
    }

    pub(super) fn update_hosts(&mut self, input: &Input) -> Reply {
        let (cluster, names) = (self.cluster_of(input)?, one_to(input, "containerInstances", 10)?);
        let status = match input.required_str("status")? {
            "ACTIVE" => HostStatus::Active,
            "DRAINING" => HostStatus::Draining,
            _ => return Err(input.invalid("Container instance status should be one of [ACTIVE,DRAINING]")),
        };
        input.finish()?;
        let is_lost = self.loses_items("UpdateContainerInstancesState");
        let items = names.into_iter().map(|name| {
            let outcome = match self.host_in(cluster, name).filter(|_| !is_lost) {
                None => Err(MISSING),
                Some(host) if self.hosts[host].state.now().status == HostStatus::Inactive => Err("INACTIVE"),
                Some(host) => {
                    self.set_host_status(host, status);
                    self.show_host(host, self.now).ok_or(MISSING)
                }
            };
            (self.item_arn("container-instance", cluster, name), outcome)
        });
        Ok(batch("containerInstances", items))
    }

    pub(super) fn set_attributes(&mut self, input: &Input, put: bool) -> Reply {
        let cluster = self.cluster_of(input)?;
        let mut changes = Vec::new();
        for attribute in input.children("attributes") {
            attribute.ignore(&["targetType"]);
            let (name, value) = (attribute.required_str("name")?, attribute.str("value"));
            let host = self.host_in(cluster, attribute.required_str("targetId")?);
            let host = host.filter(|host| self.hosts[*host].state.now().status != HostStatus::Inactive);
            let host =
                host.ok_or_else(|| ApiError::new("TargetNotFoundException", "The target was not found."))?;
            let is_name = (1..=128).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_/\\.".contains(c));
            if !is_name || value.is_some_and(|value| value.len() > 128) {
                return Err(input.invalid(format!("The attribute {name} has an invalid name or value.")));
            }
            let existing = &self.hosts[host].state.now().attributes;
            if put && existing.len() >= MAX_ATTRIBUTES && !existing.contains_key(name) {
                return Err(ApiError::new(
                    "AttributeLimitExceededException",
                    "At most 10 custom attributes.",
                ));
            }
            changes.push((host, name.to_owned(), value.map(str::to_owned)));
        }
        if !(1..=MAX_ATTRIBUTES).contains(&changes.len()) {
            return Err(input.invalid("attributes must have 1 to 10 items."));
        }
        input.finish()?;
        for (host, name, value) in changes {
            let attributes = &mut self.hosts[host].state.change(self.now).attributes;
            if put {
                attributes.insert(name, value)
            } else {
                attributes.remove(&name)
            };
            self.host_changed(host);
        }
        Ok(json!({ "attributes": input.value("attributes") }))
    }
}
