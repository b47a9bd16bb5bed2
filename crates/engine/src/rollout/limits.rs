//! The sizes past which no rollout starts. Draining has no such limit.

use changeover_core::rollout::{Blocker, MOST_GROUPS, MOST_INSTANCES};
use changeover_core::watch::Watch;

use crate::aws::groups::Group;
use crate::{Engine, Result};

impl Engine {
    pub async fn past_limit(&self, group: &Group) -> Result<Option<Blocker>> {
        if group.members.len() > MOST_INSTANCES {
            return Ok(Some(Blocker::TooLarge(group.members.len())));
        }
        let groups = self.load_each::<Watch>("").await?.len();
        Ok((groups > MOST_GROUPS).then_some(Blocker::TooManyGroups(groups)))
    }
}
