//! `changeover plan`: what a rollout would do.

use std::process::ExitCode;

use changeover_core::findings::{self, Finding, Level};
use changeover_core::planner::{InstanceView, estimate, forecast, queue};
use changeover_core::policy::{Handling, OnFailure, Policy, Strategy, show_duration};
use changeover_core::rollout::{Outcome, Reason, Request};
use changeover_core::set::is_set;
use changeover_core::text::{argument, counted};
use changeover_core::trigger::LastSeen;
use changeover_core::{InstanceId, Member, Sizes, Units, gates, strategy};
use changeover_engine::rollout::{Preview, Region, past_rollouts};
use changeover_engine::status::Subject;
use changeover_engine::{Engine, refuse};
use console::style;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::differences::{Cohort, cohorts};
use crate::screen::{Format, Page, Show, brief, printable, roughly};
use crate::steering::RollArgs;

const CHANGES: u8 = 2;
/// How much of the order is printed as text.
const LISTED: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    roll: RollArgs,
}

#[derive(Serialize)]
pub struct Plan {
    group: String,
    target: String,
    pub changes: bool,
    /// The last rollout did not succeed.
    #[serde(skip)]
    pub follows_failure: bool,
    instances: u32,
    outdated: Vec<Cohort>,
    order: Vec<Queued>,
    outdated_warm: Vec<InstanceId>,
    strategy: Strategy,
    batch: Units,
    desired: Units,
    /// Weights, where the sizes are not counts of instances.
    weighted: bool,
    /// The group's sizes while the surge is held.
    peak: Sizes,
    /// The most capacity above desired, and the instances launched beyond the surge, that the tasks are likely to need.
    likely_extra: Units,
    likely_borrowed: u32,
    lowest_serving: Units,
    gates: Vec<String>,
    stops: Vec<String>,
    on_failure: OnFailure,
    /// Why that is not the rollback that it would be by default.
    no_way_back: Option<String>,
    expected_seconds: i64,
    /// Whether that goes by an earlier rollout.
    timed: bool,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Queued {
    instance: InstanceId,
    zone: String,
    state: &'static str,
    tasks: Option<u32>,
    age_seconds: Option<i64>,
    reason: Option<Reason>,
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let request = args.roll.request(String::new())?;
    let plan = Box::pin(Plan::make(engine, Subject::read(engine, &args.roll.group).await?, request)).await?;
    args.format.print(&plan)?;
    Ok(if plan.changes { ExitCode::from(CHANGES) } else { ExitCode::SUCCESS })
}

impl Plan {
    pub async fn make(engine: &Engine, subject: Subject, request: Request) -> anyhow::Result<Plan> {
        let (group, in_tags) = (&subject.group, subject.group.policy().problems);
        let bad_flag =
            group.policy_with(&request.overrides).problems.into_iter().find(|it| !in_tags.contains(it));
        refuse(bad_flag.map(|flag| flag.to_string()).or(request.unknown_instance(group)))?;
        let goes_ahead = subject.active().is_some_and(|it| it.goes_ahead_on(&request, &group.policy()));
        let mut preview = Preview::of_request(engine, subject, request).await?;
        let managed = engine.store.count::<LastSeen>().await?;
        let obstacles = preview.obstacles(engine, Region { managed, groups: None }).await?;
        let (cx, fleet) = (preview.seen.context(), &preview.seen.fleet);
        let to_replace = cx.all(|it| it.is_due() || it.is_left(Handling::Wait));
        let members: Vec<&Member> = to_replace.iter().map(|it| it.member).collect();
        let changes = !members.is_empty() || !fleet.outdated_warm.is_empty();
        let past = past_rollouts(&engine.store, &fleet.group.name).await?;
        let round = past.iter().find_map(|past| estimate::round_of(&cx, past));
        let outcome = preview.subject.latest.as_ref().and_then(|it| it.last_of_note().outcome());
        let no_way_back = findings::rollout::why_no_way_back(&cx).map(str::to_owned);
        let forecast = forecast(&cx);
        Ok(Plan {
            group: fleet.group.name.clone(),
            target: fleet.target.to_string(),
            changes,
            follows_failure: outcome.is_some_and(|it| it != Outcome::Succeeded),
            instances: cx.count(|it| it.is_present()),
            outdated: cohorts(&engine.aws, &fleet.target, &members).await?,
            order: queue(&cx).iter().map(|view| queued(view, cx.now)).collect(),
            outdated_warm: fleet.outdated_warm.clone(),
            strategy: cx.policy.strategy,
            batch: cx.budgets.batch,
            desired: cx.sizes.baseline.desired,
            weighted: cx.any(|it| it.member.weight != Units(1)),
            peak: cx.sizes.with_extra(cx.surge_for(cx.outdated())),
            likely_extra: forecast.peak_extra,
            likely_borrowed: forecast.borrowed,
            lowest_serving: estimate::lowest_serving(&cx),
            gates: gates::names(&preview.seen),
            stops: stops(cx.policy),
            on_failure: match cx.policy.on_failure.unwrap_or(OnFailure::Rollback) {
                OnFailure::Rollback if no_way_back.is_some() || !cx.rollout.changes_source() => {
                    OnFailure::Halt
                }
                asked => asked,
            },
            no_way_back,
            expected_seconds: if changes { estimate::expected(&cx, round).as_secs() } else { 0 },
            timed: round.is_some(),
            findings: findings(&preview, obstacles, changes, goes_ahead),
        })
    }

