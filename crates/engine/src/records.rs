//! Every kind of record in the table.

use changeover_core::deaths::FailedImage;
use changeover_core::drain::{Drain, DrainedHost};
use changeover_core::freeze::Freezes;
use changeover_core::repoint::SeenSources;
use changeover_core::rollout::{Orders, Rollout};
use changeover_core::scale_out::Cooldown;
use changeover_core::steering::ByHand;
use changeover_core::trigger::LastSeen;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::store::Record;

/// A rollout that has ended. Its name is the group's, a colon and the rollout's id.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PastRollout(pub Rollout);

/// The group that last started drains in a cluster. Others wait until those drains are visible.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterTurn {
    pub group: String,
    pub until: Timestamp,
    /// The group that last began to replace instances while the cluster was full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved_by: Option<String>,
}

/// Exists while a rollout runs. Every wake-up rewrites it, with or without a token to use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskToken {
    pub token: Option<String>,
}

/// Stored before sending, to keep out a second sender, and again afterwards. A sender that dies in
/// between has its message sent again, which is better than losing it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentAlert {
    pub claimed: Timestamp,
    pub sent: bool,
}

/// While this exists, no hook is installed and no rollout starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removal {
    pub since: Timestamp,
}

impl Removal {
    pub const NAME: &str = "stack";
}

/// Exists while the rule for tasks' events is enabled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskEvents {
    pub since: Timestamp,
}

impl TaskEvents {
    pub const NAME: &str = "stack";
}

macro_rules! records {
    ($($record:ty = $kind:literal $(for $days:literal days)?;)*) => {
        $(impl Record for $record {
            const KIND: &'static str = $kind;
            $(const KEPT: Option<SignedDuration> = Some(SignedDuration::from_hours($days * 24));)?
        })*
    };
}

records! {
    ByHand = "by-hand" for 400 days;
    ClusterTurn = "turn" for 1 days;
    Cooldown = "cooldown" for 7 days;
    DrainedHost = "host" for 7 days;
    FailedImage = "failed-image" for 7 days;
    Freezes = "freeze";
    LastSeen = "watch";
    Orders = "intent";
    PastRollout = "past" for 400 days;
    Removal = "removal";
    Rollout = "rollout";
    SeenSources = "sources";
    SentAlert = "announced" for 30 days;
    TaskEvents = "task-events";
    TaskToken = "token";
}

impl Record for Drain {
    const KIND: &'static str = "drain";

    fn take_notes(&mut self, notes: &[String]) -> serde_json::Result<()> {
        self.note_ends(notes.iter().map(|note| serde_json::from_str(note)).collect::<Result<_, _>>()?);
        Ok(())
    }
}
