//! Where tasks can go: what is predicted, and what is certain.

use changeover_core::fit::{FreeCapacity, Leaving, Obstacle, Shortage};
use changeover_core::{
    Cluster, Host, HostStatus, InstanceId, Needs, Placement, Port, Room, Service, Task, TaskDetails,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SIZE: u32 = 8;

fn id(host: usize) -> InstanceId {
    InstanceId(format!("i-{host}"))
}

fn service(memory: u32, placement: &[Placement]) -> Service {
    let needs = Needs { memory, ..Needs::default() };
    Service {
        min_healthy_percent: 100,
        max_percent: 200,
        needs,
        placement: placement.into(),
        ..Service::default()
    }
}

/// The services are named a, b and so on, and each host is the letters of its tasks. Hosts take two zones by turns.
fn cluster(services: &[Service], hosts: &[&str]) -> Cluster {
    let mut cluster = Cluster::default();
    for (name, service) in ('a'..).zip(services) {
        cluster.services.insert(name.into(), service.clone());
        cluster.service_tasks.insert(name.into(), Vec::new());
    }
    for (at, letters) in hosts.iter().enumerate() {
        let mut host = Host {
            instance: id(at),
            zone: Some((at % 2).to_string()),
            status: HostStatus::Active,
            connected: true,
            counted_tasks: letters.len() as u32,
            room: Room { memory: SIZE, ..Room::default() },
            ..Host::default()
        };
        host.registered.memory = SIZE;
        for name in letters.chars().map(String::from) {
            let service = cluster.services.get_mut(&name).unwrap();
            (service.desired, service.running) = (service.desired + 1, service.running + 1);
            host.room.memory -= service.needs.memory;
            host.room.ports_taken.extend(&service.needs.ports);
            let task = Task { group: format!("service:{name}"), ..Task::default() };
            cluster
                .service_tasks
                .get_mut(&name)
                .unwrap()
                .push((id(at), TaskDetails { task, ..TaskDetails::default() }));
        }
        cluster.hosts.insert(id(at), host);
    }
    cluster
}

fn room(cluster: &Cluster) -> FreeCapacity<'_> {
    FreeCapacity::of(cluster, cluster.services.keys().map(String::as_str), &Leaving::new())
}

fn no_room(service: &str, short_of: Shortage) -> Option<Obstacle> {
    Some(Obstacle::NoRoom { service: service.into(), short_of })
}

#[test]
fn tasks_that_binpack_leave_a_host_whole_and_those_that_spread_do_not() {
    let obstacle = |placement: &[Placement]| {
        let cluster = cluster(&[service(4, placement), service(8, placement)], &["aa", "b", "", ""]);
        room(&cluster).obstacle(&[id(0), id(1)])
    };
    assert_eq!(obstacle(&[Placement::BinpackMemory]), None);
    let scattered = no_room("b", Shortage::Memory { most_free: 4, needed: 8 });
    assert_eq!(obstacle(&[Placement::Instances]), scattered);
    assert_eq!(obstacle(&[Placement::Zones, Placement::BinpackMemory]), scattered);
    assert_eq!(obstacle(&[]), scattered, "a strategy that cannot be predicted is taken at its worst");
}

#[test]
fn a_small_task_may_be_placed_first_and_take_the_only_room_for_a_large_one() {
    let spread = [Placement::Instances];
    let cluster =
        cluster(&[service(6, &spread), service(2, &spread), service(2, &spread)], &["ab", "c", "ccc"]);
    assert_eq!(room(&cluster).obstacle(&[id(0)]), no_room("a", Shortage::Memory { most_free: 4, needed: 6 }));
}

#[test]
fn services_that_share_a_port_keep_each_other_off_a_host() {
    let mut listens = service(1, &[]);
    listens.needs.ports.extend([Port::Tcp(80)]);
    let cluster = cluster(&[listens.clone(), listens], &["a", "b", ""]);
    assert_eq!(room(&cluster).obstacle(&[id(0)]), None);
    assert_eq!(room(&cluster).obstacle(&[id(0), id(1)]), no_room("b", Shortage::Port(80)));
}

#[test]
fn a_task_that_is_already_waiting_has_its_room_first() {
    let mut cluster = cluster(&[service(8, &[]), service(8, &[])], &["a", "b", ""]);
    assert!(room(&cluster).surely_fit(&[id(0)]));
    cluster.services.get_mut("b").unwrap().desired += 1;
    assert!(room(&cluster).obstacle(&[id(0)]).is_some());
    assert_eq!(room(&cluster).hosts_needed(&[id(0), id(1)], &id(2), 5), Some(2));
    assert_eq!(room(&cluster).hosts_needed(&[id(0), id(1)], &id(2), 1), None);
}

#[test]
fn it_repacks_the_host_whose_small_tasks_leave_room_for_a_large_one() {
    let services = [service(6, &[]), service(2, &[])];
    let all = [0, 1, 2].map(id);
    let scattered = cluster(&services, &["a", "bb", "a"]);
    assert_eq!(room(&scattered).best_to_repack(&all, &[id(0)], &[]), Some(id(1)));
    let hopeless = cluster(&services, &["ab", "bbb", "a"]);
    assert_eq!(room(&hopeless).best_to_repack(&all, &all, &[]), None);
}

/// Whether every order of the tasks, and every choice of a host for each, places them all.
fn always_fit(tasks: &[char], hosts: &[String], services: &[Service]) -> bool {
    let service = |name: char| &services[name as usize - 'a' as usize];
    (0..tasks.len()).all(|first| {
        let (task, rest) = (tasks[first], [&tasks[..first], &tasks[first + 1..]].concat());
        let fits = |host: &usize| {
            let used: u32 = hosts[*host].chars().chain([task]).map(|it| service(it).needs.memory).sum();
            used <= SIZE && !(service(task).distinct_instance && hosts[*host].contains(task))
        };
        let mut choices = (0..hosts.len()).filter(fits).peekable();
        choices.peek().is_some()
            && choices.all(|host| {
                let mut hosts = hosts.to_vec();
                hosts[host].push(task);
                always_fit(&rest, &hosts, services)
            })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_surely_fits_does_so_in_any_order_and_on_any_hosts(
        kinds in [(1..3u32, any::<bool>()), (1..5u32, any::<bool>()), (1..7u32, any::<bool>())],
        mut hosts in prop::collection::vec("[abc]{0,4}", 2..5),
    ) {
        let services = kinds.map(|(memory, distinct_instance)| Service { distinct_instance, ..service(memory, &[]) });
        for host in &mut hosts {
            while host.bytes().map(|it| kinds[usize::from(it - b'a')].0).sum::<u32>() > SIZE {
                host.pop();
            }
        }
        let cluster = cluster(&services, &Vec::from_iter(hosts.iter().map(String::as_str)));
        let is_sure = room(&cluster).surely_fit(&[id(0)]);
        prop_assert!(!is_sure || always_fit(&Vec::from_iter(hosts[0].chars()), &hosts[1..], &services));
    }
}
