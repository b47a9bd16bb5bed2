//! Whether tasks that leave a host can be placed on the others.
//!
//! | file | answers |
//! | --- | --- |
//! | `schedule` | where ECS is likely to put them, by each service's strategy |
//! | `certain` | whether they fit wherever it puts them |
//! | `repack` | which host to drain, where the room is too scattered for them |

mod certain;
mod obstacle;
mod repack;
mod schedule;

use std::collections::BTreeMap;
use std::rc::Rc;

pub use self::obstacle::{Obstacle, Shortage};
use crate::{Cluster, Host, HostStatus, InstanceId, Needs, Port, Service};

/// Network interfaces, GPUs, CPU and memory: the order in which ECS rules hosts out.
type Amounts = [u32; 4];
const CPU: usize = 2;
const MEMORY: usize = 3;

/// The instances that are being emptied, each with the service of every task that has yet to move.
pub type Leaving<'a> = BTreeMap<&'a InstanceId, Vec<&'a str>>;

/// The room on a cluster's hosts that stay, and the tasks that are waiting for some of it.
#[derive(Clone)]
pub struct FreeCapacity<'a> {
    cluster: &'a Cluster,
    /// By instance id, and then those that are only imagined.
    hosts: Vec<HostRoom<'a>>,
    zones: usize,
    rules: Rc<[ServiceRules<'a>]>,
    /// For each of `rules`.
    tasks: Vec<ServiceTasks>,
}

#[derive(Clone, Copy)]
struct HostRoom<'a> {
    host: &'a Host,
    /// Where it is only imagined: the position of the host that it is like.
    like: Option<usize>,
    zone: usize,
    takes_tasks: bool,
    free: Amounts,
    tasks: u32,
}

struct ServiceRules<'a> {
    name: &'a str,
    service: &'a Service,
    needs: Amounts,
    /// How much of a large host a task takes, in thousandths of each resource.
    shares: Amounts,
    /// The services that keep it off a host, which may include itself, and why.
    rivals: Vec<(usize, Shortage)>,
    /// The hosts that it cannot use however tasks move, and why.
    barred: BTreeMap<usize, Shortage>,
}

#[derive(Clone)]
struct ServiceTasks {
    on_host: Vec<u32>,
    /// Tasks for which there is room, and which ECS has yet to place. Below zero if it has placed too many.
    waiting: i64,
    /// Why there is no room for the rest of those, if there are more.
    stranded: Option<Shortage>,
}

fn amounts(needs: &Needs) -> Amounts {
    [needs.interface.into(), needs.gpus, needs.cpu, needs.memory]
}

fn registered(host: &Host) -> Amounts {
    let size = host.registered;
    [host.interfaces.unwrap_or(u32::MAX), size.gpus, size.cpu, size.memory]
}

fn port_taken(port: &Port) -> Shortage {
    let (Port::Tcp(number) | Port::Udp(number)) = *port;
    Shortage::Port(number)
}

impl<'a> FreeCapacity<'a> {
    /// Only the tasks of `services` move. The count of a service's waiting tasks is exact if its tasks have been
    /// read, and otherwise errs on the high side.
    pub fn of(cluster: &'a Cluster, services: impl IntoIterator<Item = &'a str>, leaving: &Leaving) -> Self {
        Self::avoiding(cluster, services, leaving, (&[], |_| false))
    }

