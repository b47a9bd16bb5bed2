//! Draining only those instances whose tasks have somewhere to go.

use super::{Action, Census, Heading, Rest, Role, Standing, State, Step, Wait};
use crate::cluster::{Cluster, HostStatus};
use crate::drain::Claim;
use crate::fit::{Floor, Obstacle};
use crate::fleet::InstanceId;
use crate::policy::Strategy;
use crate::time::seconds;

impl Census<'_> {
    pub(super) fn drain_what_fits(&self, cluster: &Cluster, mut chosen: Vec<Standing>) -> Step {
        if let Some(step) = self.cordon() {
            return step;
        }
        if let Some(group) = cluster.turn_of.clone() {
            return Step::Wait(Wait::Turn { group }, Rest::Poll(self.poll()));
        }
        // Until one service has been proved, one instance with service tasks is risked at a time.
        let alone = self.needs_proof()
            && self.rollout.progress.proved.is_empty()
            && self.strategy() == Strategy::Rolling;
        let mut at_risk = self.any(|standing| {
            standing.state == State::Taken
                && standing.drain.is_none_or(|drain| self.unproved(drain).next().is_some())
        });
        if alone {
            // Only one can go, so only a few are worth reading in case the first does not fit.
            let (idle, busy): (Vec<_>, Vec<_>) =
                chosen.into_iter().partition(|standing| standing.tasks() <= self.daemons());
            chosen = idle.into_iter().chain(busy.into_iter().take(if at_risk { 0 } else { 3 })).collect();
        }
        let unread = self.unread(cluster, &chosen);
        if !unread.is_empty() {
            return Step::Inspect(unread);
        }
        let mut floor = self.floor(cluster);
        let mut obstacle: Option<Obstacle> = None;
        let mut fitting = Vec::new();
        for standing in chosen {
            let tasks = cluster.tasks.get(&standing.member.id).into_iter().flatten();
            let tasks = tasks.filter(|task| !self.policy.ignores(&task.family, &task.group));
            let movers: Vec<&str> =
                cluster.movers(tasks).filter(|_| standing.state != State::Drained).collect();
            if alone && at_risk && !movers.is_empty() {
                continue;
            }
            match floor.vacate(&standing.member.id, movers.iter().copied()) {
                Ok(()) => {
                    at_risk |= !movers.is_empty();
                    fitting.push(standing.id());
                }
                Err(found) => obstacle = obstacle.or(Some(found)),
            }
        }
        let claim = if self.strategy() == Strategy::BlueGreen { Claim::Park } else { Claim::Retire };
        match obstacle {
            // In blue-green a task must not move to an old instance that was left out.
            Some(obstacle) if fitting.is_empty() || claim == Claim::Park => {
                Step::Wait(Wait::Room(obstacle), Rest::Poll(self.patience().min(seconds(120))))
            }
            _ if fitting.is_empty() => self.wait_for_taken(),
            _ => Step::act(Heading::Drain, Action::Drain(fitting, claim)),
        }
    }

    /// Marks the outdated instances once a new one can take the tasks that avoid them.
    fn cordon(&self) -> Option<Step> {
        let somewhere_to_go =
            self.any(|standing| standing.role != Role::Replace && standing.state == State::Serving);
        let again = self.rollout.progress.recordon;
        let open = self.all(|standing| {
            standing.is_due() && standing.host.is_some() && (again || !standing.known.cordoned)
        });
        let ids: Vec<InstanceId> = open.iter().map(Standing::id).collect();
        (self.policy.cordon && somewhere_to_go && !ids.is_empty())
            .then(|| Step::act(Heading::Drain, Action::Cordon(ids)))
    }

    /// The hosts whose tasks must be known: the chosen, and those that others are draining.
    fn unread(&self, cluster: &Cluster, chosen: &[Standing]) -> Vec<InstanceId> {
        let draining = cluster
            .hosts
            .values()
            .filter(|host| host.status == HostStatus::Draining && host.counted_tasks > 0);
        let unrecorded = draining.filter(|host| !self.fleet.drains.contains_key(&host.instance));
        let hosts = chosen.iter().filter_map(|standing| standing.host).chain(unrecorded);
        hosts.map(|host| host.instance.clone()).filter(|id| !cluster.tasks.contains_key(id)).collect()
    }

    /// The cluster's room, after what the tasks still leaving other instances will take.
    fn floor<'c>(&'c self, cluster: &'c Cluster) -> Floor<'c> {
        let drain = |id: &InstanceId| self.fleet.drains.get(id).filter(|drain| drain.is_wanted());
        let leaving =
            |id: &InstanceId| drain(id).is_some() || self.get(id).is_some_and(Standing::is_draining);
        let mut floor = Floor::of(cluster, leaving);
        for host in cluster
            .hosts
            .values()
            .filter(|host| host.status == HostStatus::Draining || leaving(&host.instance))
        {
            let remembered = drain(&host.instance).into_iter().flat_map(|drain| drain.tasks.values());
            let movers: Vec<&str> = match cluster.tasks.get(&host.instance) {
                Some(tasks) => cluster.movers(tasks).collect(),
                None => cluster.movers(remembered.map(|known| &known.task)).collect(),
            };
            floor.reserve(movers.into_iter().take(host.counted_tasks as usize));
        }
        floor
    }
}
