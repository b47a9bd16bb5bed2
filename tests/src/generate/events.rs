//! A new image, and what others do to the group while it rolls out.

use std::collections::BTreeSet;

use super::Draft;
use super::fleet::Web;

const OPERATIONS: [&str; 10] = [
    "CompleteLifecycleAction",
    "DescribeAutoScalingGroups",
    "DescribeContainerInstances",
    "DescribeInstances",
    "DescribeTargetHealth",
    "DescribeTasks",
    "ListTasks",
    "TerminateInstanceInAutoScalingGroup",
    "UpdateAutoScalingGroup",
    "UpdateContainerInstancesState",
];

/// What the events excuse.
#[derive(Default)]
pub(super) struct Story {
    pub kills_tasks: bool,
    pub may_end_early: bool,
    /// The instances that work may end up too few for the tasks.
    pub may_lose_room: bool,
    pub flaws: u32,
    images: u32,
    /// Something other than a flaw may fail the rollout.
    may_fail: bool,
    pub may_be_stuck: bool,
    /// An ECS agent is gone for good, and a task behind it is replaced only by a rollout that goes on.
    loses_agent: bool,
    /// The group may be left with no instance, or with no old one by the time that the new image is noticed.
    may_be_emptied: bool,
    lost_early: u32,
    zones_out: BTreeSet<u32>,
}

impl Story {
    pub fn has_only_a_flawed_image(&self) -> bool {
        (self.images, self.flaws) == (1, 1) && !self.may_end_early && !self.may_be_emptied
    }
}

impl Draft {
    pub(super) fn events(&mut self, web: &Web) -> Story {
        let mut story =
            Story { may_end_early: web.may_stop_short, may_be_stuck: web.may_be_stuck, ..Story::default() };
        if web.watches_alarm {
            self.table("[[alarm]]");
            self.say("name", "errors");
            let is_log = self.chance(30);
            self.set("log", is_log);
        }
        if web.has_drain_document {
            self.drain_document(web, &mut story);
        }
        self.update(60, web, &mut story);
        let count = self.pick(&[0, 1, 1, 1, 2, 2, 3]);
        let mut times: Vec<u32> = (0..count).map(|_| self.rng.u32(40..600)).collect();
        times.sort_unstable();
        for at in times {
            self.meddle(at, web, &mut story);
        }
        if web.needs_approval {
            (1..=12).for_each(|turn| self.command(turn * 420, "approve web"));
        }
        // Auto Scaling goes on launching a flawed image that is not rolled back.
        story.may_lose_room |= story.flaws > 0
            && !(web.rolls_back && story.has_only_a_flawed_image())
            && (count > 0 || web.needs_peers);
        story.may_lose_room |= story.loses_agent && story.may_end_early;
        if story.may_be_stuck || (web.stalls && (story.flaws > 0 || story.may_fail)) {
            // Only these are meant to wait for a person. Any other rollout that hangs is a miss.
            self.command(3600, "abort web");
        }
        story
    }

    pub(super) fn on_instance(&mut self, at: u32, action: &str, web: &Web) {
        let number = self.rng.u32(1..=web.instances);
        self.event(at, action);
        self.say("instance", format_args!("web/{number}"));
    }

    fn drain_document(&mut self, web: &Web, story: &mut Story) {
        self.table("[[document]]");
        self.say("name", "changeover-leave");
        self.set("fails-on", "[]");
        if self.chance(50) {
            self.on_instance(30, "stop-ssm-agent", web);
            // A rollout spares an instance that cannot run the document, and fails.
            (story.may_end_early, story.may_fail) = (true, true);
        }
    }

    pub(super) fn command(&mut self, at: u32, line: &str) {
        self.event(at, "run");
        self.say("command", line);
    }

    fn update(&mut self, at: u32, web: &Web, story: &mut Story) {
        self.on_group(at, "update-launch");
        story.images += 1;
        if self.chance(25) {
            let flaws: &[&str] = match web.is_checked {
                true => &["no-capacity", "unhealthy", "unhealthy"],
                false => &["no-capacity", "no-agent", "crashes:api"],
            };
            let flaw = self.pick(flaws);
            self.say("flaw", flaw);
            // The service may move to the other group's instance, and never meet the image.
            story.may_end_early |= web.shares_cluster && flaw == "crashes:api";
            story.flaws += 1;
        }
    }

