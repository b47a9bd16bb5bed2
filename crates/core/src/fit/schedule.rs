//! Placing tasks as ECS does, by each service's own strategy.
//!
//! ECS says neither which service it takes first nor how it chooses between equal hosts. So several orders
//! are tried, and of equal hosts the emptiest is used, which leaves the least for a large task.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{CPU, FreeCapacity, MEMORY, Obstacle, Shortage};
use crate::Placement;

/// The lowest is chosen. A strategy has five parts at most.
type Rank = ([u32; 5], u32, Reverse<u32>, usize);

impl FreeCapacity<'_> {
    fn order_by<K: Ord>(&self, key: impl Fn(usize) -> K) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.rules.len());
        order.sort_by_key(|service| key(*service));
        order
    }

    pub(super) fn largest_first(&self) -> Vec<usize> {
        self.order_by(|it| Reverse(self.rules[it].size()))
    }

    /// The small services first, which is usually the worst, and two more.
    pub(super) fn orders(&self) -> Vec<Vec<usize>> {
        let smallest =
            |first: usize| self.order_by(|it| (self.rules[it].needs[first], self.rules[it].size()));
        let mut orders = vec![smallest(CPU), smallest(MEMORY), self.order_by(|it| it), self.largest_first()];
        orders.dedup();
        orders
    }

    /// Leaves `waiting` at what there is room for.
    pub(super) fn set_stranded_aside(&mut self) {
        let mut trial = self.clone();
        for service in self.largest_first() {
            let wanted = self.to_place(service, &[]);
            let placed = trial.place(service, wanted);
            if placed < wanted {
                (self.tasks[service].waiting, self.tasks[service].stranded) =
                    (placed.into(), trial.shortage(service));
            }
        }
    }

    /// Closes the hosts, and moves what fits elsewhere. Returns why the first of the rest does not.
    pub(super) fn drain(&mut self, going: &[usize], order: &[usize]) -> Option<Obstacle> {
        going.iter().for_each(|host| self.hosts[*host].takes_tasks = false);
        let mut obstacle = None;
        for &service in order {
            let wanted = self.to_place(service, going);
            let mut unplaced = wanted - self.place(service, wanted);
            self.tasks[service].waiting = 0;
            if unplaced > 0 && obstacle.is_none() {
                obstacle = Some(self.no_room(service, self.shortage(service).unwrap_or(Shortage::Hosts)));
            }
            for &host in going {
                let staying = self.tasks[service].on_host[host].min(unplaced);
                unplaced -= staying;
                self.set_count(service, host, staying);
            }
        }
        obstacle
    }

    /// Returns how many found a host.
    fn place(&mut self, service: usize, wanted: u32) -> u32 {
        if wanted == 0 {
            return 0;
        }
        let (mut in_zone, mut by_zone) = (vec![0; self.zones], vec![BinaryHeap::new(); self.zones]);
        for host in self.open_hosts() {
            let zone = self.hosts[host].zone;
            in_zone[zone] += self.tasks[service].on_host[host];
            // A zone's count is the same for all its hosts, so it matters only between zones.
            by_zone[zone]
                .extend(self.lacks(service, host).is_none().then(|| Reverse(self.rank(service, host, 0))));
        }
        for placed in 0..wanted {
            let heads =
                by_zone.iter().zip(&in_zone).filter_map(|(hosts, count)| Some((hosts.peek()?.0.3, *count)));
            let Some((.., host)) = heads.map(|(host, count)| self.rank(service, host, count)).min() else {
                return placed;
            };
            let zone = self.hosts[host].zone;
            self.set_count(service, host, self.tasks[service].on_host[host] + 1);
            in_zone[zone] += 1;
            by_zone[zone].pop();
            by_zone[zone]
                .extend(self.lacks(service, host).is_none().then(|| Reverse(self.rank(service, host, 0))));
        }
        wanted
    }

    fn rank(&self, service: usize, host: usize, in_zone: u32) -> Rank {
        let (room, mut parts) = (&self.hosts[host], [0; 5]);
        for (part, strategy) in parts.iter_mut().zip(&self.rules[service].service.placement) {
            *part = match strategy {
                Placement::Zones => in_zone,
                Placement::Instances => self.tasks[service].on_host[host],
                Placement::BinpackCpu => room.free[CPU],
                Placement::BinpackMemory => room.free[MEMORY],
            };
        }
        (parts, room.tasks, Reverse(room.free[MEMORY]), host)
    }

    fn set_count(&mut self, service: usize, host: usize, count: u32) {
        let (room, before) =
            (&mut self.hosts[host], std::mem::replace(&mut self.tasks[service].on_host[host], count));
        for (free, need) in room.free.iter_mut().zip(self.rules[service].needs) {
            *free = free.saturating_add(need * before).saturating_sub(need * count);
        }
        room.tasks = (room.tasks + count).saturating_sub(before);
    }
}
