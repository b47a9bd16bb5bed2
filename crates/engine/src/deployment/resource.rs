//! The CloudFormation custom resources. Each request gets an answer, whatever goes wrong.
//!
//! A request that cannot be answered at once goes to a state machine, which has it looked at again.

use changeover_core::time::{STALE, passed, seconds};
use changeover_net::custom_resource::{self, Request, shortened};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{State, Vigil};
use crate::{During, Engine, Error, Result};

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
    vigil: Vigil,
    latest: String,
    /// Until the next look.
    seconds: i64,
    answered: bool,
}

pub(super) enum Verdict {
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
        // The margin covers a request that Lambda had to deliver again, and a look that times out.
        let deadline = now + seconds(timeout - (timeout / 4).min(300));
        let (vigil, latest) = (Vigil::default(), String::new());
        Pending { request, subject, began: now, deadline, vigil, latest, seconds: 1, answered: false }
    }
}

impl Engine {
    /// Takes a request from CloudFormation.
    pub async fn take_request(&self, kind: Kind, request: Request) -> Result<()> {
        let pending = self.look_at_request(kind, Pending::new(request, self.now())).await?;
        if pending.answered {
            return Ok(());
        }
        let machine = match kind {
            Kind::Rollout => &self.stack.wait_machine,
            Kind::Removal => &self.stack.removal_machine,
        };
        match self.start_execution(machine, &pending.request.request_id, &json!(pending)).await {
            Ok(()) => Ok(()),
            Err(error) => self.answer(&pending, "FAILED", &format!("changeover cannot wait: {error}")).await,
        }
    }

    /// Answers the request if it can. An error means that the answer was not delivered.
    pub async fn look_at_request(&self, kind: Kind, mut pending: Pending) -> Result<Pending> {
        let now = self.now();
        let verdict = if now >= pending.deadline {
            Verdict::Failure(format!(
                "CloudFormation's time for this resource is nearly up. {}",
                pending.latest
            ))
        } else {
            match (kind, pending.request.request_type == "Delete") {
                (Kind::Rollout, true) => Verdict::Success("The group is left as it is.".into()),
                (Kind::Rollout, false) => Box::pin(self.judge_rollout(&mut pending)).await,
                (Kind::Removal, deleting) => {
                    let settled = passed(pending.began, STALE, now);
                    let verdict = if deleting { self.wind_down(settled).await } else { self.stay().await };
                    verdict.unwrap_or_else(|error| Verdict::NotYet(error.to_string()))
                }
            }
        };
        match &verdict {
            Verdict::Success(reason) => self.answer(&pending, "SUCCESS", reason).await?,
            Verdict::Failure(reason) => self.answer(&pending, "FAILED", reason).await?,
            Verdict::NotYet(latest) => {
                let seconds = pending.deadline.duration_since(now).as_secs().clamp(1, 20);
                return Ok(Pending { latest: shortened(latest).to_owned(), seconds, ..pending });
            }
        }
        Ok(Pending { answered: true, ..pending })
    }

    /// Answers `Custom::ChangeoverStartCheck`.
    pub async fn confirm_start(&self, request: &Request) -> Result<()> {
        let sent = custom_resource::confirm_start(&*self.courier, request).await;
        sent.map_err(|why| Error::reply("answering CloudFormation", why))
    }

    async fn judge_rollout(&self, pending: &mut Pending) -> Verdict {
        // A failure now would leave the stack in UPDATE_ROLLBACK_FAILED, which takes a person to undo.
        match self.is_rolling_back(&pending.request.stack_id).await {
            Ok(true) => return Verdict::Success("The stack is rolling back, and does not wait.".into()),
            Ok(false) => {}
            Err(error) if error.is_transient() => return Verdict::NotYet(error.to_string()),
            Err(error) => tracing::warn!(%error, "cannot tell whether the stack is rolling back"),
        }
        let Some(group) = &pending.subject else {
            return Verdict::Failure("The property Group must be the name of an Auto Scaling group.".into());
        };
        let standing = match self.follow(group, &mut pending.vigil).await {
            Ok(standing) => standing,
            Err(error) if pending.vigil.is_final(&error, self.now()) => {
                return Verdict::Failure(error.to_string());
            }
            Err(error) => return Verdict::NotYet(error.to_string()),
        };
        match standing.state {
            State::Done => Verdict::Success(standing.sentence),
            State::UnderWay | State::AwaitingApproval => Verdict::NotYet(standing.sentence),
            // Someone has been alerted, and may yet clear the way.
            State::Blocked if standing.rollout.is_some() => Verdict::NotYet(standing.sentence),
            State::Blocked | State::Failed | State::Superseded => Verdict::Failure(standing.sentence),
        }
    }

    async fn is_rolling_back(&self, stack: &str) -> Result<bool> {
        let reply = self.clients.cloudformation().describe_stacks().stack_name(stack).send().await;
        let stacks = reply.during("DescribeStacks")?.stacks.unwrap_or_default();
        let status = stacks.first().and_then(|stack| stack.stack_status());
        Ok(status.is_some_and(|status| status.as_str().ends_with("ROLLBACK_IN_PROGRESS")))
    }

    async fn answer(&self, pending: &Pending, status: &str, reason: &str) -> Result<()> {
        let request = &pending.request;
        let body = request.answer(status, reason);
        tracing::info!(group = pending.subject, stack = request.stack_id, status, "{reason}");
        let mut sent = self.courier.put(&request.response_url, body.clone()).await;
        for pause in [1, 2] {
            if sent.is_err() {
                self.sleep(seconds(pause)).await;
                sent = self.courier.put(&request.response_url, body.clone()).await;
            }
        }
        sent.map_err(|why| Error::reply("answering CloudFormation", why))
    }
}
