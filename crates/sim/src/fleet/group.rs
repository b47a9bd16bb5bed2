//! An Auto Scaling group, and the running counts of its instances.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::counts::{Counts, GroupTally};
use super::history::History;
use super::hooks::Hook;
use super::instance::Instance;
use super::launch::{Origin, Source, USUAL_TYPE};

use super::replacement::{Refresh, Replacement};
use super::stage::Stage;
use super::{ClusterId, Due, Fleet, GroupId, InstanceId, Kind, arn};
use crate::scenario::{self, Process, Tags};
use crate::time::Moment;

pub(super) const MAX_ZONES: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sizes {
    pub min: u32,
    pub desired: u32,
    pub max: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Live,
    /// Its sizes are zero, and it is deleted once it is empty.
    Emptying,
    Deleted,
}

#[derive(Clone, PartialEq)]
pub(super) struct Tag {
    pub value: String,
    pub propagates: bool,
}

pub(super) struct Activity {
    pub id: String,
    pub description: String,
    pub cause: String,
    pub started: Moment,
    pub ended: Option<Moment>,
    pub failure: Option<String>,
    pub instance: Option<InstanceId>,
}

/// What a read shows of a group.
#[derive(Clone, PartialEq)]
pub(super) struct GroupListing {
    pub sizes: Sizes,
    pub source: Source,
    pub suspended: BTreeSet<Process>,
    pub tags: BTreeMap<String, Tag>,
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// The size that the load calls for.
    pub wants: u32,
    /// A pair of simple policies, each with an alarm. Otherwise it tracks a target.
    pub is_simple: bool,
    pub cools_until: Moment,
}

pub(super) struct Group {
    pub spec: scenario::Group,
    pub arn: String,
    pub life: Life,
    pub sizes: Sizes,
    pub cluster: Option<ClusterId>,
    pub source: Source,
    /// The one that the owner last gave it.
    pub owners_source: Source,
    /// The source, resolved.
    pub origins: Vec<Origin>,
    pub publications: u32,
    pub tags: BTreeMap<String, Tag>,
    pub suspended: BTreeSet<Process>,
    pub hooks: Vec<Hook>,
    /// Every instance that Auto Scaling lists, the warm pool's too.
    pub members: BTreeSet<InstanceId>,
    /// Those that have left, each with the time.
    pub former: Vec<(Moment, InstanceId)>,
    pub listing: History<Option<GroupListing>>,
    pub ever_launched: usize,
    pub activities: Vec<Activity>,

    pub counts: Counts,
    pub zone_capacity: [u32; MAX_ZONES],
    /// A fleet starts settled, so however uneven these are, they set off no rebalancing.
    pub starting_zones: Vec<u32>,
    /// Capacity units whose launch is already on a timer.
    pub launching: u32,
    pub reconcile_due: bool,

    pub replacement: Option<Replacement>,
    pub refreshes: Vec<Refresh>,
    pub has_update_policy: bool,
    pub rebalancing: Option<InstanceId>,
    pub expired: VecDeque<InstanceId>,
    pub policy: Option<Policy>,
    pub overprovisioned_since: Option<Moment>,

    pub tally: GroupTally,
}

impl Group {
    pub fn allows(&self, process: Process) -> bool {
        !self.suspended.contains(&process)
    }

    pub fn plain_tags(&self) -> Tags {
        self.tags.iter().map(|(key, tag)| (key.clone(), tag.value.clone())).collect()
    }

    /// Whether it has its desired capacity in service.
    pub fn is_settled(&self) -> bool {
        self.counts.capacity >= self.sizes.desired && self.counts.pending == 0
    }

    pub fn zones(&self) -> &[u32] {
        &self.zone_capacity[..self.spec.zones as usize]
    }

    pub fn zone_in_turn(&self) -> usize {
        self.ever_launched % self.zones().len()
    }

    pub fn target_group_arn(&self) -> String {
        let suffix = self.arn.split(':').nth(6).unwrap_or_default().replace('-', "");
        arn("elasticloadbalancing", format_args!("targetgroup/{}/{suffix:.16}", self.spec.name))
    }
}

impl Fleet {
    pub(super) fn group_named(&self, name: &str) -> Option<GroupId> {
        self.groups
            .iter()
            .position(|group| group.spec.name == name && group.life != Life::Deleted)
            .map(GroupId)
    }

