//! Drawing a snapshot, down to a terminal of 80 columns and 24 rows.

use std::collections::BTreeMap;

use changeover_core::rollout::Reason;
use changeover_core::text::counted;
use changeover_core::{Stage, Task};
use console::{Style, style};
use jiff::SignedDuration;

use super::snapshot::{Instance, Run, Snapshot};
use crate::screen::{Page, Show, badge, brief, printable, roughly};

const BAR: u32 = 30;
const TASKS_LISTED: usize = 3;

impl Show for Snapshot {
    fn show(&self, page: &mut Page) {
        self.show_within(page, None);
    }
}

impl Snapshot {
    /// With `rows`, the instances that are changing are kept and the others only counted.
    pub fn show_within(&self, page: &mut Page, rows: Option<usize>) {
        page.row(format_args!("{}  {}", style(printable(&self.group)).bold(), badge(self.phase)));
        let active = self.rollout.as_ref().filter(|run| run.ended.is_none());
        if let Some(run) = active {
            self.show_progress(run, page);
        }
        // The bar has the count that a rollout's sentence starts with.
        let counted_already =
            self.sentence.split_once("; ").filter(|_| self.sentence.starts_with(char::is_numeric));
        page.field(
            "Now",
            counted_already.filter(|_| active.is_some()).map_or(&self.sentence, |(_, rest)| rest),
        );
        if let Some(next) = &self.next {
            page.field("Next", next);
        }
        self.show_capacity(page);
        if let Some(run) = &self.rollout {
            self.show_run(run, page, rows.is_some());
        }
        page.gap();
        self.show_tree(page, rows.map_or(usize::MAX, |rows| rows.saturating_sub(page.height())));
    }

    fn show_progress(&self, run: &Run, page: &mut Page) {
        let going = self.instances.iter().filter(|it| !it.current && it.is_going()).count() as u32;
        let cells = |count: u32| (BAR * count.min(run.total) / run.total.max(1)) as usize;
        let (done, begun) = (cells(run.replaced), cells(run.replaced + going));
        let left =
            run.seconds_left.map(|left| format!(", {} left", roughly(SignedDuration::from_secs(left))));
        page.row(format_args!(
            "{}{}{}{}  {} of {}{}",
            Page::label("Progress"),
            style("█".repeat(done)).green(),
            style("▒".repeat(begun - done)).yellow(),
            style("░".repeat(BAR as usize - begun)).dim(),
            run.replaced,
            run.total,
            left.unwrap_or_default(),
        ));
    }

    fn show_capacity(&self, page: &mut Page) {
        let colour =
            if self.serving >= self.floor { Style::new().green() } else { Style::new().red().bold() };
        let serving = colour.apply_to(format!("{} serving", self.serving));
        let surge = if self.surge.0 > 0 { format!(" + {} surge", self.surge) } else { String::new() };
        let (label, floor, desired) = (Page::label("Capacity"), self.floor, self.sizes.desired);
        page.row(format_args!("{label}{serving}, floor {floor}, desired {desired}{surge}"));
    }

    fn show_run(&self, run: &Run, page: &mut Page, live: bool) {
        let ago = |moment| brief(self.now.duration_since(moment));
        match run.ended {
            None => page.field("Started", &format!("{} ago by {}", ago(run.started), run.by)),
            Some(ended) => {
                let (outcome, took) = (run.phase, brief(ended.duration_since(run.started)));
                page.field(
                    "Last",
                    &format!("{outcome} {} ago, after {took}; started by {}", ago(ended), run.by),
                );
            }
        }
        // The address would take three rows, so the live view shows a name that terminals let you click.
        if live {
            let name = run.execution.rsplit(':').next().unwrap_or_default();
            page.link("Execution", name, &run.link);
        } else {
            page.field("Execution", &run.link);
        }
    }

    fn show_tree(&self, page: &mut Page, rows: usize) {
        let mut branches: BTreeMap<(bool, &str, Option<Reason>), Branch> = BTreeMap::new();
        branches.entry((false, &self.target, None)).or_default();
        for instance in &self.instances {
            branches.entry(self.branch_of(instance)).or_default();
        }
        let needed = branches.len() + self.instances.iter().map(|it| 1 + it.leaves().len()).sum::<usize>();
        // Each branch has a heading, and if all do not fit, a line that counts the rest.
        let mut spare = rows.saturating_sub(branches.len() * if needed <= rows { 1 } else { 2 });
        let mut afford = |rows: usize| spare.checked_sub(rows).map(|rest| spare = rest).is_some();
        // Rows go to the instances that are changing, then to their tasks, and then to the rest.
        let mut shown: Vec<bool> =
            self.instances.iter().map(|it| it.state != "serving" && afford(1)).collect();
        let leaves = self
            .instances
            .iter()
            .zip(&shown)
            .map(|(it, shown)| if *shown { it.leaves() } else { Vec::new() });
        let leaves: Vec<Vec<String>> =
            leaves.map(|leaves| if afford(leaves.len()) { leaves } else { Vec::new() }).collect();
        shown.iter_mut().for_each(|shown| *shown = *shown || afford(1));
        for ((instance, leaves), shown) in self.instances.iter().zip(leaves).zip(shown) {
            let branch = branches.entry(self.branch_of(instance)).or_default();
            match shown {
                true => branch.shown.push((instance, leaves)),
                false => *branch.left_out.entry(instance.state).or_default() += 1,
            }
        }
        for ((old, source, reason), mut branch) in branches {
            let age = if old { style("old").yellow() } else { style("new").green() };
            let reason = reason.map(|reason| format!("({reason})")).unwrap_or_default();
            page.row(format_args!("{}  {} {reason}", age.bold(), printable(source)));
            branch.shown.sort_by_key(|&(it, _)| (it.launched.is_none(), it.launched, &it.id));
            self.show_branch(&branch, page);
        }
    }

