//! Looking after one group: its hook, its tags, and a rollout when its launch source has changed.

use changeover_core::fleet::{InstanceId, Member, Phase};
use changeover_core::launch::{Match, Target};
use changeover_core::policy::{Mode, Policy};
use changeover_core::rollout::{Request, Rollout, quoted};
use changeover_core::watch::{Notice, Watch};
use tracing::instrument;

use crate::aws::groups::Group;
use crate::store::{Slot, until_no_conflict};
use crate::{Engine, Error, Result, all_of};

impl Group {
    pub(crate) fn require_managed(&self) -> Result<()> {
        match self.policy().mode {
            Some(Mode::Roll | Mode::Drain) => Ok(()),
            _ => Err(Error::Refused(format!(
                "changeover does not manage group {}. Tag it changeover:mode=roll or changeover:mode=drain",
                self.name
            ))),
        }
    }
}

impl Engine {
    /// Something about the group has changed, or its execution has ended.
    pub async fn group_changed(&self, name: &str) -> Result<()> {
        until_no_conflict(async || {
            let (watch, rollout) = futures_util::try_join!(self.load(name), self.load(name))?;
            match self.group(name).await? {
                Some(group) => self.tend_group(&group, watch, rollout).await,
                None => self.supervise(rollout).await,
            }
        })
        .await?;
        self.wake(name).await
    }

    /// A launch template or a parameter has changed, and the event does not say which groups use it.
    pub async fn launch_source_changed(&self) -> Result<()> {
        let groups = self.groups().await?;
        let affected = groups.iter().filter(|it| {
            it.policy().mode.is_some() && !it.is_set() && it.described.launch_configuration_name().is_none()
        });
        all_of(affected.map(|group| self.group_changed(&group.name))).await
    }

    #[instrument(skip_all, fields(group = group.name))]
    pub(crate) async fn tend_group(
        &self,
        group: &Group,
        mut watch: Slot<Watch>,
        rollout: Slot<Rollout>,
    ) -> Result<()> {
        let policy = group.policy();
        let managed = matches!(policy.mode, Some(Mode::Roll | Mode::Drain)) && !group.deleting;
        if managed {
            self.report_bad_tags(group, &policy).await?;
        }
        if managed && !group.is_set() {
            self.ensure_hook(group, &policy).await?;
        }
        if rollout.value.as_ref().is_some_and(Rollout::is_active) {
            return self.supervise(rollout).await;
        }
        if managed {
            return Box::pin(self.notice_change(group, &policy, watch, rollout)).await;
        }
        if group.is_set() {
            return self.forget(&mut watch).await;
        }
        if policy.mode.is_none() {
            if watch.value.is_some() {
                self.report_orphaned_hook(group).await?;
            }
        } else if self.has_our_hook(&group.name).await?
            && (group.deleting || !self.remove_hook_when_idle(group).await?)
        {
            return Ok(());
        }
        self.forget(&mut watch).await
    }

    async fn report_bad_tags(&self, group: &Group, policy: &Policy) -> Result<()> {
        let Some(problems) = policy.objection("\n") else { return Ok(()) };
        let text = format!(
            "{}: rollouts are blocked until its tags are mended. Draining goes on.\n{problems}",
            group.name
        );
        self.alert(&group.name, &problems, text).await
    }

    async fn notice_change(
        &self,
        group: &Group,
        policy: &Policy,
        mut slot: Slot<Watch>,
        rollout: Slot<Rollout>,
    ) -> Result<()> {
        let target = self.target(group).await?;
        let last = rollout.value.as_ref();
        let mut watch = match slot.value.clone().filter(|watch| watch.arn == group.arn) {
            Some(watch) => watch,
            None if group.is_set() => Watch::of_set(&group.arn, last),
            None => Watch {
                cluster: self.cluster_of(group, policy).await?,
                ..Watch::new(&group.arn, &target, last)
            },
        };
        if let Some(last) = last.filter(|last| watch.after.as_ref() != Some(&last.id)) {
            watch.cluster = last.cluster.clone().or(watch.cluster);
        }
        let notice = watch.notice(&target, policy, last);
        let outdated =
            if notice == Notice::Nothing { Vec::new() } else { self.outdated(group, &target).await? };
        let (name, typed, count) = (&group.name, quoted(&group.name), outdated.len());
        // Each of these comes before the record that would keep it from being done again.
        match notice {
            _ if outdated.is_empty() => {}
            Notice::Nothing => {}
            Notice::Report => {
                let text = format!(
                    "{name}: {count} of its instances were outdated before changeover:mode was set to roll. They stay \
                     until the next change. To replace them now: changeover roll {typed}"
                );
                self.alert(name, &format!("outdated {target}"), text).await?;
            }
            Notice::Barred => {
                let text = format!(
                    "{name}: the group launches {target} again, which the last rollout did not finish. It is not rolled \
                     out unasked. To try again: changeover retry {typed}"
                );
                self.alert(name, &format!("barred {:?} {target}", watch.after), text).await?;
            }
            Notice::Roll { .. } if self.is_being_removed().await? => return Ok(()),
            Notice::Roll { from } => {
                let request = Request { by: "a change to the group".into(), ..Request::default() };
                let mut fresh = self.new_rollout(name, request, last, Some(from));
                fresh.cluster.clone_from(&watch.cluster);
                self.start_rollout(rollout, &fresh).await?;
            }
        }
        if slot.value.as_ref() == Some(&watch) { Ok(()) } else { self.save(&mut slot, &watch).await }
    }

    /// The instances, warm pool included, that are not known to be from `target`.
    pub async fn outdated(&self, group: &Group, target: &Target) -> Result<Vec<Member>> {
        let mut members = [group.members.clone(), self.warm_pool(group).await?].concat();
        members.retain(|member| !member.phase.is_leaving() && !member.is_gone());
        self.outdated_among(members, target, Match::Unknown).await
    }

    /// Those of `members` whose match with `target` is at best `at_best`.
    pub(crate) async fn outdated_among(
        &self,
        mut members: Vec<Member>,
        target: &Target,
        at_best: Match,
    ) -> Result<Vec<Member>> {
        let unsure = members.iter().filter(|member| target.judge(&member.origin, None) == Match::Unknown);
        let machines = self.machines(&unsure.map(|member| member.id.clone()).collect::<Vec<_>>()).await?;
        let image = |id: &InstanceId| machines.get(id).and_then(|machine| machine.facts.image.as_deref());
        members.retain(|member| target.judge(&member.origin, image(&member.id)) <= at_best);
        Ok(members)
    }

    /// The ECS cluster in which the group's instances are registered, or else the one that it names.
    pub async fn cluster_of(&self, group: &Group, policy: &Policy) -> Result<Option<String>> {
        if group.is_set() {
            return Ok(None);
        }
        let in_service = group.members.iter().filter(|member| member.phase == Phase::InService);
        let mut ids: Vec<InstanceId> = in_service.map(|member| member.id.clone()).collect();
        // A filter has a limited length. A sample from all through the list mixes old and new.
        ids = ids.iter().step_by(ids.len() / 40 + 1).cloned().collect();
        let found = if ids.is_empty() {
            Vec::new()
        } else {
            self.locate(&ids, policy.cluster.as_deref()).await?.registrations()
        };
        Ok(found
            .into_iter()
            .max_by_key(|(_, arns)| arns.len())
            .map(|(cluster, _)| cluster)
            .or(policy.cluster.clone()))
    }
}
