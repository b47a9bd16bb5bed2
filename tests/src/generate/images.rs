//! An ECS group with default settings, which must refuse a flawed image and take a good one.

use super::Draft;

const NAMES: [&str; 6] = ["orders", "billing", "search", "mailer", "ledger", "render"];

impl Draft {
    pub(super) fn flawed(&mut self) {
        let services = self.cluster(false);
        let (victim, _) = self.pick(&services);
        let has_daemon = self.daemon();
        self.on_group(60, "update-launch");
        let kind = self.rng.u32(..10);
        let is_late = matches!(kind, 3 | 4);
        match kind {
            0 => self.say_one_of("flaw", &["no-agent", "no-capacity"]),
            1 if has_daemon => self.say("flaw", "crashes:logs"),
            2 => self.say("flaw", format_args!("cannot-start:{victim}")),
            _ => self.say("flaw", format_args!("crashes:{victim}")),
        }
        if is_late {
            self.say_one_of("after", &["30s", "90s", "3m", "1m..5m", "5m"]);
        }
        self.faults(30);
        self.table("[expect]");
        self.expect("drains.timed_out", 0);
        self.expect("tasks.killed", 0);
        if is_late {
            // A small group may be replaced before its tasks have died repeatedly. Then there is only the alert.
            self.expect("alerts", format_args!("\"contains service {victim}\""));
        } else {
            self.set("settled", true);
            self.expect_rollback();
            self.expect_whole(&services);
        }
    }

    pub(super) fn noisy(&mut self) {
        let is_flaky = self.chance(60);
        let services = self.cluster(is_flaky);
        self.daemon();
        // A service's usual rate of deaths takes a while to show.
        let begins = if is_flaky { 3600 } else { 60 };
        self.on_group(begins, "update-launch");
        for _ in 0..self.rng.u32(u32::from(!is_flaky)..=2) {
            let (at, (service, _)) = (begins + self.rng.u32(0..900), self.pick(&services));
            if self.chance(50) {
                self.event(at, "crash-service");
                self.say_one_of("for", &["20s", "2m", "5m", "10m"]);
                let at_start = self.chance(30);
                self.set("at-start", at_start);
            } else {
                self.event(at, "deploy-service");
                if self.chance(60) {
                    self.say_one_of("fails-for", &["2m", "8m", "15m"]);
                }
            }
            self.say("service", service);
        }
        self.faults(30);
        self.table("[expect]");
        self.expect("drains.timed_out", 0);
        self.expect("tasks.killed", 0);
        self.expect("rollouts.0.outcome", "\"succeeded\"");
        self.expect("groups.web.originals", 0);
    }

    /// Returns the replica services, each with its count. They fill half of the cluster at most.
    fn cluster(&mut self, is_flaky: bool) -> Vec<(&'static str, u32)> {
        let hosts = self.pick(&[2, 3, 4, 6, 8, 12, 20, 30]);
        self.table("[[group]]");
        self.say("name", "web");
        self.set("desired", hosts);
        self.say("cluster", "prod");
        self.say_one_of("boot", &["45s", "90s", "40s..150s"]);
        self.say_one_of("launch", &["template", "template", "latest", "default", "ssm-alias", "mixed"]);
        self.set("tags", "{ \"changeover:mode\" = \"roll\" }");
        self.set("trunking", true);
        if self.chance(8) {
            self.limit_vcpus(hosts);
        }
        let (placement, mut room) = (self.pick(&["spread", "binpack", "zone"]), hosts * 4);
        let mut services = Vec::new();
        for name in NAMES.into_iter().take(self.rng.usize(1..=NAMES.len())) {
            let count = self.pick(&[1, 1, 2, 3, hosts, hosts * 2]).min(room);
            if count == 0 {
                break;
            }
            self.table("[[service]]");
            self.say("name", name);
            self.say("cluster", "prod");
            self.set("count", count);
            self.say("placement", placement);
            self.say_one_of("start", &["5s", "20s", "20s", "10s..60s"]);
            let is_balanced = self.deregistration(&["0s", "0s", "30s"]);
            self.service_details(is_balanced, count);
            let (least, most) =
                self.pick(&[(100, 200), (100, 200), (100, 200), (50, 200), (0, 200), (0, 100)]);
            let has_check = self.chance(50);
            self.set("min-healthy", least);
            self.set("max-percent", most);
            self.set("health-check", has_check);
            if is_flaky && (services.is_empty() || self.chance(25)) {
                self.say_one_of("dies-after", &["1m..3m", "4m..12m", "5m..40m", "20m..2h"]);
            }
            room -= count;
            services.push((name, count));
        }
        services
    }
}
