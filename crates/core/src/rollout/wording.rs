//! The plain sentences that say where a rollout stands.

use std::borrow::Cow;

use super::{Action, Census, Ending, Outcome, Role, Rollout, State, Step};
use crate::fleet::InstanceId;
use crate::launch::{Source, Target};

/// A name as it must be typed in a shell.
pub fn quoted(name: &str) -> Cow<'_, str> {
    shlex::try_quote(name).unwrap_or(Cow::Borrowed("NAME"))
}

impl Census<'_> {
    /// Instances that are gone, and all that this rollout replaces.
    pub fn tally(&self) -> (u32, u32) {
        let count = |test: &dyn Fn(&super::Standing) -> bool| self.all(test).len() as u32;
        let going = count(&|s| s.role == Role::Replace && s.state == State::Leaving && s.known.terminated);
        let changing = self.rollout.change.as_ref().map(|change| &change.instance);
        let terminated = self.rollout.progress.terminated;
        (
            terminated.saturating_sub(going),
            terminated + count(&|it| it.is_due() || changing == Some(&it.member.id)),
        )
    }

    /// Describes a step that has not been committed yet.
    pub fn sentence(&self, step: &Step) -> String {
        let doing = match step {
            Step::Finish(ending) => return self.rollout.epitaph(ending),
            Step::Inspect(ids) => format!("reading the tasks of {}", some(ids)),
            Step::Wait(wait, _) => wait.to_string(),
            Step::Act { actions, .. } => {
                let main = actions.iter().find(|action| !matches!(action, Action::Resize { .. }));
                main.or(actions.first()).map(describe).unwrap_or_default()
            }
        };
        let (done, total) = self.tally();
        match self.rollout.ending() {
            Some(_) => format!("giving back what was borrowed; {doing}"),
            None if self.rollout.is_going_back() => format!("{done} of {total} rolled back; {doing}"),
            None if self.fleet.set.is_some() => format!("{done} of {total} retyped; {doing}"),
            None => format!("{done} of {total} replaced; {doing}"),
        }
    }
}

impl Rollout {
    /// How it ended, and what to do next.
    pub fn epitaph(&self, ending: &Ending) -> String {
        let (name, group) = (&self.group, quoted(&self.group));
        let reason = ending.reason.trim_end_matches('.');
        let untouched = format!("Nothing was changed. To try again: changeover retry {group}");
        let next = match &self.target {
            Some(Target { base: Source::Types(_), .. }) if self.underway.is_some() => {
                format!(
                    "The instances' changeover:instance-type tags are as you set them. To try again: changeover retry {group}"
                )
            }
            Some(target) if self.underway.is_some() => format!(
                "The group still launches {target}, so any new instance gets that. \
                 To go back: changeover rollback {group}. To try again: changeover retry {group}"
            ),
            _ => untouched,
        };
        match ending.outcome {
            Outcome::Succeeded => format!("{name}: {reason}."),
            Outcome::Failed => format!("{name}: the rollout failed: {reason}. {next}"),
            Outcome::Aborted => format!("{name}: the rollout was aborted: {reason}. {next}"),
            Outcome::RolledBack => format!(
                "{name}: the rollout was rolled back: {reason}. Bring your own templates into line, or your next \
                 deployment points the group at the failed source again."
            ),
        }
    }
}

fn describe(action: &Action) -> String {
    match action {
        Action::Resize { to, .. } => {
            format!("setting the sizes to minimum {}, desired {}, maximum {}", to.min, to.desired, to.max)
        }
        Action::Suspend(processes) => format!("suspending {}", processes.join(", ")),
        Action::Resume(processes) => format!("resuming {}", processes.join(", ")),
        Action::Cordon(ids) => format!("cordoning {}", some(ids)),
        Action::Uncordon(ids) => format!("lifting the cordon from {}", some(ids)),
        Action::Drain(ids, _) => format!("draining {}", some(ids)),
        Action::Undrain(ids) => format!("putting {} back into service", some(ids)),
        Action::EnterStandby(ids) => format!("moving {} to standby", some(ids)),
        Action::ExitStandby(ids) => format!("bringing {} back from standby", some(ids)),
        Action::Terminate { instances, .. } => format!("terminating {}", some(instances)),
        Action::DiscardWarm(ids) => format!("discarding {} from the warm pool", some(ids)),
        Action::Stop(id) => format!("stopping {id}"),
        Action::Retype(id, to) => format!("changing {id} to {to}"),
        Action::Start(id) => format!("starting {id}"),
        Action::Repoint(target) => format!("pointing the group back at {target}"),
    }
}

fn some(ids: &[InstanceId]) -> String {
    match ids {
        [] => "no instance".into(),
        [one] => one.to_string(),
        [one, two] => format!("{one} and {two}"),
        [one, rest @ ..] => format!("{one} and {} more", rest.len()),
    }
}
