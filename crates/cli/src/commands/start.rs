//! The commands that start a rollout, and then follow it.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::bail;
use changeover_core::rollout::{Outcome, Request, Rollout, quoted};
use changeover_engine::Engine;

use super::follow::follow;
use super::plan::{Plan, Wish};
use super::settings::Overrides;
use super::{names, status};
use crate::screen::{Format, say};

#[derive(clap::Subcommand)]
pub enum Start {
    /// Replace a group's outdated instances
    ///
    /// It shows the plan, asks, and follows the rollout. The exit statuses are those of wait.
    Roll {
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        company: Company,
        #[command(flatten)]
        wish: Wish,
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
        company: Company,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Point a group back at its last good launch source, and replace the new instances
    Rollback {
        #[arg(value_parser = names::group)]
        group: String,
        #[command(flatten)]
        company: Company,
    },
    /// Start again a rollout that failed or was aborted
    Retry {
        #[arg(value_parser = names::group)]
        group: String,
        #[command(flatten)]
        company: Company,
    },
}

#[derive(clap::Args)]
pub struct Consent {
    /// Start without asking
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct Company {
    /// Return as soon as the rollout has started
    #[arg(long, short)]
    detach: bool,
}

impl Start {
    pub async fn run(self, engine: &Engine) -> anyhow::Result<ExitCode> {
        let (company, aim) = match &self {
            Start::Roll { consent, company, wish } => {
                if let Some(status) =
                    consent.seek(&wish.plan(engine).await?, &format!("Roll {}?", wish.group))?
                {
                    return Ok(status);
                }
                (company, Outcome::Succeeded)
            }
            Start::Retype { set, to, consent, company, overrides } => {
                let plan = Box::pin(plan_retype(engine, set, to, overrides)).await?;
                if let Some(status) =
                    consent.seek(&plan, &format!("Stop and retype the instances of {set}?"))?
                {
                    return Ok(status);
                }
                (company, Outcome::Succeeded)
            }
            Start::Rollback { company, .. } => (company, Outcome::RolledBack),
            Start::Retry { company, .. } => (company, Outcome::Succeeded),
        };
        let rollout = Box::pin(self.begin(engine)).await?;
        say(&self.announcement(&rollout))?;
        say(&status::link(&engine.execution_arn(&rollout)))?;
        if company.detach {
            say(&format!("To follow it: changeover status {} --watch", quoted(&rollout.group)))?;
            return Ok(ExitCode::SUCCESS);
        }
        Box::pin(follow(engine, &rollout, aim)).await
    }

    pub async fn begin(&self, engine: &Engine) -> anyhow::Result<Rollout> {
        let by = engine.caller().await?;
        Ok(match self {
            Start::Roll { wish, .. } => engine.roll(&wish.group, wish.request(by)?).await?,
            Start::Retype { set, to, overrides, .. } => {
                engine
                    .retype(set, to, Request { by, overrides: overrides.0.clone(), ..Request::default() })
                    .await?
            }
            Start::Rollback { group, .. } => engine.rollback(group, &by).await?,
            Start::Retry { group, .. } => engine.retry(group, &by).await?,
        })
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

/// The plan of a set whose instances carry the new tag, which none does yet.
async fn plan_retype(engine: &Engine, set: &str, to: &str, overrides: &Overrides) -> anyhow::Result<Plan> {
    let mut set = engine.existing_group(set).await?;
    for instance in &mut set.plain {
        instance.machine.tags.insert("changeover:instance-type".into(), to.to_owned());
    }
    Plan::make(engine, set, Request { overrides: overrides.0.clone(), ..Request::default() }).await
}

impl Consent {
    /// Shows the plan. Returns the status to exit with, if there is nothing to start.
    fn seek(&self, plan: &Plan, question: &str) -> anyhow::Result<Option<ExitCode>> {
        Format { json: false }.print(plan)?;
        // With nothing to replace, a rollout still tells `wait` that a failure has been accepted.
        if !plan.changes && !plan.follows_failure && !plan.is_blocked() {
            return Ok(Some(ExitCode::SUCCESS));
        }
        say("")?;
        if plan.is_blocked() {
            eprintln!("Nothing was started, because of what is marked ✗.");
            return Ok(Some(ExitCode::from(super::wait::BLOCKED)));
        }
        self.ask(question).map(|()| None)
    }

    fn ask(&self, question: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            bail!("nothing was started, because there is no terminal to ask on. Pass --yes");
        }
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!("nothing was started");
        }
        Ok(())
    }
}
