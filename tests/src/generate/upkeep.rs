//! Waves, ages, repairs, freezes and windows. Each of their waits is ended within three hours.

use super::Draft;

const HOUR: u32 = 3600;

impl Draft {
    pub(super) fn upkeep(&mut self) {
        if self.chance(30) { self.chain() } else { self.kept_group() }
    }

    /// Any group and any meddling, with these settings on top.
    fn kept_group(&mut self) {
        let mut tags = Vec::new();
        let (has_wave, has_window, repairs) = (self.chance(35), self.chance(35), self.chance(50));
        // The starting instances are a day old.
        self.maybe(&mut tags, 40, "max-age", &["24h", "1443m", "1450m", "25h"]);
        tags.extend(repairs.then(|| ("repair-after", self.pick(&["5m", "10m"]))));
        tags.extend(
            has_window.then(|| {
                ("window", self.pick(&["00:00-00:03", "00:00-00:06", "00:00-00:12", "00:10-00:20"]))
            }),
        );
        if has_wave {
            tags.extend([("after", "staging"), ("soak", self.pick(&["0s", "5m", "20m"]))]);
        }
        self.more_tags = tags;
        let web = self.fleet();
        if has_wave {
            self.plain_group("staging", "");
        }
        let mut story = self.events(&web);
        if has_wave {
            let at = self.rng.u32(30..900);
            self.event(at, "update-launch");
            self.say("group", "staging");
            // Its change may be over before the last of web's is made.
            self.event(2 * HOUR, "update-launch");
            self.say("group", "staging");
        }
        if has_window {
            self.on_group(HOUR + 600, "untag");
            self.set("keys", r#"["changeover:window"]"#);
        }
        if self.chance(40) {
            self.freeze();
        }
        for _ in 0..if repairs && web.in_ecs { self.rng.u32(0..=2) } else { 0 } {
            let at = self.rng.u32(10..1200);
            // Behind a dead agent, the hook of ECS managed draining would hold the instance for two days.
            let loses_agent = self.chance(50) && !web.is_scaled_by_ecs;
            self.on_instance(at, if loses_agent { "disconnect-agent" } else { "impair-runtime" }, &web);
            self.say_one_of("for", &["3m", "12m", "40m", "90m"]);
            story.kills_tasks |= loses_agent;
        }
        if web.needs_approval {
            (13..=36).for_each(|turn| self.command(turn * 420, "approve web"));
        }
        if story.may_be_stuck || web.stalls {
            self.command(4 * HOUR + 1800, "abort web");
        }
        self.on_group(3 * HOUR, "tag");
        self.set("tags", r#"{ owner = "platform" }"#);
        self.faults(75);
        self.begin_expectations();
        if !story.kills_tasks {
            self.expect("tasks.killed", 0);
        }
        if !story.may_end_early && story.flaws == 0 {
            self.expect("groups.web.outdated", 0);
        }
        if story.has_only_a_flawed_image() && web.rolls_back {
            self.expect("groups.web.launches_flawed", false);
        }
        if !story.may_lose_room && story.flaws == 0 {
            self.expect_whole(&web.services);
        }
    }

    fn freeze(&mut self) {
        let (at, groups, minutes) =
            (self.rng.u32(10..700), self.pick(&["web", "--all"]), self.pick(&[2, 15, 50]));
        if self.chance(40) {
            return self.command(at, &format!("pause {groups} --until {minutes}m"));
        }
        self.command(at, &format!("pause {groups}"));
        let resumed = self.pick(&["web", "--all"]);
        self.command(at + minutes * 60, &format!("resume {resumed}"));
        self.command(HOUR + 1200, "resume --all");
    }

    fn plain_group(&mut self, name: &str, tags: &str) {
        self.table("[[group]]");
        self.say("name", name);
        self.set_within("desired", 1..=4);
        self.say("balancer", "target-group");
        self.say_one_of("launch", &["template", "latest", "ssm-alias"]);
        self.set("tags", format_args!(r#"{{ "changeover:mode" = "roll"{tags} }}"#));
    }

    /// Three groups get the same image, in any order. A flawed one must stop at the first.
    fn chain(&mut self) {
        let (soak, is_flawed) = (self.pick(&[0, 300, 1800]), self.chance(40));
        let after = |name: &str| format!(r#", "changeover:after" = "{name}", "changeover:soak" = "{soak}s""#);
        self.plain_group("dev", "");
        self.plain_group("staging", &after("dev"));
        let ahead = self.pick(&["staging", "dev, staging"]);
        self.plain_group("web", &after(ahead));
        let times = [(); 3].map(|()| self.rng.u32(60..1800));
        for (name, at) in ["dev", "staging", "web"].into_iter().zip(times) {
            self.event(at, "update-launch");
            self.say("group", name);
            self.say("image", "weekly");
            if is_flawed {
                self.say("flaw", "unhealthy");
            }
        }
        if self.chance(30) {
            self.freeze();
        }
        self.faults(75);
        self.begin_expectations();
        for name in ["dev", "staging", "web"] {
            self.expect(&format!("groups.{name}.outdated"), 0);
            self.expect(&format!("groups.{name}.launches_flawed"), false);
        }
        if is_flawed {
            self.expect("groups.staging.launched", 0);
            self.expect("groups.web.launched", 0);
        } else {
            let [dev, staging, web] = times;
            let earliest = (dev + soak).max(staging) + soak;
            self.expect(
                "groups.web.replaced_in_seconds",
                format_args!("\">= {}\"", earliest.saturating_sub(web)),
            );
        }
    }
}
