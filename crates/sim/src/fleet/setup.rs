//! Builds the settled fleet that a scenario starts with.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::actors::UPKEEP_INTERVAL;
use super::alarms::Alarm;
use super::catalogue::InstanceType;
use super::counts::Counts;
use super::counts::GroupTally;
use super::group::{Group, Life, MAX_ZONES, Sizes, Tag};
use super::history::History;
use super::hooks::{Hook, MANAGED_DRAINING_HOOK};
use super::host::Cluster;
use super::instance::{BootStep, Power, Registration};
use super::launch::{Image, Origin, Source};
use super::room::Room;
use super::scheduler::Service;
use super::stage::Stage;
use super::task::{Definition, Status, Step};
use super::{
    ClusterId, DefinitionId, Due, Fleet, GroupId, HostId, InstanceId, Random, ServiceId, TaskId, arn,
};
use crate::scenario::{self, Action, HookResult, Period, Runs, Scenario, ScenarioError, Transition};
use crate::time::{Moment, SECOND, START};

/// When the starting fleet came up. Its instances are a second apart, so that one is the oldest.
pub(super) fn long_ago(index: usize) -> Timestamp {
    START - SignedDuration::from_hours(24) + SignedDuration::from_secs(index as i64)
}

impl Fleet {
    pub fn new(scenario: &Scenario, seed: u64) -> Result<Fleet, ScenarioError> {
        scenario.check()?;
        let random = Random(fastrand::Rng::with_seed(seed));
        let mut fleet = Fleet { random, aws: scenario.aws, is_setting_up: true, ..Fleet::default() };
        scenario.groups.iter().for_each(|group| fleet.add_group(group));
        scenario.nodes.iter().for_each(|node| fleet.add_node(node));
        fleet.add_tasks(scenario)?;
        fleet.add_alarms(scenario);

        let by_name =
            |scripts: &[scenario::Script]| scripts.iter().map(|it| (it.name.clone(), it.clone())).collect();
        fleet.scripts.documents = by_name(&scenario.documents);
        fleet.scripts.functions = by_name(&scenario.functions);
        for event in &scenario.events {
            if let Action::StackRollingUpdate { group, .. } = &event.action
                && let Some(group) = fleet.group_named(group)
            {
                fleet.groups[group].has_update_policy = true;
            }
        }

        fleet
            .groups
            .iter_mut()
            .for_each(|group| group.tally = GroupTally::starting_at(group.counts, group.sizes));
        fleet.services.iter_mut().for_each(|service| service.lowest_healthy = service.healthy);
        fleet.tally.most_nodes_down = fleet.tally.nodes_down;
        fleet.notices.clear();
        fleet.timeline.clear();
        fleet.is_setting_up = false;
        fleet.after(UPKEEP_INTERVAL, Due::Upkeep);
        Ok(fleet)
    }

    fn cluster_for(&mut self, name: &str) -> ClusterId {
        ClusterId(self.clusters.iter().position(|cluster| cluster.name == name).unwrap_or_else(|| {
            self.clusters.push(Cluster {
                name: name.to_owned(),
                arn: arn("ecs", format_args!("cluster/{name}")),
                hosts: Vec::new(),
                open_hosts: BTreeSet::new(),
                replicas: Vec::new(),
                daemons: Vec::new(),
                tasks: BTreeSet::new(),
            });
            self.clusters.len() - 1
        }))
    }

