//! EC2's calls on instances and instance types.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::group_reads::subnet;
use super::{Paging, Reply, at_most, listing, one_to, selects};
use crate::api::{ACCOUNT, ApiError, Input, REGION, vpc};
use crate::fleet::group::MAX_ZONES;
use crate::fleet::instance::{Machine, Power};
use crate::fleet::{Fleet, InstanceId, InstanceType, Kind, without_nulls, zone_name};
use crate::scenario::Trait;
use crate::time::{HOUR, Moment};

const MAX_FILTER_VALUES: usize = 200;

fn state(power: Power) -> Value {
    let (code, name) = power.code_and_name();
    json!({ "code": code, "name": name })
}

fn incorrect_state(id: &str, needed: &str) -> ApiError {
    ApiError::new("IncorrectInstanceState", format!("The instance '{id}' is not in {needed}."))
}

pub(super) fn check_tag(input: &Input, key: &str, value: &str) -> Result<(), ApiError> {
    if key.starts_with("aws:") {
        return Err(input.invalid("Tag keys starting with 'aws:' are reserved for internal use"));
    }
    if !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256 {
        return Err(input.invalid("A tag's key has 1 to 128 characters, and its value at most 256."));
    }
    Ok(())
}

pub(super) fn describe_types(input: &Input) -> Reply {
    let describe = |name: &str| {
        let kind = InstanceType::named(name).ok_or_else(|| {
            ApiError::new(
                "InvalidInstanceType",
                format!("The following supplied instance types do not exist: [{name}]"),
            )
        })?;
        let driver = if kind.is_nitro() { "required" } else { "unsupported" };
        Ok(json!({
            "instanceType": name,
            "hypervisor": if kind.is_nitro() { "nitro" } else { "xen" },
            "supportedRootDeviceTypes": ["ebs"],
            "supportedVirtualizationTypes": ["hvm"],
            "processorInfo": { "supportedArchitectures": [kind.architecture()] },
            "instanceStorageSupported": kind.has_instance_store(),
            "ebsInfo": { "nvmeSupport": driver },
            "networkInfo": { "enaSupport": driver, "maximumNetworkInterfaces": kind.network_interfaces() },
        }))
    };
    let types =
        one_to(input, "InstanceType", 100)?.into_iter().map(describe).collect::<Result<Value, ApiError>>()?;
    Ok(json!({ "instanceTypeSet": types }))
}

impl Fleet {
    /// A terminated instance is shown for an hour.
    fn machine_at(&self, id: InstanceId, seen: Moment) -> Option<&Machine> {
        let machine = self.instances[id].machine.at(seen);
        machine.filter(|machine| machine.power != Power::Terminated || seen.since(machine.power_since) < HOUR)
    }

    /// One unknown id fails the whole call.
    fn known_instances(&self, names: &[&str], seen: Moment) -> Result<BTreeSet<InstanceId>, ApiError> {
        let known = |name: &&str| {
            let id =
                self.instances_by_id.get(*name).copied().filter(|id| self.machine_at(*id, seen).is_some());
            id.ok_or_else(|| {
                ApiError::new(
                    "InvalidInstanceID.NotFound",
                    format!("The instance ID '{name}' does not exist"),
                )
            })
        };
        names.iter().map(known).collect()
    }

    fn known_instance(&self, input: &Input, seen: Moment) -> Result<InstanceId, ApiError> {
        let ids = self.known_instances(&[input.required_str("InstanceId")?], seen)?;
        ids.first().copied().ok_or_else(|| input.missing("InstanceId"))
    }

    pub(super) fn describe_instances(&self, input: &Input, seen: Moment) -> Reply {
        let names = input.list("InstanceId");
        if !names.is_empty() && input.int("MaxResults")?.is_some() {
            let message = "The parameter instancesSet cannot be used with the parameter maxResults";
            return Err(ApiError::new("InvalidParameterCombination", message));
        }
        let mut ids: Vec<InstanceId> = match names.as_slice() {
            [] => (0..self.instances.len()).map(InstanceId).collect(),
            names => self.known_instances(names, seen)?.into_iter().collect(),
        };
        for filter in input.children("Filter") {
            self.filter_instances(&filter, &mut ids, seen)?;
        }
        let shown = ids.into_iter().filter_map(|id| Some((id.0, (id, self.machine_at(id, seen)?))));
        let (page, token) = Paging::results(1000, 1000).page(input, shown)?;
        let reservations = page.into_iter().map(|(id, machine)| {
            let mut reservation = json!({ "reservationId": format!("r-{:017x}", id.0), "ownerId": ACCOUNT });
            reservation["instancesSet"] = vec![self.show_instance(id, machine)].into();
            reservation
        });
        Ok(listing("reservationSet", reservations, "nextToken", token))
    }

