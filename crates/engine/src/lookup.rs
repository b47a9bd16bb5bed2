//! Finding groups and sets, as this stack may treat them.

use changeover_core::{Group, set};

use crate::{Engine, Error, Result};

impl Engine {
    /// Every Auto Scaling group, and every set.
    pub async fn groups(&self) -> Result<Vec<Group>> {
        let (groups, sets) = futures_util::try_join!(self.aws.auto_scaling_groups(), self.aws.sets())?;
        Ok(groups.into_iter().chain(sets).map(|group| self.as_allowed(group)).collect())
    }

    pub async fn group(&self, name: &str) -> Result<Option<Group>> {
        Ok(self.aws.group(name).await?.map(|group| self.as_allowed(group)))
    }

    pub async fn existing_group(&self, name: &str) -> Result<Group> {
        self.group(name).await?.ok_or_else(|| Error::NoSuchGroup(name.to_owned()))
    }

    fn as_allowed(&self, group: Group) -> Group {
        if self.stack.allows_sets { group } else { set::forbidden(group) }
    }
}
