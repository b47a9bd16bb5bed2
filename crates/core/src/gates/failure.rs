//! Why an instance does not count as serving.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateFailure {
    Launching,
    Unhealthy,
    NotJoined { cluster: String },
    AgentDisconnected,
    Impaired,
    DaemonNotRunning { service: String },
    Balancer { name: String, state: String },
    Check { setting: String, detail: String },
    SignalledFailure,
    NotDescribed,
}

impl GateFailure {
    /// For any gate that a setting asks for.
    pub fn check(setting: &str, detail: &str) -> GateFailure {
        GateFailure::Check { setting: setting.to_owned(), detail: detail.to_owned() }
    }

    /// Whether this shows that the instance does no work, rather than leaving it in doubt.
    pub fn is_certain(&self) -> bool {
        match self {
            Self::Launching | Self::Unhealthy | Self::SignalledFailure => true,
            Self::Balancer { state, .. } => matches!(state.as_str(), "unhealthy" | "OutOfService"),
            _ => false,
        }
    }
}

impl fmt::Display for GateFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Launching => write!(f, "is still launching"),
            Self::Unhealthy => write!(f, "is unhealthy in Auto Scaling"),
            Self::NotJoined { cluster } => write!(f, "has not joined ECS cluster {cluster}"),
            Self::AgentDisconnected => write!(f, "has a disconnected ECS agent"),
            Self::Impaired => write!(f, "is IMPAIRED in ECS"),
            Self::DaemonNotRunning { service } => write!(f, "does not run ECS daemon {service}"),
            Self::Balancer { name, state } => write!(f, "is {state} as a load balancer target in {name}"),
            Self::Check { setting, detail } => write!(f, "has not passed {setting} ({detail})"),
            Self::SignalledFailure => write!(f, "signalled that it failed"),
            Self::NotDescribed => write!(f, "is not yet described by EC2"),
        }
    }
}
