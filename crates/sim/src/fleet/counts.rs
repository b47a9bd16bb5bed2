//! A group's running totals, and the extremes that the result reports.

use crate::time::Moment;

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {
        /// What one instance adds to its group, or the sum over a group.
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub(super) struct Counts { $($(#[$doc])* pub $name: u32),* }

        impl Counts {
            pub fn exchange(&mut self, old: Counts, new: Counts) {
                $(self.$name = self.$name + new.$name - old.$name;)*
            }
        }
    };
}

counts! {
    /// Units that Auto Scaling holds against the desired capacity.
    capacity,
    /// Units whose replacement must wait until they have gone.
    held,
    pending,
    leaving,
    /// In any hook, or on the way to one.
    hooked,
    powered,
    outdated,
    originals,
    flawed,
    serving,
    serving_units,
    /// DRAINING or terminating, and powered on.
    draining,
    /// DRAINING or in a termination hook, and powered on.
    waiting,
    warm,
    warm_outdated,
}

#[derive(Default)]
pub(super) struct GroupTally {
    pub launched: u32,
    /// How many of its next instances will never join their cluster.
    pub launches_to_break: u32,
    /// In the order that the boots began.
    pub boot_seconds: Vec<f64>,
    /// Names, in the order that they powered off.
    pub terminated: Vec<String>,
    pub first_update: Option<Moment>,
    pub last_outdated_off: Option<Moment>,
    pub lowest_serving: u32,
    pub lowest_serving_units: u32,
    pub most_draining: u32,
    pub peak_instances: u32,
    pub peak_desired: u32,
    /// Since when it would launch a flawed image, and for how long it would have before.
    pub exposed_since: Option<Moment>,
    pub exposed: u64,
    /// When a task first reached an instance that will crash it, and how long the image lasted from then.
    pub first_doomed: Option<Moment>,
    pub time_to_detect: Option<u64>,
    pub first_serving: u32,
    /// When it last had or would launch a flawed instance, or had fewer serving than at first.
    pub last_troubled: Moment,
}
