//! What a service's deaths were like before a rollout.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::life::{Life, Side, VISIBLE};
use super::outage;
use super::rate::Rate;

const LONGEST_AGE: SignedDuration = SignedDuration::from_hours(24);

/// How a service's tasks fared on the old instances in the hour before a rollout, outages aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usual {
    #[serde(rename = "r")]
    pub revision: u32,
    #[serde(rename = "d")]
    pub deaths: u32,
    #[serde(rename = "t")]
    pub task_seconds: u64,
    /// The ages of the running tasks, each up to a day.
    #[serde(rename = "a")]
    pub age_seconds: u64,
}

impl Usual {
    pub fn of(lives: &[Life], now: Timestamp) -> Usual {
        let lives = outage::excused(lives, &outage::find(lives, None, false, false));
        let old = || lives.iter().filter(|life| life.side == Side::Old);
        let latest = old().max_by_key(|life| (life.ended.is_none(), life.revision));
        let revision = latest.map_or(0, |life| life.revision);
        let own = || old().filter(|life| life.revision == revision);
        let ages =
            own().filter(|life| life.ended.is_none()).map(|life| life.age(now).min(LONGEST_AGE).as_secs());
        let Rate { deaths, seconds } = Rate::of(own(), now - VISIBLE, now);
        Usual { revision, deaths, task_seconds: seconds as u64, age_seconds: ages.sum::<i64>().max(0) as u64 }
    }

    /// Whether its tasks died so soon, wherever they ran, that none could be expected to last this long.
    pub fn dies_within(&self, span: SignedDuration) -> bool {
        self.deaths >= 3 && ((self.task_seconds / u64::from(self.deaths)) as i64) < span.as_secs()
    }

    /// With no death in sight, the tasks' ages show a quiet spell that goes back further than the hour.
    pub(super) fn before(&self, revision: u32, is_still_quiet: bool) -> Rate {
        let quiet = if is_still_quiet && self.deaths == 0 { self.age_seconds } else { 0 };
        let rate = Rate { deaths: self.deaths, seconds: self.task_seconds.max(quiet) as f64 };
        if revision == self.revision { rate } else { Rate::default() }
    }
}
