//! Telling our changes to a group's sizes from other people's.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::ReadAge;
use crate::time::{LONGEST_STALE, passed, seconds};
use crate::{Sizes, Units};

/// How long our own calls are remembered. A report of a call that is older cannot be told from them.
const MEMORY: SignedDuration = SignedDuration::from_mins(30);

/// One call that set some of a group's sizes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resize {
    pub at: Timestamp,
    /// Minimum, desired and maximum, where the call gave them.
    pub values: [Option<Units>; 3],
}

impl Resize {
    /// The call that writes only what differs.
    pub fn between(from: Sizes, to: Sizes, at: Timestamp) -> Resize {
        Resize { at, values: from.changes_to(to) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SizeBaseline {
    /// What the sizes would be without this rollout.
    pub baseline: Sizes,
    /// What they were last known to be.
    pub held: Sizes,
    writing: Option<Write>,
    /// What a stale read could still show, and when that was replaced: the latest, and those before it.
    earlier: Option<(Sizes, Timestamp)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    older: Vec<(Sizes, Timestamp)>,
    /// What our last write left, and when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    written: Option<(Sizes, Timestamp)>,
    /// As of when each size's baseline is known.
    as_of: [Timestamp; 3],
    own_calls: Vec<Resize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Write {
    to: Sizes,
    /// The desired capacity moves instance by instance, so it can be left part of the way.
    stepwise: bool,
}

impl SizeBaseline {
    pub fn new(sizes: Sizes, now: Timestamp) -> SizeBaseline {
        SizeBaseline { baseline: sizes, held: sizes, as_of: [now; 3], ..SizeBaseline::default() }
    }

    /// For the group's next rollout, whose reads may still show what this one replaced.
    pub fn succeeded_by(mut self, sizes: Sizes, now: Timestamp) -> SizeBaseline {
        self.replace(sizes, now);
        SizeBaseline { earlier: self.earlier, older: self.older, ..SizeBaseline::new(sizes, now) }
    }

    /// The surge that is held now.
    pub fn extra(&self) -> Units {
        self.held.desired - self.baseline.desired
    }

    /// The sizes that hold `extra` units. The minimum keeps a scaling policy from taking them away.
    pub fn with_extra(&self, extra: Units) -> Sizes {
        let desired = self.baseline.desired + extra;
        match extra {
            Units::ZERO => self.baseline,
            _ => Sizes { min: desired, desired, max: self.baseline.max.max(desired) },
        }
    }

    pub fn is_at_baseline(&self) -> bool {
        self.held == self.baseline && self.writing.is_none()
    }

    /// Notes a change before it is made.
    pub fn begin_write(&mut self, to: Sizes, stepwise: bool) {
        self.writing = Some(Write { to, stepwise });
    }

    /// The change that was noted is known not to have been tried.
    pub fn cancel_write(&mut self) {
        self.writing = None;
    }

    /// The part of the change that moves the desired capacity is known not to have happened.
    pub fn cancel_shift(&mut self) {
        if let Some(write) = &mut self.writing {
            write.to.desired = self.held.desired;
        }
    }

    /// Auto Scaling has accepted a call that left these sizes.
    pub fn note_written(&mut self, sizes: Sizes, at: Timestamp) {
        self.replace(sizes, at);
        self.written = Some((sizes, at));
    }

    /// Every call of the change that was noted has been accepted.
    pub fn end_write(&mut self, at: Timestamp) {
        if let Some(write) = self.writing.take() {
            self.note_written(write.to, at);
        }
    }

    fn replace(&mut self, sizes: Sizes, at: Timestamp) {
        if sizes != self.held {
            self.older.extend(self.earlier.replace((self.held, at)));
            self.older.retain(|(_, replaced)| !passed(*replaced, LONGEST_STALE, at));
            self.held = sizes;
        }
    }

    /// Whether a size differs from what is held by having a value that it had until lately. The owner may have
    /// put that back, which the trail, a later launch or time will tell.
    pub fn may_be_stale(&self, seen: Sizes, age: ReadAge) -> bool {
        let replaced = self.older.iter().chain(&self.earlier).filter(|(_, at)| age.may_be_before(*at));
        let mut earlier = replaced
            .flat_map(|(sizes, _)| self.held.changes_to(*sizes).into_iter().zip(self.held.changes_to(seen)));
        earlier.any(|(then, now)| then.is_some() && then == now)
    }

    /// Takes in an observation. `may_yet_show` says that a write with no reply could still become visible.
    /// Returns false if the observation cannot be interpreted yet.
    pub fn reconcile(&mut self, seen: Sizes, may_yet_show: bool, age: ReadAge) -> bool {
        if self.may_be_stale(seen, age)
            || self.writing.as_ref().is_some_and(|write| seen != write.to && may_yet_show)
        {
            return false;
        }
        if let Some(write) = self.writing.take() {
            let before = self.held;
            let ours = |seen: Units, to: Units, before: Units| if seen == to { to } else { before };
            let between = before.desired.min(write.to.desired)..=before.desired.max(write.to.desired);
            let part_way = write.stepwise && between.contains(&seen.desired);
            let reached = Sizes {
                min: ours(seen.min, write.to.min, before.min),
                desired: if part_way {
                    seen.desired
                } else {
                    ours(seen.desired, write.to.desired, before.desired)
                },
                max: ours(seen.max, write.to.max, before.max),
            };
            if reached != before {
                self.note_written(reached, age.now);
            }
        }
        // If our last write shows again, the read that put something else in its place was the older.
        if self.written.is_none_or(|(written, at)| written != seen || passed(at, LONGEST_STALE * 2, age.now))
        {
            self.adopt(seen, age.now);
        }
        self.replace(seen, age.now);
        true
    }

    /// Returns whether it took these sizes for someone else's change.
    pub fn note_resize(&mut self, seen: Sizes, age: ReadAge) -> bool {
        self.writing.is_none() && seen != self.held && self.reconcile(seen, false, age)
    }

    pub fn note_own(&mut self, call: Resize) {
        self.own_calls.retain(|earlier| !passed(earlier.at, MEMORY, call.at));
        self.own_calls.push(call);
    }

    /// Whether a call that the trail reports is surely someone else's.
    pub fn is_foreign(&self, call: &Resize, now: Timestamp) -> bool {
        !passed(call.at, MEMORY / 2, now) && self.own_calls.iter().all(|own| own.values != call.values)
    }

    /// Takes in someone else's call from the trail. No read shows one that wrote the value which was
    /// there already, such as a desired capacity of 4 while 3 and a surge of 1 are held, or one that
    /// we wrote over at once. Noting a call twice, or after a later change, does nothing.
    pub fn note_foreign(&mut self, call: &Resize) {
        let newer = |index: usize| call.values[index].filter(|_| call.at > self.as_of[index]);
        let values = [0, 1, 2].map(newer);
        self.rebase(Resize { at: call.at, values });
        // A call after our last also says what the sizes are now. The trail gives whole seconds.
        if self.writing.is_none() && self.written.is_none_or(|(_, at)| call.at > at) {
            self.replace(self.held.with(values), call.at + seconds(1));
        }
    }

    fn adopt(&mut self, seen: Sizes, now: Timestamp) {
        let mut change = Resize::between(self.held, seen, now);
        // Putting the old maximum back, as Terraform does, cuts the desired capacity down to it.
        // Nobody asked for that value.
        if seen.max < self.held.max && seen.max == self.baseline.max && seen.desired == seen.max {
            change.values[1] = None;
        }
        self.rebase(change);
    }

    /// Each size that someone else wrote becomes its own baseline, and the others make way.
    fn rebase(&mut self, change: Resize) {
        self.baseline = self.baseline.with(change.values);
        for (as_of, value) in self.as_of.iter_mut().zip(change.values) {
            *as_of = value.map_or(*as_of, |_| change.at);
        }
    }
}
