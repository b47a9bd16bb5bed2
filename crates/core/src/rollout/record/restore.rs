//! What a rollout has changed and must change back. Each entry is stored before the change, and is
//! removed once that is undone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fit::Obstacle;
use crate::rollout::{Action, Resize, SizeBaseline};
use crate::{InstanceId, Sizes, Units};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToRestore {
    /// None before the first observation.
    #[serde(rename = "ledger")]
    pub sizes: Option<SizeBaseline>,
    pub suspended: BTreeSet<String>,
    pub taken: BTreeMap<InstanceId, Taken>,
    #[serde(rename = "change")]
    pub retyping: Option<Retyping>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
}

/// Extra capacity that has become part of the group, because its tasks fit nowhere else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub instances: u32,
    pub obstacle: Obstacle,
    /// The sizes that the group would otherwise have.
    pub instead_of: Sizes,
}

/// An instance that the rollout has taken out of service and can still put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    pub at: Timestamp,
    /// Put in standby, which takes it out of its load balancers.
    pub standby: bool,
    /// Drained for its room, and not to be replaced.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub for_room: bool,
}

/// The one instance of a set that is being changed. Whatever else happens, it is brought back up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retyping {
    pub instance: InstanceId,
    pub from: String,
    pub to: String,
    /// Once set, `to` is the old type again.
    pub failure: Option<String>,
    /// The latest call, when it was last made, and how often in a row.
    pub call: Option<(Action, Timestamp)>,
    pub tries: u32,
}

impl ToRestore {
    pub(super) fn before(&mut self, action: &Action, now: Timestamp) {
        match action {
            Action::Resize { from, to } => {
                self.sizes.iter_mut().for_each(|sizes| sizes.note_own(Resize::between(*from, *to, now)));
            }
            Action::Suspend(processes) => self.suspended.extend(processes.iter().cloned()),
            Action::Drain(ids, _) | Action::EnterStandby(ids) | Action::Empty(ids) => {
                let for_room = matches!(action, Action::Empty(_));
                for id in ids {
                    let taken =
                        self.taken.entry(id.clone()).or_insert(Taken { at: now, standby: false, for_room });
                    taken.standby |= matches!(action, Action::EnterStandby(_));
                }
            }
            Action::Stop(_) | Action::Retype(..) | Action::Start(_) => {
                let Some(retyping) = &mut self.retyping else { return };
                let repeated =
                    retyping.call.replace((action.clone(), now)).is_some_and(|(last, _)| last == *action);
                retyping.tries = if repeated { retyping.tries + 1 } else { 1 };
            }
            _ => {}
        }
    }

    pub(super) fn keep(&mut self, desired: Units, instances: u32, obstacle: Obstacle) {
        let Some(sizes) = &mut self.sizes else { return };
        let (before, instead_of) =
            self.kept.take().map_or((0, sizes.baseline), |it| (it.instances, it.instead_of));
        sizes.baseline = sizes.baseline.with([None, Some(desired), None]);
        self.kept = Some(Kept { instances: before + instances, obstacle, instead_of });
    }

    pub(super) fn after(&mut self, action: &Action) {
        match action {
            Action::Resume(processes) => self.suspended.retain(|process| !processes.contains(process)),
            Action::Undrain(ids) => self.taken.retain(|id, _| !ids.contains(id)),
            _ => {}
        }
    }
}
