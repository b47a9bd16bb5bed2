//! An Auto Scaling group, or a set of plain instances, and its members.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::gates::GateFailure;
use crate::policy::{Handling, Policy, Problem, Strategy};
use crate::{Balancer, Ec2Instance, InstanceId, Origin, Reference, Sizes, Target, Units};

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub name: String,
    pub arn: String,
    pub created: Option<Timestamp>,
    pub sizes: Sizes,
    pub suspended: BTreeSet<String>,
    pub zones: Vec<String>,
    pub balancers: Vec<Balancer>,
    pub tags: BTreeMap<String, String>,
    /// Empty for a group that was read without them.
    pub members: Vec<Member>,
    pub deleting: bool,
    pub kind: GroupKind,
    /// What is wrong with its `after` tag, where the groups that it names have been read.
    pub order_problem: Option<Problem>,
}

#[derive(Clone, Debug)]
pub enum GroupKind {
    AutoScaling(AutoScaling),
    /// Plain instances that share a `changeover:set` tag, and the tags on which they disagree.
    Set(Vec<Ec2Instance>, Vec<Problem>),
}

impl Default for GroupKind {
    fn default() -> GroupKind {
        GroupKind::AutoScaling(AutoScaling::default())
    }
}

#[derive(Clone, Debug, Default)]
pub struct AutoScaling {
    pub launch: Option<Target<Reference>>,
    pub has_elb_health_check: bool,
    pub grace_period: SignedDuration,
    pub default_cooldown: SignedDuration,
    pub termination_policies: Vec<String>,
    /// Its size, and whether instances return to it on scale-in.
    pub warm_pool: Option<(u32, bool)>,
}

impl Group {
    pub fn auto_scaling(&self) -> Option<&AutoScaling> {
        match &self.kind {
            GroupKind::AutoScaling(details) => Some(details),
            GroupKind::Set(..) => None,
        }
    }

    pub fn is_set(&self) -> bool {
        self.auto_scaling().is_none()
    }

    pub fn policy(&self) -> Policy {
        self.policy_with(&BTreeMap::new())
    }

    pub fn policy_with(&self, overrides: &BTreeMap<String, String>) -> Policy {
        let tags = self.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut policy = Policy::with_overrides(tags, overrides);
        policy.problems.extend(self.order_problem.clone());
        if let GroupKind::Set(_, problems) = &self.kind {
            policy.problems.extend(problems.iter().cloned());
            if policy.strategy != Strategy::Stateful {
                let reason = "Plain instances are changed one at a time.";
                policy.problems.push(Problem::new("--strategy", policy.strategy, reason));
            }
        }
        policy
    }

    pub fn why_unmanaged(&self) -> Option<String> {
        let tags = "Tag it changeover:mode=roll or changeover:mode=drain";
        (!self.policy().is_managed())
            .then(|| format!("changeover does not manage group {}. {tags}", self.name))
    }

    /// An ECS capacity provider scales the group, and sets its scale-in protection.
    pub fn has_capacity_provider(&self) -> bool {
        self.tags.contains_key("AmazonECSManaged")
    }

    /// What the policy says to do about a member that its owner has protected or put in standby.
    pub fn handling_of(&self, member: &Member, policy: &Policy) -> Option<Handling> {
        match member.lifecycle {
            Lifecycle::Standby => Some(policy.standby),
            _ => (member.protected && !self.has_capacity_provider()).then_some(policy.protected),
        }
    }

    /// The CloudFormation stack that declares the group, and its logical id there.
    pub fn stack_resource(&self) -> Option<(&String, &String)> {
        self.tags.get("aws:cloudformation:stack-name").zip(self.tags.get("aws:cloudformation:logical-id"))
    }

    /// What Auto Scaling counts towards the desired capacity.
    pub fn capacity(&self) -> Units {
        self.members.iter().filter(|member| member.lifecycle.is_capacity()).map(|member| member.weight).sum()
    }

    /// An ECS host with no task may never pass its balancer, unless the owner relies on that too.
    pub fn balancers_to_pass(&self, is_in_cluster: bool) -> &[Balancer] {
        if !is_in_cluster || self.auto_scaling().is_some_and(|it| it.has_elb_health_check) {
            &self.balancers
        } else {
            &[]
        }
    }

    pub fn is_short(&self) -> bool {
        !self.is_set() && self.capacity() < self.sizes.desired
    }

    pub fn member_ids(&self) -> Vec<InstanceId> {
        self.members.iter().map(|member| member.id.clone()).collect()
    }

    pub fn has_member(&self, id: &InstanceId) -> bool {
        self.members.iter().any(|member| member.id == *id)
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: InstanceId,
    pub zone: String,
    pub weight: Units,
    pub lifecycle: Lifecycle,
    /// A launch hook holds it, or it is still entering standby. Auto Scaling will not terminate it meanwhile.
    pub busy: bool,
    /// Auto Scaling's own health status.
    pub healthy: bool,
    pub protected: bool,
    pub origin: Origin,
    /// The first gate that it does not pass, once the gates have been judged.
    pub gate: Option<GateFailure>,
}

/// Auto Scaling's lifecycle states, by what they mean for capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    Pending,
    InService,
    Standby,
    /// Not yet in a hook: its load balancers are draining.
    Terminating,
    TerminatingWait,
    /// Still listed, but past every hook, detached or retained.
    Gone,
    Warmed,
    /// In the warm pool and held by a hook, which may be a launch hook or a termination hook.
    WarmedWait,
}

impl Lifecycle {
    /// Whether Auto Scaling counts the instance towards the desired capacity.
    pub fn is_capacity(self) -> bool {
        matches!(self, Lifecycle::Pending | Lifecycle::InService)
    }

    pub fn is_leaving(self) -> bool {
        matches!(self, Lifecycle::Terminating | Lifecycle::TerminatingWait)
    }

    pub fn is_staying(self) -> bool {
        !self.is_leaving() && self != Lifecycle::Gone
    }
}
