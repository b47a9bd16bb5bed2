//! Telling our changes to a group's sizes from other people's.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fleet::Sizes;
use crate::time::{STALE, passed};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// What the sizes would be without this rollout.
    pub baseline: Sizes,
    /// What they were last known to be.
    pub held: Sizes,
    writing: Option<Write>,
    /// What a stale read could still show, and when that was replaced.
    earlier: Option<(Sizes, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Write {
    to: Sizes,
    /// The desired capacity moves instance by instance, so it can be left part of the way.
    stepwise: bool,
}

impl Ledger {
    pub fn new(sizes: Sizes) -> Ledger {
        Ledger { baseline: sizes, held: sizes, writing: None, earlier: None }
    }

    /// The capacity that is borrowed now.
    pub fn extra(&self) -> u32 {
        self.held.desired.saturating_sub(self.baseline.desired)
    }

    /// The sizes that hold `extra` units. The minimum keeps a scaling policy from taking them away.
    pub fn with_extra(&self, extra: u32) -> Sizes {
        let desired = self.baseline.desired + extra;
        match extra {
            0 => self.baseline,
            _ => Sizes { min: desired, desired, max: self.baseline.max.max(desired) },
        }
    }

    pub fn is_square(&self) -> bool {
        self.held == self.baseline && self.writing.is_none()
    }

    /// Notes a change before it is made.
    pub fn intend(&mut self, to: Sizes, stepwise: bool) {
        self.writing = Some(Write { to, stepwise });
    }

    /// The change that was noted is known not to have been tried.
    pub fn withdraw(&mut self) {
        self.writing = None;
    }

    /// Takes in an observation. `may_yet_show` says that our last write could still become visible.
    /// Returns false if the observation cannot be interpreted yet.
    pub fn reconcile(&mut self, seen: Sizes, may_yet_show: bool, now: Timestamp) -> bool {
        if let Some(write) = self.writing.clone() {
            if seen != write.to && may_yet_show {
                return false;
            }
            let before = self.held;
            let ours = |seen: u32, to: u32, before: u32| if seen == to { to } else { before };
            let between = before.desired.min(write.to.desired)..=before.desired.max(write.to.desired);
            let part_way = write.stepwise && between.contains(&seen.desired);
            self.held = Sizes {
                min: ours(seen.min, write.to.min, before.min),
                desired: if part_way {
                    seen.desired
                } else {
                    ours(seen.desired, write.to.desired, before.desired)
                },
                max: ours(seen.max, write.to.max, before.max),
            };
            self.writing = None;
            self.earlier = Some((before, now));
        }
        if seen != self.held {
            if self.earlier.is_some_and(|(sizes, at)| sizes == seen && !passed(at, STALE, now)) {
                return false;
            }
            self.adopt(seen);
        }
        true
    }

    /// Each size that someone else wrote becomes its own baseline.
    fn adopt(&mut self, seen: Sizes) {
        let (held, baseline) = (self.held, &mut self.baseline);
        // Putting the old maximum back, as Terraform does, cuts the desired capacity down to it.
        // Nobody asked for that value.
        let cut = seen.max < held.max && seen.max == baseline.max && seen.desired == seen.max;
        if seen.min != held.min {
            baseline.min = seen.min;
        }
        if seen.max != held.max {
            baseline.max = seen.max;
        }
        if seen.desired != held.desired && !cut {
            baseline.desired = seen.desired;
            baseline.max = baseline.max.max(seen.desired);
            baseline.min = baseline.min.min(seen.desired);
        }
        if seen.min != held.min {
            baseline.max = baseline.max.max(baseline.min);
        }
        baseline.min = baseline.min.min(baseline.max);
        baseline.desired = baseline.desired.clamp(baseline.min, baseline.max);
        self.held = seen;
    }
}
