//! How AWS behaves in a run: its faults, the account's limits, and the reading of what its docs leave open.

use serde::{Deserialize, Serialize};

use super::Period;

/// Each is a probability per call or delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Faults {
    pub throttle: f64,
    pub lost_reply: f64,
    pub crash: f64,
    pub stale_read: f64,
    pub lose_event: f64,
    pub repeat_event: f64,
    pub delay_event: f64,
    /// When the faults end. Without it they last for the whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Aws {
    pub cloudtrail: bool,
    #[serde(skip_serializing_if = "super::is_default")]
    pub trail_events: TrailEvents,
    pub replace_while_draining: bool,
    pub decrement_again: bool,
    pub protection_holds_drain: bool,
    pub daemons_stop_early: bool,
    pub frees_at_stop_request: bool,
    pub busy_refuses_termination: bool,
    pub replicas_before_daemons: bool,
    pub abandon_runs_hooks: bool,
    /// The oldest that a stale read is.
    pub staleness: Period,
    pub event_delay: Period,
    pub trail_delay: Period,
    pub cold_start: Period,
    pub lambda_concurrency: u32,
    /// Calls a second, for reads and for writes each.
    pub auto_scaling_rate: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vcpu_quota: Option<u32>,
}

/// What the trail's event selectors let it log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrailEvents {
    #[default]
    All,
    Writes,
    Reads,
    Data,
}

impl Default for Aws {
    fn default() -> Self {
        Self {
            cloudtrail: true,
            trail_events: TrailEvents::All,
            replace_while_draining: true,
            decrement_again: true,
            protection_holds_drain: true,
            daemons_stop_early: false,
            frees_at_stop_request: true,
            busy_refuses_termination: true,
            replicas_before_daemons: false,
            abandon_runs_hooks: true,
            staleness: Period::seconds(10),
            event_delay: Period::seconds(1),
            trail_delay: Period::seconds(1),
            cold_start: Period::seconds(0),
            lambda_concurrency: 1000,
            auto_scaling_rate: 20,
            vcpu_quota: None,
        }
    }
}
