//! Shows the checker what changeover does.

use std::time::Duration;

use super::{Caller, Cloud, Fate, Job};
use crate::api::{ApiError, Input, Service};
use crate::time::Moment;
use crate::timeline::Event;
use crate::wire::Call;

impl Cloud {
    pub(crate) fn plan_end_of_faults(&mut self) {
        if let Some(until) = self.faults.until.map(|until| until.draw(&mut self.rng)) {
            self.faults_end = Some(self.now + until);
            self.schedule(Duration::from_millis(until), Job::EndFaults);
        }
    }

    pub(super) fn dispatch_watched(&mut self, call: &Call) -> Result<Fate, ApiError> {
        use Service::{AutoScaling, Ec2, Ecs, Elb, ElbV2, Lambda, Ssm};
        if !call.writes() {
            return self.dispatch(call);
        }
        if matches!(self.caller, Caller::Outside(_)) {
            // Only changeover's own command invokes its functions from outside.
            if call.service == Lambda {
                self.checker.hear_unseen_orders();
            }
            let fate = self.dispatch(call);
            self.checker.read_tags(&self.fleet);
            return fate;
        }
        if !matches!(call.service, AutoScaling | Ecs | Ec2 | Elb | ElbV2 | Ssm) {
            return self.dispatch(call);
        }
        let before = self.checker.before_call(&self.fleet, call, &self.progress());
        let fate = self.dispatch(call)?;
        self.checker.after_call(&self.fleet, call, before);
        if call.operation.ends_with("Tags") {
            self.checker.read_tags(&self.fleet);
        }
        Ok(fate)
    }

    /// Only a rollout's own task counts, and only its first read of the instances, which is what it decides by.
    pub(super) fn note_read(&mut self, call: &Call, staleness: u64) {
        self.checker.hear_staleness(staleness);
        let Caller::Invocation(id) = self.caller else { return };
        let function = self.invocations.get(&id).map(|it| &self.stack.functions[it.function]);
        if call.operation == "DescribeAutoScalingGroups"
            && call.input["IncludeInstances"] != "false"
            && function.is_some_and(|function| function.handler == "batch-step")
            && self.last_reader.replace(id) != Some(id)
        {
            let names = Input::new(call.service, &call.input).list("AutoScalingGroupNames");
            self.checker.hear_read(&self.fleet, &names, Moment(self.now.0.saturating_sub(staleness)));
        }
    }

    pub(super) fn tell_checker(&mut self, event: &Event) {
        match event {
            Event::Alert(text) => self.checker.hear_alert(&self.fleet, text),
            Event::Execution { group, failure, .. } => {
                let successes = self.rollouts().iter().filter(|it| it["outcome"] == "succeeded").count();
                let outcome = match failure.as_ref().map(|failure| failure.name.as_str()) {
                    _ if successes > std::mem::replace(&mut self.successes, successes) => "succeeded",
                    Some("RolloutFailed") => "failed",
                    Some("RolledBack") => "rolled-back",
                    Some("RolloutAborted") => "aborted",
                    _ => return,
                };
                let may_use_templates = self.recorded.denied.is_empty()
                    && self.stack.outputs.get("TemplateRollback").is_some_and(|it| it == "true");
                self.checker.hear_outcome(&self.fleet, group, outcome, may_use_templates);
            }
            _ => {}
        }
    }

    pub(crate) fn finish(&mut self) {
        self.checker.finish(&self.fleet, &self.progress(), self.faults_end);
    }

    /// Where no changeover is deployed, nothing has been promised.
    pub(super) fn broken(&self) -> &[String] {
        if self.stack.functions.is_empty() { &[] } else { self.checker.broken() }
    }
}
