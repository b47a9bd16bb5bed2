//! The commands that start a rollout.

use changeover_core::rollout::{Request, Rollout, Scope};
use changeover_core::steering::Command;
use changeover_engine::Engine;
use changeover_engine::requests::{self, Answer};

use super::{Overrides, names};

#[derive(clap::Subcommand)]
pub enum Start {
    /// Replace a group's outdated instances
    ///
    /// It shows the plan, asks, and follows the rollout. The exit statuses are those of wait.
    Roll {
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        detach: Detach,
        #[command(flatten)]
        args: RollArgs,
    },
    /// Change the type of a set of plain instances, one at a time
    ///
    /// It shows the plan, asks, and follows the change. The exit statuses are those of wait.
    Retype {
        /// The value of the instances' changeover:set tag
        #[arg(value_parser = names::set)]
        set: String,
        /// The new instance type
        #[arg(long, value_name = "TYPE", value_parser = names::instance_type)]
        to: String,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        detach: Detach,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Point a group back at its last good launch source, and replace the new instances
    Rollback {
        #[arg(value_parser = names::group)]
        group: String,
        #[command(flatten)]
        detach: Detach,
    },
    /// Start again a rollout that failed, was aborted or was rolled back
    ///
    /// After a rollback, it points the group at the failed launch source once more.
    Retry {
        #[arg(value_parser = names::group)]
        group: String,
        #[command(flatten)]
        detach: Detach,
    },
}

#[derive(clap::Args)]
pub struct Consent {
    /// Start without asking
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(clap::Args)]
pub struct Detach {
    /// Return as soon as the rollout has started
    #[arg(long, short)]
    pub detach: bool,
}

/// What is to be rolled, and how.
#[derive(clap::Args)]
pub struct RollArgs {
    #[arg(value_parser = names::group)]
    pub group: String,
    /// Replace every instance, outdated or not
    #[arg(long)]
    all: bool,
    /// Replace just these instances
    #[arg(long, value_name = "IDS", num_args = 1.., conflicts_with = "all")]
    instances: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl RollArgs {
    pub fn request(&self, by: String) -> anyhow::Result<Request> {
        let words =
            self.instances.iter().flat_map(|list| list.split(|c: char| c == ',' || c.is_whitespace()));
        let ids = words.filter(|id| !id.is_empty()).map(names::instance).collect::<Result<Vec<_>, _>>();
        let scope = match (self.all, self.instances.is_empty()) {
            (true, _) => Scope::All,
            (false, true) => Scope::Outdated,
            (false, false) => Scope::Instances(ids.map_err(anyhow::Error::msg)?),
        };
        Ok(Request { scope, ..self.overrides.request(by) })
    }
}

impl Start {
    pub async fn begin(&self, engine: &Engine) -> anyhow::Result<Rollout> {
        let by = engine.aws.caller().await?;
        let plain = Request { by: by.clone(), ..Request::default() };
        let answer = match self {
            Start::Roll { args, .. } => {
                requests::send(engine, Command::Roll(args.group.clone()), args.request(by)?).await
            }
            Start::Retype { set, to, overrides, .. } => {
                requests::retype(engine, set, to, overrides.request(by)).await
            }
            Start::Rollback { group, .. } => {
                requests::send(engine, Command::Rollback(group.clone()), plain).await
            }
            Start::Retry { group, .. } => requests::send(engine, Command::Retry(group.clone()), plain).await,
        };
        let Answer::Rollout(rollout) = answer? else {
            anyhow::bail!("changeover's function did not name a rollout")
        };
        Ok(*rollout)
    }

    pub fn announcement(&self, rollout: &Rollout) -> String {
        let what = match self {
            Start::Roll { .. } | Start::Retype { .. } => "the rollout has started",
            Start::Rollback { .. } => "rolling back",
            Start::Retry { .. } => "trying again",
        };
        format!("{}: {what}.", rollout.group)
    }
}
