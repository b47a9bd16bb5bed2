//! Reading Auto Scaling groups.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance};
use changeover_core::fleet::{InstanceId, Member, Phase, Sizes};
use changeover_core::launch::{Origin, Source};
use changeover_core::policy::{Policy, Problem, Strategy};

use super::sets::{Plain, is_set};
use super::{count, owned};
use crate::{During, Engine, Error, Result, Unless};

#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    pub arn: String,
    pub sizes: Sizes,
    pub suspended: BTreeSet<String>,
    pub tags: BTreeMap<String, String>,
    /// Empty for a group that was read without them.
    pub members: Vec<Member>,
    pub deleting: bool,
    /// The rest of what Auto Scaling said, less the instances.
    pub described: AutoScalingGroup,
    /// For a set: its instances as EC2 describes them, and where their tags disagree.
    pub plain: Vec<Plain>,
    pub(super) problems: Vec<Problem>,
}

impl Group {
    fn new(mut group: AutoScalingGroup) -> Group {
        let members = group.instances.take().unwrap_or_default().iter().map(member).collect();
        Group {
            name: owned(group.auto_scaling_group_name()),
            arn: owned(group.auto_scaling_group_arn()),
            sizes: Sizes {
                min: count(group.min_size()),
                desired: count(group.desired_capacity()),
                max: count(group.max_size()),
            },
            suspended: group
                .suspended_processes()
                .iter()
                .map(|process| owned(process.process_name()))
                .collect(),
            tags: group.tags().iter().map(|tag| (owned(tag.key()), owned(tag.value()))).collect(),
            members,
            deleting: group.status().is_some_and(|status| status.to_lowercase().contains("delet")),
            described: group,
            plain: Vec::new(),
            problems: Vec::new(),
        }
    }

    pub fn policy(&self) -> Policy {
        self.policy_with(&BTreeMap::new())
    }

    pub fn policy_with(&self, overrides: &BTreeMap<String, String>) -> Policy {
        let tags = self.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut policy = Policy::with_overrides(tags, overrides);
        policy.problems.extend(self.problems.iter().cloned());
        if self.is_set() && policy.strategy != Strategy::Stateful {
            let reason = "Plain instances are changed one at a time.".into();
            policy.problems.push(Problem {
                key: "--strategy".into(),
                value: policy.strategy.to_string(),
                reason,
            });
        }
        policy
    }

    pub fn has_warm_pool(&self) -> bool {
        self.described.warm_pool_configuration().is_some()
    }
}

fn member(instance: &Instance) -> Member {
    let template = instance.launch_template().and_then(|template| {
        let (id, version) = (template.launch_template_id()?, template.version()?.parse().ok()?);
        Some(Source::Template { id: id.to_owned(), version, image: None })
    });
    let configuration =
        instance.launch_configuration_name().map(|name| Source::Configuration(name.to_owned()));
    Member {
        id: InstanceId(owned(instance.instance_id())),
        zone: owned(instance.availability_zone()),
        weight: instance.weighted_capacity().and_then(|weight| weight.parse().ok()).unwrap_or(1).max(1),
        phase: phase(instance.lifecycle_state().map_or("", |state| state.as_str())),
        healthy: instance.health_status().is_some_and(|status| status.eq_ignore_ascii_case("healthy")),
        protected: instance.protected_from_scale_in().unwrap_or(false),
        origin: Origin { source: template.or(configuration), instance_type: owned(instance.instance_type()) },
        gate: None,
    }
}

fn phase(state: &str) -> Phase {
    match state {
        "InService" => Phase::InService,
        "EnteringStandby" | "Standby" => Phase::Standby,
        "Terminating" => Phase::Terminating,
        "Terminating:Wait" => Phase::Hooked,
        "Terminating:Proceed" | "Terminating:Retained" | "Terminated" | "Detaching" | "Detached" => {
            Phase::Gone
        }
        "Warmed:Pending:Wait" | "Warmed:Terminating:Wait" => Phase::WarmHooked,
        _ if state.starts_with("Warmed:Terminat") => Phase::Gone,
        _ if state.starts_with("Warmed:") => Phase::Warm,
        // Anything else is capacity that is not known to serve.
        _ => Phase::Launching,
    }
}

impl Engine {
    /// Every Auto Scaling group, and every set of plain instances.
    pub async fn groups(&self) -> Result<Vec<Group>> {
        let (groups, sets) = futures_util::try_join!(self.describe_groups(None, true), self.sets())?;
        Ok(groups.into_iter().chain(sets).collect())
    }

    pub async fn group(&self, name: &str) -> Result<Option<Group>> {
        Ok(self.describe_groups(Some(name), true).await?.pop())
    }

    pub async fn existing_group(&self, name: &str) -> Result<Group> {
        self.group(name).await?.ok_or_else(|| Error::NoSuchGroup(name.to_owned()))
    }

    /// Costs the same whatever the group's size.
    pub async fn group_without_members(&self, name: &str) -> Result<Option<Group>> {
        Ok(self.describe_groups(Some(name), false).await?.pop())
    }

    async fn describe_groups(&self, name: Option<&str>, members: bool) -> Result<Vec<Group>> {
        if let Some(name) = name.filter(|name| is_set(name)) {
            return Ok(Box::pin(self.sets()).await?.into_iter().filter(|set| set.name == name).collect());
        }
        let request = self.clients.autoscaling().describe_auto_scaling_groups().max_records(100);
        let request = request.set_auto_scaling_group_names(name.map(|name| vec![name.to_owned()]));
        let pages =
            request.set_include_instances((!members).then_some(false)).into_paginator().items().send();
        Ok(pages
            .try_collect()
            .await
            .during("DescribeAutoScalingGroups")?
            .into_iter()
            .map(Group::new)
            .collect())
    }

    /// The group that an instance is in, and its phase there.
    pub async fn membership(&self, instance: &InstanceId) -> Result<Option<(String, Phase)>> {
        let request = self.clients.autoscaling().describe_auto_scaling_instances().instance_ids(&instance.0);
        let found = request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .during("DescribeAutoScalingInstances")?;
        Ok(found
            .first()
            .map(|it| (owned(it.auto_scaling_group_name()), phase(it.lifecycle_state().unwrap_or("")))))
    }

    pub async fn warm_pool(&self, group: &Group) -> Result<Vec<Member>> {
        if !group.has_warm_pool() {
            return Ok(Vec::new());
        }
        let request = self.clients.autoscaling().describe_warm_pool().auto_scaling_group_name(&group.name);
        let found = request.into_paginator().items().send().try_collect().await.during("DescribeWarmPool");
        Ok(found.unless(|error| error.says("not found"))?.unwrap_or_default().iter().map(member).collect())
    }
}
