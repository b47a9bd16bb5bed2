//! What a scenario must satisfy beyond its shape: limits, and references between its parts.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Faults, Flaw, Group, MAX_INSTANCES, MAX_TASKS, Scenario, ScenarioError, Service};
use crate::expect::comparison;
use crate::fleet::InstanceType;
use crate::time::{MINUTE, SECOND};

/// The most entries of one kind, such as groups or services.
const MAX_ENTRIES: usize = 1_000;
const MAX_ZONES: u32 = 6;

type Checked = Result<(), ScenarioError>;

/// A table of the file, such as `group.0`.
struct Place(String);

impl Place {
    fn require(&self, holds: bool, key: &str, cause: impl Into<String>) -> Checked {
        if holds { Ok(()) } else { Err(ScenarioError::at(format!("{}.{key}", self.0), cause)) }
    }

    fn knows<'a>(
        &self,
        key: &str,
        kind: &str,
        name: &str,
        names: impl Iterator<Item = &'a String> + Clone,
    ) -> Checked {
        if names.clone().any(|known| known == name) {
            return Ok(());
        }
        let nearest = names.min_by_key(|known| strsim::levenshtein(known, name));
        let hint = nearest.map(|nearest| format!("; the nearest is `{nearest}`")).unwrap_or_default();
        self.require(false, key, format!("there is no {kind} `{name}`{hint}"))
    }
}

fn each<T>(table: &str, items: &[T], mut check: impl FnMut(&Place, &T) -> Checked) -> Checked {
    items.iter().enumerate().try_for_each(|(index, item)| check(&Place(format!("{table}.{index}")), item))
}

fn named_once<T>(table: &str, items: &[T], name: fn(&T) -> &String) -> Checked {
    let mut seen = BTreeSet::new();
    each(table, items, |place, item| {
        let name = name(item);
        place.require(
            seen.len() < MAX_ENTRIES,
            "name",
            format!("more than the limit of {MAX_ENTRIES} of these"),
        )?;
        place.require((1..=255).contains(&name.len()), "name", "a name has 1 to 255 characters")?;
        place.require(seen.insert(name.clone()), "name", format!("the name `{name}` is used twice"))
    })
}

impl Scenario {
    pub(crate) fn check(&self) -> Checked {
        named_once("group", &self.groups, |group| &group.name)?;
        named_once("service", &self.services, |service| &service.name)?;
        named_once("node", &self.nodes, |node| &node.name)?;
        named_once("document", &self.documents, |document| &document.name)?;
        named_once("function", &self.functions, |function| &function.name)?;
        named_once("alarm", &self.alarms, |alarm| &alarm.name)?;
        each("alarm", &self.alarms, |place, alarm| {
            place.require(!alarm.log || alarm.any_of.is_empty(), "log", "a composite alarm is no log alarm")
        })?;

        let mut instances = self.nodes.len() as u64;
        let mut starting = BTreeMap::new();
        each("group", &self.groups, |place, group| {
            let listed = group.desired.max(group.instances.len() as u32);
            let spare = u64::from(group.standby) + u64::from(group.warm_pool.map_or(0, |pool| pool.size));
            instances += u64::from(listed) + spare;
            place.require(
                instances <= MAX_INSTANCES.into(),
                "desired",
                "more than the limit of 10,000 instances",
            )?;
            check_group(place, group)?;
            starting.insert(group.name.clone(), group.starting_count());
            Ok(())
        })?;
        let names = Names { scenario: self, starting };
        names.check_nodes()?;
        names.check_tasks(instances)?;
        names.check_scripts()?;
        each("event", &self.events, |place, event| names.check_action(place, &event.action))?;
        self.check_named_images()?;
        self.check_faults()?;
        self.check_aws()?;
        self.check_expectations()
    }

    fn check_named_images(&self) -> Checked {
        let mut images = BTreeMap::new();
        each("event", &self.events, |place, event| {
            let Action::UpdateLaunch { image: Some(name), flaw, after, .. } = &event.action else {
                return Ok(());
            };
            let own = (flaw.clone(), *after);
            let agrees = *images.entry(name.clone()).or_insert_with(|| own.clone()) == own;
            place.require(agrees, "image", format!("an earlier event gives image `{name}` another flaw"))
        })
    }

    fn check_faults(&self) -> Checked {
        let faults = serde_json::to_value(Faults { until: None, ..self.faults }).unwrap_or_default();
        faults.as_object().into_iter().flatten().try_for_each(|(key, value)| {
            let is_probability = value.as_f64().is_some_and(|value| (0.0..=1.0).contains(&value));
            Place("faults".to_owned()).require(
                is_probability,
                key,
                format!("{key} is a probability, from 0 to 1"),
            )
        })
    }

