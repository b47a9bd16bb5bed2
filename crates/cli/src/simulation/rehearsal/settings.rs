//! The script's settings: the group's own tags under the operator's flags, and what they refer to.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::policy::{self, OnFailure, PREFIX, SETTINGS};
use changeover_core::time::show;
use changeover_sim::scenario::{self, Alarm, AlarmState};

use super::{RealGroup, Script};

impl Script {
    pub(super) fn add_settings(&mut self, real: &RealGroup, is_new_image: bool) {
        let policy = &real.policy;
        let tags = || real.group.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let given = SETTINGS.iter().filter_map(|setting| {
            let flag = real.overrides.get(setting.name).map(String::as_str);
            Some((setting.name, flag.or(policy::tag(tags(), setting.name))?.to_owned()))
        });
        let mut settings: BTreeMap<&str, String> = given.collect();
        // Where nothing is published, `roll` would only add an alert about the outdated instances.
        settings.insert("mode", if is_new_image { "roll" } else { "drain" }.to_owned());
        // The simulated group is alone, has its own hook, and rolls once.
        settings.retain(|name, _| !matches!(*name, "hook" | "after" | "soak" | "max-age" | "repair-after"));

        if let Some(window) = &policy.window {
            settings.remove("window");
            let opens = window.opens_at(real.now);
            let state =
                if opens > real.now { format!("opens at {}", show(opens)) } else { "is open now".into() };
            self.assume(format!("The window stays open throughout. The real one {state}."));
        }
        if policy.approval {
            settings.remove("approval");
            let checkpoints: Vec<_> = policy.checkpoints.iter().map(ToString::to_string).collect();
            settings.insert("checkpoints", checkpoints.join(" "));
            self.assume("Each checkpoint is approved at once.");
        }
        if !real.template_rollback {
            self.scenario.stack.insert("AllowTemplateRollback".into(), "false".into());
        } else if policy.on_failure.is_none_or(|it| it == OnFailure::Rollback) {
            self.assume(
                "The last good launch source is still there to roll back to. `changeover plan` checks that.",
            );
        }

        // A path or an expected reply may hold a token, and the simulated port needs neither.
        let port = policy.check_http.as_ref().map(|check| check.port).or(policy.check_tcp);
        for name in ["check-tcp", "check-http"] {
            settings.entry(name).and_modify(|value| *value = port.unwrap_or_default().to_string());
        }
        settings.entry("check-http").and_modify(|value| value.push('/'));
        settings.remove("check-reply");

        let group = &mut self.scenario.groups[0];
        (group.port, group.signals) = (port, policy.check_signal);
        group.tags = settings.into_iter().map(|(name, value)| (format!("{PREFIX}{name}"), value)).collect();
        self.add_scripts(real);
        self.add_alarms(real);
    }

    fn add_scripts(&mut self, real: &RealGroup) {
        let policy = &real.policy;
        let documents: BTreeSet<&String> =
            policy.check_document.iter().chain(&policy.drain_document).collect();
        self.scenario.documents = documents.into_iter().map(scenario::Script::new).collect();
        self.scenario.functions = policy.check_function.iter().map(scenario::Script::new).collect();
        let scripts = self.scenario.documents.iter().chain(&self.scenario.functions);
        let names: Vec<String> = scripts.map(|script| script.name.clone()).collect();
        let runs = scenario::Script::new("").runs;
        self.assume_of(&names, |names| {
            format!("Documents and functions ({names}) pass in {runs} on a sound instance.")
        });
    }

    fn add_alarms(&mut self, real: &RealGroup) {
        let names: BTreeSet<&String> = real.policy.alarms.iter().collect();
        for name in &names {
            let state = match real.alarms_not_ok.iter().find(|alarm| alarm.name == **name) {
                None => AlarmState::Ok,
                Some(alarm) if alarm.exists => AlarmState::Alarm,
                Some(_) => continue,
            };
            self.scenario.alarms.push(Alarm {
                name: name.to_string(),
                state,
                any_of: Vec::new(),
                log: false,
            });
        }
        self.assume_of(&Vec::from_iter(names), |names| format!("Alarms ({names}) stay as they are now."));
    }
}
