//! Reading a group and what surrounds it. Every call here only reads.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::policy::Policy;
use changeover_core::rollout::{Alarm, Rollout};
use changeover_core::text::argument;
use changeover_core::upkeep::age;
use changeover_core::{AutoScaling, Group, Lifecycle, Match, Member, Resources, Target};
use changeover_engine::aws::Aws;
use changeover_engine::aws::launch_settings::TYPE;
use changeover_engine::{Engine, Error, Result, members, refuse};
use jiff::{SignedDuration, Timestamp};

use super::cluster::Cluster;

pub struct RealGroup {
    pub(super) now: Timestamp,
    pub(super) group: Group,
    pub(super) details: AutoScaling,
    pub(super) overrides: BTreeMap<String, String>,
    pub(super) policy: Policy,
    pub(super) target: Target,
    /// Those that are not leaving, oldest first.
    pub(super) instances: Vec<Instance>,
    /// The names of the group's termination hooks.
    pub(super) hooks: Vec<String>,
    pub(super) alarms_not_ok: Vec<Alarm>,
    pub(super) deregistration: Result<SignedDuration>,
    pub(super) last: Result<Option<Rollout>>,
    /// As the stack says, or as it would by default.
    pub(super) template_rollback: bool,
    pub(super) cluster: Option<Cluster>,
    /// The one instance type that the group launches, if it has one.
    pub(super) new_type: Option<String>,
    /// What EC2 says of that type, if no host of the cluster shows it.
    pub(super) new_resources: Option<Resources>,
}

pub(super) struct Instance {
    pub member: Member,
    /// Or past `max-age`.
    pub outdated: bool,
    pub order: Option<i64>,
}

impl RealGroup {
    /// Refuses settings that a rollout would refuse. The group need not be tagged for changeover.
    pub async fn read(engine: &Engine, name: &str, overrides: BTreeMap<String, String>) -> Result<RealGroup> {
        let (aws, group) = (&engine.aws, engine.existing_group(name).await?);
        let Some(details) = group.auto_scaling().cloned() else {
            let why = "only an Auto Scaling group can be rehearsed. For plain instances: changeover plan";
            return Err(Error::Refused(format!("{why} {}", argument(name))));
        };
        let policy = group.policy_with(&overrides);
        refuse(policy.problems_text("\n"))?;
        let target = aws.target(&group).await?;
        let cluster = match members::cluster_of(aws, &group, policy.cluster.clone()).await? {
            Some(name) => Some(Box::pin(Cluster::read(aws, name)).await?),
            None => None,
        };
        let new_type = new_type(aws, &target).await?;
        let is_unseen =
            |kind: &&String| cluster.iter().any(|it| it.hosts.values().all(|it| it.instance_type != **kind));
        let described = match new_type.as_ref().filter(is_unseen) {
            Some(kind) => aws.instance_type(kind).await?.filter(|it| it.vcpus > 0 && it.memory > 0),
            None => None,
        };
        Ok(RealGroup {
            now: engine.now(),
            instances: instances(aws, &group, &target, &policy).await?,
            hooks: aws.termination_hooks(name).await?.into_iter().map(|hook| hook.name).collect(),
            alarms_not_ok: aws.alarms_not_ok(&policy.alarms, None).await?,
            deregistration: aws.deregistration_delay(&group.balancers).await,
            last: if engine.stack.table.is_empty() { Ok(None) } else { engine.store.get(name).await },
            template_rollback: engine.stack.template_rollback || engine.stack.table.is_empty(),
            // The kernel keeps some memory, and the agent registers the rest.
            new_resources: described.map(|it| Resources {
                cpu: it.vcpus * 1024,
                memory: it.memory * 19 / 20,
                gpus: it.gpus,
            }),
            cluster,
            new_type,
            group,
            details,
            overrides,
            policy,
            target,
        })
    }
}

async fn instances(aws: &Aws, group: &Group, target: &Target, policy: &Policy) -> Result<Vec<Instance>> {
    let described = aws.instances(&group.member_ids()).await?;
    let stays = |member: &&Member| member.lifecycle.is_capacity() || member.lifecycle == Lifecycle::Standby;
    let mut members: Vec<_> =
        group.members.iter().filter(stays).map(|it| (it, described.get(&it.id))).collect();
    members
        .sort_by_key(|(member, ec2)| (ec2.and_then(|it| it.launched).unwrap_or(Timestamp::MAX), &member.id));
    let oldest = members.first().and_then(|(_, ec2)| (*ec2)?.launched);
    let cutoff = policy.max_age.and_then(|most| age::cutoff(oldest?, most, aws.now()));
    let instances = members.into_iter().map(|(member, ec2)| Instance {
        member: member.clone(),
        outdated: target.judge(&member.origin, ec2.and_then(|it| it.image.as_deref())) == Match::Outdated
            || ec2.and_then(|it| it.launched).is_some_and(|at| Some(at) <= cutoff),
        order: ec2.and_then(|it| it.order()),
    });
    Ok(instances.collect())
}

async fn new_type(aws: &Aws, target: &Target) -> Result<Option<String>> {
    if let Some(lines) = target.overrides.as_deref().filter(|lines| !lines.is_empty()) {
        let kinds: BTreeSet<_> = lines.iter().map(|line| &line.instance_type).collect();
        return Ok(lines[0].instance_type.clone().filter(|_| kinds.len() == 1));
    }
    Ok(aws.launch_settings(&target.base).await?.and_then(|settings| settings.get(TYPE).cloned()))
}
