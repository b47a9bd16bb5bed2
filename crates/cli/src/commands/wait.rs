//! `changeover wait`: ends when a change has reached some groups, or is not going to.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use changeover_core::Target;
use changeover_core::policy::{parse_duration, show_duration};
use changeover_core::status::{GroupStatus, State, WaitProgress};
use changeover_engine::{Engine, status};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::SignedDuration;
use serde::Serialize;

use super::exit::{self, until_interrupted};
use crate::screen::{ChangeLog, Format, Page, Show};
use crate::steering::names;

/// Of several groups, the first of these that any is in gives the exit status.
const WORST_FIRST: [State; 5] =
    [State::Failed, State::Blocked, State::AwaitingApproval, State::Superseded, State::UnderWay];

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "GROUP", value_parser = names::group, required_unless_present = "all")]
    groups: Vec<String>,
    /// Every group of the region that changeover manages
    #[arg(long, conflicts_with = "groups")]
    all: bool,
    /// Stop waiting after this long, such as 90m. The rollouts go on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<SignedDuration>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Ended {
    group: String,
    target: Target,
    state: State,
    sentence: String,
    /// The id of the rollout in progress.
    rollout: Option<String>,
}

#[derive(Serialize)]
struct AllEnded {
    state: State,
    groups: Vec<Ended>,
}

struct Awaited {
    group: String,
    progress: WaitProgress,
    changes: ChangeLog,
    ended: Option<Ended>,
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let farewell = "No longer waiting. A rollout that has started goes on.";
    until_interrupted(Box::pin(wait(&args, engine)), farewell).await
}

async fn wait(args: &Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let (mut names, began) = (args.groups.clone(), engine.now());
    if args.all {
        names.extend(
            engine.groups().await?.into_iter().filter(|it| it.policy().is_managed()).map(|it| it.name),
        );
        ensure!(!names.is_empty(), "changeover manages no group in this region");
    }
    let new = |group| Awaited {
        group,
        progress: WaitProgress::default(),
        changes: ChangeLog::on_stderr(),
        ended: None,
    };
    let mut all: Vec<Awaited> = names.into_iter().map(new).collect();
    loop {
        let timed_out = args.timeout.filter(|timeout| engine.now().duration_since(began) >= *timeout);
        let reads =
            all.iter_mut().filter(|it| it.ended.is_none()).map(|it| Box::pin(it.read(engine, timed_out)));
        stream::iter(reads).buffer_unordered(4).try_collect::<()>().await?;
        // The reads share the account's rate limits with the rollouts.
        match all.iter().filter(|it| it.ended.is_none()).count() as u64 {
            0 => break,
            left => tokio::time::sleep(Duration::from_secs(3 + left / 2)).await,
        }
    }
    let groups: Vec<Ended> = all.into_iter().filter_map(|it| it.ended).collect();
    let state = WORST_FIRST
        .into_iter()
        .find(|state| groups.iter().any(|it| it.state == *state))
        .unwrap_or(State::Done);
    match &groups[..] {
        [only] if !args.all => args.format.print(only)?,
        _ => args.format.print(&AllEnded { state, groups })?,
    }
    Ok(exit::status(state))
}

impl Awaited {
    async fn read(&mut self, engine: &Engine, timed_out: Option<SignedDuration>) -> anyhow::Result<()> {
        let (read, now) = (status::follow(engine, &self.group, &mut self.progress).await, engine.now());
        match (read, timed_out) {
            (Ok(status), _) if status.state != State::UnderWay => self.end(status, ""),
            (Ok(status), Some(timeout)) => {
                self.end(status, &format!("Stopped waiting after {}. ", show_duration(timeout)))
            }
            (Ok(status), None) => self.changes.note(now, &status.sentence())?,
            (Err(error), None) if !status::is_final(engine, &error, &mut self.progress) => {
                self.changes.note(now, &format!("trying again: {error}"))?
            }
            (Err(error), _) => return Err(error.into()),
        }
        Ok(())
    }

    fn end(&mut self, status: GroupStatus, lead: &str) {
        let sentence = lead.to_owned() + &status.sentence();
        let GroupStatus { group, target, state, rollout, .. } = status;
        self.ended = Some(Ended { group, target, state, sentence, rollout });
    }
}

impl Show for Ended {
    fn show(&self, page: &mut Page) {
        page.text(&self.sentence);
    }
}

impl Show for AllEnded {
    fn show(&self, page: &mut Page) {
        self.groups.iter().for_each(|group| group.show(page));
    }
}
