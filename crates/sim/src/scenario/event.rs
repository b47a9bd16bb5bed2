//! What happens to the fleet during a run.

use std::fmt;
use std::str::FromStr;

use serde::ser::{Error, SerializeMap};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{AlarmState, Launch, Period, Tags};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    pub at: Period,
    #[serde(rename = "do")]
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case", deny_unknown_fields)]
pub enum Action {
    UpdateLaunch {
        group: String,
        flaw: Option<Flaw>,
        /// Another way to launch, from now on.
        launch: Option<Launch>,
        /// How long the tasks that the flaw crashes run first.
        after: Option<Period>,
        /// Events that give the same name publish the same image.
        image: Option<String>,
        cpu: Option<u32>,
        memory: Option<u32>,
        #[serde(rename = "type")]
        instance_type: Option<String>,
        trunking: Option<bool>,
    },
    CrashService {
        service: String,
        #[serde(rename = "for")]
        lasts: Period,
        /// Its successors never reach RUNNING.
        #[serde(default)]
        at_start: bool,
    },
    DeployService {
        service: String,
        fails_for: Option<Period>,
    },
    Resize {
        group: String,
        min: Option<u32>,
        max: Option<u32>,
        desired: Option<u32>,
    },
    ScheduledAction {
        group: String,
        min: Option<u32>,
        max: Option<u32>,
        desired: Option<u32>,
    },
    ScalingPolicy {
        group: String,
        desired: u32,
        #[serde(default)]
        simple: bool,
    },
    /// A group of the same name is resized somewhere that forwards its events to this bus.
    ResizeElsewhere {
        group: String,
        desired: u32,
        #[serde(rename = "in")]
        place: Elsewhere,
    },
    ZoneOutage {
        zone: u32,
        #[serde(rename = "for")]
        lasts: Period,
    },
    StopSsmAgent {
        instance: String,
    },
    AddZone {
        group: String,
    },
    InstanceRefresh {
        group: String,
        batch: Option<u32>,
        pause: Option<Period>,
        #[serde(default)]
        new_image: bool,
        flaw: Option<Flaw>,
    },
    StackRollingUpdate {
        group: String,
        batch: Option<u32>,
        pause: Option<Period>,
        flaw: Option<Flaw>,
    },
    DeleteGroup {
        group: String,
    },
    Terminate {
        instance: String,
        #[serde(default)]
        decrement: bool,
    },
    MarkUnhealthy {
        instance: String,
    },
    PowerOff {
        instance: String,
    },
    SpotInterruption {
        instance: String,
    },
    Protect {
        instance: String,
    },
    Unprotect {
        instance: String,
    },
    DisconnectAgent {
        instance: String,
        #[serde(rename = "for")]
        lasts: Option<Period>,
    },
    /// ECS reports it IMPAIRED. Its tasks go on running, and no other can start there.
    ImpairRuntime {
        instance: String,
        #[serde(rename = "for")]
        lasts: Option<Period>,
    },
    /// The group's next instance never joins its cluster, although its image is sound.
    BreakNextLaunch {
        group: String,
    },
    RegisterAgain {
        instance: String,
    },
    Tag {
        group: Option<String>,
        node: Option<String>,
        instance: Option<String>,
        tags: Tags,
    },
    Untag {
        group: Option<String>,
        node: Option<String>,
        instance: Option<String>,
        keys: Vec<String>,
    },
    Alarm {
        name: String,
        state: AlarmState,
    },
    FailCalls {
        operation: String,
        code: String,
        message: Option<String>,
        #[serde(rename = "for")]
        lasts: Period,
    },
    StopExecution {
        group: String,
    },
    RedriveExecution {
        group: String,
    },
    StartExecution {
        group: String,
        /// The execution's input as JSON text, if it is more than the group's name.
        input: Option<String>,
    },
    Run {
        command: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Elsewhere {
    AnotherAccount,
    AnotherRegion,
}

impl Action {
    /// An `update-launch` that changes only the image.
    pub fn new_image(group: &str, flaw: Option<Flaw>, after: Option<Period>) -> Self {
        let (launch, image, cpu, memory, instance_type, trunking) = Default::default();
        let group = group.to_owned();
        Self::UpdateLaunch { group, flaw, after, launch, image, cpu, memory, instance_type, trunking }
    }
}

/// A file holds an action's settings beside `do`, not inside it.
impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let action = serde_json::to_value(&self.action).map_err(S::Error::custom)?;
        let mut table = serializer.serialize_map(None)?;
        table.serialize_entry("at", &self.at)?;
        for (name, settings) in action.as_object().into_iter().flatten() {
            table.serialize_entry("do", name)?;
            for (key, value) in settings.as_object().into_iter().flatten() {
                if *value != Value::Null {
                    table.serialize_entry(key, value)?;
                }
            }
        }
        table.end()
    }
}

/// What is wrong with an image.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Flaw {
    NoCapacity,
    NoAgent,
    Unhealthy,
    Crashes(String),
    /// The service's tasks go from PENDING to STOPPED.
    CannotStart(String),
}

impl FromStr for Flaw {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, service) = text.split_once(':').unwrap_or((text, ""));
        match (kind.trim().to_lowercase().as_str(), service.trim()) {
            ("no-capacity", "") => Ok(Self::NoCapacity),
            ("no-agent", "") => Ok(Self::NoAgent),
            ("unhealthy", "") => Ok(Self::Unhealthy),
            ("crashes", service) if !service.is_empty() => Ok(Self::Crashes(service.to_owned())),
            ("cannot-start", service) if !service.is_empty() => Ok(Self::CannotStart(service.to_owned())),
            _ => Err(format!(
                "unknown flaw `{text}`, expected no-capacity, no-agent, unhealthy, crashes:SERVICE or cannot-start:SERVICE"
            )),
        }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCapacity => f.write_str("no-capacity"),
            Self::NoAgent => f.write_str("no-agent"),
            Self::Unhealthy => f.write_str("unhealthy"),
            Self::Crashes(service) => write!(f, "crashes:{service}"),
            Self::CannotStart(service) => write!(f, "cannot-start:{service}"),
        }
    }
}

written_as_text!(Flaw);
