//! How AWS behaves: its faults, its delays, and a reading of each thing that its docs leave open.

use super::Draft;

const READINGS: [&str; 9] = [
    "cloudtrail",
    "replace-while-draining",
    "decrement-again",
    "protection-holds-drain",
    "daemons-stop-early",
    "frees-at-stop-request",
    "busy-refuses-termination",
    "replicas-before-daemons",
    "abandon-runs-hooks",
];

/// Of the usual instance type.
const VCPUS: u32 = 2;

impl Draft {
    pub(super) fn faults(&mut self, percent: u32) {
        if self.chance(percent) {
            self.table("[faults]");
            self.say_one_of("until", self.fault_spans);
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
                if self.chance(45) || (fault == "stale-read" && self.staleness.is_some()) {
                    let rate: f64 = self.pick(&rates);
                    self.set(fault, format_args!("{rate:?}"));
                }
            }
        }
        self.account();
    }

    /// Leaves the account room for only a few more instances, which may be less than the surge.
    pub(super) fn limit_vcpus(&mut self, instances: u32) {
        self.vcpu_quota = Some(VCPUS * (instances + self.rng.u32(1..=3)));
    }

    fn account(&mut self) {
        self.table("[aws]");
        for reading in READINGS {
            let value = self.chance(60);
            self.set(reading, value);
        }
        if let Some(staleness) = self.staleness {
            self.say("staleness", staleness);
        }
        if let Some(quota) = self.vcpu_quota {
            self.set("vcpu-quota", quota);
        }
        self.say_one_of("event-delay", &["1s", "200ms..2s", "500ms..5s"]);
        self.say_one_of("trail-delay", &["1s", "2s..20s", "5s..2m"]);
        self.say_one_of("cold-start", &["0s", "200ms..1s", "500ms..2s"]);
        for (limit, low) in [("lambda-concurrency", 10), ("auto-scaling-rate", 2)] {
            if self.chance(15) {
                self.set(limit, low);
            }
        }
    }
}
