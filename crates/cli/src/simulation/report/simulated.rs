//! The page of a simulated run. Its figures are the simulator's own, and its charts the recording's.

use changeover_sim::timeline::{Entry, Event};
use serde_json::Value;

use super::chart::{Axis, Chart, Lanes, Steps, clock};
use super::page::{Capacity, Chapter, Figure, GroupCharts, Page, ServiceChart, Tone, Verdict};
use super::recording::{GroupRecord, Recording, ServiceRecord, serial};
use crate::simulation::Outcome;

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// The sum of one figure over all groups or all services.
fn total(all: &Value, key: &str) -> u64 {
    all.as_object().into_iter().flatten().map(|(_, one)| number(&one[key])).sum()
}

impl Recording {
    pub fn page(&self, title: String, outcome: &Outcome) -> Page {
        let result = &outcome.result;
        let is_running = rollouts(result).any(|rollout| rollout["outcome"] == "running");
        let ended = (result["seconds"].as_f64().unwrap_or_default() * 1000.0) as u64;
        let axis = if is_running { Axis { end: ended.max(1) } } else { Axis::past(self.last_change) };
        let missed = outcome.misses.iter().map(|miss| Verdict {
            tone: Tone::Bad,
            label: "missed".into(),
            text: miss.to_string(),
        });
        let verdicts = rollouts(result).map(|rollout| {
            let text = |key: &str| rollout[key].as_str().unwrap_or_default();
            let (group, reason) = (text("group"), self.with_names(text("reason")));
            let reason = if reason.starts_with(group) { reason } else { format!("{group}: {reason}") };
            Verdict::of_rollout(text("outcome"), reason)
        });
        let plain = Some(self.lanes(axis, None)).filter(|lanes| !lanes.lanes.is_empty());
        let plain = plain.map(|lanes| GroupCharts { name: "no group".into(), capacity: None, lanes });
        let chapter = Chapter {
            heading: None,
            verdicts: verdicts.chain(missed).collect(),
            figures: self.figures(result),
            ticks: axis.ticks(),
            groups: self.groups.iter().map(|group| self.group_charts(axis, group)).chain(plain).collect(),
            services: self.service_charts(axis, result),
            story: outcome.timeline.iter().filter_map(|entry| self.tell(entry)).collect(),
        };
        let lead = format!("A simulated run with seed {}.", outcome.seed);
        Page { title, lead, chapters: vec![chapter], notes: Vec::new() }
    }

    fn figures(&self, result: &Value) -> Vec<Figure> {
        let (groups, mut figures) = (&result["groups"], Vec::new());
        let times: Vec<u64> = rollouts(result).map(|rollout| number(&rollout["seconds"]) * 1000).collect();
        figures.push(match times.as_slice() {
            [] => Figure::new("Time", clock(self.last_change), "until the last change"),
            [one] => Figure::new("Time", clock(*one), "for the rollout"),
            all => Figure::new("Time", clock(all.iter().sum()), format!("over {} rollouts", all.len())),
        });
        let lowest = |group: &GroupRecord| number(&groups[&group.spec.name]["lowest_serving_units"]);
        let margins =
            self.groups.iter().filter_map(|group| Some((lowest(group), group.floor.values().min()?, group)));
        if let Some((lowest, floor, group)) =
            margins.min_by_key(|(lowest, floor, _)| lowest.cast_signed() - i64::from(*floor))
        {
            let of = if self.groups.len() > 1 { format!(" in {}", group.spec.name) } else { String::new() };
            let figure = Figure::new("Lowest capacity", lowest, format!("the floor is {floor}{of}"));
            figures.push(Figure { tone: Tone::Bad.when(lowest < floor.into()), ..figure });
        }
        if !self.groups.is_empty() {
            let launched = format!("{} launched", total(groups, "launched"));
            figures.push(Figure::new("Instances terminated", total(groups, "terminated"), launched));
        }
        let killed = number(&result["tasks"]["killed"]);
        if !self.services.is_empty() || killed > 0 {
            let moved = format!("{} moved", total(&result["services"], "moves"));
            figures.push(Figure {
                tone: Tone::Bad.when(killed > 0),
                ..Figure::new("Tasks killed", killed, moved)
            });
        }
        let usd = result["usage"]["usd"].as_f64().unwrap_or_default();
        figures.push(Figure::new("Cost", format!("${usd:.4}"), "for changeover itself"));
        figures
    }

    fn lanes(&self, axis: Axis, group: Option<&str>) -> Lanes {
        let mut members: Vec<_> =
            self.instances.iter().filter(|(_, it)| it.group.as_deref() == group).collect();
        members.sort_by_key(|(name, _)| serial(name));
        Lanes::new(
            axis,
            members.into_iter().map(|(name, it)| (self.label(name).to_owned(), &it.life)).collect(),
        )
    }

    fn group_charts(&self, axis: Axis, group: &GroupRecord) -> GroupCharts {
        let capacity = Capacity {
            chart: Chart::new(axis, &group.serving, &group.floor, &group.powered),
            counted: "Serving",
            unit: if group.spec.weights.is_empty() { "instances" } else { "capacity units" },
        };
        let name = group.spec.name.clone();
        GroupCharts { capacity: Some(capacity), lanes: self.lanes(axis, Some(&name)), name }
    }

    /// Those that fell short come first.
    fn service_charts(&self, axis: Axis, result: &Value) -> Vec<ServiceChart> {
        let chart = |(name, record): (&String, &ServiceRecord)| {
            let lowest = number(&result["services"][name]["lowest_healthy"]);
            let (detail, tone) = match record.desired.values().min().map(u64::from) {
                Some(desired) => (format!("fewest {lowest} of {desired}"), Tone::Bad.when(lowest < desired)),
                None => (format!("daemon, fewest {lowest}"), Tone::Plain),
            };
            let chart = Chart::new(axis, &record.healthy, &record.desired, &Steps::default());
            ServiceChart { name: name.clone(), detail, tone, chart }
        };
        let mut charts: Vec<_> = self.services.iter().map(chart).collect();
        charts.sort_by_key(|chart| chart.tone != Tone::Bad);
        charts
    }

    /// Leaves out what the lanes show.
    fn tell(&self, entry: &Entry) -> Option<(String, String)> {
        match &entry.event {
            Event::Fleet(happening) if happening.instance.is_some() => None,
            Event::Log(_) => None,
            event => Some((clock(entry.at.0), self.with_names(&event.to_string()))),
        }
    }
}

fn rollouts(result: &Value) -> impl Iterator<Item = &Value> {
    result["rollouts"].as_array().into_iter().flatten()
}