    /// Room may come as other instances are replaced, and a rollout waits for it without harm.
    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == Level::Problem && finding.check != "room")
    }

    fn show_cohort(&self, cohort: &Cohort, page: &mut Page) {
        let count = counted(cohort.instances.len(), "instance");
        page.hang(style("- ").red().bold(), &format!("{} ({count})", cohort.launched_from));
        let value = |value: &Option<String>| printable(value.as_deref().unwrap_or("(none)"));
        let widest = cohort.differences.iter().map(|it| it.field.len()).max().unwrap_or(0);
        for difference in &cohort.differences {
            let lead = format!("    {:<widest$}  ", difference.field);
            // Not a row, which would cut a long name off just where it differs.
            page.lines.push(match (&difference.old, &difference.new) {
                (None, None) => format!("{lead}{}", style("changed").yellow()),
                (old, new) => format!("{lead}{} → {}", style(value(old)).red(), style(value(new)).green()),
            });
        }
        if !cohort.compared_in_full {
            page.hang("    ", "That source is gone, so only the image and the type are compared.");
        } else if cohort.differences.is_empty() && cohort.launched_from == self.target {
            page.hang(
                "    ",
                if self.order.iter().all(|it| it.reason == Some(Reason::Requested)) {
                    "Up to date, and replaced because you asked."
                } else {
                    "Up to date, and replaced for the reasons below."
                },
            );
        } else if cohort.differences.is_empty() {
            page.hang("    ", "No setting differs, but it is not the group's launch source.");
        }
    }

    fn show_order(&self, page: &mut Page) {
        let row = |(index, it): (usize, &Queued)| {
            vec![
                style(format!("{:>2}", index + 1)).dim().to_string(),
                it.instance.to_string(),
                it.zone.clone(),
                it.state.to_owned(),
                it.tasks.map(|tasks| counted(tasks, "task")).unwrap_or_default(),
                it.age_seconds.map(|age| brief(SignedDuration::from_secs(age)) + " old").unwrap_or_default(),
                it.reason.iter().map(ToString::to_string).collect(),
            ]
        };
        page.table("  ", &self.order.iter().take(LISTED).enumerate().map(row).collect::<Vec<_>>());
        if self.order.len() > LISTED {
            page.row(style(format!("      and {} more", self.order.len() - LISTED)).dim());
        }
    }

    fn show_figures(&self, page: &mut Page) {
        let Plan { strategy, batch, desired, peak, lowest_serving, .. } = self;
        let size = |units: Units| counted(units.0, if self.weighted { "capacity unit" } else { "instance" });
        page.field("Strategy", &format!("{strategy}, at most {} draining at once", size(*batch)));
        let surge = match peak.desired - *desired {
            Units::ZERO => "no surge".to_owned(),
            surge => format!("{desired} + {surge} surge"),
        };
        page.field("Peak", &format!("{} in service ({surge}), besides those draining", size(peak.desired)));
        if self.likely_borrowed > 0 {
            let (borrowed, peak) =
                (counted(self.likely_borrowed, "instance"), size(*desired + self.likely_extra));
            page.field(
                "Borrowed",
                &format!("likely {borrowed} for the tasks to fit, with up to {peak} in service"),
            );
        }
        page.field("Lowest", &format!("{lowest_serving} of {desired} serving"));
        page.field("Gates", &self.gates.join(", "));
        if !self.stops.is_empty() {
            page.field("Stops", &self.stops.join(", "));
        }
        let on_failure = match (self.on_failure, &self.no_way_back) {
            (_, Some(why)) => format!(
                "halts, and the group goes on launching what failed. It could not be rolled back, because {why}"
            ),
            (OnFailure::Rollback, _) => "rolls back".into(),
            (OnFailure::Halt, _) => "halts".into(),
            (OnFailure::Pause, _) => "waits for you".into(),
        };
        page.field("On failure", &on_failure);
        let basis = match self.timed {
            true => "at the pace of an earlier rollout".to_owned(),
            false => format!("if a batch boots and drains in {}", brief(estimate::ASSUMED_ROUND)),
        };
        page.field(
            "Time",
            &format!("{}, {basis}", roughly(SignedDuration::from_secs(self.expected_seconds))),
        );
    }
}

