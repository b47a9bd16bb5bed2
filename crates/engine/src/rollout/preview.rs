//! A group as the planner sees it, for the commands that only read.

use changeover_core::findings::{self, Finding};
use changeover_core::planner::{Observation, ids};
use changeover_core::rollout::{Blocker, Inspection, Request, Rollout, Scope};
use changeover_core::{Group, Target};

use super::inspect::inspect;
use super::observe::{observe, read_members};
use crate::status::Subject;
use crate::{Engine, Result, way_back};

pub struct Preview {
    pub subject: Subject,
    /// Its rollout is never stored.
    pub seen: Observation,
}

/// What a caller has read of all the region's groups.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    /// How many of them changeover looks after.
    pub managed: usize,
    pub groups: Option<&'a [Group]>,
}

impl Preview {
    /// The first observation that a rollout started by `request` would make, once any in progress has ended.
    pub async fn of_request(engine: &Engine, subject: Subject, request: Request) -> Result<Preview> {
        let target = engine.aws.target(&subject.group).await?;
        Preview::towards(engine, subject, target, request).await
    }

    /// Through the rollout in progress, if there is one.
    pub async fn as_it_stands(engine: &Engine, name: &str) -> Result<Preview> {
        let mut subject = Subject::read(engine, name).await?;
        let target = match subject.active().and_then(Rollout::target_while_restoring) {
            Some(target) => target,
            None => subject.target(engine).await?,
        };
        match subject.active().cloned() {
            // It is not tracked: this runs no checks, so it must not decide that an instance has booted.
            Some(active) => Preview::through(engine, &subject.group.clone(), subject, target, &active).await,
            None => Preview::towards(engine, subject, target, Request::default()).await,
        }
    }

    /// The next change outdates every instance, and its rollback returns to what the group launches now.
    pub async fn of_next_change(engine: &Engine, mut subject: Subject) -> Result<Preview> {
        let (target, request) =
            (subject.target(engine).await?, Request { scope: Scope::All, ..Request::default() });
        let mut preview = Preview::towards(engine, subject, target, request).await?;
        preview.seen.rollout.assume_next_change();
        Ok(preview)
    }

    async fn towards(engine: &Engine, subject: Subject, target: Target, request: Request) -> Result<Preview> {
        let (from, cluster) = subject.last_seen.clone().map(|seen| (seen.target, seen.cluster)).unzip();
        let broken = subject
            .last_seen
            .as_ref()
            .filter(|_| subject.active().is_none())
            .map(|seen| seen.repairs.due.clone());
        let mut rollout =
            Rollout::new(&subject.group.name, request, subject.latest.as_ref(), from, 0, engine.now());
        rollout.set_cluster(cluster.flatten());
        rollout.set_broken(broken.unwrap_or_default());
        let mut group = subject.group.clone();
        if let Some(active) = subject.active() {
            group.sizes = active.restore.sizes.as_ref().map_or(group.sizes, |sizes| sizes.baseline);
            group.suspended.retain(|process| !active.restore.suspended.contains(process));
        }
        let mut preview = Preview::through(engine, &group, subject, target, &rollout).await?;
        preview.seen.track();
        Ok(preview)
    }

    async fn through(
        engine: &Engine,
        group: &Group,
        subject: Subject,
        target: Target,
        rollout: &Rollout,
    ) -> Result<Preview> {
        let members = read_members(&engine.aws, group, target, rollout).await?;
        let (mut seen, _) = Box::pin(observe(engine, members, rollout)).await?;
        seen.now = subject.latest.as_ref().map_or(seen.now, |latest| seen.now.max(latest.observed));
        Ok(Preview { subject, seen })
    }

    /// Reads the tasks of the instances that are to be replaced, and says what would stop the rollout.
    pub async fn obstacles(&mut self, engine: &Engine, region: Region<'_>) -> Result<Vec<Finding>> {
        let busy = ids(&self.seen.context().all(|it| it.is_due() && it.tasks() > 0));
        Box::pin(inspect(engine, &mut self.seen, &Inspection::Hosts(busy))).await?;
        self.seen.fleet.way_back = way_back::read_among(engine, &self.seen.rollout, region.groups).await?;
        let past_limit = Blocker::past_limit(self.subject.group.members.len(), region.managed);
        Ok(findings::rollout::obstacles(&self.seen.context(), past_limit))
    }
}
