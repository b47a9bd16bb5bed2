//! P5 and P6: changeover restores what it changed, and undoes nothing of anyone else's.

use std::collections::BTreeSet;

use super::touched::Touched;
use super::{GroupBefore, InvariantChecker, Promise};
use crate::fleet::counts::Counts;

use crate::fleet::{CORDON, Fleet, GroupId, InstanceId};
use crate::scenario::Process;
use crate::wire::Call;

#[derive(Default)]
pub(super) struct TemporaryChanges {
    suspended: BTreeSet<Process>,
    /// Instances that changeover has ever drained or put in standby, and of those the latter.
    taken: BTreeSet<InstanceId>,
    parked: BTreeSet<InstanceId>,
    /// Instances whose scale-in protection it has changed, and not changed back.
    protection: BTreeSet<InstanceId>,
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
                    returned.extend((!temporary.taken.contains(id)).then_some(instance));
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