    fn branch_of<'a>(&'a self, instance: &'a Instance) -> (bool, &'a str, Option<Reason>) {
        (
            !instance.current,
            if instance.current { &self.target } else { &instance.launched_from },
            instance.reason,
        )
    }

    fn show_branch(&self, branch: &Branch, page: &mut Page) {
        for (index, (instance, leaves)) in branch.shown.iter().enumerate() {
            let last = index + 1 == branch.shown.len() && branch.left_out.is_empty();
            let (mark, colour) = match instance.state {
                "serving" if instance.current => ("●", Style::new().green()),
                "serving" => ("●", Style::new()),
                "booting" => ("◌", Style::new().cyan()),
                "draining" => ("◐", Style::new().yellow()),
                "unready" => ("✗", Style::new().red()),
                _ => ("○", Style::new().dim()),
            };
            let age = instance.launched.map(|at| brief(self.now.duration_since(at))).unwrap_or_default();
            page.row(format_args!(
                "{} {} {}  {}  {}  {}  {}",
                twig(last),
                colour.apply_to(mark),
                instance.id,
                style(instance.zone.rsplit('-').next().unwrap_or_default()).dim(),
                colour.apply_to(format!("{:<8}", instance.state)),
                style(format!("{age:>7}")).dim(),
                printable(&instance.detail()),
            ));
            for (index, leaf) in leaves.iter().enumerate() {
                let trunk = style(if last { " " } else { "│" }).dim();
                page.row(format_args!("{trunk}  {} {}", twig(index + 1 == leaves.len()), printable(leaf)));
            }
        }
        if !branch.left_out.is_empty() {
            let counts: Vec<String> =
                branch.left_out.iter().map(|(state, count)| format!("{count} {state}")).collect();
            page.row(format_args!("{} {}", twig(true), style(format!("… {}", counts.join(", "))).dim()));
        }
    }
}

#[derive(Default)]
struct Branch<'a> {
    /// Each with the lines of its tasks.
    shown: Vec<(&'a Instance, Vec<String>)>,
    left_out: BTreeMap<&'static str, usize>,
}

fn twig(last: bool) -> String {
    style(if last { "└─" } else { "├─" }).dim().to_string()
}

impl Instance {
    fn is_going(&self) -> bool {
        matches!(self.state, "draining" | "drained" | "leaving")
    }

    /// The gate that it has yet to pass, or else its tasks in short, such as `api×2 logs`.
    fn detail(&self) -> String {
        match (&self.gate, &self.tasks) {
            (Some(gate), _) => gate.clone(),
            (_, Some(tasks)) if self.state != "draining" => {
                let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
                tasks
                    .iter()
                    .for_each(|task| *counts.entry(task.service().unwrap_or(&task.family)).or_default() += 1);
                let name = |(name, count): (&str, usize)| match count {
                    1 => name.to_owned(),
                    _ => format!("{name}×{count}"),
                };
                counts.into_iter().map(name).collect::<Vec<_>>().join(" ")
            }
            _ => self.task_count.map(|count| counted(count, "task")).unwrap_or_default(),
        }
    }

    /// A line for each task that holds a draining instance.
    fn leaves(&self) -> Vec<String> {
        let tasks = self.tasks.as_deref().filter(|_| self.state == "draining").unwrap_or_default();
        let listed = if tasks.len() > TASKS_LISTED { TASKS_LISTED - 1 } else { tasks.len() };
        let more = (listed < tasks.len()).then(|| format!("… {} more", tasks.len() - listed));
        tasks.iter().take(listed).map(|task| format!("{task}, {}", stage(task))).chain(more).collect()
    }
}

fn stage(task: &Task) -> &'static str {
    match task.stage {
        Stage::Unknown => "not yet described",
        Stage::Stopped => "stopped",
        Stage::ShuttingDown | Stage::Deprovisioning => "stopping",
        _ if task.asked_to_stop => "stopping",
        Stage::Starting => "starting",
        Stage::Running => "running",
    }
}
