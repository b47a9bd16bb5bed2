//! Sending a rollout's alerts and events.

use changeover_core::Alert;
use changeover_core::rollout::Rollout;
use changeover_core::text::console_link;
use serde_json::json;

use crate::{Engine, Result};

pub async fn announce(engine: &Engine, rollout: &Rollout, alert: Alert) -> Result<()> {
    let execution = engine.stack.execution_arn(rollout);
    let text = alert.text.map(|text| format!("{text}\n{}", console_link(&execution)));
    let detail = json!({
        "group": rollout.group,
        "rollout": rollout.id,
        "execution": execution,
        "status": rollout.status,
        "outcome": rollout.outcome(),
    });
    engine.alerts.send_with(&rollout.group, Alert { text, ..alert }, &detail).await
}
