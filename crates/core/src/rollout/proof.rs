//! Whether a drained instance may be terminated, which cannot be taken back.

use super::{Census, Rest, Standing, State, Step, Wait};
use crate::cluster::Cluster;
use crate::drain::{Claim, Drain, Hold, Kind};
use crate::policy::{Strategy, show_duration};
use crate::time::{passed, seconds};

/// What still keeps a taken instance.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Keep {
    /// Its drain has to be started, or to be asked for more.
    Undrained,
    /// Its tasks must be read before more can be said.
    Unread,
    /// `recovered`: the service is whole on other old instances, and only slow to leave this one.
    Unproved {
        service: String,
        recovered: bool,
    },
    Held(Hold),
}

impl Census<'_> {
    /// A rollback returns to what has run before.
    pub(super) fn needs_proof(&self) -> bool {
        !self.rollout.is_going_back()
    }

    pub(super) fn unproved<'d>(&'d self, drain: &'d Drain) -> impl Iterator<Item = &'d str> {
        drain
            .replicas()
            .filter(|service| self.needs_proof() && !self.rollout.progress.proved.contains(*service))
    }

    /// None if the instance may be terminated. `claim` is how far its drain must have gone.
    pub(super) fn keeps(&self, standing: &Standing, claim: Claim) -> Option<Keep> {
        let runs_document = claim == Claim::Retire && self.policy.drain_document.is_some();
        if self.fleet.cluster.is_none() && !runs_document {
            return None;
        }
        let claimed =
            |drain: &&Drain| drain.rollout == Some(claim) || (drain.rollout.is_some() && !runs_document);
        let Some(drain) = standing.drain.filter(claimed) else { return Some(Keep::Undrained) };
        if standing.host.is_some() && drain.last_look.is_some() && drain.registrations.is_empty() {
            // It has joined the cluster since its drain looked.
            return Some(Keep::Undrained);
        }
        let held = || drain.hold.clone().map(Keep::Held);
        if drain.last_look.is_none()
            || drain.registrations.iter().any(|registration| registration.closed.is_none())
        {
            return held();
        }
        let Some(cluster) = &self.fleet.cluster else { return held() };
        if let Some(keep) = self.unproved(drain).find_map(|service| self.awaited(cluster, drain, service)) {
            return Some(keep);
        }
        if let Some(job) = drain.tasks_of(&[Kind::Standalone], self.policy).next() {
            return drain.hold.as_ref().map(|_| Keep::Held(Hold::Task { task: job.task.clone(), others: 0 }));
        }
        if runs_document || self.strategy() != Strategy::Rolling {
            return held();
        }
        // A task placed just before the drain may not be listed yet. That matters only if its
        // service could be one without proof.
        let safe = |name: &String| {
            self.rollout.progress.proved.contains(name)
                || cluster.services.get(name).is_some_and(|service| service.daemon)
        };
        let could_hide = self.needs_proof() && !drain.is_settled() && !cluster.service_names.iter().all(safe);
        could_hide.then(|| drain.hold.clone().map(Keep::Held)).flatten()
    }

    /// A service without proof keeps the instance unless it has left for other old instances.
    fn awaited(&self, cluster: &Cluster, drain: &Drain, name: &str) -> Option<Keep> {
        let service = cluster.services.get(name).filter(|service| service.desired > 0)?;
        let Some(tasks) = cluster.tasks.get(&drain.instance) else { return Some(Keep::Unread) };
        let on_trial = cluster.trials.get(name).is_none_or(|tasks| !tasks.is_empty());
        let counted = tasks.iter().filter(|task| !self.policy.ignores(&task.family, &task.group));
        let here = cluster.movers(counted).filter(|mover| *mover == name).count();
        let recovered = !on_trial && service.is_whole_without(here);
        // Leaving is believed only from a listing that is too late to be stale.
        let left = recovered && here == 0 && drain.is_settled();
        (!left).then(|| Keep::Unproved { service: name.to_owned(), recovered })
    }

    /// A failure, if a drained instance's services or document have not come through.
    pub(super) fn unrecovered(&self) -> Option<String> {
        let limit = self.policy.ready_timeout;
        self.rollout.taken.iter().find_map(|(id, taken)| {
            let standing = self.get(id).filter(|standing| standing.state == State::Taken)?;
            if let Some(Hold::DocumentFailed { name, detail }) =
                standing.drain.and_then(|drain| drain.hold.as_ref())
            {
                return Some(format!("document {name} failed on {id} ({detail})"));
            }
            let Keep::Unproved { service, recovered: false } = self.keeps(standing, Claim::Park)? else {
                return None;
            };
            passed(taken.at, limit + self.policy.prove_for, self.now).then(|| {
                format!(
                    "service {service} did not run healthy on a new instance within {}",
                    show_duration(limit)
                )
            })
        })
    }

    pub(super) fn wait_for_taken(&self) -> Step {
        let taken = self.all(|standing| standing.state == State::Taken);
        let unproved = taken.iter().find_map(|standing| match self.keeps(standing, Claim::Park)? {
            Keep::Unproved { service, recovered: false } => Some(service),
            _ => None,
        });
        if let Some(service) = unproved {
            let trials = self.rollout.progress.trials.values();
            let due =
                trials.map(|(_, since)| (*since + self.policy.prove_for).duration_since(self.now)).min();
            let look = due.map_or(self.patience().min(seconds(20)), |due| due.min(seconds(20)));
            return Step::Wait(Wait::Proof { service }, Rest::Poll(look));
        }
        let more_to_come = self.gap() > 0 || !self.unready().is_empty();
        let young = self.rollout.taken.values().any(|taken| !passed(taken.at, seconds(120), self.now));
        match self.wait_for_drains(&taken) {
            Step::Wait(wait, _) if more_to_come || young => Step::Wait(wait, Rest::Poll(self.poll())),
            step => step,
        }
    }
}
