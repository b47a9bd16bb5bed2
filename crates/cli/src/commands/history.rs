//! `changeover history`: a group's rollouts, and who steered them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use changeover_core::Target;
use changeover_core::rollout::{Order, Outcome, Reason, Replaced, Rollout, Verb};
use changeover_core::status::Phase;
use changeover_core::steering::{ByHand, HandAction};
use changeover_core::text::some_of;
use changeover_core::time::show;
use changeover_engine::Engine;
use changeover_engine::drain::by_hand;
use changeover_engine::rollout::all_rollouts;
use console::style;
use jiff::Timestamp;
use serde::Serialize;

use crate::screen::{Format, Page, Show, badge, brief};
use crate::simulation::report::write_history;
use crate::steering::names;

/// How many of the instances that went for one reason are named as text.
const LISTED: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = names::group)]
    group: String,
    /// The most rollouts to show, newest first
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Draw the rollouts on a self-contained page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct History {
    group: String,
    rollouts: Vec<Entry>,
    /// Newest first, within the same limit.
    by_hand: Vec<ByHand>,
    /// How many the limit left out.
    older: usize,
}

#[derive(Serialize)]
struct Entry {
    id: String,
    /// None while it runs.
    outcome: Option<Outcome>,
    #[serde(skip)]
    phase: Phase,
    reason: String,
    by: String,
    started: Timestamp,
    ended: Option<Timestamp>,
    from: Option<String>,
    to: Option<String>,
    replaced: u32,
    /// Why it replaced instances.
    reasons: Vec<Reason>,
    /// The instances that it has terminated for each.
    replacements: BTreeMap<Reason, Replaced>,
    settings: BTreeMap<String, String>,
    orders: Vec<Order>,
    execution: String,
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let mut rollouts = all_rollouts(&engine.store, &args.group).await?;
    let mut by_hand = by_hand::history(&engine.store, &args.group).await?;
    // A group that has been deleted still has its history.
    if rollouts.is_empty() && by_hand.is_empty() {
        engine.existing_group(&args.group).await?;
    }
    let older =
        [rollouts.len(), by_hand.len()].map(|count| count.saturating_sub(args.limit as usize)).iter().sum();
    by_hand.truncate(args.limit as usize);
    rollouts.truncate(args.limit as usize);
    if let Some(path) = &args.report {
        write_history(engine, &args.group, &rollouts, path).await?;
    }
    let entries = rollouts.iter().map(|rollout| entry(engine, rollout)).collect();
    args.format.print(&History { group: args.group, rollouts: entries, by_hand, older })?;
    Ok(ExitCode::SUCCESS)
}

fn entry(engine: &Engine, rollout: &Rollout) -> Entry {
    let (from, to) = rollout.from_and_to();
    let name = |own: Option<&Target>, other: Option<&Target>| own.map(|own| own.beside(other.unwrap_or(own)));
    Entry {
        id: rollout.id.clone(),
        outcome: rollout.outcome(),
        phase: Phase::of(rollout, engine.now()),
        reason: rollout.ending().map_or(&rollout.status, |ending| &ending.reason).clone(),
        by: rollout.request.by.clone(),
        started: rollout.started,
        ended: rollout.lock.ended,
        from: name(from, to),
        to: name(to, from),
        replaced: rollout.replaced,
        reasons: rollout.reasons(),
        replacements: rollout.replacements.clone(),
        settings: rollout.request.overrides.clone(),
        orders: rollout.orders.clone(),
        execution: engine.stack.execution_arn(rollout),
    }
}

impl Show for History {
    fn show(&self, page: &mut Page) {
        if self.rollouts.is_empty() {
            page.text(&format!("{} has had no rollout.", self.group));
        }
        for entry in &self.rollouts {
            let took =
                entry.ended.map(|ended| format!("took {}", brief(ended.duration_since(entry.started))));
            let started = style(show(entry.started)).bold();
            page.gap();
            page.row(format_args!("{started}  {}  {}", badge(entry.phase), took.unwrap_or_default()));
            page.hang("  ", &entry.reason);
            let flags = entry.settings.iter().map(|(name, value)| format!("--{name} {value}"));
            let flags = Some(flags.collect::<Vec<_>>().join(" ")).filter(|flags| !flags.is_empty());
            let (by, why) = (Some(entry.by.clone()), Some(some_of(&entry.reasons, 4)));
            for (label, text) in [
                ("  From", &entry.from),
                ("  To", &entry.to),
                ("  Reason", &why),
                ("  With", &flags),
                ("  By", &by),
            ] {
                text.iter().for_each(|text| page.field(label, text));
            }
            for (reason, Replaced { count, instances }) in &entry.replacements {
                let named: Vec<String> = instances.iter().take(LISTED).map(ToString::to_string).collect();
                let more = (*count as usize > named.len())
                    .then(|| format!(" and {} more", *count as usize - named.len()));
                page.field(
                    "  Replaced",
                    &format!("{}{} ({reason})", named.join(", "), more.unwrap_or_default()),
                );
            }
            for Order { verb, by, at, .. } in &entry.orders {
                let label = match verb {
                    Verb::Pause => "  Paused",
                    Verb::Resume => "  Resumed",
                    Verb::Approve => "  Approved",
                    Verb::Abort => "  Aborted",
                    Verb::Rollback => "  Rollback",
                };
                page.field(label, &format!("by {by} at {}", show(*at)));
            }
        }
        if !self.by_hand.is_empty() {
            page.gap();
        }
        for ByHand { instance, action, by, at, .. } in &self.by_hand {
            let done = match action {
                HandAction::Drain => "drained",
                HandAction::Undrain => "put back",
                HandAction::Release => "released",
            };
            page.hang(
                format_args!("{}  ", style(show(*at)).bold()),
                &format!("{instance} was {done} by {by}"),
            );
        }
        if self.older > 0 {
            page.gap();
            page.text(&format!("{} more. Raise --limit to see them.", self.older));
        }
    }
}
