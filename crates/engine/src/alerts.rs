//! Alerts for people and events for programs, each sent once.

use std::sync::Arc;

use changeover_core::Alert;
use changeover_core::time::{STALE, passed};
use serde_json::Value;

use crate::aws::Aws;
use crate::records::SentAlert;
use crate::store::Store;
use crate::{Error, Result};

pub struct Alerts {
    aws: Arc<Aws>,
    store: Store,
    topic: String,
}

impl Alerts {
    pub fn new(aws: Arc<Aws>, store: Store, topic: &str) -> Alerts {
        Alerts { aws, store, topic: topic.to_owned() }
    }

    pub(crate) async fn send(&self, group: &str, alert: Option<Alert>) -> Result<()> {
        let Some(alert) = alert else { return Ok(()) };
        self.send_with(group, alert, &Value::Null).await
    }

    /// `detail` is that of the alert's event. The text and the event each go, whatever becomes of the other.
    pub(crate) async fn send_with(&self, group: &str, alert: Alert, detail: &Value) -> Result<()> {
        let Alert { key, severity, text, event } = alert;
        let (mut told, mut announced) = (Ok(()), Ok(()));
        if let Some(text) = text {
            let publish = async {
                tracing::warn!(group, alert = text);
                let attributes = [("severity", severity.name()), ("group", group)];
                self.aws.publish(&self.topic, &format!("changeover: {group}"), text, &attributes).await
            };
            told = self.once(group, &key, "Alerts", publish).await;
        }
        if let Some((detail_type, metric)) = event {
            announced = self
                .once(group, &format!("event {key}"), metric, self.aws.put_event(detail_type, detail))
                .await;
        }
        told.and(announced)
    }

    async fn once(
        &self,
        group: &str,
        key: &str,
        metric: &str,
        send: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        // A sort key holds 1,024 bytes.
        let name = format!("{group}:{key}");
        let mut stored = self.store.load::<SentAlert>(&name[..name.floor_char_boundary(1000)]).await?;
        let claimed = self.aws.now();
        match &stored.value {
            Some(earlier) if earlier.sent => return Ok(()),
            Some(earlier) if !passed(earlier.claimed, STALE, claimed) => return Err(Error::Conflict(name)),
            _ => self.store.save(&mut stored, &SentAlert { claimed, sent: false }).await?,
        }
        send.await?;
        tracing::info!(target: "metrics", group, metric, value = 1);
        self.store.save(&mut stored, &SentAlert { claimed, sent: true }).await
    }
}
