//! `changeover rehearse`: a real group's rollout, played in the simulator.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use changeover_engine::Engine;
use changeover_sim::scenario::{Flaw, Period};

use crate::screen::Format;
use crate::simulation::rehearsal::{RealGroup, Rehearsal, Script, Variation};
use crate::steering::Overrides;
use crate::steering::names;

const WOULD_NOT_SUCCEED: u8 = 2;

/// Play a group's rollout in the simulator, on a copy of its real fleet
///
/// It only reads the account. The exit status is 0 if the rollout would succeed, 2 if it would fail,
/// do harm or be left waiting, and 1 for an error.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Auto Scaling group
    #[arg(value_parser = names::group)]
    group: String,
    /// Replace every instance, outdated or not
    #[arg(long)]
    all: bool,
    /// Try a bad image: no-capacity, no-agent, unhealthy, crashes:SERVICE or cannot-start:SERVICE
    #[arg(long)]
    flaw: Option<Flaw>,
    /// Let the tasks that the flaw crashes run this long first, such as 5m or 1m..10m
    #[arg(long, value_name = "DURATION", requires = "flaw")]
    after: Option<Period>,
    /// Time from launch until an instance serves, such as 2m or 60s..150s [default: as in the last rollout]
    #[arg(long, value_name = "DURATION")]
    boot: Option<Period>,
    /// Draw other times from a range
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    seed: Option<u64>,
    /// Write the fleet as a scenario for `changeover simulate`
    #[arg(long, value_name = "FILE.toml")]
    save: Option<PathBuf>,
    /// Draw the rollout on a self-contained page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    overrides: Overrides,
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let real = Box::pin(RealGroup::read(engine, &args.group, args.overrides.0)).await?;
    let variation =
        Variation { all: args.all, flaw: args.flaw, after: args.after, boot: args.boot, seed: args.seed };
    let rehearsal = Rehearsal::play(Script::write(&real, &variation)?).await?;
    let verdict = rehearsal.verdict();
    // Neither a file that cannot be written nor a reader that has gone should cost the other result.
    let printed = args.format.print(&verdict);
    if let Some(path) = &args.report {
        rehearsal.page().write(path)?;
    }
    if let Some(path) = &args.save {
        fs::write(path, rehearsal.scenario_file()?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    printed?;
    Ok(if verdict.is_success() { ExitCode::SUCCESS } else { ExitCode::from(WOULD_NOT_SUCCEED) })
}
