//! The commands that change something. A scenario's `run` lines share them with the command line.

mod control;
pub mod names;
mod overrides;
mod start;

use anyhow::{Context, bail};
use changeover_engine::Engine;
use clap::Parser;

pub use self::control::Control;
pub use self::overrides::Overrides;
pub use self::start::{Consent, RollArgs, Start};
use crate::account;

#[derive(Parser)]
#[command(name = "changeover")]
struct Line {
    #[command(subcommand)]
    command: Steering,
    #[command(flatten)]
    _account: account::Options,
}

#[derive(clap::Subcommand)]
enum Steering {
    #[command(flatten)]
    Start(Start),
    #[command(flatten)]
    Control(Control),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

/// Runs a scenario's command line, and returns what it would print. It neither asks nor follows.
pub async fn run_line(line: &str, engine: &Engine) -> anyhow::Result<String> {
    let words = shlex::split(line).context("a quote is not closed")?;
    let arguments = words.iter().map(String::as_str).skip_while(|word| *word == "changeover");
    match Line::try_parse_from(["changeover"].into_iter().chain(arguments))?.command {
        Steering::Control(control) => Box::pin(control.run(engine)).await,
        Steering::Start(start) => {
            let rollout = Box::pin(start.begin(engine)).await?;
            Ok(format!("{}\n{}", start.announcement(&rollout), engine.stack.execution_arn(&rollout)))
        }
        Steering::Other(words) => {
            bail!("a scenario can only run the commands that steer a rollout or a drain, not {}", words[0])
        }
    }
}
