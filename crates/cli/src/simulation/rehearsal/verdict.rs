//! What a rehearsal found, for a terminal, a script or a page.

use std::collections::BTreeMap;

use changeover_core::Units;
use changeover_core::policy::{Policy, show_duration};
use changeover_core::time::seconds;
use changeover_sim::timeline::Event;
use console::style;
use serde::Serialize;
use serde_json::Value;

use super::{Rehearsal, Script};
use crate::screen::{Page, Show, printable};
use crate::simulation::report::{self, Notes};

#[derive(Serialize)]
pub struct Verdict<'a> {
    group: &'a str,
    subject: &'a str,
    outcome: Ending,
    reason: String,
    seconds: i64,
    usd: f64,
    launched: u64,
    terminated: u64,
    peak_instances: u64,
    /// These five are in capacity units. The first two are above desired: at the most, and at the end.
    peak_extra: u64,
    kept_extra: u64,
    desired: u32,
    floor: u32,
    lowest_serving: u64,
    tasks_moved: u64,
    tasks_stopped: u64,
    /// The same by family and reason.
    stops: BTreeMap<String, u32>,
    tasks_killed: u64,
    services: BTreeMap<&'a str, Service>,
    alerts: Vec<String>,
    assumptions: &'a [String],
    seed: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Ending {
    Succeeded,
    /// It would report success, with the harm that `reason` gives.
    Harmful,
    /// The outdated instances would be gone before it began.
    NothingToReplace,
    Failed,
    RolledBack,
    /// It would go on only when a person acts, or a task ends.
    Waiting,
}

#[derive(Serialize)]
struct Service {
    desired: u32,
    lowest_healthy: u64,
    moves: u64,
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

impl Rehearsal {
    pub fn verdict(&self) -> Verdict<'_> {
        let (result, group) = (&self.outcome.result, &self.script.scenario.groups[0]);
        let (rollout, figures) = (&result["rollouts"][0], &result["groups"][&group.name]);
        let alerts = self.outcome.timeline.iter().filter_map(|entry| match &entry.event {
            Event::Alert(text) => Some(self.recording.with_names(text)),
            _ => None,
        });
        let alerts: Vec<String> = alerts.collect();
        let reason = rollout["reason"].as_str().map(|text| self.recording.with_names(text));
        let replicas = self.script.scenario.services.iter().filter_map(|service| {
            let seen = &result["services"][&service.name];
            let (lowest_healthy, moves) = (number(&seen["lowest_healthy"]), number(&seen["moves"]));
            Some((service.name.as_str(), Service { desired: service.count?, lowest_healthy, moves }))
        });
        let services: BTreeMap<_, _> = replicas.collect();
        let mut stops = BTreeMap::new();
        for stop in result["tasks"]["stops"].as_array().into_iter().flatten() {
            let [family, reason] = ["family", "reason"].map(|key| stop[key].as_str().unwrap_or_default());
            let reason = reason.trim_start_matches("changeover: ");
            *stops.entry(format!("{family}, because {reason}")).or_default() += 1;
        }
        let tags = group.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        // A capacity provider may have scaled the group in.
        let floor =
            Policy::read(tags).budgets(Units(group.desired.min(number(&figures["desired"]) as u32))).floor.0;
        let harms = self.harms(floor);
        let reason = reason.or(alerts.last().cloned()).unwrap_or_else(|| "no rollout started".to_owned());
        let (outcome, reason) = match rollout["outcome"].as_str() {
            None | Some("succeeded")
                if self.script.is_scaling_in && figures["outdated"] == 0 && figures["launched"] == 0 =>
            {
                (
                    Ending::NothingToReplace,
                    "Auto Scaling is scaling the group in, which leaves no outdated instance.".into(),
                )
            }
            Some("succeeded") if harms.is_empty() => (Ending::Succeeded, reason),
            Some("succeeded") => (Ending::Harmful, harms.join(" ")),
            Some("rolled-back") => (Ending::RolledBack, reason),
            Some("running") => (Ending::Waiting, reason),
            _ => (Ending::Failed, reason),
        };
        let extra = |size: &str| number(&figures[size]).saturating_sub(group.desired.into());
        Verdict {
            group: &group.name,
            subject: &self.script.subject,
            outcome,
            reason,
            seconds: rollout["seconds"].as_i64().unwrap_or_default(),
            usd: result["usage"]["usd"].as_f64().unwrap_or_default(),
            launched: number(&figures["launched"]),
            terminated: number(&figures["terminated"]),
            peak_instances: number(&figures["peak_instances"]),
            peak_extra: extra("peak_desired"),
            kept_extra: extra("desired"),
            desired: group.desired,
            floor,
            lowest_serving: number(&figures["lowest_serving_units"]),
            tasks_moved: services.values().map(|service| service.moves).sum(),
            tasks_stopped: number(&result["tasks"]["stopped"]),
            stops,
            tasks_killed: number(&result["tasks"]["killed"]),
            services,
            alerts,
            assumptions: &self.script.assumptions,
            seed: self.outcome.seed,
        }
    }

