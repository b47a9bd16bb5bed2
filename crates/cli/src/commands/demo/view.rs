//! The demo's picture, drawn for a terminal of 80 columns and 24 rows.

use std::collections::{BTreeSet, VecDeque};

use changeover_sim::fleet::{InstanceView, Kind, Phase, Snapshot};
use changeover_sim::timeline::{Entry, Event};
use changeover_sim::{Frame, Progress};
use console::{Alignment, Style, measure_text_width, pad_str, style};

const WIDTH: usize = 78;
const COLUMN: usize = WIDTH / 3;
const BAR: usize = 48;
const INSTANCE_ROWS: usize = 8;
const NEWS_ROWS: usize = 3;
const STATES: [&str; 7] = ["Plan", "Surge", "Terminate", "Drain", "Wait", "Replace", "Restore"];

#[derive(Default)]
pub struct View {
    fleet: Snapshot,
    execution: Option<Progress>,
    sentence: String,
    /// The most outdated instances seen at once: what there is to replace.
    to_replace: usize,
    /// The group has been pointed back, so it is the flawed instances that are outdated.
    is_rolling_back: bool,
    /// The group's size before the surge, below which serving must not fall.
    floor: Option<u32>,
    news: VecDeque<String>,
}

impl View {
    pub fn fits((rows, columns): (u16, u16)) -> bool {
        rows >= 24 && columns >= 80
    }

    pub fn update(&mut self, frame: Frame, timeline: Vec<Entry>) {
        self.fleet = frame.fleet;
        self.floor = self.floor.or(self.fleet.groups.first().map(|group| group.desired));
        self.execution = frame.executions.into_iter().next();
        if !self.is_rolling_back && self.fleet.instances.iter().any(|it| it.flawed && it.outdated) {
            (self.is_rolling_back, self.to_replace) = (true, 0);
        }
        self.to_replace = self.to_replace.max(self.outdated());
        for Entry { at, event } in timeline {
            match event {
                Event::State(progress) => self.sentence = progress.sentence,
                Event::Fleet(happening) if !matches!(happening.kind, Kind::HookStarted { .. }) => {
                    let subject = happening.instance.or(happening.group).unwrap_or_default();
                    self.news.push_back(format!("{at}  {subject} {}", happening.kind));
                }
                _ => {}
            }
        }
        self.news.drain(..self.news.len().saturating_sub(NEWS_ROWS));
    }

    pub fn is_finished(&self) -> bool {
        self.to_replace > 0 && self.outdated() == 0 && self.execution.is_none()
    }

    fn outdated(&self) -> usize {
        self.fleet.instances.iter().filter(|instance| instance.outdated).count()
    }

    /// The last picture is shorter, to leave room for the summary.
    pub fn lines(&self, last: bool) -> Vec<String> {
        let title = format!("{}  {}", style("changeover").bold(), style("a simulated ECS cluster").dim());
        let mut lines =
            vec![spread(&title, &style(self.fleet.at).bold().to_string()), String::new(), self.bar()];
        if !last {
            lines.push(self.states());
            lines.extend(self.sentence());
        }
        lines.push(String::new());
        lines.extend(self.zones(if last { 0 } else { INSTANCE_ROWS }));
        if !last {
            lines.extend([String::new(), self.gauges(), self.legend(), String::new()]);
            let news = self.news.iter().map(|line| style(line).dim().to_string());
            lines.extend(news.chain(std::iter::repeat(String::new())).take(NEWS_ROWS));
        }
        lines.into_iter().map(|line| format!(" {line}")).collect()
    }

    fn bar(&self) -> String {
        let gone = self.to_replace - self.outdated();
        let leaving =
            self.fleet.instances.iter().filter(|it| it.outdated && it.phase != Phase::Serving).count();
        let cells = |instances: usize| BAR * instances / self.to_replace.max(1);
        let (done, begun) = (cells(gone), cells(gone + leaving));
        let bar = format!(
            "{}{}{}",
            style("█".repeat(done)).green(),
            style("▒".repeat(begun - done)).yellow(),
            style("░".repeat(BAR - begun)).dim()
        );
        match self.to_replace {
            0 => spread(&bar, "up to date"),
            all if self.is_rolling_back => spread(&bar, &format!("{gone} of {all} bad instances gone")),
            all => spread(&bar, &format!("{gone} of {all} old instances gone")),
        }
    }

    fn states(&self) -> String {
        let current = self.execution.as_ref().map(|execution| execution.state.as_str());
        let other = current.filter(|current| !STATES.contains(current));
        let names = STATES.into_iter().chain(other).map(|name| match current == Some(name) {
            true => style(format!("[{name}]")).cyan().bold().to_string(),
            false => style(format!(" {name} ")).dim().to_string(),
        });
        names.collect::<Vec<_>>().join(&style("›").dim().to_string())
    }

