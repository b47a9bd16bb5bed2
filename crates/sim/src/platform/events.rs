//! SNS and EventBridge: from a message or an event to the functions that listen for it.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Cloud, Job};
use crate::api::{ACCOUNT, ApiError, Input, REGION};
use crate::fleet::TRAIL_EVENT;
use crate::scenario::Period;
use crate::stack::Source;
use crate::time::{MINUTE, SECOND};
use crate::timeline::Event;

const ALERT_TOPIC: &str = "AlertTopic";
const MOST_MESSAGE_BYTES: usize = 262_144;

impl Cloud {
    pub(super) fn envelope(
        &mut self,
        source: &str,
        detail_type: &str,
        resources: Vec<String>,
        detail: Value,
    ) -> Value {
        let mut event = json!({
            "version": "0",
            "id": self.new_id(),
            "detail-type": detail_type,
            "source": source,
            "account": ACCOUNT,
            "time": format!("{:.0}", self.now.timestamp()),
            "region": REGION,
            "resources": resources,
        });
        event["detail"] = detail;
        event
    }

    pub(super) fn emit(&mut self, source: &str, detail_type: &str, resources: Vec<String>, detail: Value) {
        let event = self.envelope(source, detail_type, resources, detail);
        self.route(&event);
    }

    pub(super) fn route(&mut self, event: &Value) {
        for rule in &self.stack.clone().rules {
            let is_enabled = self.switched.get(&rule.arn).copied().unwrap_or(rule.is_enabled);
            if is_enabled && matches!(&rule.source, Source::Bus(pattern) if pattern.matches(event)) {
                let usual = if event["detail-type"] == TRAIL_EVENT {
                    self.aws.trail_delay
                } else {
                    self.aws.event_delay
                };
                let event = rule.input.as_ref().unwrap_or(event);
                self.send(usual, || Job::Deliver { target: rule.target.clone(), event: event.clone() });
            }
        }
    }

    pub(super) fn publish(&mut self, topic: &str, subject: Option<&str>, message: &str) -> String {
        let id = self.new_id();
        let stack = self.stack.clone();
        if stack.topics.get(ALERT_TOPIC).is_some_and(|alerts| alerts == topic) {
            self.recorded.alerts.push(message.to_owned());
            self.note(Event::Alert(message.to_owned()));
        }
        for rule in
            stack.rules.iter().filter(|rule| matches!(&rule.source, Source::Topic(arn) if arn == topic))
        {
            let event = json!({ "Records": [{
                "EventSource": "aws:sns",
                "EventVersion": "1.0",
                "EventSubscriptionArn": format!("{topic}:5d1c0a70-0000-4000-8000-000000000000"),
                "Sns": {
                    "Type": "Notification",
                    "MessageId": id,
                    "TopicArn": topic,
                    "Subject": subject,
                    "Message": message,
                    "Timestamp": format!("{:.3}", self.now.timestamp()),
                    "SignatureVersion": "1",
                    "Signature": "simulated",
                    "SigningCertUrl": "https://sns.invalid/certificate",
                    "UnsubscribeUrl": "https://sns.invalid/unsubscribe",
                    "MessageAttributes": {},
                },
            }] });
            self.send(self.aws.event_delay, || Job::Deliver {
                target: rule.target.clone(),
                event: event.clone(),
            });
        }
        id
    }

    pub(super) fn forward(&mut self, kind: &str, message: impl Fn() -> Value) {
        if self.outbox.is_some() {
            self.send(self.aws.event_delay, || Job::Forward(json!({ kind: message() })));
        }
    }

    /// Puts a delivery on its way, where it may be lost, repeated or delayed.
    fn send(&mut self, usual: Period, delivery: impl Fn() -> Job) {
        if self.strikes(self.faults.lose_event) {
            return;
        }
        let repeats = u8::from(self.strikes(self.faults.repeat_event));
        for _ in 0..=repeats {
            let late = self.strikes(self.faults.delay_event);
            let delay = if late {
                Duration::from_millis(self.rng.u64(SECOND..=5 * MINUTE))
            } else {
                self.draw(usual)
            };
            self.schedule(delay, delivery());
        }
    }

    pub(super) fn deliver(&mut self, target: &str, event: Value) {
        match self.stack.function(target) {
            Some(function) => self.enqueue(function, event),
            None => _ = self.publish(target, None, &event.to_string()),
        }
    }

    pub(crate) fn fire_schedules(&mut self) {
        for (rule, _) in self.schedules() {
            self.fire(rule);
        }
    }

    /// A schedule keeps to a second of its own choosing within the minute.
    pub(super) fn start_schedules(&mut self) {
        for (rule, period) in self.schedules() {
            let early = Duration::from_millis(self.rng.u64(0..MINUTE - SECOND));
            self.schedule(period - early, Job::Tick { rule, period });
        }
    }

    pub(super) fn tick(&mut self, rule: usize, period: Duration) {
        self.schedule(period, Job::Tick { rule, period });
        self.fire(rule);
    }