    fn check_aws(&self) -> Checked {
        let (place, aws) = (Place("aws".to_owned()), &self.aws);
        let is_staleness = aws.staleness.shortest() == aws.staleness.longest()
            && (1..=5 * MINUTE).contains(&aws.staleness.longest());
        place.require(is_staleness, "staleness", "staleness is one duration, above 0s and up to 5m")?;
        place.require(
            aws.lambda_concurrency > 0,
            "lambda-concurrency",
            "lambda-concurrency is at least 1",
        )?;
        let is_rate = (1..=1000).contains(&aws.auto_scaling_rate);
        place.require(is_rate, "auto-scaling-rate", "auto-scaling-rate is from 1 to 1000")
    }

    fn check_expectations(&self) -> Checked {
        let place = Place("expect".to_owned());
        self.expect.iter().try_for_each(|(path, wanted)| {
            let hint = "write the whole path in quotes, as in \"tasks.killed\" = 0";
            place.require(!wanted.is_object(), path, hint)?;
            let text = wanted.as_str().unwrap_or_default().trim();
            let is_readable = !text.starts_with(['<', '>']) || comparison(text).is_some();
            place.require(is_readable, path, format!("`{text}` is not a comparison such as \"<= 5\""))
        })
    }
}

fn check_group(place: &Place, group: &Group) -> Checked {
    let desired = group.desired;
    let (min, max) = (group.min.unwrap_or(desired), group.max.unwrap_or(desired));
    place.require(min <= desired, "min", format!("min {min} is above desired {desired}"))?;
    place.require(max >= desired, "max", format!("max {max} is below desired {desired}"))?;
    place.require((1..=MAX_ZONES).contains(&group.zones), "zones", "zones is from 1 to 6")?;
    place.require(group.gpu <= 64, "gpu", "gpu is at most 64")?;
    let are_weights =
        group.weights.len() <= 4 && group.weights.iter().all(|weight| (1..=999).contains(weight));
    place.require(are_weights, "weights", "there are at most 4 weights, each from 1 to 999")?;
    let is_provider = group.capacity_provider;
    place.require(
        !is_provider || group.cluster.is_some(),
        "capacity-provider",
        "a capacity provider needs a cluster",
    )?;
    place.require(
        !is_provider || group.weights.is_empty(),
        "weights",
        "a capacity provider excludes weights",
    )?;
    let is_lifetime = group.max_lifetime.is_none_or(|lifetime| lifetime.shortest() >= 60 * SECOND);
    place.require(is_lifetime, "max-lifetime", "max-lifetime is at least 1m")?;
    let count = group.starting_count();
    for (key, number) in [("protected", group.protected), ("outdated", group.outdated)] {
        place.require(number <= count, key, format!("{key} is above the group's {count} instances"))?;
    }
    named_once(&format!("{}.hook", place.0), &group.hooks, |hook| &hook.name)?;
    each(&format!("{}.hook", place.0), &group.hooks, |place, hook| {
        let is_timeout = (30 * SECOND..=7200 * SECOND).contains(&hook.timeout.longest());
        place.require(is_timeout, "timeout", "a hook's timeout is from 30s to 2h")
    })?;
    each(&format!("{}.instance", place.0), &group.instances, |place, instance| {
        let is_weight = instance.weight.is_none_or(|weight| group.weights.contains(&weight));
        place.require(is_weight, "weight", "weight is one of the group's weights")?;
        let is_zone = instance.zone.is_none_or(|zone| (1..=group.zones).contains(&zone));
        place.require(is_zone, "zone", format!("zone is from 1 to {}", group.zones))
    })
}

fn check_type(place: &Place, key: &str, name: &str) -> Checked {
    let cause = format!("the simulator has no instance type `{name}`; try one such as t3.micro or m5.large");
    place.require(InstanceType::named(name).is_some(), key, cause)
}

fn check_service(place: &Place, service: &Service) -> Checked {
    match (service.daemon, service.count) {
        (true, Some(_)) => place.require(false, "count", "a daemon has no count")?,
        (false, None) => place.require(false, "count", "a service needs a count, or daemon = true")?,
        _ => {}
    }
    let is_reservation = service.memory_reservation.is_none_or(|reserved| reserved <= service.memory);
    place.require(is_reservation, "memory-reservation", "memory-reservation is at most memory")?;
    let is_on_host = !service.host_network || (service.host_port.is_some() && !service.awsvpc);
    place.require(is_on_host, "host-network", "host-network needs host-port, and excludes awsvpc")?;
    let has_pair = !service.alternate_target_group || service.deregistration.longest() > 0;
    place.require(
        has_pair,
        "alternate-target-group",
        "only a service with deregistration has a target group",
    )?;
    place.require(!(service.code_deploy && service.daemon), "code-deploy", "CodeDeploy deploys no daemon")?;
    place.require(service.min_healthy <= 100, "min-healthy", "min-healthy is from 0 to 100")?;
    place.require(
        (100..=10_000).contains(&service.max_percent),
        "max-percent",
        "max-percent is from 100 to 10000",
    )
}

