//! A real group's next rollout, played in the simulator.
//!
//! [`RealGroup`] reads the account, [`Script`] turns that into a scenario, and [`Rehearsal`] plays it.
//! A script is built from chosen names and numbers alone, so no secret of the account can reach it.

mod cluster;
mod groups;
mod play;
mod real;
mod script;
mod settings;
mod verdict;
mod workload;

pub use self::play::Rehearsal;
pub use self::real::RealGroup;
pub use self::script::{Script, Variation};

fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut counts = std::collections::BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_insert(0) += 1);
    // Of equals the last wins, which in reverse is the smallest.
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(item, _)| item)
}

fn period(span: jiff::SignedDuration) -> changeover_sim::scenario::Period {
    const LONGEST: i64 = 365 * 24 * 3600;
    changeover_sim::scenario::Period::seconds(span.as_secs().clamp(0, LONGEST).unsigned_abs())
}
