//! The script's services and standalone tasks, each on the instance where it really runs.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::policy::PREFIX;
use changeover_core::time::seconds;
use changeover_core::{CORDON, Port, Resources, TaskDefinition};
use changeover_sim::scenario::{self, Period, Placement, Runs, StartingInstance};
use jiff::SignedDuration;

use super::cluster::{Cluster, Host, Service};
use super::groups::USUAL_DEREGISTRATION;
use super::{RealGroup, Script, period};

/// ECS records when a task started, but not when it became healthy.
const TO_HEALTH: SignedDuration = seconds(15);
const USUAL_PENDING: SignedDuration = seconds(5);
/// ECS's own default. A definition that asks for more presumably needs it.
const STOP_TIMEOUT: SignedDuration = seconds(30);
const USUAL_STOP: Period = Period::seconds(10);

/// What the simulator could not take as it is, by name.
#[derive(Default)]
struct Approximated {
    untimed: Vec<String>,
    constrained: Vec<String>,
    unread_delays: Vec<String>,
    shared_ports: BTreeSet<String>,
    enlarged: Vec<String>,
    too_many_interfaces: bool,
}

impl Script {
    pub(super) fn add_workload(&mut self, real: &RealGroup, cluster: &Cluster) {
        let mut approximated = Approximated::default();
        let pendings = pendings(cluster);
        let model = |(name, live): (&String, &Service)| {
            (
                name.clone(),
                service(name, live, cluster, pendings.get(name.as_str()).copied(), &mut approximated),
            )
        };
        let mut services: BTreeMap<String, scenario::Service> = cluster.services.iter().map(model).collect();
        for group in &mut self.scenario.groups {
            let interfaces = group.awsvpc_tasks();
            for (index, layout) in group.instances.iter_mut().enumerate() {
                let name = format!("{}/{}", group.name, index + 1);
                let id = &self.real_ids[&name];
                let Some(host) = cluster.hosts.get(id) else { continue };
                place_replicas(host, layout, &mut services, cluster);
                let standalone = standalone(host, &name, cluster, real);
                let (used, interfaces_used) = usage(layout, &mut services, &standalone, &mut approximated);
                // Tasks of an earlier revision may be smaller than those that stand for them here.
                let Resources { cpu, memory, gpus } = host.registered;
                if used.cpu > cpu || used.memory > memory || used.gpus > gpus {
                    approximated.enlarged.push(id.to_string());
                }
                layout.cpu = Some(cpu.max(used.cpu)).filter(|cpu| *cpu != group.cpu);
                layout.memory = Some(memory.max(used.memory)).filter(|memory| *memory != group.memory);
                group.gpu = group.gpu.max(used.gpus);
                approximated.too_many_interfaces |= interfaces_used > interfaces;
                self.scenario.tasks.extend(standalone);
            }
        }
        let is_short = |service: &&scenario::Service| {
            service.count.is_some_and(|count| count < cluster.services[&service.name].described.desired)
        };
        let short: Vec<_> = services.values().filter(is_short).map(|service| service.name.clone()).collect();
        self.scenario.services = services.into_values().collect();
        if approximated.too_many_interfaces {
            self.scenario.services.iter_mut().for_each(|service| service.awsvpc = false);
            self.scenario.tasks.iter_mut().for_each(|task| task.awsvpc = false);
        }
        self.ignore_by_family(real, cluster);
        self.state_assumptions(&approximated, &short);
    }

    /// A simulated task has no group of its owner's choosing, so `ignore-tasks` must name its family.
    fn ignore_by_family(&mut self, real: &RealGroup, cluster: &Cluster) {
        let standalone =
            cluster.hosts.values().flat_map(|host| &host.tasks).filter(|task| task.task.service().is_none());
        let named =
            standalone.map(|task| (cluster.definitions[&task.definition].family.as_str(), &task.task.group));
        let ignored =
            named.filter(|(family, group)| real.policy.ignores(family, group)).map(|(family, _)| family);
        let patterns: BTreeSet<&str> =
            ignored.chain(real.policy.ignore_tasks.iter().map(String::as_str)).collect();
        if let Some(setting) = self.scenario.groups[0].tags.get_mut(&format!("{PREFIX}ignore-tasks")) {
            *setting = Vec::from_iter(patterns).join(" ");
        }
    }

