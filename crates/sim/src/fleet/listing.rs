//! What Auto Scaling and the balancers show of a group and its instances, and may show late.

use std::collections::BTreeSet;

use super::group::GroupListing;
use super::instance::Listing;
use super::stage::Stage;
use super::{Fleet, GroupId, InstanceId};

use crate::time::Moment;

impl Fleet {
    /// Whatever changes a group's settings calls this afterwards.
    pub(super) fn list_group(&mut self, id: GroupId) {
        let group = &mut self.groups[id];
        let listing = GroupListing {
            sizes: group.sizes,
            source: group.source.clone(),
            suspended: group.suspended.clone(),
            tags: group.tags.clone(),
        };
        group.listing.set(self.now, Some(listing));
    }

    pub(super) fn list(&mut self, id: InstanceId) {
        let instance = &mut self.instances[id];
        let listing = Listing {
            stage: instance.stage,
            healthy: instance.healthy,
            protected: instance.protected,
            registration: instance.registration,
            progress: instance.progress,
            is_powered: instance.is_powered(),
            answers: instance.answers(),
        };
        instance.listing.set(self.now, Some(listing));
    }

    /// None if the instance was in no group.
    pub(super) fn listing(&self, id: InstanceId, seen: Moment) -> Option<Listing> {
        self.instances[id].listing.at(seen).copied().flatten().filter(|it| it.stage != Stage::Outside)
    }

    /// Those that the group had at `seen`, oldest first.
    pub(super) fn listed_members(&self, id: GroupId, seen: Moment) -> Vec<(InstanceId, Listing)> {
        let group = &self.groups[id];
        let left = group.former.iter().rev().take_while(|(at, _)| *at > seen).map(|(_, member)| member);
        let ids: BTreeSet<&InstanceId> = group.members.iter().chain(left).collect();
        ids.into_iter().filter_map(|id| Some((*id, self.listing(*id, seen)?))).collect()
    }
}