    fn filter_instances(
        &self,
        filter: &Input,
        ids: &mut Vec<InstanceId>,
        seen: Moment,
    ) -> Result<(), ApiError> {
        let (name, values) = (filter.required_str("Name")?, filter.list("Value"));
        if values.len() > MAX_FILTER_VALUES {
            return Err(ApiError::new("FilterLimitExceeded", "The maximum number of filter values is 200."));
        }
        let (patterns, exact): (BTreeSet<&str>, BTreeSet<&str>) =
            values.iter().partition(|it| it.contains(['*', '?']));
        let patterns: Vec<_> = patterns.into_iter().map(WildMatch::new).collect();
        let fits = |text: &str| exact.contains(text) || patterns.iter().any(|pattern| pattern.matches(text));
        let mut keep = |test: &dyn Fn(InstanceId, &Machine) -> bool| {
            ids.retain(|id| self.machine_at(*id, seen).is_some_and(|machine| test(*id, machine)));
        };
        match (name, name.strip_prefix("tag:")) {
            ("instance-id", _) => keep(&|id, _| fits(&self.instances[id].id)),
            ("instance-state-name", _) => keep(&|_, machine| fits(machine.power.code_and_name().1)),
            ("tag-key", _) => keep(&|_, machine| machine.tags.keys().any(|key| fits(key))),
            (_, Some(key)) => keep(&|_, machine| machine.tags.get(key).is_some_and(|value| fits(value))),
            _ => return Err(ApiError::not_modelled(format_args!("the filter {name}"))),
        }
        Ok(())
    }

    fn show_instance(&self, id: InstanceId, machine: &Machine) -> Value {
        let instance = &self.instances[id];
        let exists = machine.power != Power::Terminated;
        let mut description = without_nulls(json!({
            "instanceId": instance.id,
            "imageId": instance.origin.image,
            "instanceType": machine.instance_type,
            "instanceState": state(machine.power),
            "launchTime": format!("{:.0}", machine.launched),
            "placement": { "availabilityZone": zone_name(instance.zone) },
            "privateIpAddress": exists.then(|| id.address().to_string()),
            "vpcId": exists.then(|| vpc(instance.node.as_ref().map_or(1, |node| node.vpc))),
            "subnetId": exists.then(|| subnet(instance.zone)),
            "architecture": InstanceType::or_usual(&instance.origin.instance_type).architecture(),
            "virtualizationType": "hvm",
            "rootDeviceType": if instance.has(Trait::InstanceStoreRoot) { "instance-store" } else { "ebs" },
            "enaSupport": (!instance.has(Trait::NoEna)).then_some(true),
            "instanceLifecycle": instance.has(Trait::Spot).then_some("spot"),
            "hibernationOptions": { "configured": instance.has(Trait::Hibernation) },
        }));
        description["tagSet"] =
            machine.tags.iter().map(|(key, value)| json!({ "key": key, "value": value })).collect();
        let owner = match machine.power {
            _ if instance.has(Trait::ElasticAddress) => Some((ACCOUNT, 0)),
            Power::Pending | Power::Running if instance.has(Trait::PublicAddress) => {
                Some(("amazon", instance.starts))
            }
            _ => None,
        };
        if let Some((owner, generation)) = owner {
            let [.., high, low] = id.address().octets();
            let address = format!("127.{}.{high}.{low}", 128 + generation % 128);
            description["networkInterfaceSet"] =
                json!([{ "association": { "ipOwnerId": owner, "publicIp": address } }]);
            description["ipAddress"] = address.into();
        }
        description
    }