    fn state_assumptions(&mut self, approximated: &Approximated, short: &[String]) {
        if !self.scenario.services.is_empty() {
            let (health, timeout) = (period(TO_HEALTH), period(STOP_TIMEOUT));
            self.assume(format!(
                "A task is healthy {health} after it starts, and has no task protection. It stops in {USUAL_STOP}, \
                 or takes its whole stopTimeout if that is above {timeout}."
            ));
        }
        self.assume_of(&approximated.untimed, |names| {
            format!(
                "Tasks of {names} start {} after they are placed: ECS shows no time.",
                period(USUAL_PENDING)
            )
        });
        self.assume_of(&approximated.unread_delays, |names| {
            format!("Tasks of {names} take {USUAL_DEREGISTRATION} to deregister: their delay cannot be read.")
        });
        self.assume_of(&approximated.constrained, |names| {
            format!("Tasks of {names} may run on any instance: memberOf constraints and capacity providers are left out.")
        });
        self.assume_of(short, |names| {
            format!("Services below their desired count ({names}) keep the tasks they have.")
        });
        self.assume_of(&Vec::from_iter(&approximated.shared_ports), |names| {
            format!("Tasks of {names} take no host port.")
        });
        self.assume_of(&approximated.enlarged, |ids| {
            format!("Instances {ids} are large enough for their services' present sizes.")
        });
        if approximated.too_many_interfaces {
            self.assume(
                "Network interfaces never run out: the real instances have more than the simulator's.",
            );
        }
        let families: BTreeSet<_> = self.scenario.tasks.iter().map(|task| task.family.clone()).collect();
        self.assume_of(&Vec::from_iter(families), |names| {
            format!(
                "Each standalone task ({names}) runs as long again as it has so far, and no other starts."
            )
        });
    }
}

/// For each service, the median time from a task's creation to its start.
fn pendings(cluster: &Cluster) -> BTreeMap<&str, SignedDuration> {
    let mut seen: BTreeMap<&str, Vec<SignedDuration>> = BTreeMap::new();
    for task in cluster.hosts.values().flat_map(|host| &host.tasks) {
        if let (Some(service), Some(created), Some(started)) =
            (task.task.service(), task.created, task.started)
            && started > created
        {
            seen.entry(service).or_default().push(started.duration_since(created));
        }
    }
    let median = |mut spans: Vec<SignedDuration>| {
        spans.sort_unstable();
        spans[spans.len() / 2]
    };
    seen.into_iter().map(|(service, spans)| (service, median(spans))).collect()
}

fn stop(kind: &TaskDefinition) -> Period {
    kind.stop_timeout.filter(|timeout| *timeout > STOP_TIMEOUT).map_or(USUAL_STOP, period)
}

/// The service with none of its replicas placed yet.
fn service(
    name: &str,
    live: &Service,
    cluster: &Cluster,
    pending: Option<SignedDuration>,
    approximated: &mut Approximated,
) -> scenario::Service {
    let (kind, facts) = (&cluster.definitions[&live.definition], &live.described);
    let is_cordon = |expression: &&String| {
        expression.split_whitespace().eq([format!("attribute:{CORDON}").as_str(), "!exists"])
            || expression.split_whitespace().eq([format!("attribute:{CORDON}").as_str(), "not_exists"])
    };
    let (cordons, others): (Vec<_>, Vec<_>) =
        live.described.member_of.iter().chain(&kind.member_of).partition(is_cordon);
    let note = |holds: bool, names: &mut Vec<String>| names.extend(holds.then(|| name.to_owned()));
    note(!others.is_empty() || !facts.capacity_providers.is_empty(), &mut approximated.constrained);
    note(pending.is_none(), &mut approximated.untimed);
    note(live.deregistration.is_err(), &mut approximated.unread_delays);
    let pending = pending.unwrap_or(USUAL_PENDING);
    scenario::Service {
        count: (!facts.daemon).then_some(0),
        daemon: facts.daemon,
        cpu: kind.needs.cpu,
        memory: kind.needs.memory,
        gpu: kind.needs.gpus,
        awsvpc: kind.needs.interface,
        host_port: kind.needs.ports.first().map(|(Port::Tcp(port) | Port::Udp(port))| *port),
        start: period(pending + TO_HEALTH),
        // A simulated daemon has no health check, and is ready when it leaves PENDING.
        pending: (!facts.daemon).then(|| period(pending)),
        health_check: facts.daemon || kind.has_health_check || !facts.balancers.is_empty(),
        deregistration: live.deregistration.as_ref().map_or(USUAL_DEREGISTRATION, |delay| period(*delay)),
        stop: stop(kind),
        min_healthy: facts.min_healthy_percent.min(100),
        max_percent: facts.max_percent.clamp(100, 10_000),
        placement: placement(&facts.placement),
        distinct_instance: live.described.distinct_instance,
        avoids_cordon: !cordons.is_empty(),
        ..scenario::Service::new(name, &cluster.name)
    }
}

