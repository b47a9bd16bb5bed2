//! A group's termination hooks, and which of them changeover answers.

use jiff::SignedDuration;

use crate::policy::Policy;
use crate::text::option;
use crate::{Alert, Group, Lifecycle, Member};

/// The name of the hook that changeover installs.
pub const HOOK: &str = "changeover-drain";
pub const MANAGED_DRAINING_HOOK: &str = "ecs-managed-draining-termination-hook";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TerminationHook {
    pub name: String,
    pub topic: Option<String>,
    pub role: Option<String>,
    /// Its default result is CONTINUE.
    pub continues: bool,
    pub heartbeat_timeout: SignedDuration,
}

impl TerminationHook {
    /// If changeover is down, a group is held up for one heartbeat timeout. This one also allows the
    /// full 48 hours, since a hook lasts for at most a hundred timeouts.
    pub fn ours(topic: &str, role: &str) -> TerminationHook {
        let (topic, role) = (Some(topic.to_owned()), Some(role.to_owned()));
        let heartbeat_timeout = SignedDuration::from_mins(30);
        TerminationHook { name: HOOK.into(), topic, role, continues: true, heartbeat_timeout }
    }
}

pub fn ours(hooks: &[TerminationHook]) -> Option<&TerminationHook> {
    hooks.iter().find(|hook| hook.name == HOOK)
}

/// The hook that the `hook` setting names, if the group has it.
pub fn owners<'a>(hooks: &'a [TerminationHook], policy: &Policy) -> Option<&'a TerminationHook> {
    hooks.iter().find(|hook| hook.name != HOOK && policy.hook.as_ref() == Some(&hook.name))
}

/// Deleting a hook lets its instances go, so it must wait until none is leaving.
pub fn is_idle<'a>(members: impl IntoIterator<Item = &'a Member>) -> bool {
    members.into_iter().all(|it| !it.lifecycle.is_leaving() && it.lifecycle != Lifecycle::WarmedWait)
}

pub fn missing_alert(group: &str, policy: &Policy) -> Option<Alert> {
    let name = policy.hook.as_deref().filter(|name| *name != HOOK)?;
    let text = format!(
        "{group}: changeover:hook names {name}, but the group has no termination hook of that name. changeover uses \
         its own hook meanwhile. Create that hook, or remove the tag."
    );
    Some(Alert::warning(format!("no hook {name}"), text))
}

/// Without the group's tag, IAM lets changeover answer its hook but not remove it.
pub fn how_to_remove(group: &str) -> String {
    format!(
        "Tag it changeover:mode=off to have the hook removed, or run this while no instance is terminating:\n\
         aws autoscaling delete-lifecycle-hook {} --lifecycle-hook-name {HOOK}",
        option("auto-scaling-group-name", group)
    )
}

pub fn orphaned_alert(group: &Group) -> Alert {
    let text = format!(
        "{}: the group has lost its changeover:mode tag, but still has changeover's hook, so its instances are still \
         drained. {}",
        group.name,
        how_to_remove(&group.name)
    );
    Alert::warning(format!("orphaned hook {}", group.arn), text)
}
