//! Reading Auto Scaling groups and sets.

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance};
use changeover_core::set::{is_set, sets_of};
use changeover_core::time::seconds;
use changeover_core::{
    AutoScaling, Group, GroupKind, InstanceId, Lifecycle, Member, Origin, Sizes, Source, Units,
};

use super::balancers::balancers;
use super::instances::filter;
use super::{Aws, During, count, launch, owned, timestamp};
use crate::{Result, Unless};

/// EC2 matches a tag's key in its exact case, but `?` stands for any letter.
const SET_KEYS: [&str; 2] = ["?hangeover:?et", "CHANGEOVER:SET"];

fn group(it: &AutoScalingGroup) -> Group {
    let reuses = it.warm_pool_configuration().map(|pool| pool.instance_reuse_policy()?.reuse_on_scale_in());
    Group {
        name: owned(it.auto_scaling_group_name()),
        arn: owned(it.auto_scaling_group_arn()),
        created: it.created_time().and_then(timestamp),
        sizes: Sizes::new(count(it.min_size()), count(it.desired_capacity()), count(it.max_size())),
        suspended: it.suspended_processes().iter().map(|process| owned(process.process_name())).collect(),
        zones: it.availability_zones().to_vec(),
        balancers: balancers(it.target_group_arns().to_vec(), it.load_balancer_names().to_vec()),
        tags: it.tags().iter().map(|tag| (owned(tag.key()), owned(tag.value()))).collect(),
        members: it.instances().iter().map(member).collect(),
        order_problem: None,
        deleting: it.status().is_some_and(|status| status.to_lowercase().contains("delet")),
        kind: GroupKind::AutoScaling(AutoScaling {
            launch: launch::named_by(it),
            has_elb_health_check: it.health_check_type().is_some_and(|kinds| kinds.contains("ELB")),
            grace_period: seconds(count(it.health_check_grace_period()).into()),
            default_cooldown: seconds(count(it.default_cooldown()).into()),
            termination_policies: it.termination_policies().to_vec(),
            warm_pool: reuses.map(|reuses| (count(it.warm_pool_size()), reuses == Some(true))),
        }),
    }
}

fn member(instance: &Instance) -> Member {
    let template = instance.launch_template().and_then(|template| {
        let (id, version) = (template.launch_template_id()?, template.version()?.parse().ok()?);
        Some(Source::Template { id: id.to_owned(), version, image: None })
    });
    let source = template.or(instance.launch_configuration_name.clone().map(Source::Configuration));
    Member {
        id: InstanceId(owned(instance.instance_id())),
        zone: owned(instance.availability_zone()),
        weight: Units(
            instance.weighted_capacity().and_then(|weight| weight.parse().ok()).unwrap_or(1).max(1),
        ),
        lifecycle: lifecycle(&owned(instance.lifecycle_state())),
        busy: matches!(owned(instance.lifecycle_state()).as_str(), "Pending:Wait" | "EnteringStandby"),
        healthy: instance.health_status().is_some_and(|status| status.eq_ignore_ascii_case("healthy")),
        protected: instance.protected_from_scale_in().unwrap_or(false),
        origin: Origin { source, instance_type: owned(instance.instance_type()) },
        gate: None,
    }
}

fn lifecycle(state: &str) -> Lifecycle {
    match state {
        "InService" => Lifecycle::InService,
        "EnteringStandby" | "Standby" => Lifecycle::Standby,
        "Terminating" => Lifecycle::Terminating,
        "Terminating:Wait" => Lifecycle::TerminatingWait,
        "Terminating:Proceed" | "Terminating:Retained" | "Terminated" | "Detaching" | "Detached" => {
            Lifecycle::Gone
        }
        "Warmed:Pending:Wait" | "Warmed:Terminating:Wait" => Lifecycle::WarmedWait,
        _ if state.starts_with("Warmed:Terminat") => Lifecycle::Gone,
        _ if state.starts_with("Warmed:") => Lifecycle::Warmed,
        // Anything else is capacity that is not known to serve.
        _ => Lifecycle::Pending,
    }
}

impl Aws {
    pub async fn auto_scaling_groups(&self) -> Result<Vec<Group>> {
        Ok(self.describe_groups(None, true).await?.iter().map(group).collect())
    }

    pub(crate) async fn group(&self, name: &str) -> Result<Option<Group>> {
        self.find_group(name, true).await
    }

    /// Costs the same whatever the group's size.
    pub async fn group_without_members(&self, name: &str) -> Result<Option<Group>> {
        self.find_group(name, false).await
    }

    async fn find_group(&self, name: &str, members: bool) -> Result<Option<Group>> {
        if is_set(name) {
            return Ok(Box::pin(self.sets()).await?.into_iter().find(|set| set.name == name));
        }
        Ok(self.describe_groups(Some(name), members).await?.last().map(group))
    }

    pub(super) async fn describe_groups(
        &self,
        name: Option<&str>,
        members: bool,
    ) -> Result<Vec<AutoScalingGroup>> {
        let request = self.clients.autoscaling().describe_auto_scaling_groups().max_records(100);
        let request = request.set_auto_scaling_group_names(name.map(|name| vec![name.to_owned()]));
        let pages =
            request.set_include_instances((!members).then_some(false)).into_paginator().items().send();
        pages.try_collect().await.during("DescribeAutoScalingGroups")
    }

    pub(crate) async fn sets(&self) -> Result<Vec<Group>> {
        let alive = filter("instance-state-name", ["pending", "running", "stopping", "stopped"]);
        Ok(sets_of(self.describe_instances(vec![filter("tag-key", SET_KEYS), alive]).await?))
    }

    /// The group that an instance is in, and its state there.
    pub async fn membership(&self, instance: &InstanceId) -> Result<Option<(String, Lifecycle)>> {
        let request = self.clients.autoscaling().describe_auto_scaling_instances().instance_ids(&instance.0);
        let pages = request.into_paginator().items().send();
        let found = pages.try_collect().await.during("DescribeAutoScalingInstances")?;
        Ok(found
            .first()
            .map(|it| (owned(it.auto_scaling_group_name()), lifecycle(&owned(it.lifecycle_state())))))
    }

    pub async fn warm_pool(&self, group: &Group) -> Result<Vec<Member>> {
        if group.auto_scaling().is_none_or(|it| it.warm_pool.is_none()) {
            return Ok(Vec::new());
        }
        let request = self.clients.autoscaling().describe_warm_pool().auto_scaling_group_name(&group.name);
        let found = request.into_paginator().items().send().try_collect().await.during("DescribeWarmPool");
        Ok(found.unless(|error| error.says("not found"))?.unwrap_or_default().iter().map(member).collect())
    }
}
