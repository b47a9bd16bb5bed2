//! What keeps a group from working, although none of its instances may be outdated.

use crate::findings::Finding;
use crate::text::{counted, sentence};
use crate::{Group, Lifecycle};

#[derive(Clone, Debug, Default)]
pub struct Troubles {
    /// What EC2 says of the launch template, if that is gone.
    pub missing_template: Option<String>,
    /// Why the latest launch failed, if the group is short of capacity.
    pub failed_launch: Option<String>,
    /// How many instances have had `ready-timeout` to join their cluster, and have not.
    pub unjoined: usize,
    pub cluster: Option<String>,
    /// A load balancer in which no instance is healthy, although some have had `ready-timeout` for that.
    pub rejecting: Option<String>,
}

impl Troubles {
    /// Each as a clause, with its check and its fix.
    pub(crate) fn clauses(&self, group: &Group) -> Vec<(&'static str, String, &'static str)> {
        let lacks = format!("it has {} of the {} that it wants", group.capacity(), group.sizes.desired);
        let launches = if let Some(why) = &self.missing_template {
            Some((
                format!("it cannot launch instances, because its launch template is gone ({why})"),
                "Point the group at a launch template that exists.",
            ))
        } else if group.is_short() && group.suspended.contains("Launch") {
            Some((
                format!("{lacks}, and the Launch process is suspended"),
                "Resume it with aws autoscaling resume-processes.",
            ))
        } else {
            self.failed_launch.as_ref().map(|why| {
                (
                    format!("{lacks}, and its launches are failing ({})", why.trim_end_matches('.')),
                    "See the group's activity history.",
                )
            })
        };
        let unjoined = (self.unjoined > 0).then(|| {
            let cluster =
                self.cluster.as_ref().map_or("any ECS cluster".into(), |name| format!("ECS cluster {name}"));
            let what = format!("{} did not join {cluster}", counted(self.unjoined, "instance"));
            (
                "cluster",
                what,
                "Check ECS_CLUSTER in the user data, the instance profile, and that instances can reach ECS.",
            )
        });
        let rejected = self.rejecting.as_ref().map(|name| {
            (
                "gates",
                format!("none of its instances is a healthy load balancer target in {name}"),
                "See that health check.",
            )
        });
        launches
            .map(|(what, fix)| ("launches", what, fix))
            .into_iter()
            .chain(unjoined)
            .chain(rejected)
            .collect()
    }

    pub(super) fn findings(&self, group: &Group) -> Vec<Finding> {
        self.clauses(group)
            .into_iter()
            .map(|(check, what, fix)| Finding::problem(check, sentence(what), fix))
            .collect()
    }

    /// Whether some instance shows that what the group launches can work.
    pub(super) fn leave_one_working(&self, group: &Group) -> bool {
        let in_service = group.members.iter().filter(|member| member.lifecycle == Lifecycle::InService);
        self.missing_template.is_none() && self.rejecting.is_none() && in_service.count() > self.unjoined
    }
}
