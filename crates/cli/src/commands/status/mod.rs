//! `changeover status`: a summary above a tree of instances and tasks.

mod overview;
mod snapshot;
mod tasks;
mod view;

use std::process::ExitCode;
use std::time::Duration;

use changeover_engine::{Engine, Error};
use console::style;

use self::overview::Overview;
use self::snapshot::Snapshot;
use self::tasks::TaskCache;
use super::exit::until_interrupted;
use crate::screen::{ChangeLog, Format, Live, Page, Show, say};
use crate::steering::names;

/// How many instances' tasks are read for one report. Each costs a call, and ECS allows twenty a second.
const MOST_INSPECTED: usize = 60;
const REFRESH: Duration = Duration::from_secs(2);
const OVERVIEW_REFRESH: Duration = Duration::from_secs(10);
const FAREWELL: &str = "No longer watching. A rollout that has started goes on.";

#[derive(clap::Args)]
pub struct Args {
    /// [default: list every group]
    #[arg(value_parser = names::group)]
    group: Option<String>,
    /// Keep it up to date until Ctrl-C. To a pipe, print a line for each change
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let live = Live::if_possible().filter(|_| !args.format.json);
    match (&args.group, args.watch, live) {
        (None, false, _) => args.format.print(&Overview::read(engine).await?)?,
        (Some(group), false, _) => {
            args.format
                .print(&Snapshot::read(engine, group, &mut TaskCache::default(), MOST_INSPECTED).await?)?;
        }
        (None, true, live) => return until_interrupted(watch_all(engine, args.format, live), FAREWELL).await,
        (Some(group), true, None) => {
            return until_interrupted(Box::pin(log(engine, group, args.format)), FAREWELL).await;
        }
        (Some(group), true, Some(live)) => {
            let mut watcher = Watcher::new(group, live, "Ctrl-C stops watching");
            let watching = async {
                loop {
                    tokio::time::sleep(watcher.draw(engine).await?).await;
                }
            };
            return until_interrupted(Box::pin(watching), FAREWELL).await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A watcher shares the account's rate limits with the rollout, so it reads a large group less often.
fn pause_after(snapshot: &Snapshot) -> Duration {
    REFRESH + Duration::from_secs(snapshot.instances.len() as u64 / 100)
}

/// Once a read has worked, a call that fails for a moment is no reason to stop.
fn unless_lasting<T>(read: Result<T, Error>, has_worked: bool) -> Result<Result<T, Error>, Error> {
    match read {
        Err(error) if !has_worked || !error.is_transient() => Err(error),
        other => Ok(other),
    }
}

async fn log(engine: &Engine, group: &str, format: Format) -> anyhow::Result<ExitCode> {
    let (mut changes, mut pause) = (ChangeLog::default(), None);
    loop {
        match unless_lasting(
            Snapshot::read(engine, group, &mut TaskCache::default(), 0).await,
            pause.is_some(),
        )? {
            Ok(snapshot) => {
                let line = format!("{}: {}", snapshot.phase, snapshot.sentence);
                if !format.json {
                    changes.note(snapshot.now, &line)?;
                } else if changes.is_news(&line) {
                    say(&serde_json::to_string(&snapshot)?)?;
                }
                pause = Some(pause_after(&snapshot));
            }
            Err(error) => eprintln!("trying again: {error}"),
        }
        tokio::time::sleep(pause.unwrap_or(REFRESH)).await;
    }
}

async fn watch_all(engine: &Engine, format: Format, mut live: Option<Live>) -> anyhow::Result<ExitCode> {
    let (mut changes, mut has_worked) = (ChangeLog::default(), false);
    loop {
        if let Ok(overview) = unless_lasting(Overview::read(engine).await, has_worked)? {
            let (mut page, json) = (Page::for_stdout(), serde_json::to_string(&overview)?);
            overview.show(&mut page);
            match &mut live {
                Some(live) => live.draw(page)?,
                None if !changes.is_news(&json) => {}
                None if format.json => say(&json)?,
                None => page.print()?,
            }
            has_worked = true;
        }
        tokio::time::sleep(OVERVIEW_REFRESH).await;
    }
}

/// The live view of one group.
pub struct Watcher<'a> {
    group: &'a str,
    live: Live,
    hint: &'static str,
    tasks: TaskCache,
    last: Option<Snapshot>,
}

impl<'a> Watcher<'a> {
    pub fn new(group: &'a str, live: Live, hint: &'static str) -> Watcher<'a> {
        Watcher { group, live, hint, tasks: TaskCache::default(), last: None }
    }

    /// Reads and draws. Returns how long to leave before the next time.
    pub async fn draw(&mut self, engine: &Engine) -> anyhow::Result<Duration> {
        let read = Snapshot::read(engine, self.group, &mut self.tasks, self.live.rows()).await;
        let footer = match unless_lasting(read, self.last.is_some())? {
            Ok(snapshot) => {
                self.last = Some(snapshot);
                style(self.hint.to_owned()).dim()
            }
            Err(error) => {
                style(crate::screen::printable(&format!("Out of date, trying again: {error}"))).red()
            }
        };
        let Some(snapshot) = &self.last else { return Ok(REFRESH) };
        let mut page = Page::for_stdout();
        snapshot.show_within(&mut page, Some(self.live.rows().saturating_sub(2)));
        page.gap();
        page.row(footer);
        self.live.draw(page)?;
        Ok(pause_after(snapshot))
    }

    /// The picture that stays on the screen.
    pub async fn draw_last(mut self, engine: &Engine) -> anyhow::Result<()> {
        self.hint = "";
        self.draw(engine).await.map(drop)
    }
}
