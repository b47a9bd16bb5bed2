//! `changeover doctor`: what would go wrong, each with its fix.

mod deployed;
mod update_policy;

use std::process::ExitCode;

use changeover_core::findings::{self, Finding, Level};
use changeover_core::policy::{Mode, PREFIX};
use changeover_core::status::{Phase, State};
use changeover_core::text::{counted, sentence};
use changeover_core::{Group, gates};
use changeover_engine::aws::Aws;
use changeover_engine::rollout::{Preview, Region};
use changeover_engine::status::{Records, Subject};
use changeover_engine::{Engine, Result};
use console::style;
use serde::Serialize;

use crate::account::{Account, DEPLOY};
use crate::screen::{Format, Page, Show, badge, printable};
use crate::steering::names;

const PROBLEMS: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// [default: every group with a changeover tag]
    #[arg(value_parser = names::group)]
    group: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    region: String,
    problems: usize,
    unchecked: usize,
    warnings: usize,
    account: Vec<Finding>,
    groups: Vec<Examined>,
}

#[derive(Serialize)]
struct Examined {
    group: String,
    /// None if it could not be read.
    phase: Option<Phase>,
    findings: Vec<Finding>,
}

pub async fn run(args: Args, account: &mut Account) -> anyhow::Result<ExitCode> {
    let status = account.find_stack().await?;
    let engine = &account.engine;
    let mut findings = vec![stack(&account.stack_name, status.as_deref())];
    findings.extend(or_unchecked("cloudtrail", "CloudTrail", trail(&engine.aws).await.map(|it| vec![it])));
    let mut groups = Vec::new();
    if status.is_some() {
        let mut records = Records::read(engine).await?;
        let (chosen, all) = match &args.group {
            Some(name) => (vec![engine.with_order_checked(engine.existing_group(name).await?).await?], None),
            None => {
                let all = engine.groups().await?;
                (all.iter().filter(|it| wants_changeover(it)).cloned().collect(), Some(all))
            }
        };
        let region = Region { managed: records.managed, groups: all.as_deref() };
        if chosen.is_empty() {
            findings.push(Finding::warning(
                "mode",
                "No group has opted in.",
                "Tag one changeover:mode=roll.",
            ));
        }
        for group in chosen {
            let subject = records.subject(group.clone(), true);
            groups.push(Box::pin(examine(engine, group, subject, region)).await);
        }
    }
    let all = || findings.iter().chain(groups.iter().flat_map(|group| &group.findings));
    let [problems, unchecked, warnings] = [Level::Problem, Level::Unknown, Level::Warning]
        .map(|level| all().filter(|it| it.level == level).count());
    args.format.print(&Report {
        region: account.region.clone(),
        problems,
        unchecked,
        warnings,
        account: findings,
        groups,
    })?;
    Ok(match (problems, unchecked) {
        (0, 0) => ExitCode::SUCCESS,
        (0, _) => ExitCode::FAILURE,
        _ => ExitCode::from(PROBLEMS),
    })
}

/// Settings without a mode count too: whoever wrote them expects something to happen.
fn wants_changeover(group: &Group) -> bool {
    let tagged = group.tags.keys().any(|key| key.trim().to_lowercase().starts_with(PREFIX));
    let policy = group.policy();
    (tagged || policy.mode.is_some()) && (policy.mode != Some(Mode::Off) || !policy.problems.is_empty())
}

/// A check that cannot be made is never passed, and does not keep the others from being made.
fn or_unchecked(check: &'static str, subject: &str, found: Result<Vec<Finding>>) -> Vec<Finding> {
    found.unwrap_or_else(|error| {
        let fix = match error.is_denied() {
            true => "The reader policy in infra/policies grants what doctor needs.",
            false => "Run doctor again, or check this yourself.",
        };
        vec![Finding {
            level: Level::Unknown,
            ..Finding::problem(check, format!("Could not check {subject}. {error}"), fix)
        }]
    })
}

fn stack(name: &str, status: Option<&str>) -> Finding {
    match status {
        None => Finding::problem("stack", format!("There is no stack named {name}."), DEPLOY),
        Some(status) if status.contains("FAILED") || status.starts_with("DELETE") => Finding::problem(
            "stack",
            format!("Stack {name} is {status}."),
            "See its events in CloudFormation.",
        ),
        Some(status) => Finding::fine("stack", format!("Stack {name} is {status}.")),
    }
}

async fn trail(aws: &Aws) -> Result<Finding> {
    let mut unread = None;
    for trail in aws.trails().await? {
        match aws.logs_writes(&trail).await {
            Ok(true) => {
                return Ok(Finding::fine(
                    "cloudtrail",
                    format!("CloudTrail trail {} is logging.", trail.name),
                ));
            }
            Ok(false) => {}
            Err(error) => unread = Some(error),
        }
    }
    let what = match unread {
        // A member of an organisation may see its trail, and not be allowed to read the status.
        Some(error) => format!("No CloudTrail trail is known to be logging write events. {error}"),
        None => "No CloudTrail trail is logging write events, so a change is noticed up to a minute late."
            .to_owned(),
    };
    Ok(Finding::warning(
        "cloudtrail",
        what,
        "Have a trail log management events, writes included, in this region.",
    ))
}

