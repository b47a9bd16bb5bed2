//! changeover's hook, and the other hooks beside it.

use super::Finding;
use crate::Group;
use crate::hook::{self, HOOK, MANAGED_DRAINING_HOOK, TerminationHook};
use crate::text::see_logs;

/// `topic` is the one that this stack's hook must notify.
pub fn of(group: &Group, hooks: &[TerminationHook], topic: &str, log_group: &str) -> Vec<Finding> {
    let wanted = group.policy().hook.unwrap_or(HOOK.into());
    let own = match hooks.iter().find(|hook| hook.name == wanted) {
        None if wanted == HOOK => Finding::problem(
            "hook",
            format!("Hook {HOOK} is missing, so instances are terminated without a drain."),
            format!(
                "changeover installs it within a minute of the tag. {}",
                see_logs(log_group, &group.name)
            ),
        ),
        None => Finding::problem(
            "hook",
            format!("changeover:hook names {wanted}, but the group has no such termination hook."),
            "Create that hook, or remove the tag.",
        ),
        Some(hook) if wanted == HOOK && hook.topic.as_deref() != Some(topic) => Finding::problem(
            "hook",
            format!("Hook {HOOK} does not notify this stack's topic."),
            "Keep one changeover stack in a region, and do not declare this hook in your own template.",
        ),
        Some(_) => Finding::fine("hook", format!("Hook {wanted} holds instances while they drain.")),
    };
    let others = hooks.iter().filter(|hook| hook.name != wanted && hook.name != HOOK);
    [own].into_iter().chain(others.filter_map(other)).collect()
}

/// For a group that has no `changeover:mode` tag.
pub fn left_behind(group: &Group, hooks: &[TerminationHook]) -> Option<Finding> {
    let what =
        format!("The group has lost its tag, but still has hook {HOOK}, so its instances are still drained.");
    hook::ours(hooks).map(|_| Finding::warning("hook", what, hook::how_to_remove(&group.name)))
}

fn other(TerminationHook { name, continues, .. }: &TerminationHook) -> Option<Finding> {
    // ABANDON on any hook ends all the others at once.
    let cuts_short = "If it ends with ABANDON, its default, the instance goes with its tasks still running.";
    let drainer = |harm: &str| format!("Hook {name} looks like another drainer's. {harm}");
    let remove = "Remove that drainer and its hook. In CDK, set taskDrainTime to zero.";
    Some(match (name.to_lowercase().contains("drain"), continues) {
        _ if name == MANAGED_DRAINING_HOOK => {
            Finding::fine("drainer", "ECS managed draining runs beside it.")
        }
        (true, false) => Finding::problem("drainer", drainer(cuts_short), remove),
        (true, true) => Finding::warning("drainer", drainer("Each termination waits for both."), remove),
        (false, false) => {
            let what = format!("Hook {name} runs beside the drain. {cuts_short}");
            Finding::warning("drainer", what, "Set its default result to CONTINUE.")
        }
        (false, true) => return None,
    })
}
