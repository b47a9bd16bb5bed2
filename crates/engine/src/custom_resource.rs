//! The CloudFormation custom resources. Each request gets an answer, whatever goes wrong.
//!
//! A request that cannot be answered at once goes to a state machine, which sends it back every few seconds.

use changeover_core::rollout;
use changeover_core::status::{State, WaitProgress};
use changeover_core::steering::Command;
use changeover_core::time::{STALE, passed, seconds};
use changeover_net::custom_resource::{self, Request, shortened};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::records::Removal;
use crate::removal::{self, Left};
use crate::{Engine, Error, Result, Unless, requests, status};

/// The longest that CloudFormation waits, in seconds.
const HOUR: i64 = 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `Custom::ChangeoverRollout`, in anyone's stack.
    Rollout,
    /// `Custom::ChangeoverRemoval`, in changeover's own.
    Removal,
}

/// A request that is being worked on. It passes from state to state.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    request: Request,
    /// The group that is waited for.
    subject: Option<String>,
    began: Timestamp,
    deadline: Timestamp,
    #[serde(rename = "vigil")]
    progress: WaitProgress,
    latest: String,
    /// A rollout was going forward at the latest reading.
    #[serde(default)]
    goes_on: bool,
    #[serde(default)]
    fails_on_timeout: bool,
    #[serde(default)]
    has_asked: bool,
    /// Until the next pass.
    seconds: i64,
    answered: bool,
}

enum Answer {
    Success(String),
    Failure(String),
    NotYet(String),
}

impl Pending {
    fn new(request: Request, now: Timestamp) -> Pending {
        let properties = &request.resource_properties;
        let subject = properties["Group"].as_str().map(str::trim);
        // The most that Auto Scaling allows in a name.
        let subject = subject.filter(|name| (1..=255).contains(&name.chars().count())).map(str::to_owned);
        let timeout = &properties["ServiceTimeout"];
        let timeout = timeout.as_i64().or_else(|| timeout.as_str()?.trim().parse().ok());
        let timeout = timeout.unwrap_or(HOUR).clamp(1, HOUR);
        // The margin covers a request that Lambda had to deliver again, and a pass that times out.
        let deadline = now + seconds(timeout - (timeout / 4).min(300));
        let (progress, latest) = (WaitProgress::default(), String::new());
        // CloudFormation passes every property as text.
        let flag = &properties["FailOnTimeout"];
        let fails_on_timeout =
            *flag == true || flag.as_str().is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
        Pending {
            request,
            subject,
            began: now,
            deadline,
            progress,
            latest,
            goes_on: false,
            fails_on_timeout,
            has_asked: false,
            seconds: 1,
            answered: false,
        }
    }
}

/// Takes a request from CloudFormation.
pub async fn receive(engine: &Engine, kind: Kind, request: Request) -> Result<()> {
    let pending = try_to_answer(engine, kind, Pending::new(request, engine.now())).await?;
    if pending.answered {
        return Ok(());
    }
    let machine =
        if kind == Kind::Rollout { &engine.stack.wait_machine } else { &engine.stack.removal_machine };
    match engine.aws.start_execution(machine, &pending.request.request_id, &json!(pending)).await {
        Ok(()) => Ok(()),
        Err(error) => send(engine, &pending, "FAILED", &format!("changeover cannot wait: {error}")).await,
    }
}

/// An error means that the answer was not delivered.
pub async fn try_to_answer(engine: &Engine, kind: Kind, mut pending: Pending) -> Result<Pending> {
    let now = engine.now();
    let answer = match (kind, pending.request.request_type == "Delete") {
        // A failure would roll the stack back, and with it a rollout that has done nothing wrong.
        _ if now >= pending.deadline && pending.goes_on && !pending.fails_on_timeout => Ok(Answer::Success(
            format!("CloudFormation cannot wait any longer, and the rollout goes on. {}", pending.latest),
        )),
        _ if now >= pending.deadline => Ok(Answer::Failure(format!(
            "CloudFormation's time for this resource is nearly up. {}",
            pending.latest
        ))),
        (Kind::Rollout, true) => Ok(Answer::Success("The group is left as it is.".into())),
        (Kind::Rollout, false) => Box::pin(about_rollout(engine, &mut pending)).await,
        (Kind::Removal, deleting) => about_removal(engine, deleting, passed(pending.began, STALE, now)).await,
    };
    match answer.unwrap_or_else(|error| Answer::NotYet(error.to_string())) {
        Answer::Success(reason) => send(engine, &pending, "SUCCESS", &reason).await?,
        Answer::Failure(reason) => send(engine, &pending, "FAILED", &reason).await?,
        Answer::NotYet(latest) => {
            let seconds = pending.deadline.duration_since(now).as_secs().clamp(1, 20);
            return Ok(Pending { latest: shortened(&latest).to_owned(), seconds, ..pending });
        }
    }
    Ok(Pending { answered: true, ..pending })
}