async fn examine(engine: &Engine, group: Group, subject: Result<Subject>, region: Region<'_>) -> Examined {
    let (Engine { aws, stack, .. }, policy, mut found) = (engine, group.policy(), Vec::new());
    if policy.is_managed() && !group.is_set() {
        let hooks = aws.termination_hooks(&group.name).await;
        let hooks =
            hooks.map(|hooks| findings::hooks::of(&group, &hooks, &stack.hook_topic, &stack.log_group));
        found.extend(or_unchecked("hook", "the lifecycle hooks", hooks));
        found.extend(or_unchecked(
            "update-policy",
            "the group's stack",
            update_policy::check(aws, &group).await,
        ));
    } else if policy.mode.is_none() && !group.is_set() {
        let hooks = aws.termination_hooks(&group.name).await;
        let left = hooks.map(|hooks| Vec::from_iter(findings::hooks::left_behind(&group, &hooks)));
        found.extend(or_unchecked("hook", "the lifecycle hooks", left));
    }
    let mut phase = None;
    let thought = async { think_through(engine, subject?, region, &mut phase).await };
    found.extend(or_unchecked("fleet", "the instances", thought.await));
    // A group that is only ever drained needs no gate.
    let optional = |it: &&mut Finding| {
        policy.mode == Some(Mode::Drain) && it.check == "gates" && it.level == Level::Problem
    };
    found.iter_mut().filter(optional).for_each(|finding| finding.level = Level::Warning);
    found.sort_by_key(|finding| finding.level);
    Examined { group: group.name, phase, findings: found }
}

/// Where the group stands, and how its next rollout would go.
async fn think_through(
    engine: &Engine,
    subject: Subject,
    region: Region<'_>,
    phase: &mut Option<Phase>,
) -> Result<Vec<Finding>> {
    let mut preview = Preview::of_next_change(engine, subject).await?;
    let mut found = preview.obstacles(engine, region).await?;
    let (cx, status) = (
        preview.seen.context(),
        preview.subject.status_for(engine, preview.seen.fleet.target.clone()).await?,
    );
    *phase = Some(status.phase);
    let impassable = findings::rollout::impassable_gates(&cx);
    found.extend(
        status.troubles.into_iter().filter(|trouble| impassable.iter().all(|it| it.check != trouble.check)),
    );
    found.extend(findings::rollout::no_way_back(&cx));
    found.extend(status.freeze.as_ref().map(|freeze| findings::rollout::frozen(&status.group, freeze)));
    if status.state == State::Failed || (status.rollout.is_some() && !status.phase.is_moving()) {
        let fix = status.advice.unwrap_or_else(|| "See changeover history.".into());
        let level = if status.launches_failed_source { Level::Problem } else { Level::Warning };
        found.push(Finding { level, ..Finding::warning("rollout", sentence(status.summary), fix) });
    }
    found.extend(impassable);
    found.extend(or_unchecked("gates", "the checks", deployed::missing(&engine.aws, &preview.seen).await));
    let passes = [
        (&["mode", "tags", "settings"][..], Some("Its settings are valid.".to_owned())),
        (
            &["processes"],
            cx.fleet.group.auto_scaling().map(|_| "No scaling process that it needs is suspended.".into()),
        ),
        (&["gates"], Some(format!("Its gates are {}.", gates::names(&preview.seen).join(", ")))),
        (&["services", "room"], cx.fleet.cluster.as_ref().map(|_| "Every service can move.".into())),
    ];
    for (checks, what) in passes {
        if let Some(what) = what.filter(|_| found.iter().all(|finding| !checks.contains(&finding.check))) {
            found.push(Finding::fine(checks[0], what));
        }
    }
    Ok(found)
}

impl Show for Report {
    fn show(&self, page: &mut Page) {
        let groups = self.groups.iter().map(|it| (&it.group, it.phase, &it.findings));
        for (name, phase, findings) in [(&self.region, None, &self.account)].into_iter().chain(groups) {
            page.row(format_args!(
                "{}  {}",
                style(printable(name)).bold(),
                phase.map(badge).unwrap_or_default()
            ));
            findings.iter().for_each(|finding| finding.show(page));
            page.gap();
        }
        let (problems, warnings) = (counted(self.problems, "problem"), counted(self.warnings, "warning"));
        page.text(&match self.unchecked {
            0 => format!("{problems}, {warnings}."),
            unchecked => {
                format!("{problems}, {warnings}, and {} that could not be made.", counted(unchecked, "check"))
            }
        });
    }
}