    fn add_group(&mut self, spec: &scenario::Group) {
        let id = GroupId(self.groups.len());
        let (desired, uuid) = (spec.desired, self.random.uuid());
        let group = Group {
            spec: spec.clone(),
            arn: arn(
                "autoscaling",
                format_args!("autoScalingGroup:{uuid}:autoScalingGroupName/{}", spec.name),
            ),
            life: Life::Live,
            sizes: Sizes { min: spec.min.unwrap_or(desired), desired, max: spec.max.unwrap_or(desired) },
            cluster: spec.cluster.as_ref().map(|name| self.cluster_for(name)),
            source: Source::Configuration(String::new()),
            owners_source: Source::Configuration(String::new()),
            origins: Vec::new(),
            publications: 0,
            tags: tags_of(spec),
            suspended: spec.suspended.iter().copied().collect(),
            hooks: hooks_of(spec),
            members: BTreeSet::new(),
            former: Vec::new(),
            listing: History::new(self.now, None),
            ever_launched: 0,
            activities: Vec::new(),
            counts: Counts::default(),
            zone_capacity: [0; MAX_ZONES],
            starting_zones: Vec::new(),
            launching: 0,
            reconcile_due: false,
            replacement: None,
            refreshes: Vec::new(),
            has_update_policy: false,
            rebalancing: None,
            expired: VecDeque::new(),
            policy: None,
            overprovisioned_since: None,
            tally: GroupTally::default(),
        };
        self.groups.push(group);

        let starting: Vec<_> =
            (0..spec.starting_count()).map(|index| spec.starting_instance(index)).collect();
        let earlier =
            if starting.iter().any(|it| it.outdated) { self.publish_quietly(id) } else { Vec::new() };
        let current = self.publish_quietly(id);
        for (index, layout) in starting.into_iter().enumerate() {
            let origins = if layout.outdated { &earlier } else { &current };
            let zone = layout.zone.map_or(index % spec.zones as usize, |zone| zone as usize - 1);
            let weighed =
                layout.weight.and_then(|weight| origins.iter().find(|it| it.weight == Some(weight)));
            let member =
                self.add_member(id, weighed.unwrap_or(&origins[index % origins.len()]).clone(), zone);
            let instance = &mut self.instances[member];
            instance.room.cpu = layout.cpu.unwrap_or(spec.cpu);
            instance.room.memory = layout.memory.unwrap_or(spec.memory);
            instance.protected = layout.protected || spec.capacity_provider;
            instance.stage = if layout.standby { Stage::Standby } else { Stage::InService };
            if !layout.standby {
                instance.registration = Registration::In { checked_at: Moment(0) };
            }
            instance.machine.change(self.now).tags.extend(layout.tags);
            self.settle(member);
            if let Some(lifetime) = spec.max_lifetime.map(|lifetime| self.random.draw(lifetime)) {
                self.after(lifetime, Due::Expire(member));
            }
        }
        self.groups[id].starting_zones = self.groups[id].zones().to_vec();
        for index in 0..spec.warm_pool.map_or(0, |pool| pool.size as usize) {
            let member =
                self.add_member(id, current[index % current.len()].clone(), self.groups[id].zone_in_turn());
            self.instances[member].starts = 1;
            self.instances[member].machine.change(self.now).launched = long_ago(member.0);
            self.set_stage(member, Stage::Warm);
        }
    }

    fn publish_quietly(&mut self, id: GroupId) -> Vec<Origin> {
        let source = self.publish(id, Image::default());
        self.groups[id].owners_source = source.clone();
        if let Source::Configuration(old) = std::mem::replace(&mut self.groups[id].source, source) {
            self.sources.configurations.remove(&old);
        }
        self.resolve_source(id);
        self.groups[id].origins.clone()
    }

    fn add_node(&mut self, spec: &scenario::Node) {
        let image = self.random.id("ami");
        let origin = Origin { image, instance_type: spec.instance_type.clone(), ..Origin::default() };
        let mut tags = spec.tags.clone();
        tags.entry("Name".to_owned()).or_insert_with(|| spec.name.clone());
        let id = self.add_instance(spec.name.clone(), origin, spec.zone as usize - 1, tags);
        let cluster = spec.cluster.as_ref().map(|name| self.cluster_for(name));
        let instance = &mut self.instances[id];
        let interfaces = InstanceType::or_usual(&spec.instance_type).awsvpc_tasks(false);
        instance.room = Room { cpu: 2048, memory: 4096, gpu: 0, interfaces };
        (instance.cluster, instance.boot_time, instance.node) =
            (cluster, spec.boot, Some(Box::new(spec.clone())));
        self.tally.nodes_down += 1;
        self.settle(id);
    }

    fn settle(&mut self, id: InstanceId) {
        let instance = &mut self.instances[id];
        (instance.original, instance.starts, instance.progress) = (true, 1, BootStep::Booted);
        let machine = instance.machine.change(self.now);
        (machine.power, machine.launched) = (Power::Running, long_ago(id.0));
        self.finish_boot(id);
        if let Some(host) = self.instances[id].host {
            self.hosts[host].registered = long_ago(id.0);
        }
    }