/// Answers `Custom::ChangeoverStartCheck`.
pub async fn confirm_start(engine: &Engine, request: &Request) -> Result<()> {
    custom_resource::confirm_start(&*engine.responder, request).await.map_err(undelivered)
}

async fn about_rollout(engine: &Engine, pending: &mut Pending) -> Result<Answer> {
    match engine.aws.stack(&pending.request.stack_id, None).await {
        // A failure now would leave the stack in UPDATE_ROLLBACK_FAILED, which takes a person to undo.
        Ok(Some(stack)) if stack.status.ends_with("ROLLBACK_IN_PROGRESS") => {
            return Ok(Answer::Success("The stack is rolling back, and does not wait.".into()));
        }
        Ok(_) => {}
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => tracing::warn!(%error, "cannot tell whether the stack is rolling back"),
    }
    let Some(group) = &pending.subject else {
        return Ok(Answer::Failure("The property Group must be the name of an Auto Scaling group.".into()));
    };
    match status::follow(engine, group, &mut pending.progress).await {
        // The deployment that opts a group in has no earlier launch source to be a change from.
        Ok(status) if status.awaits_request && status.state == State::Blocked && !pending.has_asked => {
            let stack = pending.request.stack_id.split('/').nth(1).unwrap_or_default();
            let request = rollout::Request { by: format!("stack {stack}"), ..rollout::Request::for_change() };
            // A refusal may only mean that a rollout has just started. The next reading tells.
            let asked = Box::pin(requests::send(engine, Command::Roll(group.clone()), request)).await;
            asked.inspect_err(|error| tracing::warn!(%error)).unless(|error| !error.is_transient())?;
            pending.has_asked = true;
            Ok(Answer::NotYet(format!("{group}: asking for a rollout")))
        }
        Ok(status) => {
            pending.goes_on = status.goes_on();
            Ok(match status.deployment_result() {
                Some(true) => Answer::Success(status.sentence()),
                Some(false) => Answer::Failure(status.sentence()),
                None => Answer::NotYet(status.sentence()),
            })
        }
        Err(error) if status::is_final(engine, &error, &mut pending.progress) => {
            Ok(Answer::Failure(error.to_string()))
        }
        Err(error) => Err(error),
    }
}

/// `settled` says that whatever was under way when the removal began shows by now.
async fn about_removal(engine: &Engine, deleting: bool, settled: bool) -> Result<Answer> {
    if !deleting {
        engine.store.delete(&mut engine.store.load::<Removal>(Removal::NAME).await?).await?;
        return Ok(Answer::Success("changeover is deployed.".into()));
    }
    Ok(match removal::wind_down(engine).await? {
        Left::ToRepair(repairs) => Answer::Failure(format!("{repairs}\nThen delete the stack again.")),
        Left::ToEnd(left) if left.is_empty() && settled => {
            Answer::Success("No rollout is running, and the hooks are removed.".into())
        }
        Left::ToEnd(left) => {
            Answer::NotYet(format!("Delete the stack again when this is over. {}", left.join(" ")))
        }
    })
}

async fn send(engine: &Engine, pending: &Pending, status: &str, reason: &str) -> Result<()> {
    let request = &pending.request;
    tracing::info!(group = pending.subject, stack = request.stack_id, status, "{reason}");
    engine.responder.put(&request.response_url, request.answer(status, reason)).await.map_err(undelivered)
}

fn undelivered(why: String) -> Error {
    Error::reply("answering CloudFormation", why)
}