    /// The same, where the hosts of a `failed` image are of no use to a service that `may_die` there.
    pub fn avoiding(
        cluster: &'a Cluster,
        services: impl IntoIterator<Item = &'a str>,
        leaving: &Leaving,
        (failed, may_die): (&[InstanceId], impl Fn(&str) -> bool),
    ) -> Self {
        let stays = |host: &&Host| host.status == HostStatus::Active && !leaving.contains_key(&host.instance);
        let mut zones = BTreeMap::new();
        let hosts = cluster.hosts.values().filter(stays).map(|host| {
            let (room, known) = (&host.room, zones.len());
            HostRoom {
                host,
                like: None,
                zone: *zones.entry(&host.zone).or_insert(known),
                takes_tasks: host.connected,
                free: [room.interfaces.unwrap_or(u32::MAX), room.gpus, room.cpu, room.memory],
                tasks: host.counted_tasks,
            }
        });
        let hosts = hosts.collect();
        let mut free =
            FreeCapacity { cluster, hosts, zones: zones.len(), rules: Rc::new([]), tasks: Vec::new() };
        let replica = |name| Some((name, cluster.services.get(name).filter(|it| !it.daemon)?));
        let services = Vec::from_iter(services.into_iter().filter_map(replica).collect::<BTreeMap<_, _>>());
        free.tasks = free.count_tasks(&services, leaving);
        let largest = free
            .hosts
            .iter()
            .map(|it| registered(it.host))
            .fold([1; 4], |most, size| std::array::from_fn(|at| most[at].max(size[at])));
        let failed = free.positions(failed);
        let rules = |at| {
            let mut rules = free.rules_for(&services, at, largest);
            if !failed.is_empty() && may_die(rules.name) {
                rules.barred.extend(failed.iter().map(|host| (*host, Shortage::FailedImage)));
            }
            rules
        };
        free.rules = (0..services.len()).map(rules).collect();
        free.set_stranded_aside();
        free
    }

    fn count_tasks(&self, services: &[(&str, &Service)], leaving: &Leaving) -> Vec<ServiceTasks> {
        let (cluster, find) =
            (self.cluster, |name: &str| services.binary_search_by_key(&name, |it| it.0).ok());
        let missing = |(_, service): &(&str, &Service)| ServiceTasks {
            on_host: vec![0; self.hosts.len()],
            waiting: service.desired.saturating_sub(service.running).into(),
            stranded: None,
        };
        let mut all: Vec<ServiceTasks> = services.iter().map(missing).collect();
        leaving.values().flatten().filter_map(|name| find(name)).for_each(|at| all[at].waiting += 1);
        for (host, room) in self.hosts.iter().enumerate() {
            let read = cluster.tasks.get(&room.host.instance);
            let wanted = read.into_iter().flatten().filter(|task| !task.asked_to_stop);
            wanted.filter_map(|task| find(task.service()?)).for_each(|at| all[at].on_host[host] += 1);
        }
        for (tasks, (name, service)) in all.iter_mut().zip(services) {
            if let Some(listed) = cluster.service_tasks.get(*name) {
                tasks.on_host.fill(0);
                let wanted = listed.iter().filter(|(_, it)| !it.task.asked_to_stop);
                wanted.filter_map(|(id, _)| self.position(id)).for_each(|host| tasks.on_host[host] += 1);
                tasks.waiting = i64::from(service.desired) - i64::from(tasks.on_host.iter().sum::<u32>());
            } else if let Some(occupied) = &service.occupied {
                for (count, room) in tasks.on_host.iter_mut().zip(&self.hosts) {
                    *count = (*count).max(occupied.contains(&room.host.arn).into());
                }
            }
        }
        all
    }

