//! Showing the plan of a rollout, asking, starting it and following it.

use std::process::ExitCode;

use anyhow::ensure;
use changeover_core::GroupKind;
use changeover_core::rollout::Outcome;
use changeover_core::text::{argument, console_link};
use changeover_engine::Engine;
use changeover_engine::status::Subject;

use super::exit;
use super::follow::follow;
use super::plan::Plan;
use crate::screen::{Format, ask, can_ask, say};
use crate::steering::{Consent, Start};

pub async fn run(start: Start, engine: &Engine) -> anyhow::Result<ExitCode> {
    let (declined, detach, aim) = match &start {
        Start::Roll { consent, detach, args } => {
            let (subject, request) =
                (Subject::read(engine, &args.group).await?, args.request(String::new())?);
            let plan = Box::pin(Plan::make(engine, subject, request)).await?;
            (confirm(consent, &plan, &format!("Roll {}?", args.group))?, detach, Outcome::Succeeded)
        }
        Start::Retype { set, to, consent, detach, overrides } => {
            // The plan is that of instances which carry the new tag. None does yet.
            let mut subject = Subject::read(engine, set).await?;
            if let GroupKind::Set(instances, _) = &mut subject.group.kind {
                instances
                    .iter_mut()
                    .for_each(|it| _ = it.tags.insert("changeover:instance-type".into(), to.clone()));
            }
            let plan = Box::pin(Plan::make(engine, subject, overrides.request(String::new()))).await?;
            (
                confirm(consent, &plan, &format!("Stop and retype the instances of {set}?"))?,
                detach,
                Outcome::Succeeded,
            )
        }
        Start::Rollback { detach, .. } => (None, detach, Outcome::RolledBack),
        Start::Retry { detach, .. } => (None, detach, Outcome::Succeeded),
    };
    if let Some(status) = declined {
        return Ok(status);
    }
    let rollout = Box::pin(start.begin(engine)).await?;
    say(&start.announcement(&rollout))?;
    say(&console_link(&engine.stack.execution_arn(&rollout)))?;
    if detach.detach {
        say(&format!("To follow it: changeover status --watch {}", argument(&rollout.group)))?;
        return Ok(ExitCode::SUCCESS);
    }
    Box::pin(follow(engine, &rollout, aim)).await
}

/// Shows the plan, and asks. Returns the status to exit with, if there is nothing to start.
fn confirm(consent: &Consent, plan: &Plan, question: &str) -> anyhow::Result<Option<ExitCode>> {
    Format { json: false }.print(plan)?;
    // With nothing to replace, a rollout still tells `wait` that a failure has been accepted.
    if !plan.changes && !plan.follows_failure && !plan.is_blocked() {
        return Ok(Some(ExitCode::SUCCESS));
    }
    say("")?;
    if plan.is_blocked() {
        eprintln!("Nothing was started, because of what is marked ✗.");
        return Ok(Some(ExitCode::from(exit::BLOCKED)));
    }
    if consent.yes {
        return Ok(None);
    }
    ensure!(can_ask(), "nothing was started, because there is no terminal to ask on. Pass --yes");
    ensure!(ask(question)?, "nothing was started");
    Ok(None)
}
