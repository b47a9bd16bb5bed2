//! The group `web`, its policy, and what runs on it.

use super::Draft;

type Tags = Vec<(&'static str, &'static str)>;

/// What the events need to know of the group.
#[derive(Default)]
pub(super) struct Web {
    pub desired: u32,
    /// Fewer than `desired` if they are weighted.
    pub instances: u32,
    pub zones: u32,
    pub in_ecs: bool,
    pub shares_cluster: bool,
    pub is_scaled_by_ecs: bool,
    /// It may have no surge, so its tasks can move only to its other instances.
    pub needs_peers: bool,
    /// A gate would notice an instance that does not answer.
    pub is_checked: bool,
    pub watches_alarm: bool,
    pub has_drain_document: bool,
    pub needs_approval: bool,
    /// Its rollout may leave instances outdated, or wait for a person.
    pub may_stop_short: bool,
    /// Its rollout may wait for room or a budget that only a person can give.
    pub may_be_stuck: bool,
    /// A failure pauses its rollout.
    pub stalls: bool,
    pub rolls_back: bool,
    /// Each replica service, with its count.
    pub services: Vec<(&'static str, u32)>,
}

impl Draft {
    pub(super) fn fleet(&mut self) -> Web {
        let size = self.pick(&[1, 2, 2, 3, 3, 4, 4, 5, 6, 7]);
        let (desired, instances) = if self.chance(6) { self.pick(&[(3, 2), (6, 4)]) } else { (size, size) };
        let mut web = Web { desired, instances, in_ecs: self.chance(55), ..Web::default() };
        self.group(&mut web);
        if web.in_ecs {
            self.workload(&mut web);
        }
        if self.chance(15) {
            self.table("[[group]]");
            self.say("name", "bystander");
            self.set("desired", 1);
            self.set("outdated", 1);
            if web.in_ecs {
                self.say("cluster", "prod");
                self.set("trunking", true);
                web.shares_cluster = true;
            }
        }
        web
    }

    fn group(&mut self, web: &mut Web) {
        self.table("[[group]]");
        self.say("name", "web");
        self.set("desired", web.desired);
        if self.chance(70) {
            self.set_within("min", 0..=web.desired);
            self.set_within("max", web.desired..=web.desired + 4);
        }
        web.zones = self.rng.u32(1..=3);
        self.set("zones", web.zones);
        self.say_one_of("boot", &["45s", "90s", "40s..150s"]);
        let launches = ["template", "template", "latest", "default", "ssm-alias", "mixed", "configuration"];
        let is_weighted = web.instances < web.desired;
        let launch = if is_weighted { "mixed" } else { self.pick(&launches) };
        self.say("launch", launch);
        self.say_one_of("termination-policy", &["Default", "Default", "OldestInstance", "NewestInstance"]);
        let mut tags = vec![("mode", "roll")];
        if web.in_ecs {
            self.say("cluster", "prod");
            self.set("trunking", true);
            if !is_weighted && self.chance(10) {
                self.set("capacity-provider", true);
                web.is_scaled_by_ecs = true;
            }
        } else if self.chance(75) {
            self.say_one_of("balancer", &["target-group", "classic"]);
            self.say_one_of("deregistration", &["5s", "30s", "2m"]);
        } else {
            self.set("port", 22);
            tags.push(("check-tcp", "22"));
        }
        web.is_checked = !web.in_ecs;
        if self.chance(10) {
            self.set("suspended", "[\"AZRebalance\"]");
        }
        // AWS allows no warm pool beside a mixed instances policy.
        if is_weighted {
            self.set("weights", "[1, 2]");
        } else if launch != "mixed" && self.chance(8) {
            let reuse = self.chance(50);
            self.set("warm-pool", format_args!("{{ size = 1, reuse = {reuse} }}"));
        }
        if self.chance(8) {
            let kind = self.pick(&["protected", "standby"]);
            self.set(kind, 1);
            tags.push((kind, self.pick(&["skip", "replace"])));
            web.may_stop_short = true;
        }
        self.budgets(&mut tags);
        // With no surge, a heavy instance may be more than can be spared, and tasks may have nowhere to go.
        let lowers_floor = |name| matches!(name, "max-unavailable" | "min-in-service");
        let may_not_surge = tags.iter().any(|&(name, value)| lowers_floor(name) || value == "stateful");
        web.needs_peers = may_not_surge && web.in_ecs;
        web.may_be_stuck = may_not_surge && (is_weighted || (web.in_ecs && web.instances == 1));
        web.may_stop_short |= web.may_be_stuck;
        self.pacing(web, &mut tags);
        if web.in_ecs {
            tags.push(("drain-timeout", self.pick(&["20m", "40m"])));
            self.maybe(&mut tags, 15, "cordon", &["yes"]);
            self.maybe(&mut tags, 20, "standalone-tasks", &["stop", "3m"]);
            self.maybe(&mut tags, 30, "prove-for", &["0s", "20s"]);
        }
        // The owner deletes a launch configuration on replacing it, so there is no way back to one.
        let can_go_back = launch != "configuration";
        let on_failure =
            self.pick(&[None, None, None, Some("halt"), Some("pause"), can_go_back.then_some("rollback")]);
        tags.extend(on_failure.map(|value| ("on-failure", value)));
        web.stalls = on_failure == Some("pause");
        web.rolls_back = can_go_back && matches!(on_failure, None | Some("rollback"));
        tags.append(&mut self.more_tags);
        self.table("[group.tags]");
        for (name, value) in tags {
            self.say(&format!("\"changeover:{name}\""), value);
        }
        if self.chance(12) {
            self.table("[[group.hook]]");
            self.say("name", "bootstrap");
            self.say("on", "launch");
            self.say_one_of("completes-after", &["20s", "1m..3m"]);
        }
    }