    /// Tasks with a fixed place come first. The rest are dealt to the cluster's instances in turn.
    fn add_tasks(&mut self, scenario: &Scenario) -> Result<(), ScenarioError> {
        scenario.services.iter().for_each(|service| self.add_service(service));
        for id in (0..self.services.len()).map(ServiceId).filter(|id| scenario.services[id.0].daemon) {
            for host in self.clusters[self.services[id].cluster].hosts.clone() {
                self.add_service_task(id, host, &format!("service.{}", id.0))?;
            }
        }
        for (index, task) in scenario.tasks.iter().enumerate() {
            self.add_standalone(task, &format!("task.{index}"))?;
        }
        for (group_index, group) in scenario.groups.iter().enumerate() {
            for (index, layout) in group.instances.iter().enumerate() {
                let key = format!("group.{group_index}.instance.{index}.tasks");
                let host = self.starting_host(&format!("{}/{}", group.name, index + 1));
                for (name, count) in &layout.tasks {
                    let service = scenario.services.iter().position(|service| service.name == *name);
                    let Some((service, host)) = service.map(ServiceId).zip(host) else { continue };
                    (0..*count).try_for_each(|_| self.add_service_task(service, host, &key))?;
                }
            }
        }
        for cluster in (0..self.clusters.len()).map(ClusterId) {
            self.deal(cluster)?;
        }
        Ok(())
    }

    fn deal(&mut self, cluster: ClusterId) -> Result<(), ScenarioError> {
        let hosts = self.clusters[cluster].hosts.clone();
        let mut turns = hosts.iter().copied().cycle();
        for id in self.clusters[cluster].replicas.clone() {
            let (count, key) = (self.services[id].spec.count.unwrap_or(0), format!("service.{}.count", id.0));
            for placed in self.services[id].live..count {
                let Some(host) = turns.by_ref().take(hosts.len()).find(|host| self.accepts(*host, id)) else {
                    let name = &self.services[id].spec.name;
                    let cause =
                        format!("only {placed} of the {count} tasks of service `{name}` fit in its cluster");
                    return Err(ScenarioError::at(key, cause));
                };
                self.add_service_task(id, host, &key)?;
            }
        }
        Ok(())
    }

    fn starting_host(&self, name: &str) -> Option<HostId> {
        self.instances[*self.instances_by_name.get(name)?].host
    }

    pub(super) fn add_definition(&mut self, definition: Definition) -> DefinitionId {
        let revision = 1 + self.definitions.iter().filter(|other| other.family == definition.family).count();
        let arn = arn("ecs", format_args!("task-definition/{}:{revision}", definition.family));
        self.definitions.push(Definition { arn, ..definition });
        DefinitionId(self.definitions.len() - 1)
    }

    fn add_service(&mut self, spec: &scenario::Service) {
        let (id, cluster) = (ServiceId(self.services.len()), self.cluster_for(&spec.cluster));
        let definition = self.add_definition(Definition {
            family: spec.name.clone(),
            arn: String::new(),
            needs: Room {
                cpu: spec.cpu,
                memory: spec.memory_reservation.unwrap_or(spec.memory),
                gpu: spec.gpu,
                interfaces: spec.awsvpc.into(),
            },
            memory_limit: spec.memory_reservation.map(|_| spec.memory),
            host_network: spec.host_network,
            port: spec.host_port,
            has_health_check: spec.health_check && !spec.daemon,
            is_broken: false,
            deregistration: spec.deregistration,
            stop: spec.stop,
        });
        let Cluster { daemons, replicas, .. } = &mut self.clusters[cluster];
        if spec.daemon { daemons } else { replicas }.push(id);
        self.services.push(Service {
            spec: spec.clone(),
            arn: arn("ecs", format_args!("service/{}/{}", spec.cluster, spec.name)),
            deployment: self.random.deployment(),
            deployed: long_ago(0),
            rolling_back_to: None,
            outage_ends: Moment(0),
            cluster,
            definition,
            wanted: BTreeSet::new(),
            leaving: BTreeSet::new(),
            live: 0,
            running: 0,
            pending: 0,
            healthy: 0,
            unplaced: 0,
            scheduling_due: false,
            lowest_healthy: 0,
            healthy_before: History::new(self.now, 0),
            counts_before: History::new(self.now, (0, 0)),
            provider: spec.capacity_provider.as_ref().and_then(|name| self.group_named(name)),
            fails_at_start: false,
            failed_starts: 0,
            next_start: Moment(0),
            lost: (0, self.now),
            short_until: self.now,
            moves: 0,
        });
    }

    fn add_service_task(&mut self, id: ServiceId, host: HostId, key: &str) -> Result<(), ScenarioError> {
        let definition = self.services[id].definition;
        if !self.accepts(host, id) {
            return Err(self.misfit(key, definition, host));
        }
        let task = self.add_task(host, definition, Some(id));
        self.settle_task(task);
        if let Some(lives) = self.services[id].spec.dies_after.map(|period| self.random.draw(period)) {
            self.doom(task, lives);
        }
        if let Some(lasts) = self.services[id].spec.protected.map(|period| self.random.draw(period)) {
            self.tasks[task].protected_until = Moment(lasts);
            self.after(lasts, Due::Schedule(id));
        }
        Ok(())
    }

