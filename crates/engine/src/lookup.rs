//! Finding groups and sets, as this stack may treat them.

use std::collections::BTreeSet;

use changeover_core::waves::Order;
use changeover_core::{Group, set};

use crate::{Engine, Error, Result, each};

impl Engine {
    /// Every Auto Scaling group, and every set.
    pub async fn groups(&self) -> Result<Vec<Group>> {
        let (groups, sets) = futures_util::try_join!(self.aws.auto_scaling_groups(), self.aws.sets())?;
        let mut all: Vec<Group> =
            groups.into_iter().chain(sets).map(|group| self.as_allowed(group)).collect();
        let order = Order::of(&all);
        all.iter_mut().for_each(|group| group.order_problem = order.problem(&group.name));
        Ok(all)
    }

    pub async fn group(&self, name: &str) -> Result<Option<Group>> {
        Ok(self.aws.group(name).await?.map(|group| self.as_allowed(group)))
    }

    pub async fn existing_group(&self, name: &str) -> Result<Group> {
        self.group(name).await?.ok_or_else(|| Error::NoSuchGroup(name.to_owned()))
    }

    /// With what is wrong with its `after` tag. A group that has none costs no call.
    pub async fn with_order_checked(&self, group: Group) -> Result<Group> {
        let order = Order::of(self.groups_ahead(&group).await?.iter().chain([&group]));
        Ok(Group { order_problem: order.problem(&group.name), ..group })
    }

    /// Those that exist of the groups that its `after` tag names, then of those that they name, and so on.
    pub(crate) async fn groups_ahead(&self, group: &Group) -> Result<Vec<Group>> {
        let (mut found, mut asked, mut next) =
            (Vec::new(), BTreeSet::from([group.name.clone()]), group.policy().after);
        while !next.is_empty() {
            next.retain(|name| asked.insert(name.clone()));
            let wave: Vec<Group> =
                each(next.iter().map(|name| self.group(name))).await?.into_iter().flatten().collect();
            next = wave.iter().flat_map(|group| group.policy().after).collect();
            found.extend(wave);
        }
        Ok(found)
    }

    fn as_allowed(&self, group: Group) -> Group {
        if self.stack.allows_sets { group } else { set::forbidden(group) }
    }
}
