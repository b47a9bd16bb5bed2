//! Whether tasks fit whatever their strategies, and whatever the order. False only means that it is not certain.

use super::FreeCapacity;

impl FreeCapacity<'_> {
    pub(super) fn must_fit(&self, going: &[usize]) -> bool {
        let moving = (0..self.rules.len()).map(|service| (service, self.to_place(service, going)));
        let moving: Vec<(usize, u32)> = moving.filter(|(_, count)| *count > 0).collect();
        let mut is_going = vec![false; self.hosts.len()];
        going.iter().for_each(|host| is_going[*host] = true);
        let hosts: Vec<usize> = self.open_hosts().filter(|host| !is_going[*host]).collect();
        moving.iter().all(|(service, _)| self.has_places_to_spare(*service, &moving, &hosts))
            || hosts.iter().any(|host| self.holds_all(*host, &moving))
    }

    fn are_rivals(&self, one: usize, other: usize) -> bool {
        self.rules[one].rivals.iter().any(|(rival, _)| *rival == other)
    }

    /// Whichever of the tasks go to such a host, it has room for the others.
    fn holds_all(&self, host: usize, moving: &[(usize, u32)]) -> bool {
        let total = |at: usize| {
            moving.iter().map(|(it, count)| u64::from(self.rules[*it].needs[at]) * u64::from(*count)).sum()
        };
        let meets_rival = |service: usize| {
            moving
                .iter()
                .any(|(other, count)| self.are_rivals(service, *other) && (*other != service || *count > 1))
        };
        (0..4).all(|at| u64::from(self.hosts[host].free[at]) >= total(at))
            && moving
                .iter()
                .all(|(service, _)| self.lacks(*service, host).is_none() && !meets_rival(*service))
    }

    /// With places for five tasks of 1,024 MiB, a task of 1,536 MiB can spoil two and one of 256 MiB one. Two
    /// are then left.
    fn has_places_to_spare(&self, service: usize, moving: &[(usize, u32)], hosts: &[usize]) -> bool {
        let needs = self.rules[service].needs;
        let needed = || (0..4).filter(|at| needs[*at] > 0);
        let most = if self.are_rivals(service, service) { 1 } else { u32::MAX };
        let places_on =
            |host: &usize| needed().map(|at| self.hosts[*host].free[at] / needs[at]).fold(most, u32::min);
        let open = hosts.iter().filter(|host| self.lacks(service, **host).is_none());
        let spoils = |other: usize| {
            let least = u32::from(other == service || self.are_rivals(service, other));
            needed().map(|at| self.rules[other].needs[at].div_ceil(needs[at])).fold(least, u32::max).min(most)
        };
        open.map(|host| u64::from(places_on(host))).sum::<u64>()
            >= moving.iter().map(|(other, count)| u64::from(spoils(*other)) * u64::from(*count)).sum()
    }
}
