//! The commands that steer a rollout or a drain.

use changeover_core::InstanceId;
use changeover_core::rollout::{Request, Verb};
use changeover_core::steering::{Command, HandAction};
use changeover_engine::Engine;
use changeover_engine::requests::{self, Answer};

use super::names;

#[derive(clap::Subcommand)]
pub enum Control {
    /// Take no more instances out of service until resumed
    Pause {
        #[arg(value_parser = names::group)]
        group: String,
    },
    /// Go on after a pause, or after a failure that paused the rollout
    Resume {
        #[arg(value_parser = names::group)]
        group: String,
    },
    /// Let a rollout go past the checkpoint at which it waits
    Approve {
        #[arg(value_parser = names::group)]
        group: String,
    },
    /// Stop a rollout, and restore the group's sizes and processes
    Abort {
        #[arg(value_parser = names::group)]
        group: String,
    },
    /// Move an instance's tasks off it, for maintenance
    Drain {
        #[arg(value_parser = names::instance)]
        instance: InstanceId,
    },
    /// Put a drained instance back into service
    Undrain {
        #[arg(value_parser = names::instance)]
        instance: InstanceId,
    },
    /// Stop a stuck drain's tasks gracefully, and let the instance go
    ///
    /// It shows which tasks it will stop and which services fall short. On a terminal it asks first.
    Release {
        #[arg(value_parser = names::instance)]
        instance: InstanceId,
        /// Stop them without asking
        #[arg(long, short)]
        yes: bool,
    },
    /// Say that a new instance is ready, where its group has check-signal
    Signal {
        #[arg(value_parser = names::instance)]
        instance: InstanceId,
        /// Say that it has failed instead
        #[arg(long)]
        failed: bool,
    },
}

impl Control {
    /// Returns what to tell the operator.
    pub async fn run(self, engine: &Engine) -> anyhow::Result<String> {
        let ask = async |command: Command| {
            let request = Request { by: engine.aws.caller().await?, ..Request::default() };
            requests::send(engine, command, request).await
        };
        let order = async |group: &str, verb: Verb, effect: &str| {
            ask(Command::Order(group.to_owned(), verb)).await.map(|_| format!("{group}: {effect}."))
        };
        let by_hand =
            async |instance: &InstanceId, action| ask(Command::ByHand(instance.clone(), action)).await;
        Ok(match self {
            Control::Pause { group } => {
                order(&group, Verb::Pause, "pausing; drains that have begun go on").await?
            }
            Control::Resume { group } => order(&group, Verb::Resume, "resuming").await?,
            Control::Approve { group } => order(&group, Verb::Approve, "approved").await?,
            Control::Abort { group } => {
                order(&group, Verb::Abort, "aborting, and restoring the group's sizes and processes").await?
            }
            Control::Drain { instance } => progress(&instance, by_hand(&instance, HandAction::Drain).await?),
            Control::Undrain { instance } => {
                by_hand(&instance, HandAction::Undrain).await?;
                format!("{instance} takes tasks again.")
            }
            Control::Release { instance, .. } => {
                progress(&instance, by_hand(&instance, HandAction::Release).await?)
            }
            Control::Signal { instance, failed } => {
                let signal = if failed { "failed" } else { "ready" };
                engine.aws.tag_instances(std::slice::from_ref(&instance), "signal", signal).await?;
                format!("{instance} has signalled that it {}.", if failed { "failed" } else { "is ready" })
            }
        })
    }
}

fn progress(instance: &InstanceId, answer: Answer) -> String {
    match answer {
        Answer::Hold(Some(hold)) => format!("{instance} is draining, {hold}."),
        _ => format!("{instance} has nothing left to wait for."),
    }
}
