//! Following a rollout until it ends.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use changeover_core::rollout::{Outcome, Rollout};
use changeover_core::status::State;
use changeover_core::text::argument;
use changeover_engine::records::PastRollout;
use changeover_engine::status::Subject;
use changeover_engine::{Engine, Error, Result};

use super::exit::{self, FAILED, until_interrupted};
use super::status::Watcher;
use crate::screen::{ChangeLog, Live, Page, say};

/// Succeeds if the rollout ends with the outcome `aim`.
pub async fn follow(engine: &Engine, rollout: &Rollout, aim: Outcome) -> anyhow::Result<ExitCode> {
    let group = argument(&rollout.group);
    let farewell = format!(
        "The rollout goes on without you.\n\
         To follow it: changeover status --watch {group}\n\
         To stop it:   changeover abort {group}"
    );
    let following = async {
        let status = match Live::if_possible() {
            Some(live) => on_terminal(engine, rollout, aim, live).await,
            None => to_pipe(engine, rollout, aim).await,
        };
        status.context("the rollout goes on, but it can no longer be followed")
    };
    until_interrupted(Box::pin(following), &farewell).await
}

/// A person is watching, and can approve or fix things from elsewhere, so only the end ends this.
async fn on_terminal(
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
                return to_pipe(engine, rollout, aim).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Nobody is watching, so a rollout that needs a person ends this too.
async fn to_pipe(engine: &Engine, rollout: &Rollout, aim: Outcome) -> anyhow::Result<ExitCode> {
    let mut changes = ChangeLog::default();
    loop {
        match reread(engine, rollout).await {
            Ok(record) if !record.is_active() => return conclude(&record, aim),
            Ok(record) => {
                changes.note(record.observed, &record.status)?;
                if record.waiting.is_some()
                    && let Ok(mut subject) = Subject::read(engine, &record.group).await
                    && let Ok(status) = subject.status(engine).await
                    && status.rollout.as_ref() == Some(&record.id)
                    && status.state != State::UnderWay
                {
                    say(&status.sentence())?;
                    return Ok(exit::status(status.state));
                }
            }
            Err(error) if error.is_transient() => {
                changes.note(engine.now(), &format!("trying again: {error}"))?
            }
            Err(error) => return Err(error.into()),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// Another rollout may have taken the group's record since it was last read.
async fn reread(engine: &Engine, rollout: &Rollout) -> Result<Rollout> {
    if let Some(record) = engine.store.get::<Rollout>(&rollout.group).await?.filter(|it| it.id == rollout.id)
    {
        return Ok(record);
    }
    let past = engine.store.get(&format!("{}:{}", rollout.group, rollout.id)).await?;
    past.map(|PastRollout(record)| record).ok_or_else(|| Error::Refused("its record is gone".into()))
}

fn conclude(ended: &Rollout, aim: Outcome) -> anyhow::Result<ExitCode> {
    let mut page = Page::for_stdout();
    page.text(&ended.status);
    page.print()?;
    Ok(if ended.outcome() == Some(aim) { ExitCode::SUCCESS } else { ExitCode::from(FAILED) })
}
