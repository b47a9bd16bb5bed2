//! Deaths for the time that tasks have run, and how surprising one such rate is beside another.

use std::ops::Add;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::life::{Life, Side, VISIBLE};
use super::outage;

/// How many times higher a rate must be to matter, however certain the difference is.
const FAR: f64 = 3.0;
const LONGEST_AGE: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rate {
    pub deaths: u32,
    pub seconds: f64,
}

impl Add for Rate {
    type Output = Rate;

    fn add(self, other: Rate) -> Rate {
        Rate { deaths: self.deaths + other.deaths, seconds: self.seconds + other.seconds }
    }
}

impl Rate {
    pub fn of<'a>(lives: impl Iterator<Item = &'a Life<'a>>, from: Timestamp, to: Timestamp) -> Rate {
        let within = |life: &Life| Rate {
            deaths: life.died().is_some_and(|at| from < at && at <= to).into(),
            seconds: life
                .ended
                .unwrap_or(to)
                .min(to)
                .duration_since(life.began.max(from))
                .as_secs_f64()
                .max(0.0),
        };
        lives.map(within).fold(Rate::default(), Add::add)
    }

    pub fn is_far_above(self, other: Rate) -> bool {
        f64::from(self.deaths) * other.seconds >= FAR * f64::from(other.deaths) * self.seconds
    }

    /// At most the chance that this side has so many of the deaths, if tasks die alike on both.
    ///
    /// With a hundredth of the running time and all of three deaths, it is 0.01³. Where the other side has
    /// deaths too, this is the Chernoff bound on the binomial tail.
    pub fn chance_against(self, other: Rate) -> f64 {
        let (own, all) = (self.seconds.max(1.0), self + other);
        let surprise = |deaths: u32, seconds: f64| match f64::from(deaths) {
            0.0 => 0.0,
            deaths => deaths * (deaths / (f64::from(all.deaths) * seconds / (own + other.seconds))).ln(),
        };
        match other.seconds > 0.0 && f64::from(self.deaths) * other.seconds > f64::from(other.deaths) * own {
            true => (-surprise(self.deaths, own) - surprise(other.deaths, other.seconds)).exp(),
            false => 1.0,
        }
    }
}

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
