//! Writes random scenarios: a small fleet, a policy, a new image, faults, and others' meddling.
//!
//! Every wait in them has an end, so each run must settle once its faults stop.

mod aws;
mod events;
mod fleet;
mod images;
mod tight;
mod upkeep;

use std::fmt::Display;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Any group, settings and meddling. A quarter of the images are flawed.
    Mixed,
    /// An ECS group with default settings gets a flawed image.
    Flawed,
    /// It gets a good one, while its services are flaky, have outages and are deployed.
    Noisy,
    /// As `Mixed`, always with faults, and reads are up to a minute old.
    Stale,
    /// The same with five minutes, the longest that AWS admits to.
    Staler,
    /// Up to three groups share a cluster that is full. A fifth of the images are flawed.
    Tight,
    /// Waves, ages, repairs, freezes and windows: on top of `Mixed`, or in a chain of groups.
    Upkeep,
}

impl Kind {
    pub const ALL: [Kind; 7] =
        [Kind::Mixed, Kind::Flawed, Kind::Noisy, Kind::Stale, Kind::Staler, Kind::Tight, Kind::Upkeep];
}

/// The text of the scenario for a seed.
pub fn scenario(kind: Kind, seed: u64) -> String {
    let mut draft = Draft {
        // Neighbouring seeds would otherwise begin with much the same numbers.
        rng: fastrand::Rng::with_seed(seed).fork(),
        text: format!("seed = {seed}\nuntil = \"6h\"\n"),
        vcpu_quota: None,
        more_tags: Vec::new(),
        fault_spans: if kind == Kind::Upkeep { &["10m", "40m", "90m"] } else { &["5m", "10m", "20m"] },
        staleness: match kind {
            Kind::Stale => Some("1m"),
            Kind::Staler => Some("5m"),
            _ => None,
        },
    };
    match kind {
        Kind::Mixed => draft.mixed(75),
        Kind::Stale | Kind::Staler => draft.mixed(100),
        Kind::Flawed => draft.flawed(),
        Kind::Noisy => draft.noisy(),
        Kind::Tight => draft.tight(),
        Kind::Upkeep => draft.upkeep(),
    }
    draft.text
}

struct Draft {
    rng: fastrand::Rng,
    text: String,
    staleness: Option<&'static str>,
    vcpu_quota: Option<u32>,
    /// How long the faults may last.
    fault_spans: &'static [&'static str],
    /// For `web`, beside those that its fleet draws.
    more_tags: Vec<(&'static str, &'static str)>,
}

impl Draft {
    fn mixed(&mut self, percent_with_faults: u32) {
        let web = self.fleet();
        let story = self.events(&web);
        self.faults(percent_with_faults);
        self.begin_expectations();
        if !story.kills_tasks {
            self.expect("tasks.killed", 0);
        }
        if !story.may_end_early && story.flaws == 0 {
            self.expect("groups.web.outdated", 0);
        }
        if story.has_only_a_flawed_image() && web.rolls_back {
            self.expect_rollback();
        } else if story.has_only_a_flawed_image() {
            self.expect("rollouts.0.outcome", if web.stalls { "\"aborted\"" } else { "\"failed\"" });
        }
        if !story.may_lose_room {
            self.expect_whole(&web.services);
        }
    }

    fn begin_expectations(&mut self) {
        self.table("[expect]");
        self.set("settled", true);
        self.expect("drains.timed_out", 0);
    }

    fn expect(&mut self, path: &str, value: impl Display) {
        self.set(&format!("\"{path}\""), value);
    }

    fn expect_rollback(&mut self) {
        self.expect("rollouts.0.outcome", "\"rolled-back\"");
        self.expect("groups.web.launches_flawed", false);
        self.expect("groups.web.flawed", 0);
    }

    fn expect_whole(&mut self, services: &[(&str, u32)]) {
        services.iter().for_each(|(name, count)| self.expect(&format!("services.{name}.healthy"), count));
    }

    fn event(&mut self, at: u32, action: &str) {
        self.table("[[event]]");
        self.say("at", format_args!("{at}s"));
        self.say("do", action);
    }

    fn on_group(&mut self, at: u32, action: &str) {
        self.event(at, action);
        self.say("group", "web");
    }

    fn table(&mut self, header: &str) {
        self.text += &format!("\n{header}\n");
    }

    fn set(&mut self, key: &str, value: impl Display) {
        self.text += &format!("{key} = {value}\n");
    }

    fn say(&mut self, key: &str, text: impl Display) {
        self.set(key, format_args!("\"{text}\""));
    }

    fn say_one_of(&mut self, key: &str, texts: &[&str]) {
        let text = self.pick(texts);
        self.say(key, text);
    }

    fn set_within(&mut self, key: &str, range: RangeInclusive<u32>) {
        let number = self.rng.u32(range);
        self.set(key, number);
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
