//! `changeover wait`: ends when a change has reached a group, or is not going to.

use std::process::ExitCode;
use std::time::Duration;

use changeover_core::policy::{parse_duration, show_duration};
use changeover_engine::Engine;
use changeover_engine::deployment::{Standing, State, Vigil};
use jiff::SignedDuration;

use super::follow::until_interrupted;
use super::names;
use crate::screen::{Format, Journal, Page, Show};

pub const FAILED: u8 = 3;
pub const BLOCKED: u8 = 4;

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

pub fn exit_status(state: State) -> ExitCode {
    ExitCode::from(match state {
        State::Done => 0,
        State::Failed => FAILED,
        State::Blocked => BLOCKED,
        State::AwaitingApproval => 5,
        State::Superseded => 6,
        State::UnderWay => 7,
    })
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let waiting = async {
        let standing = wait(&args, engine).await?;
        args.format.print(&standing)?;
        Ok(exit_status(standing.state))
    };
    until_interrupted(Box::pin(waiting), "No longer waiting. A rollout that has started goes on.").await
}

async fn wait(args: &Args, engine: &Engine) -> anyhow::Result<Standing> {
    let (mut vigil, mut journal) = (Vigil::default(), Journal::on_stderr());
    let began = engine.now();
    loop {
        let looked = engine.follow(&args.group, &mut vigil).await;
        let now = engine.now();
        let expired = args.timeout.filter(|timeout| now.duration_since(began) >= *timeout);
        match (looked, expired) {
            (Ok(standing), _) if standing.state != State::UnderWay => return Ok(standing),
            (Ok(mut standing), Some(timeout)) => {
                standing.sentence =
                    format!("Stopped waiting after {}. {}", show_duration(timeout), standing.sentence);
                return Ok(standing);
            }
            (Ok(standing), None) => journal.note(now, &standing.sentence)?,
            (Err(error), None) if !vigil.is_final(&error, now) => {
                journal.note(now, &format!("trying again: {error}"))?
            }
            (Err(error), _) => return Err(error.into()),
        }
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
}

impl Show for Standing {
    fn show(&self, page: &mut Page) {
        page.text(&self.sentence);
    }
}