    pub(super) fn describe_attribute(&self, input: &Input, seen: Moment) -> Reply {
        let instance = &self.instances[self.known_instance(input, seen)?];
        let attribute = input.required_str("Attribute")?;
        let value = match attribute {
            "disableApiStop" => json!(instance.has(Trait::StopProtection)),
            "disableApiTermination" => json!(false),
            "instanceType" => json!(instance.machine.at(seen).map(|machine| &machine.instance_type)),
            _ => return Err(ApiError::not_modelled(format_args!("the attribute {attribute}"))),
        };
        Ok(json!({ "instanceId": instance.id, attribute: { "value": value } }))
    }

    fn is_offered(&self, name: &str, zone: usize) -> bool {
        let mut nodes = self.instances.iter().filter(|it| it.zone == zone).filter_map(|it| it.node.as_ref());
        InstanceType::named(name).is_some() && !nodes.any(|node| node.not_offered.iter().any(|it| it == name))
    }

    pub(super) fn describe_offerings(&self, input: &Input) -> Reply {
        let (mut types, mut locations) = (Vec::new(), Vec::new());
        for filter in input.children("Filter") {
            match filter.required_str("Name")? {
                "instance-type" => types = at_most(&filter, "Value", MAX_FILTER_VALUES)?,
                "location" => locations = at_most(&filter, "Value", MAX_FILTER_VALUES)?,
                other => return Err(input.invalid(format!("The filter '{other}' is invalid"))),
            }
        }
        let kind = input.str("LocationType").unwrap_or("region");
        if types.is_empty() || !matches!(kind, "region" | "availability-zone") {
            return Err(ApiError::not_modelled("offerings other than of named types, by Region or zone"));
        }
        let mut offerings = BTreeSet::new();
        for (name, zone) in types.into_iter().flat_map(|name| (0..MAX_ZONES).map(move |zone| (name, zone))) {
            let location = if kind == "region" { REGION.to_owned() } else { zone_name(zone) };
            if selects(&locations, &location) && self.is_offered(name, zone) {
                offerings.insert((name, location));
            }
        }
        let (page, token) = Paging::results(1000, 1000).page(input, offerings.into_iter().enumerate())?;
        let offerings = page
            .into_iter()
            .map(|(name, at)| json!({ "instanceType": name, "locationType": kind, "location": at }));
        Ok(listing("instanceTypeOfferingSet", offerings, "nextToken", token))
    }

    pub(super) fn modify_attribute(&mut self, input: &Input) -> Reply {
        let id = self.known_instance(input, self.now)?;
        let name = match input.child("InstanceType") {
            Some(attribute) => attribute.required_str("Value")?,
            None if input.str("Attribute") == Some("instanceType") => input.required_str("Value")?,
            None => return Err(ApiError::not_modelled("changing an attribute other than the type")),
        };
        input.finish()?;
        let instance = &mut self.instances[id];
        if instance.power() != Power::Stopped {
            return Err(incorrect_state(&instance.id, "the 'stopped' state"));
        }
        let kind = InstanceType::named(name).ok_or_else(|| {
            ApiError::new("InvalidInstanceAttributeValue", format!("{name} is not a valid instance type."))
        })?;
        let architecture = InstanceType::or_usual(&instance.origin.instance_type).architecture();
        if kind.architecture() != architecture {
            let message = format!(
                "'{name}' is not a valid instance type for an instance of architecture '{architecture}'."
            );
            return Err(ApiError::new("InvalidInstanceAttributeValue", message));
        }
        if instance.has(Trait::Spot) || instance.has(Trait::Hibernation) {
            let message =
                "The type of a Spot Instance, or of one with hibernation enabled, cannot be changed.";
            return Err(ApiError::new("UnsupportedOperation", message));
        }
        instance.machine.change(self.now).instance_type = name.to_owned();
        self.note_instance(id, Kind::Retyped { to: name.to_owned() });
        Ok(json!({}))
    }