struct Names<'a> {
    scenario: &'a Scenario,
    /// How many instances each group starts with.
    starting: BTreeMap<String, u32>,
}

impl Names<'_> {
    fn group(&self, place: &Place, key: &str, name: &str) -> Checked {
        place.knows(key, "group", name, self.starting.keys())
    }

    fn node(&self, place: &Place, key: &str, name: &str) -> Checked {
        place.knows(key, "node", name, self.scenario.nodes.iter().map(|node| &node.name))
    }

    fn service(&self, place: &Place, key: &str, name: &str) -> Checked {
        place.knows(key, "service", name, self.scenario.services.iter().map(|service| &service.name))
    }

    fn instance(&self, place: &Place, key: &str, name: &str) -> Checked {
        let Some((group, number)) = name.rsplit_once('/') else {
            let is_node = self.scenario.nodes.iter().any(|node| node.name == name);
            return place.require(
                is_node,
                key,
                format!("there is no instance `{name}`; name one as GROUP/1"),
            );
        };
        self.group(place, key, group)?;
        let count = self.starting[group];
        let exists =
            number.parse().is_ok_and(|it: u32| (1..=count).contains(&it) && it.to_string() == number);
        place.require(exists, key, format!("there is no instance `{name}`: {group} starts with {count}"))
    }

    fn check_nodes(&self) -> Checked {
        each("node", &self.scenario.nodes, |place, node| {
            let is_free = !node.name.contains('/') && node.name != "most_down";
            place.require(is_free, "name", "a node's name has no slash, and is not most_down")?;
            place.require((1..=MAX_ZONES).contains(&node.zone), "zone", "zone is from 1 to 6")?;
            let lists = [
                ("type", std::slice::from_ref(&node.instance_type)),
                ("not-offered", &node.not_offered),
                ("cannot-start", &node.cannot_start),
                ("never-serves", &node.never_serves),
            ];
            for (key, name) in
                lists.into_iter().flat_map(|(key, names)| names.iter().map(move |name| (key, name)))
            {
                check_type(place, key, name)?;
            }
            Ok(())
        })
    }

    fn check_tasks(&self, instances: u64) -> Checked {
        let Scenario { groups, nodes, services, tasks, .. } = self.scenario;
        let clusters =
            groups.iter().flat_map(|group| &group.cluster).chain(nodes.iter().flat_map(|node| &node.cluster));
        let mut total = 0;
        let mut count = |place: &Place, more: u64| {
            total += more;
            place.require(total <= MAX_TASKS.into(), "count", "more than the limit of 100,000 tasks")
        };
        each("service", services, |place, service| {
            check_service(place, service)?;
            place.knows("cluster", "cluster", &service.cluster, clusters.clone())?;
            if let Some(name) = &service.capacity_provider {
                place.require(!service.daemon, "capacity-provider", "a daemon has no capacity provider")?;
                let providers = groups
                    .iter()
                    .filter(|it| it.capacity_provider && it.cluster.as_ref() == Some(&service.cluster));
                let kind = "group of its cluster with a capacity provider named";
                place.knows("capacity-provider", kind, name, providers.map(|group| &group.name))?;
            }
            count(place, service.count.map_or(instances, u64::from))
        })?;
        each("task", tasks, |place, task| {
            self.instance(place, "on", &task.on)?;
            count(place, task.count.into())
        })?;

        let mut placed: BTreeMap<String, u64> = BTreeMap::new();
        each("group", groups, |place, group| {
            each(&format!("{}.instance", place.0), &group.instances, |place, instance| {
                instance.tasks.iter().try_for_each(|(name, count)| {
                    self.service(place, "tasks", name)?;
                    let in_cluster =
                        |it: &&Service| it.name == *name && Some(&it.cluster) == group.cluster.as_ref();
                    let wanted =
                        services.iter().find(in_cluster).and_then(|service| service.count).unwrap_or(0);
                    let placed = placed.entry(name.clone()).or_default();
                    *placed += u64::from(*count);
                    let cause = format!("service `{name}` has only {wanted} replica tasks in this cluster");
                    place.require(*placed <= wanted.into(), "tasks", cause)
                })
            })
        })
    }

    fn check_scripts(&self) -> Checked {
        for (table, scripts) in
            [("document", &self.scenario.documents), ("function", &self.scenario.functions)]
        {
            each(table, scripts, |place, script| {
                let lists = [
                    ("fails-on", &script.fails_on),
                    ("errors-on", &script.errors_on),
                    ("last-on", &script.last_on),
                ];
                lists.into_iter().try_for_each(|(key, selectors)| {
                    let mut names =
                        selectors.iter().filter(|it| !matches!(it.as_str(), "all" | "new" | "unready"));
                    names.try_for_each(|name| self.instance(place, key, name))
                })
            })?;
        }
        Ok(())
    }

    fn check_action(&self, place: &Place, action: &Action) -> Checked {
        let is_size = |size: &Option<u32>| size.is_none_or(|size| size <= MAX_INSTANCES);
        match action {
            Action::UpdateLaunch { group, flaw, after, instance_type, .. } => {
                let crashes = matches!(flaw, Some(Flaw::Crashes(_)));
                place.require(crashes || after.is_none(), "after", "after needs the flaw crashes:SERVICE")?;
                instance_type.iter().try_for_each(|name| check_type(place, "type", name))?;
                self.check_image(place, group, flaw, None)
            }
            Action::CrashService { service, .. } => self.service(place, "service", service),
            Action::DeployService { service, .. } => {
                self.service(place, "service", service)?;
                let is_daemon = self.scenario.services.iter().any(|it| it.name == *service && it.daemon);
                place.require(!is_daemon, "service", "the deployment of a daemon is not simulated")
            }
            Action::InstanceRefresh { group, flaw, batch, .. } => {
                self.check_image(place, group, flaw, *batch)
            }
            Action::StackRollingUpdate { group, flaw, batch, .. } => {
                self.check_image(place, group, flaw, *batch)?;
                let has_stack = self.scenario.groups.iter().any(|it| it.name == *group && it.stack.is_some());
                place.require(has_stack, "group", format!("group `{group}` has no stack"))
            }
            Action::Resize { group, min, max, desired }
            | Action::ScheduledAction { group, min, max, desired } => {
                place.require(min.or(*max).or(*desired).is_some(), "do", "give min, max or desired")?;
                place.require(
                    is_size(min) && is_size(desired),
                    "desired",
                    "more than the limit of 10,000 instances",
                )?;
                self.group(place, "group", group)
            }
            Action::ZoneOutage { zone, .. } => {
                place.require((1..=MAX_ZONES).contains(zone), "zone", "zone is from 1 to 6")
            }
            Action::ScalingPolicy { group, desired, .. } | Action::ResizeElsewhere { group, desired, .. } => {
                place.require(
                    *desired <= MAX_INSTANCES,
                    "desired",
                    "more than the limit of 10,000 instances",
                )?;
                self.group(place, "group", group)
            }
            Action::AddZone { group } | Action::BreakNextLaunch { group } | Action::DeleteGroup { group } => {
                self.group(place, "group", group)
            }
            Action::Terminate { instance, .. }
            | Action::MarkUnhealthy { instance }
            | Action::Protect { instance }
            | Action::Unprotect { instance } => {
                self.instance(place, "instance", instance)?;
                place.require(instance.contains('/'), "instance", format!("`{instance}` is in no group"))
            }
            Action::PowerOff { instance }
            | Action::SpotInterruption { instance }
            | Action::DisconnectAgent { instance, .. }
            | Action::StopSsmAgent { instance }
            | Action::RegisterAgain { instance } => self.instance(place, "instance", instance),
            // It may name an instance that has yet to be launched.
            Action::ImpairRuntime { instance, .. } => match instance.rsplit_once('/') {
                Some((group, number)) if number.parse::<u32>().is_ok_and(|it| it > 0) => {
                    self.group(place, "instance", group)
                }
                _ => self.instance(place, "instance", instance),
            },
            Action::Tag { group, node, instance, .. } | Action::Untag { group, node, instance, .. } => {
                match (group, node, instance) {
                    (Some(group), None, None) => self.group(place, "group", group),
                    (None, Some(node), None) => self.node(place, "node", node),
                    (None, None, Some(instance)) => self.instance(place, "instance", instance),
                    _ => place.require(false, "do", "give exactly one of group, node and instance"),
                }
            }
            // Where there are nodes, the name may be that of a set of them.
            Action::StopExecution { group } | Action::RedriveExecution { group }
                if self.scenario.nodes.is_empty() =>
            {
                self.group(place, "group", group)
            }
            Action::StartExecution { input: Some(input), .. } => {
                let is_json = serde_json::from_str::<serde_json::Value>(input).is_ok();
                place.require(is_json, "input", "input is not JSON")
            }
            _ => Ok(()),
        }
    }

    fn check_image(&self, place: &Place, group: &str, flaw: &Option<Flaw>, batch: Option<u32>) -> Checked {
        self.group(place, "group", group)?;
        place.require(batch != Some(0), "batch", "batch is at least 1")?;
        match flaw {
            Some(Flaw::Crashes(service) | Flaw::CannotStart(service)) => self.service(place, "flaw", service),
            _ => Ok(()),
        }
    }
}
