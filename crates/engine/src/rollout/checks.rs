//! The gates that an owner sets: signal, port, function and document.

use std::collections::BTreeSet;
use std::net::IpAddr;

use aws_smithy_types::Blob;
use changeover_core::fleet::{Gate, InstanceId, Member};
use changeover_core::policy::{Policy, Strategy};
use changeover_core::rollout::{Check, Known, Role, Rollout};
use changeover_core::time::{passed, seconds};
use changeover_net::probe::{ProbeReply, ProbeRequest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::aws::documents::{Run, RunState};
use crate::{During, Engine, Error, Result, each};

/// The line with which a check document asks for its instance to go last.
const ME_LAST: &str = "changeover:last";

#[derive(Deserialize)]
struct FunctionReply {
    ready: bool,
    #[serde(default)]
    last: bool,
    reason: Option<String>,
}

fn unpassed(setting: &str, detail: impl ToString) -> Option<Gate> {
    Some(Gate::Check { setting: setting.to_owned(), detail: detail.to_string() })
}

impl Engine {
    /// Old instances are checked only in a stateful rollout, or while they may still be booting. A check
    /// may well be one that only the new image passes, and they must not look idle for it.
    pub(super) async fn run_checks(
        &self,
        rollout: &mut Rollout,
        policy: &Policy,
        members: &mut [Member],
    ) -> Result<()> {
        let stateful = policy.strategy == Strategy::Stateful;
        let is_booting = |member: &&Member| {
            rollout.known.get(&member.id).is_some_and(|known| known.booting)
                || (!stateful && rollout.may_still_boot(member, policy, self.now()))
        };
        let unproved: BTreeSet<InstanceId> =
            members.iter().filter(is_booting).map(|it| it.id.clone()).collect();
        let booting = |member: &Member| unproved.contains(&member.id);
        let watched = |member: &Member| {
            stateful || booting(member) || (rollout.role(member) == Role::New && !rollout.is_going_back())
        };
        let mut subjects: Vec<&mut Member> =
            members.iter_mut().filter(|it| it.gate.is_none() && watched(it)).collect();
        if policy.check_signal {
            let mut new: Vec<&mut Member> =
                subjects.iter_mut().filter(|it| booting(it)).map(|it| &mut **it).collect();
            self.signal_gate(&mut new).await?;
            subjects.retain(|member| member.gate.is_none());
        }
        if policy.check_tcp.is_some() || policy.check_http.is_some() {
            self.port_gate(rollout, policy, &mut subjects).await?;
        }
        if policy.check_document.is_none() && policy.check_function.is_none() {
            return Ok(());
        }
        subjects.retain(|member| member.gate.is_none() && (stateful || booting(member)));
        let known = subjects.iter().filter_map(|member| Some((&member.id, rollout.known.get(&member.id)?)));
        let checks =
            each(known.map(|(id, known)| self.advance_check(&rollout.group, policy, id, known))).await?;
        for (_, known) in rollout.known.iter_mut().filter(|(id, _)| !stateful && !unproved.contains(id)) {
            known.check = None;
        }
        for (member, check) in subjects.into_iter().zip(checks) {
            member.gate = match &check {
                Check::Passed { .. } => None,
                Check::Failed { setting, detail, .. } => unpassed(setting, detail),
                Check::Running { failed_before, .. } => {
                    unpassed("check-document", failed_before.as_deref().unwrap_or("it is running"))
                }
            };
            rollout.known.entry(member.id.clone()).and_modify(|known| known.check = Some(check));
        }
        Ok(())
    }

    async fn signal_gate(&self, members: &mut [&mut Member]) -> Result<()> {
        let machines =
            self.machines(&members.iter().map(|member| member.id.clone()).collect::<Vec<_>>()).await?;
        for member in members {
            member.gate = match machines
                .get(&member.id)
                .and_then(|machine| machine.tag("signal"))
                .map(str::to_lowercase)
                .as_deref()
            {
                Some("ready") => None,
                Some("failed") => Some(Gate::SignalledFailure),
                Some(_) => unpassed("check-signal", "its changeover:signal tag is neither ready nor failed"),
                None => unpassed("check-signal", "it has not signalled"),
            };
        }
        Ok(())
    }

    async fn port_gate(&self, rollout: &Rollout, policy: &Policy, members: &mut [&mut Member]) -> Result<()> {
        let Some(first) = members.first().map(|member| member.id.clone()) else { return Ok(()) };
        let address = |member: &Member| rollout.known.get(&member.id)?.address;
        let addresses: Vec<IpAddr> = members.iter().filter_map(|member| address(member)).collect();
        // Addresses repeat between VPCs, so only the probe in this one may be asked.
        let vpc =
            self.machines(std::slice::from_ref(&first)).await?.into_values().find_map(|machine| machine.vpc);
        let Some(vpc) = vpc else {
            return Err(Error::reply("DescribeInstances", format!("no VPC for {first} yet")));
        };
        let probe = format!("changeover-probe-{vpc}");
        let replies = each(addresses.chunks(100).map(|batch| {
            let request = ProbeRequest {
                addresses: batch.to_vec(),
                tcp: policy.check_tcp,
                http: policy.check_http.as_ref().map(|check| (check.port, check.path.clone())),
                reply: policy.check_reply.clone(),
            };
            self.invoke::<ProbeReply>(&probe, json!(request))
        }));
        let (found, trouble): (ProbeReply, String) = match replies.await {
            Ok(replies) => (replies.into_iter().flatten().collect(), "its address is not known yet".into()),
            Err(error) if error.is_transient() => return Err(error),
            Err(error) if error.code() == "ResourceNotFoundException" => {
                (ProbeReply::new(), format!("no probe function is deployed in {vpc}"))
            }
            Err(error) => (ProbeReply::new(), error.to_string()),
        };
        for member in members {
            member.gate = match address(member).and_then(|address| found.get(&address)) {
                Some(None) => None,
                Some(Some((setting, detail))) => unpassed(setting, detail),
                None => {
                    unpassed(if policy.check_tcp.is_some() { "check-tcp" } else { "check-http" }, &trouble)
                }
            };
        }
        Ok(())
    }

    /// Runs the document and then the function. After a failure it starts again, until both pass.
    async fn advance_check(
        &self,
        group: &str,
        policy: &Policy,
        instance: &InstanceId,
        known: &Known,
    ) -> Result<Check> {
        let now = self.now();
        let failed = |setting: &str, detail: String| {
            Ok(Check::Failed { at: now, setting: setting.to_owned(), detail })
        };
        let mut last = false;
        match (&known.check, &policy.check_document) {
            (Some(check @ Check::Passed { .. }), _) => return Ok(check.clone()),
            (Some(check @ Check::Failed { at, .. }), _) if !passed(*at, seconds(10), now) => {
                return Ok(check.clone());
            }
            (_, None) => {}
            (Some(check @ Check::Running { sent, .. }), Some(document)) => {
                match self.run_state(&Run { document, instance, since: *sent }).await? {
                    RunState::Succeeded { output } => {
                        last = output.lines().any(|line| line.trim() == ME_LAST)
                    }
                    RunState::Failed { status } => return failed("check-document", status),
                    RunState::NotFound if passed(*sent, seconds(60), now) => {
                        return failed("check-document", "it did not start".into());
                    }
                    RunState::NotFound | RunState::Running => return Ok(check.clone()),
                }
            }
            (before, Some(document)) => {
                let failed_before = match before {
                    Some(Check::Failed { detail, .. }) => Some(detail.clone()),
                    _ => None,
                };
                return match self.start_run(&Run { document, instance, since: now }).await {
                    Ok(()) => Ok(Check::Running { sent: now, failed_before }),
                    Err(error) => failed("check-document", error.to_string()),
                };
            }
        }
        if let Some(function) = &policy.check_function {
            let payload = json!({ "group": group, "instance": instance, "address": known.address });
            match self.invoke::<FunctionReply>(function, payload).await {
                Ok(reply) if reply.ready => last |= reply.last,
                Ok(reply) => {
                    let reason =
                        reply.reason.map_or("not ready".into(), |reason| reason.chars().take(200).collect());
                    return failed("check-function", reason);
                }
                Err(error) => return failed("check-function", error.to_string()),
            }
        }
        Ok(Check::Passed { at: self.now(), last })
    }

    async fn invoke<T: DeserializeOwned>(&self, function: &str, payload: Value) -> Result<T> {
        let request =
            self.clients.lambda().invoke().function_name(function).payload(Blob::new(payload.to_string()));
        let reply = request.send().await.during("Invoke")?;
        if reply.function_error().is_some() {
            return Err(Error::Refused(format!("function {function} failed; see its logs")));
        }
        let body = reply.payload().map_or(&[][..], |blob| blob.as_ref());
        serde_json::from_slice(body)
            .map_err(|cause| Error::Refused(format!("function {function} gave an unexpected reply: {cause}")))
    }

    /// Vouches for an instance, as its own user data would.
    pub async fn signal(&self, instance: &InstanceId, ready: bool) -> Result<()> {
        self.tag_instances(std::slice::from_ref(instance), "signal", if ready { "ready" } else { "failed" })
            .await
    }
}
