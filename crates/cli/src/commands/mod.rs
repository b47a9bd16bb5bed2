//! The command line.

mod control;
mod demo;
mod import;
mod settings;
mod simulate;

use std::process::ExitCode;

use anyhow::{Context, bail};
use changeover_engine::Engine;
use clap::{Parser, Subcommand};

use self::control::Control;
use crate::account::Account;

/// Replaces EC2 instances without dropping work
#[derive(Parser)]
#[command(name = "changeover", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    account: Account,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a simulated ECS cluster get a new launch configuration. Needs no AWS account
    Demo(demo::Args),
    /// Run a scenario file against the simulated cloud
    Simulate(simulate::Args),
    /// Print the tags that equal another tool's rolling settings
    Import(import::Args),
    #[command(flatten)]
    Control(Control),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Demo(args) => demo::run(args),
            Command::Simulate(args) => simulate::run(args),
            Command::Import(args) => import::run(args),
            Command::Control(control) => {
                tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                    // An instance that signals has no right to read the stack.
                    let engine = match control {
                        Control::Signal { .. } => self.account.bare_engine().await,
                        _ => self.account.engine().await?,
                    };
                    println!("{}", Box::pin(control.run(&engine)).await?);
                    Ok(ExitCode::SUCCESS)
                })
            }
        }
    }
}

/// Runs a scenario's command line, and returns what it would print.
pub async fn run_line(line: &str, engine: &Engine) -> anyhow::Result<String> {
    let words = shlex::split(line).context("a quote is not closed")?;
    let arguments = words.iter().map(String::as_str).skip_while(|word| *word == "changeover");
    match Cli::try_parse_from(["changeover"].into_iter().chain(arguments))?.command {
        Command::Control(control) => Box::pin(control.run(engine)).await,
        _ => bail!("a scenario can only run the commands that steer a rollout or a drain"),
    }
}
