//! `changeover wait`: ends when a change has reached a group, or is not going to.

use std::process::ExitCode;
use std::time::Duration;

use changeover_core::Target;
use changeover_core::policy::{parse_duration, show_duration};
use changeover_core::status::{State, WaitProgress};
use changeover_engine::{Engine, status};
use jiff::SignedDuration;
use serde::Serialize;

use super::exit::{self, until_interrupted};
use crate::screen::{ChangeLog, Format, Page, Show};
use crate::steering::names;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = names::group)]
    group: String,
    /// Stop waiting after this long, such as 90m. The rollout goes on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<SignedDuration>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Ended {
    target: Target,
    state: State,
    sentence: String,
    /// The id of the rollout in progress.
    rollout: Option<String>,
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let farewell = "No longer waiting. A rollout that has started goes on.";
    until_interrupted(Box::pin(wait(&args, engine)), farewell).await
}

async fn wait(args: &Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let (mut progress, mut changes, began) = (WaitProgress::default(), ChangeLog::on_stderr(), engine.now());
    let (status, lead) = loop {
        let (read, now) = (status::follow(engine, &args.group, &mut progress).await, engine.now());
        match (read, args.timeout.filter(|timeout| now.duration_since(began) >= *timeout)) {
            (Ok(status), _) if status.state != State::UnderWay => break (status, String::new()),
            (Ok(status), Some(timeout)) => {
                break (status, format!("Stopped waiting after {}. ", show_duration(timeout)));
            }
            (Ok(status), None) => changes.note(now, &status.sentence())?,
            (Err(error), None) if !status::is_final(engine, &error, &mut progress) => {
                changes.note(now, &format!("trying again: {error}"))?
            }
            (Err(error), _) => return Err(error.into()),
        }
        tokio::time::sleep(Duration::from_secs(3)).await;
    };
    let (sentence, state) = (lead + &status.sentence(), status.state);
    args.format.print(&Ended { target: status.target, state, sentence, rollout: status.rollout })?;
    Ok(exit::status(state))
}

impl Show for Ended {
    fn show(&self, page: &mut Page) {
        page.text(&self.sentence);
    }
}