    pub(super) fn members(&self, group: GroupId) -> impl Iterator<Item = (InstanceId, &Instance)> {
        self.groups[group].members.iter().map(|id| (*id, &self.instances[*id]))
    }

    pub(super) fn members_where(&self, group: GroupId, test: impl Fn(&Instance) -> bool) -> Vec<InstanceId> {
        self.members(group).filter(|(_, instance)| test(instance)).map(|(id, _)| id).collect()
    }

    pub(super) fn resize(&mut self, id: GroupId, sizes: Sizes) {
        let group = &mut self.groups[id];
        if group.sizes != sizes {
            group.sizes = sizes;
            group.tally.observe(group.counts, sizes);
            let Sizes { min, desired, max } = sizes;
            self.note(Some(id), None, Kind::Resized { min, desired, max });
            self.list_group(id);
            self.watch_load(id);
            self.wake_group(id);
        }
    }

    pub(super) fn wake_group(&mut self, id: GroupId) {
        if !std::mem::replace(&mut self.groups[id].reconcile_due, true) {
            self.after(0, Due::Reconcile(id));
        }
    }

    /// Brings the counts up to date. Whatever changes an instance calls this afterwards.
    pub(super) fn recount(&mut self, id: InstanceId) {
        self.list(id);
        let new = self.counts_of(&self.instances[id]);
        let instance = &mut self.instances[id];
        let old = std::mem::replace(&mut instance.counted, new);
        let Some(group_id) = instance.group else {
            return self.tally.observe_nodes(old.serving, new.serving);
        };
        let group = &mut self.groups[group_id];
        if group.tally.is_troubled(group.counts) {
            group.tally.last_troubled = self.now;
        }
        group.counts.exchange(old, new);
        group.zone_capacity[instance.zone] += new.capacity;
        group.zone_capacity[instance.zone] -= old.capacity;
        group.tally.observe(group.counts, group.sizes);
        if old.outdated > 0 && new.powered == 0 {
            group.tally.last_outdated_off = Some(self.now);
        }
        if (old.capacity, old.held, old.warm, old.pending) != (new.capacity, new.held, new.warm, new.pending)
        {
            self.wake_group(group_id);
        }
    }

    fn counts_of(&self, instance: &Instance) -> Counts {
        let (stage, weight) = (instance.stage, instance.weight());
        let group = instance.group.map(|group| &self.groups[group]);
        let outdated = group.is_some_and(|group| group.is_outdated(&instance.origin));
        let powered = instance.is_powered() && !stage.is_pooled();
        let drained = self.is_drained(instance);
        let serving = self.is_serving(instance);
        let warm = matches!(stage, Stage::Warming | Stage::Warm | Stage::Returning | Stage::ReturningWait);
        Counts {
            capacity: u32::from(stage.is_capacity()) * weight,
            held: u32::from(stage.is_leaving() && instance.delays_replacement) * weight,
            pending: matches!(stage, Stage::Pending | Stage::PendingWait).into(),
            leaving: stage.is_leaving().into(),
            hooked: (stage.is_leaving() || !instance.actions.is_empty()).into(),
            powered: powered.into(),
            outdated: (powered && outdated).into(),
            originals: (powered && instance.original).into(),
            flawed: (powered && instance.flaw.is_some()).into(),
            serving: serving.into(),
            serving_units: u32::from(serving) * weight,
            draining: (powered && (drained || stage.is_leaving())).into(),
            waiting: (powered && (drained || stage.is_leaving() && !instance.actions.is_empty())).into(),
            warm: warm.into(),
            warm_outdated: (warm && outdated).into(),
        }
    }
}

impl Group {
    pub(super) fn instance_type(&self) -> &str {
        self.spec.instance_type.as_deref().unwrap_or(USUAL_TYPE)
    }

    /// Two versions of a template differ only in their image, so a copy of a version is as good as it.
    pub(super) fn is_outdated(&self, origin: &Origin) -> bool {
        let template = |origin: &Origin| origin.template.map(|(template, _)| template);
        !self.origins.iter().any(|current| {
            current.image == origin.image
                && current.configuration == origin.configuration
                && template(current) == template(origin)
        })
    }
}
