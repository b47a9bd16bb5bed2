//! The command line.

mod demo;
mod differences;
mod doctor;
mod exit;
mod follow;
mod history;
mod import;
mod plan;
mod rehearse;
mod release;
mod simulate;
mod start;
mod status;
mod wait;
mod why;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::account::{self, Account};
use crate::screen::say;
use crate::steering::{Control, Start};

/// Replaces EC2 instances without dropping work
#[derive(Parser)]
#[command(name = "changeover", version, max_term_width = 100)]
#[command(after_help = "Wherever a GROUP is asked for, set:NAME names a set of plain instances.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    account: account::Options,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Aws(AwsCommand),
    /// Watch a simulated ECS cluster get a new launch template version. Needs no AWS account
    Demo(demo::Args),
    /// Run a scenario file against the simulated cloud
    Simulate(simulate::Args),
    /// Print the tags that equal another tool's rolling settings
    Import(import::Args),
    /// Print a shell's completion script
    Completions { shell: Shell },
}

/// The commands that need an account.
#[derive(Subcommand)]
enum AwsCommand {
    /// Show what a rollout would do, and change nothing
    ///
    /// The exit status is 0 if there is nothing to replace, 2 if there is, and 1 for an error.
    Plan(plan::Args),
    Rehearse(rehearse::Args),
    /// Find what would go wrong, each with its fix
    ///
    /// The exit status is 0 if there is no problem, 2 if there is one, and 1 for an error.
    Doctor(doctor::Args),
    /// Show a group's rollout, instances and tasks, or list the groups
    Status(status::Args),
    /// Say what is being waited for, and what to do about it
    Why(why::Args),
    /// List a group's rollouts, and who steered them
    History(history::Args),
    /// Wait until groups run what they would launch now
    ///
    /// The exit status is 0 when done, 3 if the rollout failed, 4 if it is blocked, 5 if it awaits
    /// approval, 6 if another change superseded it, 7 at the timeout, and 1 for an error. Of several
    /// groups, the lowest of 3 to 7 counts.
    Wait(wait::Args),
    #[command(flatten)]
    Start(Start),
    #[command(flatten)]
    Control(Control),
}

impl Cli {
    /// The error is the status to exit with, once help or a complaint has been printed.
    pub fn from_arguments() -> Result<Cli, ExitCode> {
        Cli::try_parse().map_err(|error| {
            _ = error.print();
            // For these commands 2, the usual status of a mistyped flag, is a result.
            let has_results = || {
                let typed = Cli::command().ignore_errors(true).try_get_matches();
                typed.is_ok_and(|typed| {
                    matches!(typed.subcommand_name(), Some("plan" | "doctor" | "rehearse"))
                })
            };
            match error.use_stderr() {
                false => ExitCode::SUCCESS,
                true if has_results() => ExitCode::FAILURE,
                true => ExitCode::from(2),
            }
        })
    }

    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Demo(args) => demo::run(args),
            Command::Simulate(args) => simulate::run(args),
            Command::Import(args) => import::run(args),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "changeover", &mut script);
                io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
            Command::Aws(command) => {
                tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                    let mut account = Account::open(&self.account).await?;
                    match Box::pin(command.run(&mut account)).await {
                        Err(error) => Err(account.explain(error).await),
                        status => status,
                    }
                })
            }
        }
    }
}

impl AwsCommand {
    async fn run(self, account: &mut Account) -> anyhow::Result<ExitCode> {
        match self {
            AwsCommand::Plan(args) => plan::run(args, account.require_stack().await?).await,
            AwsCommand::Rehearse(args) => {
                // People rehearse before they deploy. The stack only knows the last boot time.
                account.find_stack().await?;
                rehearse::run(args, &account.engine).await
            }
            AwsCommand::Doctor(args) => doctor::run(args, account).await,
            AwsCommand::Status(args) => status::run(args, account.require_stack().await?).await,
            AwsCommand::Why(args) => why::run(args, account.require_stack().await?).await,
            AwsCommand::History(args) => history::run(args, account.require_stack().await?).await,
            AwsCommand::Wait(args) => wait::run(args, account.require_stack().await?).await,
            AwsCommand::Start(start) => start::run(start, account.require_stack().await?).await,
            AwsCommand::Control(control) => {
                // An instance that signals has no right to read the stack.
                if !matches!(control, Control::Signal { .. }) {
                    account.require_stack().await?;
                }
                if let Control::Release { instance, yes } = &control {
                    Box::pin(release::confirm(&account.engine, instance, *yes)).await?;
                }
                say(&control.run(&account.engine).await?)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
