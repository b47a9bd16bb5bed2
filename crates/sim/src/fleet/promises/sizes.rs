//! The sizes that a group would have without changeover.

use super::BLIND_IN_TROUBLE;
use crate::fleet::group::Sizes;
use crate::time::Moment;

const MIN: usize = 0;
const DESIRED: usize = 1;
const MAX: usize = 2;

fn fields(sizes: Sizes) -> [u32; 3] {
    [sizes.min, sizes.desired, sizes.max]
}

pub(super) struct Baseline {
    seen: Sizes,
    /// What changeover's latest write left, until it has given everything back.
    written: Option<Sizes>,
    /// What it has tried to write since, with no reply. It cannot know that the call did nothing.
    unanswered: [Option<u32>; 3],
    /// For each size, the values that its owner may be taken to want.
    wanted: [Vec<u32>; 3],
    /// Each of the others' changes since the group was last restored, with what it replaced.
    changes: Vec<(Moment, [Vec<u32>; 3])>,
    /// When changeover last wrote, if its rollout has not read the group since.
    unchecked_write: Option<Moment>,
    /// Whether it has read the group since anyone else's write.
    has_seen_others: bool,
    /// Two writes came with no read in between, so one may have been lost or taken for the other.
    has_raced: bool,
}

impl Baseline {
    pub fn new(sizes: Sizes) -> Self {
        let wanted = fields(sizes).map(|size| vec![size]);
        Self {
            seen: sizes,
            written: None,
            unanswered: [None; 3],
            wanted,
            changes: Vec::new(),
            unchecked_write: None,
            has_seen_others: true,
            has_raced: false,
        }
    }

    /// The three must stay in order, so a size that someone sets may push the others.
    fn want(&mut self, field: usize, size: u32) {
        for (other, wanted) in self.wanted.iter_mut().enumerate() {
            if other == field || wanted.iter().any(|it| size.cmp(it) == other.cmp(&field)) {
                wanted.push(size);
            }
        }
    }

    /// A write of the value that changeover holds changes nothing. Only the trail shows it, and that
    /// can be lost, so the group may end at either value.
    pub fn hear_write(&mut self, values: [Option<u32>; 3], now: Moment) {
        let (seen, has_written) = (fields(self.seen), self.written.is_some());
        for field in (MIN..=MAX).filter(|field| has_written && values[*field] == Some(seen[*field])) {
            self.changes.push((now, self.wanted.clone()));
            self.want(field, seen[field]);
        }
    }

    /// `policy_wants` is the size that the group's scaling policy is after.
    pub fn follow_others(&mut self, sizes: Sizes, policy_wants: Option<u32>, now: Moment) {
        let (old, new) = (fields(std::mem::replace(&mut self.seen, sizes)), fields(sizes));
        if old == new {
            return;
        }
        self.changes.push((now, self.wanted.clone()));
        self.has_raced |= self.unchecked_write.is_some_and(|at| now.since(at) <= BLIND_IN_TROUBLE);
        self.has_seen_others = false;
        for field in (MIN..=MAX).filter(|field| old[*field] != new[*field]) {
            // A new bound drags the desired capacity along, and the minimum stops a policy that is on its
            // way down. Nobody need have asked for either value.
            let is_new_bound = [MIN, MAX].iter().any(|it| old[*it] != new[*it] && new[*it] == new[field]);
            let is_held_up = new[MIN] == new[field] && policy_wants.is_some_and(|size| size < new[field]);
            let was_dragged = field == DESIRED && (is_new_bound || is_held_up);
            match self.written {
                // Going back to what changeover wrote can pass unseen.
                Some(written) if fields(written)[field] == new[field] => self.has_raced = true,
                Some(_) if was_dragged => {}
                _ if self.unanswered[field] == Some(new[field]) => {}
                _ => self.wanted[field].clear(),
            }
            self.want(field, new[field]);
        }
    }

    pub fn hear_unanswered(&mut self, values: [Option<u32>; 3]) {
        self.unanswered = values;
    }

    pub fn follow_changeover(&mut self, sizes: Sizes, is_change_news: bool, now: Moment) {
        self.unanswered = [None; 3];
        self.has_raced |= is_change_news && !self.has_seen_others;
        self.unchecked_write = Some(now);
        (self.seen, self.written) = (sizes, Some(sizes));
    }

    pub fn hear_read(&mut self, seen: Moment) {
        self.unchecked_write.take_if(|at| *at <= seen);
        self.has_seen_others |= self.changed().is_none_or(|at| at <= seen);
    }

    pub fn changed(&self) -> Option<Moment> {
        self.changes.last().map(|(at, _)| *at)
    }

    /// The least and the most that changeover may take the owner's desired capacity to be.
    pub fn desired_range(&self, is_news: impl Fn(Moment) -> bool) -> (u32, u32) {
        let earlier = self.changes.iter().filter(|(at, _)| self.has_raced || is_news(*at));
        let all: Vec<&[Vec<u32>; 3]> = earlier.map(|(_, wanted)| wanted).chain([&self.wanted]).collect();
        let values =
            |bound: usize| all.iter().flat_map(move |it| it[DESIRED].iter().chain(&it[bound])).copied();
        let least = values(MAX).min().unwrap_or(0);
        let most = values(MIN).max().unwrap_or(0);
        if self.has_raced {
            (least.min(self.seen.desired), most.max(self.seen.desired))
        } else {
            (least, most)
        }
    }

    /// What the sizes should be, if they are not.
    pub fn owed(&self) -> Option<String> {
        let (seen, wanted) = (fields(self.seen), &self.wanted);
        let is_right = |field: usize| {
            // The three must stay in order, so one that someone moved may push another.
            let is_pushed_by = |other: usize| {
                wanted[other].contains(&seen[field])
                    && wanted[field].iter().any(|size| size.cmp(&seen[field]) == other.cmp(&field))
            };
            wanted[field].contains(&seen[field]) || (MIN..=MAX).any(is_pushed_by)
        };
        let show = |[min, desired, max]: [u32; 3]| format!("min {min}, desired {desired}, max {max}");
        let latest = wanted.each_ref().map(|sizes| sizes.last().copied().unwrap_or(0));
        let is_wrong = self.written.is_some() && !self.has_raced && !(MIN..=MAX).all(is_right);
        is_wrong.then(|| format!("is left with {}, and its owner set {}", show(seen), show(latest)))
    }

    /// Accepts the desired capacity as it stands, and a maximum that has been raised to it.
    pub fn allow_extra(&mut self) {
        self.want(DESIRED, self.seen.desired);
    }

    /// Takes the present sizes to be the owner's.
    pub fn settle(&mut self) {
        if self.written.is_some() {
            *self = Self::new(self.seen);
        }
    }
}
