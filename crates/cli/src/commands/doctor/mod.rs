//! `changeover doctor`: what would go wrong, each with its fix.

mod gates;
mod rivals;

use std::process::ExitCode;

use changeover_core::policy::{Mode, PREFIX};
use changeover_core::rollout::{Request, Scope};
use changeover_engine::aws::groups::Group;
use changeover_engine::{During, Engine, Result};
use console::style;
use serde::Serialize;

use super::names;
use crate::account::{Account, DEPLOY};
use crate::screen::{Format, Page, Show, counted, printable};
use crate::survey::Survey;
use crate::survey::obstacles::{Finding, Level, is_managed};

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
    findings: Vec<Finding>,
}

pub async fn run(args: Args, account: &mut Account) -> anyhow::Result<ExitCode> {
    let status = account.find_stack().await?;
    let engine = &account.engine;
    let mut findings = vec![stack(&account.stack_name, status.as_deref())];
    findings.extend(or_unchecked("cloudtrail", "CloudTrail", trail(engine).await.map(|it| vec![it])));
    let mut groups = Vec::new();
    if status.is_some() {
        let chosen = match &args.group {
            Some(name) => vec![engine.existing_group(name).await?],
            None => engine.groups().await?.into_iter().filter(wants_changeover).collect(),
        };
        if chosen.is_empty() {
            findings.push(Finding::warning(
                "mode",
                "No group has opted in.",
                "Tag one changeover:mode=roll.",
            ));
        }
        for group in chosen {
            groups.push(Examined {
                group: group.name.clone(),
                findings: Box::pin(examine(engine, group)).await,
            });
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

async fn trail(engine: &Engine) -> Result<Finding> {
    let client = engine.clients.cloudtrail();
    let trails =
        client.describe_trails().include_shadow_trails(true).send().await.during("DescribeTrails")?;
    let mut unread = None;
    for trail in trails.trail_list() {
        // The status of another region's trail, or the organisation's, can be asked for only by ARN.
        match client
            .get_trail_status()
            .set_name(trail.trail_arn.clone())
            .send()
            .await
            .during("GetTrailStatus")
        {
            Ok(status) if status.is_logging() == Some(true) => {
                let name = trail.name().unwrap_or_default();
                return Ok(Finding::fine("cloudtrail", format!("CloudTrail trail {name} is logging.")));
            }
            Ok(_) => {}
            Err(error) => unread = Some(error),
        }
    }
    let what = match unread {
        // A member of an organisation may see its trail, and not be allowed to read the status.
        Some(error) => format!("No CloudTrail trail is known to be logging. {error}"),
        None => "No CloudTrail trail is logging, so a change is noticed up to a minute late.".to_owned(),
    };
    Ok(Finding::warning("cloudtrail", what, "Have a trail log management events in this region."))
}

async fn examine(engine: &Engine, group: Group) -> Vec<Finding> {
    let mut found = Vec::new();
    if is_managed(&group) && !group.is_set() {
        found.extend(or_unchecked("hook", "the lifecycle hooks", rivals::hooks(engine, &group).await));
        found.extend(or_unchecked(
            "update-policy",
            "the group's stack",
            rivals::update_policy(engine, &group).await,
        ));
    }
    let drains_only = group.policy().mode == Some(Mode::Drain);
    let mut planned = or_unchecked("fleet", "the instances", plan_for_all(engine, group).await);
    // A group that is only ever drained needs no gate.
    for finding in
        planned.iter_mut().filter(|it| drains_only && it.check == "gates" && it.level == Level::Problem)
    {
        finding.level = Level::Warning;
    }
    found.extend(planned);
    found.sort_by_key(|finding| finding.level);
    found
}

/// The next change outdates every instance, so that is the rollout to think through.
async fn plan_for_all(engine: &Engine, group: Group) -> Result<Vec<Finding>> {
    let request = Request { scope: Scope::All, ..Request::default() };
    let mut survey = Survey::of_request(engine, group, request).await?;
    // The next rollout goes back to what the group launches now.
    if survey.observation.fleet.no_way_back.is_some() {
        survey.observation.fleet.no_way_back =
            engine.no_way_back(Some(&survey.observation.fleet.target)).await?;
        survey.rollout.tried.clear();
    }
    // What a rollout in progress has suspended, it also resumes.
    let borrowed = survey.active().map(|active| active.suspended.clone()).unwrap_or_default();
    survey.observation.fleet.suspended.retain(|process| !borrowed.contains(process));
    survey.inspect_due(engine).await?;
    let mut found = survey.obstacles();
    found.extend(gates::passable(&survey));
    found.extend(or_unchecked("gates", "the checks", gates::deployed(engine, &survey).await));
    let census = survey.census();
    let passes = [
        (&["mode", "tags", "settings"][..], Some("Its settings are valid.".to_owned())),
        (
            &["processes"],
            census.fleet.set.is_none().then(|| "No scaling process that it needs is suspended.".into()),
        ),
        (&["gates"], Some(format!("Its gates are {}.", super::plan::gates(&census).join(", ")))),
        (&["services", "room"], census.fleet.cluster.as_ref().map(|_| "Every service can move.".into())),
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
        let groups = self.groups.iter().map(|it| (&it.group, &it.findings));
        for (name, findings) in [(&self.region, &self.account)].into_iter().chain(groups) {
            page.row(style(printable(name)).bold());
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