impl Show for Plan {
    fn show(&self, page: &mut Page) {
        let name = style(format!("{}: ", printable(&self.group))).bold();
        if !self.changes {
            page.hang(name, &format!("nothing to replace. Its target is {}.", self.target));
        } else {
            let count: usize = self.outdated.iter().map(|cohort| cohort.instances.len()).sum();
            let all = counted(self.instances, "instance");
            let deed = if is_set(&self.group) { "stop, retype and start" } else { "replace" };
            page.hang(name, &format!("{count} of {all} to {deed}"));
            page.gap();
            page.hang(style("+ ").green().bold(), &self.target);
            self.outdated.iter().for_each(|cohort| self.show_cohort(cohort, page));
            if !self.outdated_warm.is_empty() {
                let warm = counted(self.outdated_warm.len(), "outdated instance");
                page.hang(style("- ").red().bold(), &format!("{warm} in the warm pool, discarded first"));
            }
            page.gap();
            self.show_order(page);
            page.gap();
            self.show_figures(page);
        }
        if !self.findings.is_empty() {
            page.gap();
            self.findings.iter().for_each(|finding| finding.show(page));
        }
    }
}

fn queued(view: &InstanceView, now: Timestamp) -> Queued {
    Queued {
        instance: view.id(),
        zone: view.member.zone.clone(),
        state: view.activity(),
        tasks: view.host.map(|host| host.counted_tasks),
        age_seconds: view.record.launched.map(|at| now.duration_since(at).as_secs().max(0)),
        reason: view.role.reason(),
    }
}

fn findings(preview: &Preview, mut found: Vec<Finding>, changes: bool, goes_ahead: bool) -> Vec<Finding> {
    if changes {
        found.extend(findings::rollout::delays(&preview.seen.context()));
    } else {
        found.retain(|finding| matches!(finding.check, "tags" | "protected" | "standby"));
    }
    if let Some(active) = preview.subject.active() {
        let what = format!("A rollout is in progress: {}.", active.status);
        let fix = format!("To follow it: changeover status --watch {}", argument(&active.group));
        let ahead = Finding::warning("rollout", &what, "changeover roll lets it go on now.");
        found.insert(0, if goes_ahead { ahead } else { Finding::problem("rollout", what, fix) });
    }
    found.sort_by_key(|finding| finding.level);
    found
}

fn stops(policy: &Policy) -> Vec<String> {
    let points: Vec<String> = policy.checkpoints.iter().map(ToString::to_string).collect();
    let asks =
        policy.approval && (!points.is_empty() || !strategy::named(policy.strategy).rules().has_checkpoints);
    let stops = [
        policy.pause.is_positive().then(|| format!("{} between batches", show_duration(policy.pause))),
        (!points.is_empty()).then(|| format!("checkpoints at {}", points.join(" "))),
        policy.bake.is_positive().then(|| format!("bakes of {}", show_duration(policy.bake))),
        asks.then(|| "your approval".to_owned()),
    ];
    stops.into_iter().flatten().collect()
}
