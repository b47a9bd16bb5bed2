//! What `changeover release` would cost.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{BalancerHealth, Cluster, InstanceId, Task};

#[derive(Debug, Default, PartialEq)]
pub struct ReleaseCost {
    /// The tasks that it would stop, daemons included.
    pub tasks: Vec<Task>,
    pub short: Vec<ShortService>,
}

/// A service that would be left with fewer healthy tasks than it wants.
#[derive(Debug, PartialEq)]
pub struct ShortService {
    pub name: String,
    pub healthy: usize,
    pub desired: u32,
}

impl ReleaseCost {
    /// The instance's tasks must have been read, and the health of their services.
    pub fn of(
        instance: &InstanceId,
        cluster: &Cluster,
        health: &BalancerHealth,
        now: Timestamp,
    ) -> ReleaseCost {
        let tasks: Vec<Task> = cluster
            .tasks
            .get(instance)
            .into_iter()
            .flatten()
            .filter(|it| !it.asked_to_stop)
            .cloned()
            .collect();
        let short = BTreeSet::from_iter(cluster.to_move(&tasks)).into_iter().filter_map(|name| {
            let healthy =
                cluster.healthy_on(name, health, now).into_iter().filter(|id| *id != instance).count();
            let desired = cluster.services.get(name)?.desired;
            (healthy < desired as usize).then(|| ShortService { name: name.to_owned(), healthy, desired })
        });
        ReleaseCost { short: short.collect(), tasks }
    }
}
