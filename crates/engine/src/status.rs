//! Reading what a group's status is worked out from. Nothing is written.

use std::collections::BTreeMap;

use changeover_core::freeze::{Freeze, Freezes};
use changeover_core::rollout::Rollout;
use changeover_core::status::{Facts, GroupStatus, Troubles, WaitProgress, group_status};
use changeover_core::trigger::LastSeen;
use changeover_core::{Group, Target};
use jiff::Timestamp;

use crate::rollout::orders;
use crate::store::Stored;
use crate::{Engine, Error, Result, freeze, members, troubles};

/// A group and its records.
#[derive(Clone)]
pub struct Subject {
    pub group: Group,
    pub last_seen: Option<LastSeen>,
    /// The rollout in progress, or else the last one.
    pub latest: Option<Rollout>,
    freeze: Option<Freeze>,
    /// Whether to search every cluster for a group that is not known to have one.
    searches_clusters: bool,
    missing_template: Option<String>,
}

/// The records of every group, for a caller that goes through them all.
pub struct Records {
    last_seen: BTreeMap<String, Result<Stored<LastSeen>>>,
    latest: BTreeMap<String, Result<Stored<Rollout>>>,
    freezes: Freezes,
    now: Timestamp,
    /// How many groups and sets changeover looks after.
    pub managed: usize,
}

impl Records {
    pub async fn read(engine: &Engine) -> Result<Records> {
        // A rollout is stored before the record that accounts for it, so in this order none is missed.
        let (last_seen, latest) = (engine.store.load_each("").await?, engine.store.load_each("").await?);
        let freezes = freeze::read(&engine.store).await?;
        Ok(Records { managed: last_seen.len(), last_seen, latest, freezes, now: engine.now() })
    }

    /// Fails if one of the group's own records cannot be read.
    pub fn subject(&mut self, group: Group, searches_clusters: bool) -> Result<Subject> {
        let last_seen = self.last_seen.remove(&group.name).transpose()?.and_then(|stored| stored.value);
        let latest = self.latest.remove(&group.name).transpose()?.and_then(|stored| stored.value);
        let freeze = self.freezes.of(&group.name, self.now);
        Ok(Subject { group, last_seen, latest, freeze, searches_clusters, missing_template: None })
    }
}

impl Subject {
    pub async fn read(engine: &Engine, name: &str) -> Result<Subject> {
        // A rollout is stored before the record that accounts for it, so in this order none is missed.
        let (last_seen, latest) = (engine.store.get(name).await?, engine.store.get(name).await?);
        let group = engine.with_order_checked(engine.existing_group(name).await?).await?;
        let freeze = freeze::read(&engine.store).await?.of(name, engine.now());
        Ok(Subject { group, last_seen, latest, freeze, searches_clusters: true, missing_template: None })
    }

    pub fn active(&self) -> Option<&Rollout> {
        self.latest.as_ref().filter(|latest| latest.is_active())
    }

    /// What the group launches or, if its launch template is gone, what it last did.
    pub async fn target(&mut self, engine: &Engine) -> Result<Target> {
        match engine.aws.target(&self.group).await {
            Err(Error::NoSuchTemplate(why)) => self.missing_template = Some(why),
            found => return found,
        }
        let known = self
            .active()
            .and_then(|it| it.targets.current.clone())
            .or(self.last_seen.clone().map(|it| it.target));
        let named = self.group.auto_scaling().and_then(|it| it.launch.as_ref());
        Ok(known.or_else(|| named?.guessed()).unwrap_or_default())
    }

    pub async fn status(&mut self, engine: &Engine) -> Result<GroupStatus> {
        let target = self.target(engine).await?;
        self.status_for(engine, target).await
    }

    pub async fn status_for(&self, engine: &Engine, target: Target) -> Result<GroupStatus> {
        let (has_new_orders, members, troubles) = match self.active() {
            Some(active) => {
                let given = orders::load(&engine.store, active).await?.1.orders.len();
                (given > active.orders.len(), Vec::new(), Troubles::default())
            }
            None => (
                false,
                members::staying(&engine.aws, &self.group, &target).await?,
                Box::pin(self.troubles(engine)).await?,
            ),
        };
        let (group, last_seen, latest) = (&self.group, self.last_seen.clone(), self.latest.as_ref());
        let (log_group, now) = (&engine.stack.log_group, engine.now());
        Ok(group_status(Facts {
            group,
            target,
            last_seen,
            latest,
            has_new_orders,
            freeze: self.freeze.clone(),
            members,
            troubles,
            log_group,
            now,
        }))
    }

    async fn troubles(&self, Engine { aws, .. }: &Engine) -> Result<Troubles> {
        let group = &self.group;
        let mut cluster =
            group.policy().cluster.or(self.last_seen.as_ref().and_then(|seen| seen.cluster.clone()));
        if cluster.is_some() || self.searches_clusters || group.has_capacity_provider() {
            cluster = members::cluster_of(aws, group, cluster).await?;
        }
        Ok(Troubles {
            missing_template: self.missing_template.clone(),
            ..troubles::read(aws, group, cluster).await?
        })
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
