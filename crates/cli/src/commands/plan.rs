//! `changeover plan`: what a rollout would do.

use std::process::ExitCode;

use anyhow::bail;
use changeover_core::fleet::{InstanceId, Member, Sizes};
use changeover_core::policy::{Handling, Policy, Strategy, show_duration};
use changeover_core::rollout::{Census, Outcome, Request, Rollout, Scope, Standing, queue, quoted};
use changeover_engine::Engine;
use changeover_engine::aws::groups::Group;
use changeover_engine::aws::sets::is_set;
use console::style;
use jiff::SignedDuration;
use serde::Serialize;

use super::names;
use super::settings::Overrides;
use crate::screen::{Format, Page, Show, brief, counted, printable, roughly};
use crate::survey::differences::{Cohort, cohorts};
use crate::survey::obstacles::{Finding, Level};
use crate::survey::{Survey, activity, pace, past_rollouts};

const CHANGES: u8 = 2;
/// How much of the order is printed as text.
const LISTED: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    wish: Wish,
}

/// What is to be rolled, and how.
#[derive(clap::Args)]
pub struct Wish {
    #[arg(value_parser = names::group)]
    pub group: String,
    /// Replace every instance, outdated or not
    #[arg(long)]
    all: bool,
    /// Replace just these instances
    #[arg(long, value_name = "IDS", num_args = 1.., conflicts_with = "all")]
    instances: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Wish {
    pub async fn plan(&self, engine: &Engine) -> anyhow::Result<Plan> {
        let request = self.request(String::new())?;
        Box::pin(Plan::make(engine, engine.existing_group(&self.group).await?, request)).await
    }

    pub fn request(&self, by: String) -> anyhow::Result<Request> {
        let words =
            self.instances.iter().flat_map(|list| list.split(|c: char| c == ',' || c.is_whitespace()));
        let ids = words.filter(|id| !id.is_empty()).map(names::instance).collect::<Result<Vec<_>, _>>();
        let scope = match (self.all, self.instances.is_empty()) {
            (true, _) => Scope::All,
            (false, true) => Scope::Outdated,
            (false, false) => Scope::Instances(ids.map_err(anyhow::Error::msg)?),
        };
        Ok(Request { by, scope, overrides: self.overrides.0.clone() })
    }
}

#[derive(Serialize)]
pub struct Plan {
    group: String,
    target: String,
    pub changes: bool,
    /// The last rollout did not succeed.
    #[serde(skip)]
    pub follows_failure: bool,
    instances: usize,
    outdated: Vec<Cohort>,
    order: Vec<Turn>,
    outdated_warm: Vec<InstanceId>,
    strategy: Strategy,
    batch: u32,
    desired: u32,
    /// Weights, where the sizes are not counts of instances.
    weighted: bool,
    /// The group's sizes while the surge is held.
    peak: Sizes,
    lowest_serving: u32,
    gates: Vec<String>,
    stops: Vec<String>,
    expected_seconds: i64,
    /// Whether that goes by an earlier rollout.
    timed: bool,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Turn {
    instance: InstanceId,
    zone: String,
    state: &'static str,
    tasks: Option<u32>,
    age_seconds: Option<i64>,
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let plan = args.wish.plan(engine).await?;
    args.format.print(&plan)?;
    Ok(if plan.changes { ExitCode::from(CHANGES) } else { ExitCode::SUCCESS })
}

impl Plan {
    pub async fn make(engine: &Engine, group: Group, request: Request) -> anyhow::Result<Plan> {
        let name = &group.name.clone();
        let in_tags = group.policy().problems;
        if let Some(flag) =
            group.policy_with(&request.overrides).problems.iter().find(|it| !in_tags.contains(it))
        {
            bail!("{flag}");
        }
        if let Scope::Instances(ids) = &request.scope
            && let Some(stranger) = ids.iter().find(|id| group.members.iter().all(|member| member.id != **id))
        {
            bail!("{stranger} is not in group {name}");
        }
        let mut survey = Survey::of_request(engine, group, request).await?;
        survey.inspect_due(engine).await?;
        let census = survey.census();
        let fleet = census.fleet;
        let to_replace = census.all(|standing| standing.is_due() || standing.is_left(Handling::Wait));
        let members: Vec<&Member> = to_replace.iter().map(|standing| standing.member).collect();
        let changes = !members.is_empty() || !fleet.outdated_warm.is_empty();
        let past = past_rollouts(engine, name).await?;
        let round = past
            .iter()
            .find_map(|past| pace::round_of(past, &survey.group.policy_with(&past.request.overrides)));
        let desired = census.ledger.baseline.desired;
        Ok(Plan {
            group: name.to_owned(),
            target: fleet.target.to_string(),
            changes,
            follows_failure: survey
                .latest
                .iter()
                .filter_map(Rollout::outcome)
                .any(|it| it != Outcome::Succeeded),
            instances: census.all(|standing| standing.is_present()).len(),
            outdated: cohorts(engine, &fleet.target, &members).await?,
            order: queue(&census).iter().map(|standing| turn(standing, &census)).collect(),
            outdated_warm: fleet.outdated_warm.clone(),
            strategy: census.strategy(),
            batch: census.budgets.batch,
            desired,
            weighted: census.any(|standing| standing.member.weight != 1),
            peak: census.ledger.with_extra(census.surge_for(census.outdated())),
            lowest_serving: lowest_serving(&census),
            gates: gates(&census),
            stops: stops(census.policy),
            expected_seconds: if changes { pace::expected(&census, round).as_secs() } else { 0 },
            timed: round.is_some(),
            findings: findings(&survey, changes),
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
            page.hang("    ", "Up to date, and replaced because you asked.");
        } else if cohort.differences.is_empty() {
            page.hang("    ", "No setting differs, but it is not the group's launch source.");
        }
    }

    fn show_order(&self, page: &mut Page) {
        let row = |(index, turn): (usize, &Turn)| {
            vec![
                style(format!("{:>2}", index + 1)).dim().to_string(),
                turn.instance.to_string(),
                turn.zone.clone(),
                turn.state.to_owned(),
                turn.tasks.map(|tasks| counted(tasks, "task")).unwrap_or_default(),
                turn.age_seconds
                    .map(|age| brief(SignedDuration::from_secs(age)) + " old")
                    .unwrap_or_default(),
            ]
        };
        page.table("  ", &self.order.iter().take(LISTED).enumerate().map(row).collect::<Vec<_>>());
        if self.order.len() > LISTED {
            page.row(style(format!("      and {} more", self.order.len() - LISTED)).dim());
        }
    }

    fn show_figures(&self, page: &mut Page) {
        let Plan { strategy, batch, desired, peak, lowest_serving, .. } = self;
        let size = |count: u32| counted(count, if self.weighted { "capacity unit" } else { "instance" });
        page.field("Strategy", &format!("{strategy}, at most {} draining at once", size(*batch)));
        let surge = match peak.desired - desired {
            0 => "no surge".to_owned(),
            surge => format!("{desired} + {surge} surge"),
        };
        page.field("Peak", &format!("{} in service ({surge}), besides those draining", size(peak.desired)));
        page.field("Lowest", &format!("{lowest_serving} of {desired} serving"));
        page.field("Gates", &self.gates.join(", "));
        if !self.stops.is_empty() {
            page.field("Stops", &self.stops.join(", "));
        }
        let basis = match self.timed {
            true => "at the pace of an earlier rollout".to_owned(),
            false => format!("if a batch boots and drains in {}", brief(pace::ASSUMED_ROUND)),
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

fn turn(standing: &Standing, census: &Census) -> Turn {
    Turn {
        instance: standing.id(),
        zone: standing.member.zone.clone(),
        state: activity(standing),
        tasks: standing.host.map(|host| host.counted_tasks),
        age_seconds: standing.known.launched.map(|at| census.now.duration_since(at).as_secs().max(0)),
    }
}

/// The floor, unless too little is outdated to reach it, or less than that serves already.
fn lowest_serving(census: &Census) -> u32 {
    census.budgets.floor.max(census.serving().saturating_sub(census.outdated())).min(census.serving())
}

fn findings(survey: &Survey, changes: bool) -> Vec<Finding> {
    let mut found = survey.obstacles();
    if changes {
        found.extend(survey.delays());
    } else {
        found.retain(|finding| matches!(finding.check, "tags" | "protected" | "standby"));
    }
    if let Some(active) = survey.active() {
        let what = format!("A rollout is in progress: {}.", active.status);
        let fix = format!("To follow it: changeover status {} --watch", quoted(&active.group));
        found.insert(0, Finding::problem("rollout", what, fix));
    }
    found.sort_by_key(|finding| finding.level);
    found
}

/// What a new instance must pass.
pub fn gates(census: &Census) -> Vec<String> {
    let (fleet, policy) = (census.fleet, census.policy);
    let daemons = census.rollout.daemons.iter().flatten().map(|name| format!("daemon {name}"));
    let own = [
        fleet.has_balancers.then(|| "load balancer health".to_owned()),
        policy.check_tcp.map(|port| format!("TCP port {port}")),
        policy.check_http.as_ref().map(|check| format!("HTTP {} on port {}", check.path, check.port)),
        policy.check_document.as_ref().map(|name| format!("document {name}")),
        policy.check_function.as_ref().map(|name| format!("function {name}")),
        policy.check_signal.then(|| "a signal".to_owned()),
        policy.warmup.is_positive().then(|| format!("{} of warm-up", show_duration(policy.warmup))),
    ];
    let own_health = if fleet.set.is_some() { "running in EC2" } else { "Auto Scaling health" };
    let ecs = fleet.cluster.iter().map(|cluster| format!("ECS agent in {}", cluster.name));
    [own_health.to_owned()].into_iter().chain(ecs).chain(daemons).chain(own.into_iter().flatten()).collect()
}

fn stops(policy: &Policy) -> Vec<String> {
    let points: Vec<String> = policy.checkpoints.iter().map(ToString::to_string).collect();
    let asks = policy.approval && (!points.is_empty() || policy.strategy == Strategy::BlueGreen);
    let stops = [
        policy.pause.is_positive().then(|| format!("{} between batches", show_duration(policy.pause))),
        (!points.is_empty()).then(|| format!("checkpoints at {}", points.join(" "))),
        policy.bake.is_positive().then(|| format!("bakes of {}", show_duration(policy.bake))),
        asks.then(|| "your approval".to_owned()),
    ];
    stops.into_iter().flatten().collect()
}