    fn rules_for(
        &self,
        services: &[(&'a str, &'a Service)],
        at: usize,
        largest: Amounts,
    ) -> ServiceRules<'a> {
        let (name, service) = services[at];
        let (ports, needs) = (&service.needs.ports, amounts(&service.needs));
        let users =
            |port: Port| (0..services.len()).filter(move |it| services[*it].1.needs.ports.contains(&port));
        let by_port = ports.iter().flat_map(|port| users(*port).map(|other| (other, port_taken(port))));
        let rivals =
            service.distinct_instance.then_some((at, Shortage::DistinctHost)).into_iter().chain(by_port);
        let barred = self.hosts.iter().enumerate().filter_map(|(position, HostRoom { host, .. })| {
            let is_held_for_good = |port: &&Port| {
                host.room.ports_taken.contains(port)
                    && users(**port).all(|it| self.tasks[it].on_host[position] == 0)
            };
            let why = if !service.may_use(host) {
                Shortage::CapacityProvider
            } else if service.eligible.as_ref().is_some_and(|hosts| !hosts.contains(&host.arn)) {
                Shortage::Constraint
            } else {
                port_taken(ports.iter().find(is_held_for_good)?)
            };
            Some((position, why))
        });
        let shares = std::array::from_fn(|it| (u64::from(needs[it]) * 1000 / u64::from(largest[it])) as u32);
        ServiceRules { name, service, needs, shares, rivals: rivals.collect(), barred: barred.collect() }
    }

    fn position(&self, id: &InstanceId) -> Option<usize> {
        self.hosts.binary_search_by_key(&(false, id), |it| (it.like.is_some(), &it.host.instance)).ok()
    }

    fn positions(&self, ids: &[InstanceId]) -> Vec<usize> {
        ids.iter().filter_map(|id| self.position(id)).collect()
    }

    fn service(&self, name: &str) -> Option<usize> {
        self.rules.binary_search_by_key(&name, |it| it.name).ok()
    }

    fn tasks_on(&self, service: usize, hosts: &[usize]) -> u32 {
        hosts.iter().map(|host| self.tasks[service].on_host[*host]).sum()
    }

    /// How many of a service's tasks need a place if these hosts go.
    fn to_place(&self, service: usize, going: &[usize]) -> u32 {
        (self.tasks[service].waiting + i64::from(self.tasks_on(service, going))).max(0) as u32
    }

    /// Why one more task of a service does not fit on a host.
    fn lacks(&self, service: usize, host: usize) -> Option<Shortage> {
        let (rules, room) = (&self.rules[service], &self.hosts[host]);
        let barred = rules.barred.get(&room.like.unwrap_or(host));
        let barred = barred.filter(|why| room.like.is_none() || !matches!(why, Shortage::Port(_)));
        let rival = || rules.rivals.iter().find(|(other, _)| self.tasks[*other].on_host[host] > 0);
        barred.or_else(|| rival().map(|(_, why)| why)).cloned().or_else(|| {
            let short = (0..4).find(|it| rules.needs[*it] > room.free[*it])?;
            let (most_free, needed) = (room.free[short], rules.needs[short]);
            Some(match short {
                0 => Shortage::Interface,
                CPU => Shortage::Cpu { most_free, needed },
                MEMORY => Shortage::Memory { most_free, needed },
                _ => Shortage::Gpus { most_free, needed },
            })
        })
    }

    fn open_hosts(&self) -> impl Iterator<Item = usize> {
        (0..self.hosts.len()).filter(|host| self.hosts[*host].takes_tasks)
    }

    /// What the host lacks that comes nearest to taking a task of the service. None if one can take it.
    fn shortage(&self, service: usize) -> Option<Shortage> {
        self.open_hosts()
            .try_fold(Shortage::Hosts, |nearest, host| Some(self.lacks(service, host)?.max(nearest)))
    }

    fn no_room(&self, service: usize, short_of: Shortage) -> Obstacle {
        Obstacle::NoRoom { service: self.rules[service].name.into(), short_of }
    }

    pub fn has_room_on(&self, name: &str, host: &InstanceId) -> bool {
        self.service(name)
            .zip(self.position(host))
            .is_some_and(|(service, host)| self.lacks(service, host).is_none())
    }

    /// Why not even one more task of a service could start.
    pub fn obstacle_to(&self, name: &str) -> Option<Obstacle> {
        let service = self.service(name)?;
        Some(self.no_room(service, self.shortage(service)?))
    }

    /// Why some of a service's tasks that are already waiting have no place.
    pub fn stranded(&self, name: &str) -> Option<Obstacle> {
        let service = self.service(name)?;
        Some(self.no_room(service, self.tasks[service].stranded.clone()?))
    }

    /// Whether ECS has a task of the service to place, and room for it.
    pub fn is_waiting(&self, name: &str) -> bool {
        self.service(name).is_some_and(|service| self.tasks[service].waiting > 0)
    }

    /// Whether every task of these services has a place already, or will find one wherever ECS puts the others.
    pub fn are_safe<'b>(&self, names: impl IntoIterator<Item = &'b str>) -> bool {
        let own: Vec<&ServiceTasks> =
            names.into_iter().filter_map(|it| Some(&self.tasks[self.service(it)?])).collect();
        own.iter().all(|it| it.stranded.is_none())
            && (own.iter().all(|it| it.waiting <= 0) || self.must_fit(&[]))
    }

    fn pinned(&self, going: &[usize]) -> Option<Obstacle> {
        let mut all = self.rules.iter().enumerate();
        let (_, rules) = all.find(|(at, it)| !it.service.can_move() && self.tasks_on(*at, going) > 0)?;
        Some(Obstacle::pinned(rules.name, rules.service))
    }

    /// Whether the tasks of these hosts, and those that are waiting, fit on the others wherever ECS puts each.
    pub fn surely_fit(&self, going: &[InstanceId]) -> bool {
        let going = self.positions(going);
        going.is_empty() || (self.pinned(&going).is_none() && self.must_fit(&going))
    }

    /// None if they fit where ECS is likely to put them, whichever service it takes first.
    pub fn obstacle(&self, going: &[InstanceId]) -> Option<Obstacle> {
        let going = self.positions(going);
        let in_some_order = || self.orders().iter().find_map(|order| self.clone().drain(&going, order));
        self.pinned(&going).or_else(|| (!going.is_empty() && !self.must_fit(&going)).then(in_some_order)?)
    }

    /// As many from the front as fit together.
    pub fn fitting_together(&self, going: &[InstanceId]) -> usize {
        let fewer = |count: &usize| Some(count - (count / 4).max(1)).filter(|it| *it > 0);
        let mut counts = std::iter::successors(Some(going.len()).filter(|it| *it > 0), fewer);
        counts.find(|count| self.obstacle(&going[..*count]).is_none()).unwrap_or(0)
    }

    /// How many empty hosts like `model` it takes for the tasks to fit. None if that is more than `most`.
    pub fn hosts_needed(&self, going: &[InstanceId], model: &InstanceId, most: u32) -> Option<u32> {
        let counts = Vec::from_iter(1..=most);
        let too_few = counts.partition_point(|count| {
            let mut larger = self.clone();
            larger.imagine(model, *count);
            larger.obstacle(going).is_some()
        });
        counts.get(too_few).copied()
    }

    /// Adds hosts like `model` that run only its daemons, in the zones by turns.
    pub fn imagine(&mut self, model: &InstanceId, count: u32) {
        let Some(like) = self.position(model) else { return };
        let (cluster, host) = (self.cluster, self.hosts[like].host);
        let daemons =
            cluster.daemons.iter().filter_map(|name| cluster.services.get(name)).map(|it| amounts(&it.needs));
        let free = daemons.fold(registered(host), |free, needs| {
            std::array::from_fn(|it| free[it].saturating_sub(needs[it]))
        });
        for _ in 0..count {
            let (zone, tasks) = (self.hosts.len() % self.zones, cluster.daemons.len() as u32);
            self.hosts.push(HostRoom { host, like: Some(like), zone, takes_tasks: true, free, tasks });
            self.tasks.iter_mut().for_each(|it| it.on_host.push(0));
        }
    }

    /// Takes the hosts away, and puts their tasks where ECS is likely to.
    pub fn remove(&mut self, going: &[InstanceId]) {
        self.drain(&self.positions(going), &self.largest_first());
    }

    /// The size of the largest task on a host, and then of all of them. It is zero if they have not been read.
    pub fn load_of(&self, id: &InstanceId) -> (u32, u32) {
        let Some(host) = self.position(id) else { return (0, 0) };
        let here = self.rules.iter().zip(&self.tasks).filter(|(_, tasks)| tasks.on_host[host] > 0);
        (here.map(|(rules, _)| rules.size()).max().unwrap_or(0), self.load(host))
    }

    fn load(&self, host: usize) -> u32 {
        let each = self.rules.iter().zip(&self.tasks);
        each.map(|(rules, tasks)| tasks.on_host[host] * rules.shares.iter().sum::<u32>()).sum()
    }
}

impl ServiceRules<'_> {
    fn size(&self) -> u32 {
        self.shares.into_iter().max().unwrap_or(0)
    }
}
