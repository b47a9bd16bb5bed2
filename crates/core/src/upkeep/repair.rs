//! Which container instances are broken, and whether replacing them is likely to help.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::policy::{Handling, Policy, show_duration};
use crate::rollout::Reason;
use crate::text::{argument, some_of};
use crate::time::passed;
use crate::{Alert, Ec2Instances, Group, Host, HostStatus, InstanceId, Lifecycle, Member, Units};

/// A replacement that breaks within this time is taken to have the fault of the instance that it replaced.
const ON_TRIAL_FOR: SignedDuration = SignedDuration::from_hours(24);

/// What the sweeps have seen of a group's container instances.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repairs {
    /// Each with the time since when it has looked broken at every sweep.
    broken: BTreeMap<InstanceId, (Reason, Timestamp)>,
    /// The first and the last time of the latest spell in which too many did.
    too_many: Option<(Timestamp, Timestamp)>,
    /// The start and the end of each recent rollout that repaired.
    rollouts: Vec<(Timestamp, Timestamp)>,
    /// Those that the next rollout is to replace.
    pub due: BTreeMap<InstanceId, Reason>,
}

/// One that somebody is draining is theirs to look after.
pub fn fault(host: Option<&Host>) -> Option<Reason> {
    match host.filter(|host| host.status != HostStatus::Registering) {
        None => Some(Reason::NotJoined),
        Some(host) if host.status == HostStatus::Draining => None,
        Some(host) if !host.connected => Some(Reason::AgentDisconnected),
        Some(host) => host.impaired.then_some(Reason::Impaired),
    }
}

/// Whether the cause is likely to lie outside the instances. A batch may be the whole group.
pub fn are_too_many(broken: &[&Member], desired: Units, policy: &Policy) -> bool {
    let units: Units = broken.iter().map(|member| member.weight).sum();
    broken.len() > 1 && (units > policy.budgets(desired).batch || units + units > desired)
}

pub fn members(group: &Group) -> impl Iterator<Item = &Member> {
    group.members.iter().filter(|member| member.lifecycle == Lifecycle::InService)
}

impl Repairs {
    pub fn is_empty(&self) -> bool {
        *self == Repairs::default()
    }

    /// Whether so many have lately looked broken that no instance should be replaced, for its age either.
    pub fn are_in_doubt(&self) -> bool {
        self.too_many.is_some()
    }

    /// Nothing was seen while a rollout ran, so every clock starts afresh. `repair` is its start and end, if it repaired.
    pub fn note_rollout(&mut self, repair: Option<(Timestamp, Timestamp)>) {
        (self.broken, self.due) = Default::default();
        self.rollouts.extend(repair);
    }

    pub fn note_hosts(&mut self, group: &Group, hosts: &BTreeMap<InstanceId, Host>, now: Timestamp) {
        let broken = members(group).filter_map(|Member { id, .. }| {
            let since = self.broken.get(id).map_or(now, |(_, since)| *since);
            Some((id.clone(), (fault(hosts.get(id))?, since)))
        });
        self.broken = broken.collect();
        self.rollouts.retain(|(_, ended)| !passed(*ended, ON_TRIAL_FOR, now));
    }

    /// Those that have looked broken for long enough. One that has not joined also has its time to boot.
    fn overdue(&self, policy: &Policy, now: Timestamp) -> BTreeMap<InstanceId, Reason> {
        let limit = |reason| {
            policy
                .repair_after
                .map(|it| if reason == Reason::NotJoined { it.max(policy.ready_timeout) } else { it })
        };
        let overdue = self
            .broken
            .iter()
            .filter(|(_, (reason, since))| limit(*reason).is_some_and(|it| passed(*since, it, now)));
        overdue.map(|(id, (reason, _))| (id.clone(), *reason)).collect()
    }

    /// The instances whose launch times [`Repairs::judge`] needs.
    pub fn to_describe(&self, policy: &Policy, now: Timestamp) -> Vec<InstanceId> {
        self.overdue(policy, now).into_keys().filter(|_| !self.rollouts.is_empty()).collect()
    }

    /// Works out which are due. The alert says why none is, although some have been broken for long enough.
    pub fn judge(
        &mut self,
        group: &Group,
        policy: &Policy,
        described: &Ec2Instances,
        now: Timestamp,
    ) -> Option<Alert> {
        let (limit, mut overdue) = (policy.repair_after?, self.overdue(policy, now));
        self.due.clear();
        // In a scale-out many have yet to join.
        let looks_broken = |(reason, since): &(Reason, Timestamp)| {
            *reason != Reason::NotJoined || passed(*since, limit.min(policy.ready_timeout), now)
        };
        let suspects: Vec<&Member> =
            members(group).filter(|it| self.broken.get(&it.id).is_some_and(looks_broken)).collect();
        // They do not all come back in the same minute, so the last ones get their full time.
        self.too_many.take_if(|(_, last)| passed(*last, limit, now));
        if are_too_many(&suspects, group.sizes.desired, policy) {
            let (first, _) = *self.too_many.insert((self.too_many.map_or(now, |(first, _)| first), now));
            let cause =
                format!("{} of its {} instances look broken at once", suspects.len(), members(group).count());
            return refusal(group, &overdue, limit, format!("too many broken {first}"), &cause);
        }
        let by_repair = |at: Timestamp| {
            self.rollouts
                .iter()
                .any(|(began, ended)| (began.as_second()..=ended.as_second()).contains(&at.as_second()))
        };
        if let Some(again) = described.values().find(|it| it.launched.is_some_and(by_repair)) {
            let cause = format!("{} is itself a replacement for a broken instance", again.id);
            return refusal(group, &overdue, limit, format!("broken again {}", again.id), &cause);
        }
        let may_go =
            |member: &&Member| group.handling_of(member, policy).is_none_or(|it| it == Handling::Replace);
        let replaceable = members(group).filter(may_go).filter(|_| self.too_many.is_none());
        self.due = replaceable.filter_map(|member| overdue.remove_entry(&member.id)).collect();
        None
    }
}

fn refusal(
    group: &Group,
    overdue: &BTreeMap<InstanceId, Reason>,
    limit: SignedDuration,
    key: String,
    cause: &str,
) -> Option<Alert> {
    let (name, first) = (&group.name, overdue.keys().next()?);
    let (ids, reasons) = (some_of(overdue.keys(), 3), some_of(BTreeSet::from_iter(overdue.values()), 3));
    let text = format!(
        "{name}: changeover repairs nothing, because {cause}. Broken for {} or more: {ids} ({reasons}). Check the ECS agent, \
         the instance profile and that instances can reach ECS. To replace one all the same: changeover roll --instances={first} {}",
        show_duration(limit),
        argument(name)
    );
    Some(Alert::critical(key, text))
}
