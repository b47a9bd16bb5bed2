//! P5 and P6: changeover restores what it changed, and undoes nothing of anyone else's.

use std::collections::BTreeSet;

use super::touched::Touched;
use super::{GroupBefore, InvariantChecker, Promise};
use crate::fleet::counts::Counts;
use crate::fleet::room::Room;

use crate::fleet::{CORDON, Fleet, GroupId, HostId, InstanceId};
use crate::scenario::Process;
use crate::wire::Call;

#[derive(Default)]
pub(super) struct TemporaryChanges {
    suspended: BTreeSet<Process>,
    /// Instances that changeover has ever drained or put in standby, and of those the latter.
    taken: BTreeSet<InstanceId>,
    parked: BTreeSet<InstanceId>,
    /// Those that it set to DRAINING on their way out. One that goes to the warm pool may come back.
    drained_for_hook: BTreeSet<InstanceId>,
    /// Instances whose scale-in protection it has changed, and not changed back.
    protection: BTreeSet<InstanceId>,
}

/// Whether one other host could take all of a host's replicas, so that no placement could leave one out.
fn fits_on_one_other(fleet: &Fleet, id: HostId) -> bool {
    let tasks = fleet.hosts[id].live.iter().map(|task| &fleet.tasks[*task]);
    let replicas: Vec<_> = tasks
        .filter_map(|task| Some((task.service.filter(|_| !fleet.is_daemon(task.service))?, task)))
        .collect();
    let needs = replicas.iter().map(|(_, task)| fleet.definitions[task.definition].needs);
    let needs = needs.fold(Room::default(), |sum, needs| sum.combine(needs, u32::saturating_add));
    let cluster = &fleet.clusters[fleet.hosts[id].cluster];
    let is_still = cluster
        .replicas
        .iter()
        .map(|it| &fleet.services[*it])
        .all(|it| it.unplaced == 0 && it.leaving.is_empty());
    is_still
        && cluster.open_hosts.iter().any(|other| {
            *other != id
                && fleet.hosts[*other].state.now().free.holds(needs)
                && replicas.iter().all(|(service, _)| fleet.accepts(*other, *service))
        })
}

impl InvariantChecker {
    pub(super) fn note_temporary_changes(
        &mut self,
        fleet: &Fleet,
        call: &Call,
        before: &GroupBefore,
        touched: &Touched,
        counted: &[(InstanceId, Counts)],
    ) {
        let group = &fleet.groups[before.id];
        let name = &group.spec.name;
        let notes = &self.groups[before.id.0];
        let is_change_news = notes.baseline.changed().is_some_and(|at| self.is_news(at, fleet.now));
        let may_roll_back = notes.settings.may_roll_back() || self.was_ordered("rollback", name);
        let mut undone = Vec::new();
        if group.source != before.source && !may_roll_back {
            undone.push("had its launch source changed, with no rollback asked for".to_owned());
        }

        let notes = &mut self.groups[before.id.0];
        // What the owner's policy decides is the owner's size, whoever runs it.
        let is_resized = group.sizes != before.sizes && call.operation != "ExecutePolicy";
        if is_resized || call.operation == "UpdateAutoScalingGroup" {
            notes.baseline.follow_changeover(group.sizes, is_change_news, fleet.now);
        }
        let temporary = &mut notes.temporary;
        temporary.suspended.extend(group.suspended.difference(&before.suspended));
        for process in before.suspended.difference(&group.suspended) {
            if !temporary.suspended.remove(process) {
                undone.push(format!("had {process:?} resumed, which its owner had suspended"));
            }
        }
        let mut returned = Vec::new();
        for (id, old) in counted.iter().filter(|(id, _)| touched.instances.contains(id)) {
            let instance = &fleet.instances[*id];
            match (call.operation.as_str(), instance.counted.draining.cmp(&old.draining)) {
                ("EnterStandby", _) => _ = (temporary.taken.insert(*id), temporary.parked.insert(*id)),
                (_, std::cmp::Ordering::Greater) => _ = temporary.taken.insert(*id),
                ("ExitStandby", _) => returned.extend((!temporary.parked.contains(id)).then_some(instance)),
                ("UpdateContainerInstancesState", std::cmp::Ordering::Less) => {
                    let is_own = temporary.taken.contains(id) || temporary.drained_for_hook.remove(id);
                    returned.extend((!is_own).then_some(instance));
                }
                ("UpdateContainerInstancesState", _)
                    if instance.host.is_some_and(|host| fleet.hosts[host].drained_at == Some(fleet.now)) =>
                {
                    temporary.drained_for_hook.insert(*id);
                }
                ("SetInstanceProtection", _) if before.protected.contains(id) != instance.protected => {
                    temporary.protection = &temporary.protection ^ &BTreeSet::from([*id]);
                }
                _ => {}
            }
        }
        for instance in returned.into_iter().filter(|instance| !self.was_ordered("undrain", &instance.id)) {
            undone.push(format!("had {} put back into service, which someone else took out", instance.name));
        }
        for text in undone {
            self.blame(fleet, Promise::P6, name, text);
        }
    }