    pub(super) fn maybe(
        &mut self,
        tags: &mut Tags,
        percent: u32,
        name: &'static str,
        values: &[&'static str],
    ) {
        if self.chance(percent) {
            tags.push((name, self.pick(values)));
        }
    }

    fn budgets(&mut self, tags: &mut Tags) {
        match self.rng.u32(..10) {
            0 => tags.push(("strategy", "blue-green")),
            1 => tags.push(("strategy", "stateful")),
            kind => {
                self.maybe(tags, 80, "batch", &["1", "2", "3", "50%", "100%"]);
                match kind {
                    2 => {
                        tags.extend([("max-surge", "0"), ("max-unavailable", self.pick(&["1", "2", "30%"]))])
                    }
                    3 => tags.push(("max-unavailable", self.pick(&["1", "50%"]))),
                    4 => tags.push(("max-surge", self.pick(&["1", "3", "50%"]))),
                    5 => tags.push(("min-in-service", self.pick(&["1", "2", "75%"]))),
                    _ => {}
                }
            }
        }
    }

    fn pacing(&mut self, web: &mut Web, tags: &mut Tags) {
        self.maybe(tags, 70, "ready-timeout", &["8m", "10m"]);
        self.maybe(tags, 10, "pause", &["30s", "2m"]);
        self.maybe(tags, 15, "checkpoints", &["1", "50%", "1 50%"]);
        self.maybe(tags, 20, "bake", &["1m", "3m"]);
        self.maybe(tags, 10, "warmup", &["30s"]);
        self.maybe(tags, 10, "max-failures", &["1", "2"]);
        self.maybe(tags, 10, "suspend", &["none", "AZRebalance AlarmNotification ScheduledActions"]);
        (web.watches_alarm, web.needs_approval) = (self.chance(15), self.chance(7));
        web.has_drain_document = self.chance(12);
        tags.extend(web.has_drain_document.then_some(("drain-document", "changeover-leave")));
        tags.extend(web.watches_alarm.then_some(("alarms", "errors")));
        tags.extend(web.needs_approval.then_some(("approval", "yes")));
    }

    fn workload(&mut self, web: &mut Web) {
        let instances = web.instances;
        for name in ["api", "worker"].into_iter().take(self.rng.usize(1..=2)) {
            self.table("[[service]]");
            self.say("name", name);
            self.say("cluster", "prod");
            let count = self.rng.u32(1..=instances + 1);
            self.set("count", count);
            web.services.push((name, count));
            self.say_one_of("start", &["5s", "20s", "10s..60s"]);
            let is_balanced = self.deregistration(&["0s", "0s", "0s", "10s..60s", "10s..60s", "5m"]);
            self.say_one_of("stop", &["1s", "10s", "20s..2m"]);
            self.say_one_of("placement", &["spread", "spread", "binpack", "zone"]);
            let (least, has_check) = (self.pick(&[100, 100, 50, 0]), self.chance(60));
            self.set("health-check", has_check);
            self.set("min-healthy", least);
            self.service_details(is_balanced, count);
            if web.is_scaled_by_ecs && self.chance(50) {
                self.say("capacity-provider", "web");
            }
            if self.chance(8) {
                self.say_one_of("protected", &["4m", "12m"]);
            }
        }
        self.daemon();
        if self.chance(30) {
            self.table("[[task]]");
            self.say("family", "export");
            self.say("on", format!("web/{instances}"));
            self.say_one_of("runs", &["3m", "8m", "15m", "forever"]);
        }
    }

    /// Returns whether the service is behind a target group.
    pub(super) fn deregistration(&mut self, choices: &[&str]) -> bool {
        let delay = self.pick(choices);
        self.say("deregistration", delay);
        delay != "0s"
    }

    /// Ways to set a service up that leave it needing the same room.
    pub(super) fn service_details(&mut self, is_balanced: bool, count: u32) {
        if is_balanced && self.chance(30) {
            self.set("alternate-target-group", true);
        }
        if self.chance(10) {
            self.set("code-deploy", true);
        }
        if self.chance(20) {
            self.set("awsvpc", true);
        } else if count == 1 && self.chance(25) {
            // A port of its own, so that it keeps no other service off its host.
            let port = 8000 + self.text.matches("host-port").count();
            self.set("host-network", true);
            self.set("host-port", port);
        }
        if self.chance(15) {
            self.set("memory", 3072);
            self.set("memory-reservation", 512);
        }
    }

    /// Returns whether it added one.
    pub(super) fn daemon(&mut self) -> bool {
        let has_one = self.chance(35);
        if has_one {
            self.table("[[service]]");
            self.say("name", "logs");
            self.say("cluster", "prod");
            self.set("daemon", true);
            self.set("cpu", 64);
            self.set("memory", 128);
        }
        has_one
    }
}
