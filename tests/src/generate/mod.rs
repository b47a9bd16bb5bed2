//! Writes random scenarios: a small fleet, a policy, a new image, faults, and others' meddling.
//!
//! Every wait in them has an end, so each run must settle once its faults stop.

mod events;
mod fleet;

use std::fmt::Display;
use std::ops::RangeInclusive;

/// The text of the scenario for a seed.
pub fn scenario(seed: u64) -> String {
    let mut draft = Draft {
        // Neighbouring seeds would otherwise begin with much the same numbers.
        rng: fastrand::Rng::with_seed(seed).fork(),
        text: format!("seed = {seed}\nuntil = \"6h\"\n"),
    };
    let web = draft.fleet();
    let story = draft.events(&web);
    draft.faults();
    draft.table("[expect]");
    draft.set("settled", true);
    draft.set("\"drains.timed_out\"", 0);
    if !story.kills_tasks {
        draft.set("\"tasks.killed\"", 0);
    }
    if !story.may_end_early {
        draft.set("\"groups.web.outdated\"", 0);
    }
    draft.text
}

struct Draft {
    rng: fastrand::Rng,
    text: String,
}

impl Draft {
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

    fn faults(&mut self) {
        if self.chance(75) {
            self.table("[faults]");
            self.say_one_of("until", &["5m", "10m", "20m"]);
            let rates = [
                ("throttle", [0.02, 0.1, 0.3]),
                ("lost-reply", [0.01, 0.03, 0.1]),
                ("crash", [0.005, 0.02, 0.05]),
                ("stale-read", [0.1, 0.5, 1.0]),
                ("lose-event", [0.1, 0.5, 1.0]),
                ("repeat-event", [0.1, 0.3, 1.0]),
                ("delay-event", [0.1, 0.3, 1.0]),
            ];
            for (fault, rates) in rates {
                if self.chance(45) {
                    let rate: f64 = self.pick(&rates);
                    self.set(fault, format_args!("{rate:?}"));
                }
            }
        }
        self.table("[aws]");
        for reading in ["cloudtrail", "replace-while-draining", "decrement-again", "daemons-stop-early"] {
            let value = self.chance(60);
            self.set(reading, value);
        }
    }
}