    fn meddle(&mut self, at: u32, web: &Web, story: &mut Story) {
        let size = self.rng.u32(1..=web.desired + 3);
        let kind = self.rng.u32(..25);
        // These can leave a single instance.
        let may_shrink = matches!(kind, 0..=4 | 7 | 8);
        let tasks: u32 = web.services.iter().map(|(_, count)| count).sum();
        // An instance holds six tasks beside a daemon and a standalone one.
        story.may_be_stuck |= may_shrink && (web.needs_peers || tasks > 6 * size);
        story.may_end_early |= story.may_be_stuck;
        story.may_lose_room |= may_shrink;
        // The trail may take two minutes.
        story.lost_early += u32::from(matches!(kind, 7..=11) && at < 180);
        story.may_be_emptied |= story.lost_early >= web.instances;
        match kind {
            0..=3 => self.resize(at, size),
            // It would fight a capacity provider for ever.
            4 if !web.is_scaled_by_ecs => {
                self.on_group(at, "scaling-policy");
                self.set("desired", size);
                let is_simple = self.chance(50);
                self.set("simple", is_simple);
            }
            5 | 6 => self.update(at.max(61), web, story),
            7 | 8 => {
                self.on_instance(at, "terminate", web);
                let decrement = self.chance(30);
                self.set("decrement", decrement);
                story.may_be_emptied |= decrement && web.instances == 1;
            }
            9 => self.on_instance(at, "mark-unhealthy", web),
            10 | 11 => {
                let action = self.pick(&["spot-interruption", "spot-interruption", "power-off"]);
                self.on_instance(at, action, web);
                story.kills_tasks = true;
            }
            12 | 13 if web.in_ecs => self.upset_agent(at, web, story),
            14 => {
                self.command(at, "pause web");
                self.command(at + 120, "resume web");
            }
            15 | 16 => self.outage(at),
            23 => {
                self.on_group(at, "resize-elsewhere");
                self.set("desired", size);
                self.say_one_of("in", &["another-account", "another-region"]);
            }
            24 if web.zones > 1 => {
                self.event(at, "zone-outage");
                let zone = self.rng.u32(1..=web.zones);
                self.set("zone", zone);
                story.zones_out.insert(zone);
                // No rollback can launch either.
                story.may_end_early |= story.zones_out.len() == web.zones as usize;
                self.say_one_of("for", &["5m", "30m"]);
            }
            17 => {
                self.on_group(at, "tag");
                self.set("tags", "{ \"changeover:mode\" = \"off\" }");
                // Whatever is terminated after that has no hook.
                (story.kills_tasks, story.may_end_early) = (true, true);
            }
            _ => {
                self.interrupt(at, web);
                (story.may_end_early, story.may_fail) = (true, story.may_fail || web.watches_alarm);
            }
        }
    }

    fn resize(&mut self, at: u32, size: u32) {
        self.on_group(at, "resize");
        match self.rng.u32(..4) {
            0 => self.set("desired", size),
            1 => self.set("max", size + 3),
            2 => self.set("min", size - 1),
            _ => {
                self.set("min", size - 1);
                self.set("desired", size);
                self.set("max", size + 1);
            }
        }
    }

    fn outage(&mut self, at: u32) {
        self.event(at, "fail-calls");
        self.say_one_of("operation", &OPERATIONS);
        self.say("code", "InternalFailure");
        self.say_one_of("for", &["20s", "2m"]);
    }

    fn upset_agent(&mut self, at: u32, web: &Web, story: &mut Story) {
        if self.chance(20) {
            return self.on_instance(at, "register-again", web);
        }
        self.on_instance(at, "disconnect-agent", web);
        // Behind a dead agent, the hook of ECS managed draining would hold the instance for two days.
        if self.chance(60) || web.is_scaled_by_ecs {
            self.say_one_of("for", &["20s", "3m"]);
        } else {
            (story.kills_tasks, story.loses_agent) = (true, true);
        }
    }

    fn interrupt(&mut self, at: u32, web: &Web) {
        match self.rng.u32(..8) {
            _ if web.watches_alarm => {
                for (at, state) in [(at, "ALARM"), (at + 600, "OK")] {
                    self.event(at, "alarm");
                    self.say("name", "errors");
                    self.say("state", state);
                }
            }
            0 | 1 => self.on_group(at, "stop-execution"),
            2 | 3 => self.command(at, "rollback web"),
            4 => {
                self.on_group(at, "tag");
                self.set("tags", "{ \"changeover:mode\" = \"drain\" }");
                self.command(at, "abort web");
            }
            5 => {
                self.command(at, "abort web");
                self.command(at + 240, "retry web");
            }
            _ => self.command(at, "abort web"),
        }
    }
}
