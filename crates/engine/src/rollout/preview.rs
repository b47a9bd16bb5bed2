//! A group as the planner sees it, for the commands that only read.

use changeover_core::findings::{self, Finding};
use changeover_core::planner::{Observation, ids};
use changeover_core::rollout::{Inspection, Request, Rollout, Scope};

use super::inspect::inspect;
use super::observe::{observe, past_limit, read_members};
use crate::records::PastRollout;
use crate::status::Subject;
use crate::store::Store;
use crate::{Engine, Result};

pub struct Preview {
    pub subject: Subject,
    /// Its rollout is never stored.
    pub seen: Observation,
}

impl Preview {
    /// The first observation that a rollout started by `request` would make.
    pub async fn of_request(engine: &Engine, subject: Subject, request: Request) -> Result<Preview> {
        let (from, cluster) = subject.last_seen.clone().map(|seen| (seen.target, seen.cluster)).unzip();
        let mut rollout =
            Rollout::new(&subject.group.name, request, subject.latest.as_ref(), from, 0, engine.now());
        rollout.set_cluster(cluster.flatten());
        let mut preview = Preview::through(engine, subject, &rollout).await?;
        preview.seen.track();
        Ok(preview)
    }

    /// Through the rollout in progress, if there is one.
    pub async fn as_it_stands(engine: &Engine, name: &str) -> Result<Preview> {
        let subject = Subject::read(engine, name).await?;
        match subject.active().cloned() {
            // It is not tracked: this runs no checks, so it must not decide that an instance has booted.
            Some(active) => Preview::through(engine, subject, &active).await,
            None => Preview::of_request(engine, subject, Request::default()).await,
        }
    }

    /// The next change outdates every instance, and its rollback returns to what the group launches now.
    pub async fn of_next_change(engine: &Engine, subject: Subject) -> Result<Preview> {
        let request = Request { scope: Scope::All, ..Request::default() };
        let Preview { subject, mut seen } = Preview::of_request(engine, subject, request).await?;
        seen.rollout.assume_next_change();
        // What a rollout in progress has suspended, it also resumes.
        let suspended = &mut seen.fleet.group.suspended;
        suspended.retain(|it| subject.active().is_none_or(|active| !active.restore.suspended.contains(it)));
        Ok(Preview { subject, seen })
    }

    async fn through(engine: &Engine, subject: Subject, rollout: &Rollout) -> Result<Preview> {
        let members = read_members(&engine.aws, &subject.group, rollout).await?;
        let (mut seen, _) = Box::pin(observe(engine, members, rollout)).await?;
        seen.now = subject.latest.as_ref().map_or(seen.now, |latest| seen.now.max(latest.observed));
        Ok(Preview { subject, seen })
    }

    /// Reads the tasks of the instances that are to be replaced, and says what would stop the rollout.
    pub async fn obstacles(&mut self, engine: &Engine) -> Result<Vec<Finding>> {
        let busy = ids(&self.seen.context().all(|it| it.is_due() && it.tasks() > 0));
        for what in [Inspection::Hosts(busy), Inspection::WayBack] {
            Box::pin(inspect(engine, &mut self.seen, &what)).await?;
        }
        let past_limit = past_limit(&engine.store, &self.subject.group).await?;
        Ok(findings::rollout::obstacles(&self.seen.context(), past_limit))
    }
}

/// A group's rollouts that have ended, newest first.
pub async fn past_rollouts(store: &Store, group: &str) -> Result<Vec<Rollout>> {
    let records = store.get_all::<PastRollout>(&format!("{group}:")).await?.into_values();
    // The prefix of a group named `set` is that of every set, too.
    let mut past: Vec<Rollout> = records.map(|it| it.0).filter(|rollout| rollout.group == group).collect();
    past.sort_by_key(|rollout| std::cmp::Reverse(rollout.lock.ended));
    Ok(past)
}