/// A simulated service has one strategy, so it gets the part that most decides how full a host becomes.
fn placement(parts: &[changeover_core::Placement]) -> Placement {
    use changeover_core::Placement::{BinpackCpu, BinpackMemory, Instances, Zones};
    match parts.iter().find(|part| **part != Zones) {
        Some(BinpackCpu | BinpackMemory) => Placement::Binpack,
        Some(Instances) => Placement::Spread,
        Some(Zones) | None => Placement::Zone,
    }
}

/// Leaves out what a deployment has started above the desired count.
fn place_replicas(
    host: &Host,
    layout: &mut StartingInstance,
    services: &mut BTreeMap<String, scenario::Service>,
    cluster: &Cluster,
) {
    for name in host.tasks.iter().filter_map(|task| task.task.service()) {
        let Some(service) = services.get_mut(name) else { continue };
        let is_taken =
            (service.distinct_instance || service.host_port.is_some()) && layout.tasks.contains_key(name);
        let desired = cluster.services[name].described.desired;
        if let Some(count) = service.count.as_mut().filter(|count| **count < desired && !is_taken) {
            *count += 1;
            *layout.tasks.entry(name.to_owned()).or_default() += 1;
        }
    }
}

fn standalone(host: &Host, on: &str, cluster: &Cluster, real: &RealGroup) -> Vec<scenario::Task> {
    let tasks = host.tasks.iter().filter(|task| task.task.service().is_none()).map(|task| {
        let kind = &cluster.definitions[&task.definition];
        let age =
            task.started.or(task.created).map_or(SignedDuration::ZERO, |at| real.now.duration_since(at));
        scenario::Task {
            cpu: task.cpu.unwrap_or(kind.needs.cpu),
            memory: task.memory.unwrap_or(kind.needs.memory),
            gpu: kind.needs.gpus,
            awsvpc: kind.needs.interface,
            stop: stop(kind),
            ..scenario::Task::new(&kind.family, on, Runs::For(period(age)))
        }
    });
    tasks.collect()
}

/// What an instance's simulated tasks take, and how many network interfaces. The simulator knows one
/// port to a service and no UDP, so of two services that would clash, the second loses its port.
fn usage(
    layout: &StartingInstance,
    services: &mut BTreeMap<String, scenario::Service>,
    standalone: &[scenario::Task],
    approximated: &mut Approximated,
) -> (Resources, u32) {
    let (mut used, mut interfaces, mut ports) = (Resources::default(), 0, BTreeSet::new());
    let mut take = |count: u32, cpu: u32, memory: u32, gpus: u32, awsvpc: bool| {
        used.cpu += count * cpu;
        used.memory += count * memory;
        used.gpus += count * gpus;
        interfaces += count * u32::from(awsvpc);
    };
    for service in services.values_mut() {
        let Some(count) = layout.tasks.get(&service.name).copied().or(service.daemon.then_some(1)) else {
            continue;
        };
        take(count, service.cpu, service.memory, service.gpu, service.awsvpc);
        if service.host_port.take_if(|port| !ports.insert(*port)).is_some() {
            approximated.shared_ports.insert(service.name.clone());
        }
    }
    standalone.iter().for_each(|task| take(1, task.cpu, task.memory, task.gpu, task.awsvpc));
    (used, interfaces)
}
