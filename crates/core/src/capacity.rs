//! Capacity, as Auto Scaling counts it.

use std::{fmt, iter, ops};

use serde::{Deserialize, Serialize};

/// Capacity units. They equal instances only in a group without weights. Subtraction stops at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Units(pub u32);

impl Units {
    pub const ZERO: Units = Units(0);

    /// Subtracts `weight` if there is that much, and says whether there was.
    pub fn take(&mut self, weight: Units) -> bool {
        self.0.checked_sub(weight.0).map(|rest| self.0 = rest).is_some()
    }

    /// How many instances of this weight fit in so many units. At least one.
    pub fn instances(self, weight: Units) -> u32 {
        (self.0 / weight.0.max(1)).max(1)
    }
}

impl ops::Add for Units {
    type Output = Units;

    fn add(self, other: Units) -> Units {
        Units(self.0 + other.0)
    }
}

impl ops::Sub for Units {
    type Output = Units;

    fn sub(self, other: Units) -> Units {
        Units(self.0.saturating_sub(other.0))
    }
}

impl iter::Sum for Units {
    fn sum<I: Iterator<Item = Units>>(all: I) -> Units {
        Units(all.map(|units| units.0).sum())
    }
}

impl fmt::Display for Units {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    pub min: Units,
    pub desired: Units,
    pub max: Units,
}

impl Sizes {
    pub fn new(min: u32, desired: u32, max: u32) -> Sizes {
        Sizes { min: Units(min), desired: Units(desired), max: Units(max) }
    }

    /// With each of the minimum, desired and maximum that is given. The others make way.
    pub fn with(self, [min, desired, max]: [Option<Units>; 3]) -> Sizes {
        let max = max.unwrap_or(self.max).max(min.max(desired).unwrap_or_default());
        let min = min.unwrap_or(self.min).min(desired.unwrap_or(max));
        Sizes { min, desired: desired.unwrap_or(self.desired).clamp(min, max), max }
    }

    /// The minimum, desired and maximum of `to`, each only if it differs.
    pub fn changes_to(self, to: Sizes) -> [Option<Units>; 3] {
        let pairs = [(self.min, to.min), (self.desired, to.desired), (self.max, to.max)];
        pairs.map(|(from, to)| (from != to).then_some(to))
    }
}