    /// What the simulator saw go wrong, whatever the rollout made of it.
    fn harms(&self, floor: u32) -> Vec<String> {
        let (result, scenario) = (&self.outcome.result, &self.script.scenario);
        let figures = &result["groups"][&scenario.groups[0].name];
        let lowest = number(&figures["lowest_serving_units"]);
        let cause = match scenario.groups[0].weights.iter().any(|weight| *weight > 1) {
            true => {
                "Auto Scaling rebalances a weighted group's zones after a rollout, with no regard for the gates. If it is \
                 not that, instances pass the gates before they work"
            }
            false => "Instances pass the gates before they work",
        };
        let mut harms = Vec::from_iter((lowest < floor.into()).then(|| {
            format!("Serving capacity would fall to {lowest}, below the floor of {floor}. {cause}: add a check, or raise changeover:warmup.")
        }));
        for service in &scenario.services {
            let (lowest, name) =
                (number(&result["services"][&service.name]["lowest_healthy"]), &service.name);
            let least =
                (u64::from(service.count.unwrap_or(0)) * u64::from(service.min_healthy)).div_ceil(100);
            harms.extend((lowest < least).then(|| {
                format!("Service {name} would fall to {lowest} healthy, below its minimum of {least}.")
            }));
        }
        harms.extend(
            (number(&figures["flawed"]) > 0).then(|| "The group would be left on the flawed image.".into()),
        );
        harms
    }

    pub fn page(&self) -> report::Page {
        let Script { scenario, subject, assumptions, .. } = &self.script;
        let title = format!("Rehearsal of {}", scenario.groups[0].name);
        let mut page = self.recording.page(title, &self.outcome);
        page.lead = format!("{subject} This ran in the simulator, and changed nothing in the account.");
        page.notes.push(Notes { title: "Assumed", items: assumptions.clone() });
        page
    }
}

impl Verdict<'_> {
    pub fn is_success(&self) -> bool {
        matches!(self.outcome, Ending::Succeeded | Ending::NothingToReplace)
    }

    fn show_services(&self, page: &mut Page) {
        let row = |(name, service): (&&str, &Service)| {
            let lowest = style(service.lowest_healthy);
            let lowest =
                if service.lowest_healthy < service.desired.into() { lowest.yellow() } else { lowest };
            vec![printable(name), service.desired.to_string(), lowest.to_string(), service.moves.to_string()]
        };
        if !self.services.is_empty() {
            let headings = Page::headings(&["SERVICE", "DESIRED", "FEWEST HEALTHY", "MOVES"]);
            page.gap();
            page.table(
                "",
                &std::iter::once(headings).chain(self.services.iter().map(row)).collect::<Vec<_>>(),
            );
        }
    }
}

impl Show for Verdict<'_> {
    fn show(&self, page: &mut Page) {
        let time = show_duration(seconds(self.seconds));
        let headline = match self.outcome {
            Ending::Succeeded => style(format!("The rollout would succeed in {time}.")).green(),
            Ending::Harmful => {
                style(format!("The rollout would end in {time}, but do harm that it does not notice.")).red()
            }
            Ending::NothingToReplace => style("There would be nothing to replace.".to_owned()).green(),
            Ending::Failed => style(format!("The rollout would fail after {time}.")).red(),
            Ending::RolledBack => style(format!("The rollout would fail and roll back, in {time}.")).red(),
            Ending::Waiting => style(format!("The rollout would still be waiting after {time}.")).yellow(),
        };
        page.text(self.subject);
        page.gap();
        page.row(headline.bold());
        if self.outcome != Ending::Succeeded {
            page.text(&self.reason);
        }
        page.gap();
        let Self { launched, terminated, peak_instances, desired, floor, lowest_serving, .. } = self;
        page.field(
            "Instances",
            &format!("{launched} launched, {terminated} terminated, {peak_instances} at the peak"),
        );
        let kept = if self.kept_extra > 0 { self.kept_extra.to_string() } else { "none".into() };
        page.field(
            "Extra",
            &format!("{} above the desired capacity at the most, and {kept} at the end", self.peak_extra),
        );
        page.field(
            "Serving",
            &format!("{lowest_serving} at the lowest, of {desired} desired (the floor is {floor})"),
        );
        let Self { tasks_moved, tasks_stopped, tasks_killed, .. } = self;
        if !self.services.is_empty() || tasks_stopped + tasks_killed > 0 {
            page.field(
                "Tasks",
                &format!("{tasks_moved} moved, {tasks_stopped} stopped, {tasks_killed} killed"),
            );
        }
        self.stops.iter().for_each(|(what, count)| page.field("Stopped", &format!("{count} of {what}")));
        page.field("Cost", &format!("${:.4} for changeover itself, without the extra instances", self.usd));
        self.show_services(page);
        for (title, items) in [("Alerts", self.alerts.as_slice()), ("Assumed", self.assumptions)] {
            if !items.is_empty() {
                page.gap();
                page.row(style(title).bold());
                items.iter().for_each(|item| page.hang("- ", item));
            }
        }
        page.gap();
        page.text("This ran in the simulator, and changed nothing in the account.");
        if !self.is_success() || !self.alerts.is_empty() {
            page.text("Its messages name simulated templates and tasks. Do not run their commands.");
        }
    }
}