    fn sentence(&self) -> [String; 2] {
        let text = match (self.sentence.as_str(), self.to_replace) {
            ("", 0) => "Every instance runs the launch template's latest version.",
            ("", _) => "The launch template has a new version.",
            (sentence, _) => sentence,
        };
        let mut lines = [String::new(), String::new()];
        for word in text.split_whitespace() {
            let wraps =
                !lines[1].is_empty() || measure_text_width(&lines[0]) + measure_text_width(word) > WIDTH;
            lines[usize::from(wraps)] += &format!("{word} ");
        }
        lines.map(|line| line.trim_end().to_owned())
    }

    /// A column for each zone. With `rows` 0 it is as long as the fullest.
    fn zones(&self, rows: usize) -> Vec<String> {
        let zones: BTreeSet<_> = self.fleet.instances.iter().map(|instance| &instance.zone).collect();
        let column = |zone: &String| {
            let instances = self.fleet.instances.iter().filter(|instance| instance.zone == *zone);
            let heading =
                style(format!("{zone} {}", "─".repeat(COLUMN.saturating_sub(zone.len() + 3)))).dim();
            std::iter::once(heading.to_string()).chain(instances.map(|it| self.instance(it))).collect()
        };
        let columns: Vec<Vec<String>> = zones.into_iter().map(column).collect();
        let rows = if rows == 0 { columns.iter().map(Vec::len).max().unwrap_or(0) } else { rows };
        let cell = |column: &Vec<String>, row: usize| {
            let text = match column.len() - row.min(column.len()) {
                more @ 2.. if row + 1 == rows => style(format!("and {more} more")).dim().to_string(),
                _ => column.get(row).cloned().unwrap_or_default(),
            };
            pad_str(&text, COLUMN, Alignment::Left, Some("…")).into_owned()
        };
        (0..rows).map(|row| columns.iter().map(|column| cell(column, row)).collect()).collect()
    }

    fn instance(&self, instance: &InstanceView) -> String {
        let (age, own) = match instance.outdated || self.to_replace == 0 || self.is_rolling_back {
            true if instance.flawed => ("bad", Style::new().red()),
            true => ("old", Style::new()),
            false => ("new", Style::new().green()),
        };
        let (phase, colour) = match instance.phase {
            Phase::Booting => ("booting", Style::new().cyan()),
            Phase::Serving => ("serving", own.clone()),
            Phase::Draining => ("draining", Style::new().yellow()),
            Phase::Terminating => ("going", Style::new().magenta()),
        };
        let services = self.fleet.services.iter();
        let tasks =
            services.map(|it| mark(it.desired).repeat(*instance.tasks.get(&it.name).unwrap_or(&0) as usize));
        let doing = colour.apply_to(format!("{phase:<9}{}", tasks.collect::<String>()));
        format!("{:<7}{} {doing}", instance.name, own.apply_to(age))
    }

    fn gauges(&self) -> String {
        let gauge = |label: &str, value: u32, good: bool| {
            let colour = if good { Style::new().green() } else { Style::new().red() };
            format!("{} {label}", colour.bold().apply_to(value))
        };
        let groups = self
            .fleet
            .groups
            .iter()
            .map(|group| gauge("instances serving", group.serving, Some(group.serving) >= self.floor));
        let services = self.fleet.services.iter().filter_map(|service| {
            let desired = service.desired?;
            Some(gauge(
                &format!("{} tasks healthy", service.name),
                service.healthy,
                service.healthy >= desired,
            ))
        });
        let killed = gauge("tasks killed", self.fleet.tasks_killed, self.fleet.tasks_killed == 0);
        groups
            .chain(services)
            .chain([killed])
            .map(|it| pad_str(&it, COLUMN, Alignment::Left, None).into_owned())
            .collect()
    }

    fn legend(&self) -> String {
        let kind =
            |desired: Option<u32>| desired.map_or("daemon".to_owned(), |count| format!("service of {count}"));
        let keys = self
            .fleet
            .services
            .iter()
            .map(|it| format!("{} {}, {}", mark(it.desired), it.name, kind(it.desired)));
        style(keys.map(|key| format!("{key:<COLUMN$}")).collect::<String>()).dim().to_string()
    }
}

fn mark(desired: Option<u32>) -> &'static str {
    if desired.is_some() { "●" } else { "○" }
}

fn spread(left: &str, right: &str) -> String {
    format!(
        "{left}{}",
        pad_str(right, WIDTH.saturating_sub(measure_text_width(left)), Alignment::Right, None)
    )
}