    fn schedules(&self) -> Vec<(usize, Duration)> {
        let rules = self.stack.rules.iter().enumerate().filter(|(_, rule)| rule.is_enabled);
        let period =
            |source: &Source| if let Source::Schedule(period) = source { Some(*period) } else { None };
        rules.filter_map(|(index, rule)| Some((index, period(&rule.source)?))).collect()
    }

    fn fire(&mut self, rule: usize) {
        let rule = &self.stack.clone().rules[rule];
        let event = self.envelope("aws.events", "Scheduled Event", vec![rule.arn.clone()], json!({}));
        self.deliver(&rule.target, rule.input.clone().unwrap_or(event));
    }

    pub(super) fn publish_call(&mut self, input: &Input) -> Result<Value, ApiError> {
        let (topic, message) = (input.required_str("TopicArn")?, input.required_str("Message")?);
        let subject = input.str("Subject");
        let attributes = message_attributes(input)?;
        input.finish()?;
        if !self.stack.topics.values().any(|arn| arn == topic) {
            return Err(ApiError { status: 404, ..ApiError::new("NotFound", "Topic does not exist") });
        }
        if message.is_empty() || message.len() > MOST_MESSAGE_BYTES {
            return Err(input.invalid("Invalid parameter: Message is empty or too long"));
        }
        if subject
            .is_some_and(|text| !(1..100).contains(&text.chars().count()) || text.contains(char::is_control))
        {
            return Err(input.invalid("Invalid parameter: Subject"));
        }
        self.recorded.usage.publishes += 1;
        if self.stack.topics.get(ALERT_TOPIC).is_some_and(|alerts| alerts == topic) {
            self.recorded
                .messages
                .push(json!({ "subject": subject, "text": message, "attributes": attributes }));
        }
        Ok(json!({ "MessageId": self.publish(topic, subject, message) }))
    }

    /// The change takes as long as an event to take effect.
    pub(super) fn switch_rule(&mut self, input: &Input, is_enabled: bool) -> Result<Value, ApiError> {
        let name = input.required_str("Name")?;
        input.finish()?;
        let rule = self
            .stack
            .rules
            .iter()
            .find(|rule| rule.arn.rsplit_once(":rule/").is_some_and(|(_, it)| it == name));
        let missing = || ApiError::new("ResourceNotFoundException", format!("Rule {name} does not exist."));
        let arn = rule.ok_or_else(missing)?.arn.clone();
        // Changes take effect in the order of their calls.
        self.agenda.retain(|_, job| !matches!(job, Job::SwitchRule { arn: other, is_enabled: was } if *other == arn && *was != is_enabled));
        let delay = self.draw(self.aws.event_delay);
        self.schedule(delay, Job::SwitchRule { arn, is_enabled });
        Ok(json!({}))
    }

    pub(super) fn put_events(&mut self, input: &Input) -> Result<Value, ApiError> {
        let mut events = Vec::new();
        for entry in input.children("Entries") {
            entry.ignore(&["Time"]);
            if entry.str("EventBusName").is_some_and(|bus| bus != "default") {
                return Err(ApiError::not_modelled("other event buses than the default"));
            }
            let resources = entry.list("Resources").into_iter().map(str::to_owned).collect();
            let detail = serde_json::from_str(entry.required_str("Detail")?).ok().filter(Value::is_object);
            events.push((
                entry.required_str("Source")?,
                entry.required_str("DetailType")?,
                resources,
                detail,
            ));
        }
        input.finish()?;
        if !(1..=10).contains(&events.len()) {
            return Err(input.invalid("Entries must hold 1 to 10 events"));
        }
        let failed = events.iter().filter(|(.., detail)| detail.is_none()).count();
        let mut entries = Vec::new();
        for (source, detail_type, resources, detail) in events {
            let Some(detail) = detail else {
                entries
                    .push(json!({ "ErrorCode": "MalformedDetail", "ErrorMessage": "Detail is malformed." }));
                continue;
            };
            let event = self.envelope(source, detail_type, resources, detail);
            self.route(&event);
            self.recorded.events.push(detail_type.to_owned());
            entries.push(json!({ "EventId": event["id"] }));
        }
        Ok(json!({ "FailedEntryCount": failed, "Entries": entries }))
    }
}

/// By name. Only text is modelled.
fn message_attributes(input: &Input) -> Result<Value, ApiError> {
    let entries = input.child("MessageAttributes").map(|it| it.children("entry")).unwrap_or_default();
    let attribute = |entry: &Input| {
        let (name, value) =
            (entry.required_str("Name")?, entry.child("Value").ok_or_else(|| entry.missing("Value"))?);
        match (value.required_str("DataType")?, value.required_str("StringValue")?) {
            ("String", "") => {
                Err(input.invalid(format!("The message attribute '{name}' must contain a non-empty value.")))
            }
            ("String", text) => Ok((name.to_owned(), text.to_owned())),
            (kind, _) => Err(ApiError::not_modelled(format_args!("message attributes of type {kind}"))),
        }
    };
    entries.iter().map(attribute).collect()
}
