//! Gathering scattered room.
//!
//! A host is drained until whatever fits in the gaps on the others has gone there, and is then put back. Many
//! small gaps have become a large one, into which another host's tasks may fit.

use std::cmp::Reverse;

use super::{CPU, FreeCapacity, MEMORY, Shortage, registered};
use crate::InstanceId;

impl FreeCapacity<'_> {
    /// The one of `movable` to drain, so that the tasks of one of `goals` come nearest to fitting elsewhere. None if
    /// they never can, or no task would move.
    pub fn best_to_repack(
        &self,
        movable: &[InstanceId],
        goals: &[InstanceId],
        tried: &[InstanceId],
    ) -> Option<InstanceId> {
        // The search grows with both lists and with the cluster.
        let breadth = if self.hosts.len() > 100 { 4 } else { 32 };
        let lightest = |mut hosts: Vec<usize>| {
            hosts.retain(|host| self.pinned(&[*host]).is_none());
            hosts.sort_by_key(|host| self.load(*host));
            hosts.into_iter().take(breadth).collect::<Vec<_>>()
        };
        let goals = lightest(self.positions(goals).into_iter().filter(|it| self.could_spare(*it)).collect());
        let orders = self.orders();
        let ranked =
            lightest(self.positions(movable)).into_iter().filter(|_| !goals.is_empty()).filter_map(|host| {
                let (mut moves, mut left, mut gathered) = (false, 0, 0);
                for order in &orders {
                    let mut after = self.clone();
                    after.drain(&[host], order);
                    after.hosts[host].takes_tasks = true;
                    moves |= after.hosts[host].tasks < self.hosts[host].tasks;
                    left += goals.iter().map(|goal| after.left_on(*goal, &orders)).min().unwrap_or(0);
                    gathered += after.gathered();
                }
                let tries = tried.iter().filter(|id| **id == self.hosts[host].host.instance).count();
                // A move that makes room comes first. Otherwise the hosts take turns, so as not to go round in circles.
                let turn = if left == 0 { 0 } else { tries + 1 };
                moves.then_some((turn, left, Reverse(gathered), host))
            });
        ranked.min().map(|(.., host)| self.hosts[host].host.instance.clone())
    }

    /// How much a drain would leave on a host, in the worst order and the best together.
    fn left_on(&self, host: usize, orders: &[Vec<usize>]) -> u32 {
        let left = |order: &Vec<usize>| {
            let mut after = self.clone();
            after.drain(&[host], order);
            after.load(host)
        };
        orders.first().into_iter().chain(orders.last()).map(left).sum()
    }

    /// It is the greater, the fewer hosts the room is on.
    fn gathered(&self) -> u64 {
        let share = |host: usize, at: usize| {
            u64::from(self.hosts[host].free[at]) * 1000
                / u64::from(registered(self.hosts[host].host)[at].max(1))
        };
        self.open_hosts().map(|host| share(host, CPU).min(share(host, MEMORY)).pow(2)).sum()
    }

    /// Whether the others have enough of each resource in all, and no rule keeps its tasks off them.
    fn could_spare(&self, host: usize) -> bool {
        let others = || self.open_hosts().filter(move |other| *other != host);
        let here = || {
            (0..self.rules.len()).map(|it| (it, self.to_place(it, &[host]))).filter(|(_, count)| *count > 0)
        };
        let has_enough = |at: usize| {
            here()
                .map(|(service, count)| u64::from(self.rules[service].needs[at]) * u64::from(count))
                .sum::<u64>()
                <= others().map(|other| u64::from(self.hosts[other].free[at])).sum()
        };
        let may_go = |service: usize, other: usize| {
            self.lacks(service, other).is_none_or(|why| why >= Shortage::Interface)
        };
        (0..4).all(has_enough) && here().all(|(service, _)| others().any(|other| may_go(service, other)))
    }
}