    fn add_standalone(&mut self, spec: &scenario::Task, key: &str) -> Result<(), ScenarioError> {
        let host = self.starting_host(&spec.on).ok_or_else(|| {
            ScenarioError::at(format!("{key}.on"), format!("instance `{}` is in no ECS cluster", spec.on))
        })?;
        let definition = self.add_definition(Definition {
            family: spec.family.clone(),
            arn: String::new(),
            needs: Room { cpu: spec.cpu, memory: spec.memory, gpu: spec.gpu, interfaces: spec.awsvpc.into() },
            memory_limit: None,
            host_network: false,
            port: None,
            has_health_check: false,
            is_broken: false,
            deregistration: Period::default(),
            stop: spec.stop,
        });
        for _ in 0..spec.count {
            if !self.has_room(host, definition) {
                return Err(self.misfit(key, definition, host));
            }
            let task = self.add_task(host, definition, None);
            match spec.pending.map(|period| self.random.draw(period)) {
                Some(pending) => self.after(pending, Due::Task(task, Step::Run)),
                None => self.settle_task(task),
            }
            if let Runs::For(period) = spec.runs {
                let runs = self.random.draw(period);
                self.tasks[task].finite = true;
                self.tally.finite_tasks += 1;
                self.after(runs, Due::Task(task, Step::Exit));
            }
        }
        Ok(())
    }

    fn settle_task(&mut self, id: TaskId) {
        let since = self.hosts[self.tasks[id].host].registered;
        self.tasks[id].created = since;
        self.change_task(id, |state| {
            (state.status, state.healthy, state.started) = (Status::Running, true, Some(since))
        });
    }

    fn misfit(&self, key: &str, definition: DefinitionId, host: HostId) -> ScenarioError {
        let (family, instance) =
            (&self.definitions[definition].family, &self.instances[self.hosts[host].instance]);
        ScenarioError::at(key, format!("a task of `{family}` does not fit on {}", instance.name))
    }

    fn add_alarms(&mut self, scenario: &Scenario) {
        let in_events = scenario.events.iter().filter_map(|event| match &event.action {
            Action::Alarm { name, .. } => Some(name),
            _ => None,
        });
        for name in in_events.chain(scenario.alarms.iter().flat_map(|alarm| &alarm.any_of)) {
            self.alarms.insert(name.clone(), Alarm::default());
        }
        for alarm in &scenario.alarms {
            self.alarms.insert(
                alarm.name.clone(),
                Alarm { any_of: alarm.any_of.clone(), is_log: alarm.log, ..Alarm::default() },
            );
        }
        for alarm in scenario.alarms.iter().filter(|alarm| alarm.any_of.is_empty()) {
            self.set_alarm(&alarm.name, alarm.state);
        }
    }
}

pub(super) fn stack_arn(name: &str) -> String {
    arn("cloudformation", format_args!("stack/{name}/00000000-0000-0000-0000-000000000000"))
}

fn tags_of(spec: &scenario::Group) -> BTreeMap<String, Tag> {
    let tag =
        |key: &str, value: &str, propagates| (key.to_owned(), Tag { value: value.to_owned(), propagates });
    let mut tags: BTreeMap<_, _> = spec.tags.iter().map(|(key, value)| tag(key, value, false)).collect();
    if spec.capacity_provider {
        tags.extend([tag("AmazonECSManaged", "", true)]);
    }
    if let Some(stack) = &spec.stack {
        let resource: String = spec.name.chars().filter(char::is_ascii_alphanumeric).collect();
        tags.extend([
            tag("aws:cloudformation:stack-name", stack, true),
            tag("aws:cloudformation:stack-id", &stack_arn(stack), true),
            tag("aws:cloudformation:logical-id", &format!("Group{resource}"), true),
        ]);
    }
    tags
}

fn hooks_of(spec: &scenario::Group) -> Vec<Hook> {
    let others = spec.hooks.iter().map(|hook| Hook {
        timeout_seconds: hook.timeout.longest() / SECOND,
        default_result: hook.default_result,
        completes_after: hook.completes_after,
        ..Hook::new(&hook.name, hook.on)
    });
    let managed = Hook {
        default_result: HookResult::Continue,
        ..Hook::new(MANAGED_DRAINING_HOOK, Transition::Terminate)
    };
    others.chain(spec.capacity_provider.then_some(managed)).collect()
}
