//! Reading what a group's status is worked out from. Nothing is written.

use changeover_core::rollout::Rollout;
use changeover_core::status::{Facts, GroupStatus, WaitProgress, group_status};
use changeover_core::trigger::LastSeen;
use changeover_core::{Group, Target};

use crate::rollout::orders;
use crate::{Engine, Error, Result, members};

/// A group and its records.
#[derive(Clone)]
pub struct Subject {
    pub group: Group,
    pub last_seen: Option<LastSeen>,
    /// The rollout in progress, or else the last one.
    pub latest: Option<Rollout>,
}

impl Subject {
    pub async fn read(engine: &Engine, name: &str) -> Result<Subject> {
        // A rollout is stored before the record that accounts for it, so in this order none is missed.
        let (last_seen, latest) = (engine.store.get(name).await?, engine.store.get(name).await?);
        Ok(Subject { group: engine.aws.existing_group(name).await?, last_seen, latest })
    }

    pub fn active(&self) -> Option<&Rollout> {
        self.latest.as_ref().filter(|latest| latest.is_active())
    }

    pub async fn status(&self, engine: &Engine) -> Result<GroupStatus> {
        self.status_for(engine, engine.aws.target(&self.group).await?).await
    }

    pub async fn status_for(&self, engine: &Engine, target: Target) -> Result<GroupStatus> {
        let (has_new_orders, members) = match self.active() {
            Some(active) => {
                (orders::load(&engine.store, active).await?.1.orders.len() > active.orders.len(), Vec::new())
            }
            None => (false, members::staying(&engine.aws, &self.group, &target).await?),
        };
        let (group, last_seen, latest) = (&self.group, self.last_seen.clone(), self.latest.as_ref());
        let (log_group, now) = (&engine.stack.log_group, engine.now());
        Ok(group_status(Facts { group, target, last_seen, latest, has_new_orders, members, log_group, now }))
    }
}

/// For a caller that has just changed the group, and asks again while the state is `UnderWay`.
pub async fn follow(engine: &Engine, name: &str, progress: &mut WaitProgress) -> Result<GroupStatus> {
    let now = engine.now();
    progress.is_past_stale_reads(now);
    let status = Subject::read(engine, name).await?.status(engine).await?;
    Ok(progress.follow(status, &engine.stack.log_group, now))
}

/// Whether an error from [`follow`] will not go away by asking again.
pub fn is_final(engine: &Engine, error: &Error, progress: &mut WaitProgress) -> bool {
    !error.is_transient() && progress.is_past_stale_reads(engine.now())
}
