//! A value with its recent past, for reads that are eventually consistent.

use crate::time::{MINUTE, Moment};

/// The longest that AWS says a read may lag.
const KEPT: u64 = 5 * MINUTE;

pub(super) struct History<T> {
    current: T,
    since: Moment,
    /// Earlier values with the moment that each began, oldest first.
    past: Vec<(Moment, T)>,
}

impl<T: Clone> History<T> {
    pub fn new(now: Moment, value: T) -> Self {
        Self { current: value, since: now, past: Vec::new() }
    }

    pub fn now(&self) -> &T {
        &self.current
    }

    /// `None` if the thing did not exist yet.
    pub fn at(&self, moment: Moment) -> Option<&T> {
        if moment >= self.since {
            return Some(&self.current);
        }
        self.past.iter().rev().find(|(began, _)| *began <= moment).map(|(_, value)| value)
    }

    pub fn set(&mut self, now: Moment, value: T)
    where
        T: PartialEq,
    {
        if self.current != value {
            *self.change(now) = value;
        }
    }

    pub fn change(&mut self, now: Moment) -> &mut T {
        if now > self.since {
            self.past.push((self.since, self.current.clone()));
            self.since = now;
            let old = self.past.partition_point(|(began, _)| now.since(*began) > KEPT);
            self.past.drain(..old.saturating_sub(1));
        }
        &mut self.current
    }
}
