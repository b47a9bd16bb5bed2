//! Alerts for people and events for programs, each sent once.

use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use changeover_core::time::{STALE, passed};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::Record;
use crate::{During, Engine, Error, Result};

/// Stored before sending, to keep out a second sender, and again afterwards. A sender that dies in
/// between has its message sent again, which is better than losing it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Announced {
    claimed: Timestamp,
    sent: bool,
}

impl Record for Announced {
    const KIND: &'static str = "announced";
    const KEPT: Option<SignedDuration> = Some(SignedDuration::from_hours(30 * 24));
}

#[derive(Default)]
pub(crate) struct Announcement {
    pub alert: Option<String>,
    /// A detail type and its detail.
    pub event: Option<(&'static str, Value)>,
}

fn metric_of(detail_type: &str, detail: &Value) -> &'static str {
    match (detail_type, detail["outcome"].as_str()) {
        ("Rollout Started", _) => "RolloutsStarted",
        ("Rollout Waiting", _) => "RolloutsWaiting",
        (_, Some("succeeded")) => "RolloutsSucceeded",
        (_, Some("aborted")) => "RolloutsAborted",
        _ => "RolloutsFailed",
    }
}

fn count(group: &str, metric: &str) {
    tracing::info!(target: "metrics", group, metric, value = 1);
}

impl Engine {
    pub(crate) async fn alert(&self, group: &str, occasion: &str, text: String) -> Result<()> {
        self.announce(group, occasion, Announcement { alert: Some(text), event: None }).await
    }

    /// Does nothing if this `occasion` has been announced for the group before.
    pub(crate) async fn announce(
        &self,
        group: &str,
        occasion: &str,
        announcement: Announcement,
    ) -> Result<()> {
        // A sort key holds 1,024 bytes.
        let name = format!("{group}:{occasion}");
        let mut slot = self.load::<Announced>(&name[..name.floor_char_boundary(1000)]).await?;
        let now = self.now();
        match &slot.value {
            Some(earlier) if earlier.sent => return Ok(()),
            Some(earlier) if !passed(earlier.claimed, STALE, now) => return Err(Error::Conflict(name)),
            _ => self.save(&mut slot, &Announced { claimed: now, sent: false }).await?,
        }
        if let Some((detail_type, detail)) = announcement.event {
            self.put_event(detail_type, &detail).await?;
            count(group, metric_of(detail_type, &detail));
        }
        if let Some(text) = announcement.alert {
            tracing::warn!(group, alert = text);
            // A subject is one line of fewer than 100 characters.
            let subject: String =
                format!("changeover: {group}").chars().filter(|c| !c.is_control()).take(99).collect();
            let request = self.clients.sns().publish().topic_arn(&self.stack.alert_topic);
            request.subject(subject).message(text).send().await.during("Publish")?;
            count(group, "Alerts");
        }
        self.save(&mut slot, &Announced { claimed: now, sent: true }).await
    }

    async fn put_event(&self, detail_type: &str, detail: &Value) -> Result<()> {
        let entry = PutEventsRequestEntry::builder().source("changeover").detail_type(detail_type);
        let request = self.clients.events().put_events().entries(entry.detail(detail.to_string()).build());
        let reply = request.send().await.during("PutEvents")?;
        match reply.entries().iter().find_map(|entry| entry.error_code()) {
            Some(code) => Err(Error::reply("PutEvents", code)),
            None => Ok(()),
        }
    }
}
