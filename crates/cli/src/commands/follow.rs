//! Keeping a rollout company until it ends.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use changeover_core::rollout::{Outcome, Rollout, quoted};
use changeover_engine::deployment::State;
use changeover_engine::rollout::Past;
use changeover_engine::{Engine, Error, Result};

use super::status::Watcher;
use super::wait::{self, FAILED};
use crate::screen::{Journal, Live, Page, say};

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Runs `work` until it ends or Ctrl-C is pressed. Neither changes anything in the account.
pub async fn until_interrupted(
    work: impl Future<Output = anyhow::Result<ExitCode>>,
    farewell: &str,
) -> anyhow::Result<ExitCode> {
    tokio::select! {
        biased;
        pressed = tokio::signal::ctrl_c() => {
            pressed?;
            eprintln!("\n{farewell}");
            Ok(ExitCode::from(INTERRUPTED))
        }
        status = work => status,
    }
}

/// Succeeds if the rollout ends with the outcome `aim`.
pub async fn follow(engine: &Engine, rollout: &Rollout, aim: Outcome) -> anyhow::Result<ExitCode> {
    let group = quoted(&rollout.group);
    let farewell = format!(
        "The rollout goes on without you.\n\
         To follow it: changeover status {group} --watch\n\
         To stop it:   changeover abort {group}"
    );
    let following = async {
        let status = match Live::if_possible() {
            Some(live) => in_pictures(engine, rollout, aim, live).await,
            None => in_lines(engine, rollout, aim).await,
        };
        status.context("the rollout goes on, but it can no longer be followed")
    };
    until_interrupted(Box::pin(following), &farewell).await
}

/// A person is watching, and can approve or mend from elsewhere, so only the end ends this.
async fn in_pictures(
    engine: &Engine,
    rollout: &Rollout,
    aim: Outcome,
    live: Live,
) -> anyhow::Result<ExitCode> {
    say("")?;
    let mut watcher = Watcher::new(&rollout.group, live, "Ctrl-C leaves the rollout running");
    loop {
        if let Ok(record) = reread(engine, rollout).await
            && !record.is_active()
        {
            // The outcome must be told even if the group is gone.
            _ = watcher.draw_last(engine).await;
            return conclude(&record, aim);
        }
        match watcher.draw(engine).await {
            Ok(pause) => tokio::time::sleep(pause).await,
            Err(error) if matches!(error.downcast_ref(), Some(Error::NoSuchGroup(_))) => {
                return in_lines(engine, rollout, aim).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Nobody is watching, so a rollout that needs a person ends this too.
async fn in_lines(engine: &Engine, rollout: &Rollout, aim: Outcome) -> anyhow::Result<ExitCode> {
    let mut journal = Journal::default();
    loop {
        match reread(engine, rollout).await {
            Ok(record) if !record.is_active() => return conclude(&record, aim),
            Ok(record) => {
                journal.note(record.looked, &record.status)?;
                if record.waiting.is_some()
                    && let Ok(standing) = engine.standing(&record.group).await
                    && standing.rollout.as_ref() == Some(&record.id)
                    && standing.state != State::UnderWay
                {
                    say(&standing.sentence)?;
                    return Ok(wait::exit_status(standing.state));
                }
            }
            Err(error) if error.is_transient() => {
                journal.note(engine.now(), &format!("trying again: {error}"))?
            }
            Err(error) => return Err(error.into()),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// Another rollout may have taken the group's record since the last look.
async fn reread(engine: &Engine, rollout: &Rollout) -> Result<Rollout> {
    if let Some(record) = engine.load::<Rollout>(&rollout.group).await?.value.filter(|it| it.id == rollout.id)
    {
        return Ok(record);
    }
    let past = engine.load::<Past>(&format!("{}:{}", rollout.group, rollout.id)).await?.value;
    past.map(|Past(record)| record).ok_or_else(|| Error::Refused("its record is gone".into()))
}

fn conclude(ended: &Rollout, aim: Outcome) -> anyhow::Result<ExitCode> {
    let mut page = Page::for_stdout();
    page.text(&ended.status);
    page.print()?;
    Ok(if ended.outcome() == Some(aim) { ExitCode::SUCCESS } else { ExitCode::from(FAILED) })
}