    /// Extra capacity may stay if an alert says so, unless a new instance could plainly be spared.
    pub(super) fn hear_of_kept_capacity(&mut self, fleet: &Fleet, alert: &str) {
        let group = alert
            .split_once(": ")
            .filter(|(_, rest)| rest.contains("keeps ") && rest.contains(" extra instance"));
        let Some(id) = group.and_then(|(name, _)| fleet.group_named(name)) else { return };
        let lightest = fleet.members(id).map(|(_, it)| it.weight()).min();
        let mut new =
            fleet.members(id).map(|(_, it)| it).filter(|it| !it.original && Some(it.weight()) == lightest);
        match new
            .find(|it| it.counted.serving > 0 && it.host.is_some_and(|host| fits_on_one_other(fleet, host)))
        {
            Some(spare) => {
                let text =
                    format!("keeps extra capacity, although the tasks of {} fit elsewhere", spare.name);
                self.blame(fleet, Promise::P5, &fleet.groups[id].spec.name, text);
            }
            None => self.groups[id.0].baseline.allow_extra(),
        }
    }

    /// For a group whose rollouts have all ended.
    pub(super) fn check_restored(&mut self, fleet: &Fleet, id: GroupId) {
        let (group, notes) = (&fleet.groups[id], &self.groups[id.0]);
        let promise = if notes.baseline.changed().is_some() { Promise::P6 } else { Promise::P5 };
        let mut charges = Vec::from_iter(notes.baseline.owed().map(|text| (promise, &group.spec.name, text)));
        if let Some(process) = notes.temporary.suspended.intersection(&group.suspended).next() {
            charges.push((Promise::P5, &group.spec.name, format!("is left with {process:?} suspended")));
        }
        for (member, instance) in
            fleet.members(id).filter(|(_, it)| it.is_powered() && !it.stage.is_leaving())
        {
            let is_ours =
                notes.temporary.taken.contains(&member) && !self.is_drained_for_others(fleet, member);
            let attributes = instance.host.map(|host| &fleet.hosts[host].state.now().attributes);
            let left = [
                (is_ours && fleet.is_drained(instance), "is left DRAINING"),
                (
                    is_ours && notes.temporary.parked.contains(&member) && instance.stage.is_standby(),
                    "is left in standby",
                ),
                (attributes.is_some_and(|it| it.contains_key(CORDON)), "is left cordoned"),
                (notes.temporary.protection.contains(&member), "is left with its protection changed"),
            ];
            let left = left.into_iter().filter(|(is_left, _)| *is_left);
            charges.extend(left.map(|(_, text)| (Promise::P5, &instance.name, text.to_owned())));
        }
        for (promise, subject, text) in charges {
            self.blame(fleet, promise, subject, text);
        }
        self.groups[id.0].baseline.settle();
    }
}
