//! Reading a group and what surrounds it. Every call here only reads.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::fleet::{Alarm, InstanceId, Member, Phase};
use changeover_core::launch::{Match, Source, Target};
use changeover_core::policy::Policy;
use changeover_core::rollout::{Rollout, quoted};
use changeover_core::time::seconds;
use changeover_engine::aws::groups::Group;
use changeover_engine::{During, Engine, Error, Result};
use jiff::{SignedDuration, Timestamp};

use super::cluster::{Cluster, Resources};

pub struct Survey {
    pub(super) now: Timestamp,
    pub(super) group: Group,
    pub(super) overrides: BTreeMap<String, String>,
    pub(super) policy: Policy,
    pub(super) target: Target,
    /// Those that are not leaving, oldest first.
    pub(super) instances: Vec<Instance>,
    /// The names of the group's termination hooks.
    pub(super) hooks: Vec<String>,
    pub(super) troubled_alarms: Vec<Alarm>,
    pub(super) deregistration: Result<SignedDuration>,
    pub(super) last: Result<Option<Rollout>>,
    pub(super) cluster: Option<Cluster>,
    /// The one instance type that the group launches, if it has one.
    pub(super) new_type: Option<String>,
    /// What EC2 says of that type, if no host of the cluster shows it.
    pub(super) new_resources: Option<Resources>,
}

pub(super) struct Instance {
    pub member: Member,
    pub outdated: bool,
    pub order: Option<i64>,
}

impl Survey {
    /// Refuses settings that a rollout would refuse. The group need not be tagged for changeover.
    pub async fn take(engine: &Engine, name: &str, overrides: BTreeMap<String, String>) -> Result<Survey> {
        let group = engine.existing_group(name).await?;
        if group.is_set() {
            return Err(Error::Refused(format!(
                "only an Auto Scaling group can be rehearsed. For plain instances: changeover plan {}",
                quoted(name)
            )));
        }
        let policy = group.policy_with(&overrides);
        if let Some(problems) = policy.objection("\n") {
            return Err(Error::Refused(problems));
        }
        let target = engine.target(&group).await?;
        let cluster = match engine.cluster_of(&group, &policy).await? {
            Some(name) => Some(Box::pin(Cluster::read(engine, name)).await?),
            None => None,
        };
        let new_type = new_type(engine, &target).await?;
        let is_unseen = |kind: &&str| {
            cluster.as_ref().is_some_and(|it| it.hosts.values().all(|host| host.instance_type != **kind))
        };
        let new_resources = match new_type.as_deref().filter(is_unseen) {
            Some(kind) => resources_of(engine, kind).await?,
            None => None,
        };
        let hooks = engine.hooks(name).await?.into_iter().filter(|hook| {
            hook.lifecycle_transition().is_some_and(|transition| transition.ends_with("TERMINATING"))
        });
        let last = match engine.stack.table.is_empty() {
            true => Ok(None),
            false => engine.load::<Rollout>(name).await.map(|slot| slot.value),
        };
        let described = &group.described;
        Ok(Survey {
            now: engine.now(),
            instances: instances(engine, &group, &target).await?,
            hooks: hooks.filter_map(|hook| hook.lifecycle_hook_name).collect(),
            troubled_alarms: engine.troubled_alarms(&policy.alarms).await?,
            deregistration: deregistration(
                engine,
                described.target_group_arns(),
                described.load_balancer_names(),
            )
            .await,
            last,
            cluster,
            new_type,
            new_resources,
            group,
            overrides,
            policy,
            target,
        })
    }
}

async fn instances(engine: &Engine, group: &Group, target: &Target) -> Result<Vec<Instance>> {
    let stays = |member: &&Member| member.phase.is_capacity() || member.phase == Phase::Standby;
    let mut members: Vec<&Member> = group.members.iter().filter(stays).collect();
    let ids: Vec<InstanceId> = members.iter().map(|member| member.id.clone()).collect();
    let machines = engine.machines(&ids).await?;
    let facts = |member: &Member| machines.get(&member.id).map(|machine| &machine.facts);
    members.sort_by_key(|member| {
        (facts(member).and_then(|it| it.launched).unwrap_or(Timestamp::MAX), &member.id)
    });
    let instance = |member: &Member| Instance {
        member: member.clone(),
        outdated: target.judge(&member.origin, facts(member).and_then(|it| it.image.as_deref()))
            == Match::Outdated,
        order: facts(member).and_then(|it| it.order),
    };
    Ok(members.into_iter().map(instance).collect())
}

async fn new_type(engine: &Engine, target: &Target) -> Result<Option<String>> {
    if let Some(lines) = target.overrides.as_deref().filter(|lines| !lines.is_empty()) {
        let kinds: BTreeSet<_> = lines.iter().map(|line| &line.instance_type).collect();
        return Ok(lines[0].instance_type.clone().filter(|_| kinds.len() == 1));
    }
    Ok(match &target.base {
        Source::Types(_) => None,
        Source::Configuration(name) => {
            engine.launch_configuration(name).await?.and_then(|it| it.instance_type)
        }
        Source::Template { id, version, .. } => {
            let version = engine.template_version(id, &version.to_string(), false).await?;
            version.launch_template_data().and_then(|data| data.instance_type()).map(ToString::to_string)
        }
    })
}

async fn resources_of(engine: &Engine, kind: &str) -> Result<Option<Resources>> {
    let request = engine.clients.ec2().describe_instance_types().instance_types(kind.into());
    let reply = request.send().await.during("DescribeInstanceTypes")?;
    Ok(reply.instance_types().first().and_then(|info| {
        let devices = info.gpu_info().into_iter().flat_map(|it| it.gpus());
        Some(Resources {
            cpu: u32::try_from(info.v_cpu_info()?.default_v_cpus()? * 1024).ok()?,
            // The kernel keeps some, and the agent registers the rest.
            memory: u32::try_from(info.memory_info()?.size_in_mib()? * 95 / 100).ok()?,
            gpus: devices.filter_map(|device| u32::try_from(device.count()?).ok()).sum(),
        })
    }))
}

/// The longest that any of these balancers lets connections finish.
pub(super) async fn deregistration(
    engine: &Engine,
    target_groups: &[String],
    classic: &[String],
) -> Result<SignedDuration> {
    let mut longest = 0;
    for arn in target_groups {
        let request = engine.clients.elb().describe_target_group_attributes().target_group_arn(arn);
        let reply = request.send().await.during("DescribeTargetGroupAttributes")?;
        let delay =
            reply.attributes().iter().find(|it| it.key() == Some("deregistration_delay.timeout_seconds"));
        longest = delay.and_then(|it| it.value()?.parse().ok()).unwrap_or(0).max(longest);
    }
    for name in classic {
        let request = engine.clients.classic().describe_load_balancer_attributes().load_balancer_name(name);
        let reply = request.send().await.during("DescribeLoadBalancerAttributes")?;
        let draining = reply.load_balancer_attributes().and_then(|it| it.connection_draining());
        longest = draining.filter(|it| it.enabled()).and_then(|it| it.timeout()).unwrap_or(0).max(longest);
    }
    Ok(seconds(longest.into()))
}
