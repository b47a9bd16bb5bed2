//! The owner's software: ports on instances, SSM documents and check functions.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::instance::{BootStep, Instance};
use super::{Answer, Due, Fleet, InstanceId, ME_LAST};
use crate::scenario::{Flaw, Script};
use crate::time::{HOUR, Moment, SECOND};

#[derive(Default)]
pub(super) struct Scripts {
    pub documents: BTreeMap<String, Script>,
    pub functions: BTreeMap<String, Script>,
    pub commands: BTreeMap<String, Command>,
}

pub(super) struct Command {
    pub document: String,
    pub comment: String,
    pub sent: Moment,
    /// For each instance whose agent is offline, how it will end.
    pub undelivered: BTreeMap<InstanceId, Outcome>,
    /// Each has its outcome once it has ended.
    pub invocations: BTreeMap<InstanceId, Option<(Moment, Outcome)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Passes,
    PassesLast,
    Fails,
    Errs,
    /// The instance lost power first.
    Interrupted,
    /// The agent is offline, and Systems Manager says so or waits in vain.
    Undeliverable,
    DeliveryTimedOut,
}

impl Outcome {
    /// The invocation's status, response code and standard output.
    pub fn as_invocation(self) -> (&'static str, i32, String) {
        match self {
            Self::Passes => ("Success", 0, String::new()),
            Self::PassesLast => ("Success", 0, format!("{ME_LAST}\n")),
            Self::Fails => ("Failed", 1, String::new()),
            Self::Errs => ("TimedOut", 137, String::new()),
            Self::Interrupted | Self::Undeliverable => ("Failed", -1, String::new()),
            Self::DeliveryTimedOut => ("TimedOut", -1, String::new()),
        }
    }

    pub fn details(self) -> &'static str {
        match self {
            Self::Errs => "ExecutionTimedOut",
            Self::Undeliverable => "Undeliverable",
            Self::DeliveryTimedOut => "DeliveryTimedOut",
            _ => self.as_invocation().0,
        }
    }
}

impl Scripts {
    pub fn summary(&self) -> Value {
        let summary = |name: &String| {
            let commands = self.commands.values().filter(|command| command.document == *name);
            let ends = commands.flat_map(|command| command.invocations.values());
            let outcomes: Vec<_> = ends.map(|end| end.map(|(_, outcome)| outcome)).collect();
            let count =
                |wanted: &[Outcome]| outcomes.iter().flatten().filter(|it| wanted.contains(it)).count();
            json!({
                "runs": outcomes.len(),
                "failed": count(&[Outcome::Fails, Outcome::Errs]),
                "interrupted": count(&[Outcome::Interrupted]),
            })
        };
        self.documents.keys().map(|name| (name.clone(), summary(name))).collect()
    }
}

fn outcome(script: &Script, instance: &Instance) -> Outcome {
    let selects = |selector: &String| match selector.as_str() {
        "all" => true,
        "new" => !instance.original,
        "unready" => {
            !instance.answers() || instance.cluster.is_some() && instance.flaw == Some(Flaw::NoAgent)
        }
        name => name == instance.name,
    };
    [
        (&script.errors_on, Outcome::Errs),
        (&script.fails_on, Outcome::Fails),
        (&script.last_on, Outcome::PassesLast),
    ]
    .into_iter()
    .find(|(selectors, _)| selectors.iter().any(selects))
    .map_or(Outcome::Passes, |(_, outcome)| outcome)
}

impl Fleet {
    /// What a TCP connection or an HTTP GET would get, or `None` if nothing listens.
    pub fn dial(&self, address: IpAddr, port: u16) -> Option<Answer> {
        let IpAddr::V4(address) = address else { return None };
        let instance = self.instances.get(InstanceId::at(address)?.0)?;
        let (open, reply) = match (&instance.node, instance.group) {
            (Some(node), _) => (node.port, &node.reply),
            (None, group) => (self.groups[group?].spec.port, &self.groups[group?].spec.reply),
        };
        let text = reply.clone().unwrap_or_default();
        (open == Some(port) && instance.answers()).then(|| Answer {
            greeting: text.clone(),
            status: 200,
            body: text,
        })
    }

    /// The answer of one of the scenario's functions, or `None` if it has none of that name.
    pub fn check_function(&self, name: &str, payload: &Value) -> Option<Result<Value, String>> {
        let script = self.scripts.functions.get(name)?;
        let Some(instance) = payload["instance"].as_str().and_then(|id| self.instances_by_id.get(id)) else {
            return Some(Err(format!("no instance {}", payload["instance"])));
        };
        Some(match outcome(script, &self.instances[*instance]) {
            Outcome::Passes => Ok(json!({ "ready": true })),
            Outcome::PassesLast => Ok(json!({ "ready": true, "last": true })),
            Outcome::Fails => Ok(json!({ "ready": false, "reason": "the instance is not ready" })),
            _ => Err("the check raised an exception".to_owned()),
        })
    }

    pub(super) fn start_command(
        &mut self,
        script: &Script,
        instances: &[InstanceId],
        comment: &str,
        time_to_start: u64,
    ) -> String {
        let (id, mut undelivered) = (self.random.uuid(), BTreeMap::new());
        for instance in instances {
            let mut runs = self.random.draw(script.runs);
            if !self.instances[*instance].has_ssm_agent {
                // The limit on delivery is added to the document's own, which is an hour by default.
                let endings = [
                    (Outcome::Undeliverable, 30 * SECOND),
                    (Outcome::DeliveryTimedOut, time_to_start + HOUR),
                ];
                let (outcome, lasts) = endings[self.random.0.usize(..endings.len())];
                undelivered.insert(*instance, outcome);
                runs = lasts;
            }
            self.after(runs, Due::CommandEnds { command: id.clone(), instance: *instance });
        }
        let invocations = instances.iter().map(|instance| (*instance, None)).collect();
        let command = Command {
            document: script.name.clone(),
            comment: comment.to_owned(),
            sent: self.now,
            undelivered,
            invocations,
        };
        self.scripts.commands.insert(id.clone(), command);
        id
    }

    pub(super) fn end_command(&mut self, id: &str, instance_id: InstanceId) {
        let Some(command) = self.scripts.commands.get_mut(id) else { return };
        let instance = &self.instances[instance_id];
        let outcome = match instance.progress {
            _ if command.undelivered.contains_key(&instance_id) => command.undelivered[&instance_id],
            BootStep::Off | BootStep::Running => Outcome::Interrupted,
            BootStep::Up | BootStep::Booted => outcome(&self.scripts.documents[&command.document], instance),
        };
        command.invocations.insert(instance_id, Some((self.now, outcome)));
        let detail = json!({
            "command-id": id,
            "document-name": command.document,
            "instance-id": instance.id,
            "requested-date-time": command.sent.timestamp(),
            "status": outcome.as_invocation().0,
        });
        self.announce(
            "aws.ssm",
            "EC2 Command Invocation Status-change Notification",
            vec![instance.arn()],
            detail,
        );
    }
}
