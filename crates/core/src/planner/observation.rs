//! One pass's working copy: the record, and what has been read since it was loaded.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{PlanContext, control_group, next, sentence};
use crate::deaths::FailedImage;
use crate::drain::Drain;
use crate::policy::Policy;
use crate::rollout::{Action, Role, Rollout, Step, Wait};
use crate::time::{BROKEN_AFTER, passed, seconds};
use crate::{Cluster, Ec2Instance, Fleet, Host, Member, Units, set, strategy};

pub struct Observation {
    pub rollout: Rollout,
    pub fleet: Fleet,
    pub policy: Policy,
    pub now: Timestamp,
}

/// What the other groups of the cluster must wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Until they can see the drains that are about to start.
    Drains,
    /// In a full cluster, two groups' tasks would scatter over each other's new instances, and leave one of
    /// them with an instance that it cannot empty.
    Rollout,
}

impl Observation {
    pub fn context(&self) -> PlanContext<'_> {
        PlanContext::new(&self.fleet, &self.rollout, &self.policy, self.now)
    }

    pub fn decide(&mut self) -> Step {
        self.rollout.abort_if_unmanaged(&self.policy);
        loop {
            let decision = next(&self.context());
            match self.rollout.apply(decision, &self.policy, self.now) {
                // Alarms are evaluated by the minute.
                Some(Step::Wait(wait, mode)) if !self.policy.alarms.is_empty() && !wait.is_idle() => {
                    return Step::Wait(wait, mode.at_most(seconds(60)));
                }
                Some(step) => return step,
                None => {}
            }
        }
    }

    /// For when [`Observation::track`] has returned false.
    pub fn wait_for_reads(&self) -> Step {
        let since = self
            .rollout
            .waiting
            .as_ref()
            .filter(|it| it.wait == Wait::Settling)
            .map_or(self.now, |it| it.since);
        Step::poll(Wait::Settling, (self.now.duration_since(since) / 10).max(seconds(4)))
    }

    /// Notes a step in the record, which must be stored before the step is taken.
    pub fn commit(&mut self, step: &Step) {
        let status = sentence::describe(&self.context(), step);
        self.rollout.commit(step, status, &self.fleet, &self.policy, self.now);
    }

    pub fn host(&self, member: &Member) -> Option<&Host> {
        self.fleet.cluster.as_ref()?.hosts.get(&member.id)
    }

    /// Whether it has yet to pass the gates, or is an old instance launched so shortly before the rollout
    /// that being in service may not yet mean that it works.
    pub fn may_be_booting(&self, member: &Member) -> bool {
        let Some(record) = self.rollout.instances.get(&member.id) else { return false };
        let boot = self.policy.ready_timeout.min(BROKEN_AFTER);
        let young =
            record.launched.is_some_and(|at| at <= self.rollout.started && !passed(at, boot, self.now));
        record.booting || (young && !self.checks_old_instances() && self.rollout.role(member) != Role::New)
    }

    /// Whether the `check-` settings apply to it. A check may well be one that only the new image passes,
    /// and old instances must not look idle for that.
    pub fn is_checked(&self, member: &Member) -> bool {
        self.checks_old_instances() || self.may_be_booting(member)
    }

    fn checks_old_instances(&self) -> bool {
        strategy::named(self.policy.strategy).rules().checks_old_instances
    }

    /// The instances of a set that could be retyped next, each with its new type.
    pub fn to_retype(&self) -> Vec<(&Ec2Instance, String)> {
        let choosing = self.rollout.restore.retyping.is_none() && self.rollout.ending().is_none();
        let asked = |it: &Ec2Instance| self.rollout.instances.get(&it.id).is_some_and(|record| record.asked);
        let all = set::instances(&self.fleet.group).iter().map(|it| (it, set::wanted_type(it)));
        all.filter(|(it, to)| choosing && (asked(it) || *to != it.instance_type)).collect()
    }

    /// A few old hosts, whose tasks show which daemons a new one must run.
    pub fn daemon_samples<'a>(&self, cluster: &'a Cluster) -> Vec<&'a Host> {
        let old = self.fleet.group.members.iter().filter(|it| self.rollout.role(it).reason().is_some());
        let hosts = old.filter_map(|member| cluster.hosts.get(&member.id));
        hosts.filter(|host| host.connected && host.counted_tasks > 0).take(3).collect()
    }

    /// The services without proof that drained instances wait for. With no surge, an instance may have
    /// gone ahead of its services' proof.
    pub fn awaited_services(&self) -> Vec<String> {
        let (cx, rollout) = (self.context(), &self.rollout);
        let drains = rollout.restore.taken.keys().filter_map(|id| self.fleet.drains.get(id));
        let gone_ahead =
            rollout.services().filter(|(_, record)| record.moved && cx.budgets.surge == Units::ZERO);
        let names: BTreeSet<&str> =
            drains.flat_map(Drain::replicas).chain(gone_ahead.map(|(name, _)| name)).collect();
        let awaited = names.into_iter().filter(|name| cx.lacks_proof(name) && rollout.ending().is_none());
        awaited.map(str::to_owned).collect()
    }

    pub fn turn_claimed(&self, before: &Rollout, step: &Step) -> Option<Turn> {
        let drains = matches!(step, Step::Act { actions, .. } if matches!(actions[..], [Action::Drain(..) | Action::Empty(_), ..]));
        let begins = before.underway.is_none() && self.rollout.underway.is_some();
        let cluster = self.fleet.cluster.as_ref().filter(|_| drains || begins)?;
        let reserves = cluster.reserved_by.is_none() && self.rollout.takes_turns() && cluster.is_full();
        if reserves { Some(Turn::Rollout) } else { drains.then_some(Turn::Drains) }
    }

    /// Whether another group of the cluster could have something to tell it.
    pub fn heeds_failed_images(&self, cluster: &Cluster) -> bool {
        let is_shared = cluster.hosts.keys().any(|id| !self.rollout.instances.contains_key(id));
        is_shared && !self.rollout.is_rolling_back() && self.rollout.ending().is_none()
    }

    /// What the cluster's other groups must hear, now that this pass has found a service dying.
    pub fn failed_images(&self, before: &Rollout) -> Vec<FailedImage> {
        let Some(reason) = self.rollout.targets.deaths.as_ref().filter(|_| before.targets.deaths.is_none())
        else {
            return Vec::new();
        };
        let (group, at) = (&self.rollout.group, self.now);
        let failed = |image: &str| FailedImage {
            image: image.into(),
            group: group.clone(),
            reason: reason.clone(),
            at,
            service: self.rollout.targets.dying.clone(),
        };
        control_group::new_images(&self.context()).into_iter().map(failed).collect()
    }
}
