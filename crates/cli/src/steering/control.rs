//! The commands that steer a rollout or a drain.

use anyhow::Context;
use changeover_core::InstanceId;
use changeover_core::policy::parse_moment;
use changeover_core::rollout::{Request, Verb};
use changeover_core::steering::{Command, HandAction};
use changeover_engine::Engine;
use changeover_engine::requests::{self, Answer};

use super::names;

#[derive(clap::Subcommand)]
pub enum Control {
    /// Replace no more instances until resumed. Changes made meanwhile roll afterwards
    ///
    /// It works on a group with no rollout too. Drains go on. So do rollbacks, unless one is paused by name while it runs.
    Pause {
        #[command(flatten)]
        groups: OneOrAll,
        /// Resume by itself then, such as 48h or "2027-01-04 09:00 Europe/Paris". A time with no zone is in UTC
        #[arg(long, value_name = "TIME")]
        until: Option<String>,
    },
    /// Go on after a pause, or after a failure that paused the rollout
    Resume {
        #[command(flatten)]
        groups: OneOrAll,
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

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct OneOrAll {
    #[arg(value_parser = names::group)]
    group: Option<String>,
    /// Every group of the region
    #[arg(long)]
    all: bool,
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
            Control::Pause { groups, until } => {
                let until = until.map(|text| {
                    parse_moment(&text, engine.now()).with_context(|| format!("--until {text:?}"))
                });
                said(ask(Command::Pause { group: groups.group, until: until.transpose()? }).await?)?
            }
            Control::Resume { groups } => said(ask(Command::Resume { group: groups.group }).await?)?,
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

fn said(answer: Answer) -> anyhow::Result<String> {
    let Answer::Said(text) = answer else {
        anyhow::bail!("changeover's function did not say what it has done")
    };
    Ok(text)
}

fn progress(instance: &InstanceId, answer: Answer) -> String {
    match answer {
        Answer::Hold(Some(hold)) => format!("{instance} is draining, {hold}."),
        _ => format!("{instance} has nothing left to wait for."),
    }
}
