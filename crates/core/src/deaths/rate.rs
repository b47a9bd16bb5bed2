//! Deaths for the time that tasks have run, and how surprising one such rate is beside another.

use std::ops::Add;

use jiff::Timestamp;

use super::life::Life;

/// How many times higher a rate must be to matter, however certain the difference is.
const FAR: f64 = 3.0;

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