    /// Some faults of a new type show only now.
    fn check_start(&self, id: InstanceId) -> Result<(), ApiError> {
        let instance = &self.instances[id];
        let name = &instance.machine.now().instance_type;
        match instance.power() {
            Power::Pending | Power::Running => Ok(()),
            Power::Stopping | Power::ShuttingDown | Power::Terminated => {
                Err(incorrect_state(&instance.id, "a state from which it can be started"))
            }
            Power::Stopped if instance.has(Trait::NoEna) && InstanceType::or_usual(name).is_nitro() => {
                let message = format!(
                    "Enhanced networking with the Elastic Network Adapter (ENA) is required for '{name}'."
                );
                Err(ApiError::new("InvalidParameterCombination", message))
            }
            Power::Stopped if instance.node.is_some() && !self.is_offered(name, instance.zone) => {
                Err(ApiError::new("Unsupported", "The requested configuration is currently not supported."))
            }
            Power::Stopped if instance.node.as_ref().is_some_and(|node| node.cannot_start.contains(name)) => {
                Err(ApiError {
                    status: 500,
                    ..ApiError::new("InsufficientInstanceCapacity", "Insufficient capacity.")
                })
            }
            Power::Stopped => Ok(()),
        }
    }

    fn check_power_off(&self, id: InstanceId, for_good: bool) -> Result<(), ApiError> {
        let instance = &self.instances[id];
        if instance.has(Trait::StopProtection) {
            let message = format!(
                "The instance '{}' may not be stopped. Modify its 'disableApiStop' attribute.",
                instance.id
            );
            Err(ApiError::new("OperationNotPermitted", message))
        } else if for_good {
            Ok(())
        } else if instance.has(Trait::Spot) || instance.has(Trait::InstanceStoreRoot) {
            Err(ApiError::new(
                "UnsupportedOperation",
                format!("The instance '{}' cannot be stopped.", instance.id),
            ))
        } else if instance.power() == Power::Pending || instance.is_destroyed() {
            Err(incorrect_state(&instance.id, "a state from which it can be stopped"))
        } else {
            Ok(())
        }
    }

    fn change_power(
        &mut self,
        input: &Input,
        check: impl Fn(&Self, InstanceId) -> Result<(), ApiError>,
        change: impl Fn(&mut Self, InstanceId),
    ) -> Reply {
        let ids = self.known_instances(&one_to(input, "InstanceId", 1000)?, self.now)?;
        ids.iter().try_for_each(|id| check(self, *id))?;
        input.finish()?;
        let changes = ids.into_iter().map(|id| {
            let previous = self.instances[id].power();
            change(self, id);
            let instance = &self.instances[id];
            json!({ "instanceId": instance.id, "previousState": state(previous), "currentState": state(instance.power()) })
        });
        Ok(json!({ "instancesSet": changes.collect::<Value>() }))
    }

    pub(super) fn start_instances(&mut self, input: &Input) -> Reply {
        self.change_power(input, Self::check_start, |fleet, id| {
            if !fleet.instances[id].is_powered() {
                fleet.note_instance(id, Kind::Started);
                fleet.power_on(id);
            }
        })
    }

    pub(super) fn power_off_instances(&mut self, input: &Input, for_good: bool) -> Reply {
        let change = if for_good { Self::terminate_machine } else { Self::stop_machine };
        self.change_power(input, |fleet, id| fleet.check_power_off(id, for_good), change)
    }

    pub(super) fn tag_instances(&mut self, input: &Input, put: bool) -> Reply {
        let ids = self.known_instances(&one_to(input, "ResourceId", 1000)?, self.now)?;
        let mut tags = Vec::new();
        for tag in input.children("Tag") {
            let (key, value) = (tag.required_str("Key")?, tag.str("Value"));
            check_tag(input, key, value.unwrap_or_default())?;
            tags.push((key, value));
        }
        if tags.is_empty() {
            return Err(ApiError::not_modelled("a call that names no tag"));
        }
        input.finish()?;
        for id in ids {
            // DeleteTags with a value removes the tag only if it has that value.
            let existing = &self.instances[id].machine.now().tags;
            let applies = |(key, value): &&(&str, Option<&str>)| {
                put || value.is_none() || existing.get(*key).map(String::as_str) == *value
            };
            let change = |(key, value): &(&str, Option<&str>)| {
                ((*key).to_owned(), put.then(|| value.unwrap_or_default().to_owned()))
            };
            let changes: Vec<_> = tags.iter().filter(applies).map(change).collect();
            self.tag_instance(id, changes);
        }
        Ok(json!({}))
    }
}
