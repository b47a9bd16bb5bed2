//! One look at a group, in the form that is shown and printed as JSON.

use changeover_core::cluster::Task;
use changeover_core::fleet::{Gate, InstanceId, Sizes};
use changeover_core::rollout::{Census, Check, Role, Rollout, Standing, State, Wait, quoted};
use changeover_engine::{Engine, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::{Phase, TaskCache};
use crate::screen::counted;
use crate::survey::obstacles::is_managed;
use crate::survey::{Survey, activity, pace};

#[derive(Serialize)]
pub struct Snapshot {
    pub group: String,
    pub now: Timestamp,
    pub phase: Phase,
    pub sentence: String,
    /// What a person can do, where one is needed.
    pub next: Option<String>,
    pub target: String,
    /// The sizes without a rollout's surge.
    pub sizes: Sizes,
    pub surge: u32,
    pub serving: u32,
    pub floor: u32,
    /// The rollout in progress, or else the last one.
    pub rollout: Option<Run>,
    /// Those that are changing come first.
    pub instances: Vec<Instance>,
}

#[derive(Serialize)]
pub struct Run {
    pub id: String,
    pub phase: Phase,
    pub by: String,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub replaced: u32,
    pub total: u32,
    pub wait: Option<Wait>,
    /// An estimate. None while it waits for a person.
    pub seconds_left: Option<i64>,
    pub execution: String,
    pub link: String,
}

#[derive(Serialize)]
pub struct Instance {
    pub id: InstanceId,
    pub zone: String,
    /// Up to date, and not to be replaced.
    pub current: bool,
    pub launched_from: String,
    pub launched: Option<Timestamp>,
    pub state: &'static str,
    pub gate: Option<String>,
    pub task_count: Option<u32>,
    /// None where they were not read.
    pub tasks: Option<Vec<Task>>,
}

impl Snapshot {
    /// Reads the tasks of at most `inspected` instances.
    pub async fn take(
        engine: &Engine,
        group: &str,
        tasks: &mut TaskCache,
        inspected: usize,
    ) -> Result<Snapshot> {
        let survey = Box::pin(Survey::as_it_stands(engine, group)).await?;
        let (census, active) = (survey.census(), survey.active());
        let mut standings = census.all(|standing| standing.state != State::Gone);
        // Between rollouts nothing is being warmed up, and an instance that passes the gates serves.
        for standing in standings.iter_mut().filter(|it| active.is_none() && it.state == State::Booting) {
            standing.state = if standing.member.gate.is_none() { State::Serving } else { State::Booting };
        }
        standings
            .sort_by_key(|it| (it.state == State::Serving, activity(it) != "draining", it.role != Role::New));
        if let Some(cluster) = &census.fleet.cluster {
            let undrained = standings.iter().take(inspected).filter(|standing| standing.drain.is_none());
            tasks
                .refresh(engine, &cluster.name, &undrained.filter_map(|it| it.host).collect::<Vec<_>>())
                .await?;
        }
        let outdated = census.all(|it| it.role == Role::Replace && it.is_present()).len();
        let latest = survey.latest.as_ref();
        let on_target = latest.is_some_and(|latest| latest.target.as_ref() == Some(&census.fleet.target));
        let phase = match is_managed(&survey.group) || active.is_some() {
            true => Phase::of_group(latest, on_target, outdated),
            false => Phase::Unmanaged,
        };
        let waiting = active.filter(|_| !phase.is_moving()).and_then(|active| active.waiting.as_ref());
        let next = match phase {
            Phase::Outdated => Some(format!("To see what would change: changeover plan {}", quoted(group))),
            Phase::Unmanaged => Some(format!("To see what it needs: changeover doctor {}", quoted(group))),
            _ => waiting.map(|waiting| waiting.wait.remedy(group)),
        };
        let sentence = match (phase, latest) {
            (Phase::UpToDate | Phase::Outdated | Phase::Unmanaged, _) | (_, None) => {
                format!("{} of {} outdated", outdated, counted(standings.len(), "instance"))
            }
            (_, Some(latest)) => latest.status.trim_start_matches(&format!("{group}: ")).to_owned(),
        };
        Ok(Snapshot {
            group: group.to_owned(),
            now: survey.now,
            phase,
            sentence,
            next,
            target: census.fleet.target.to_string(),
            sizes: census.ledger.baseline,
            surge: census.ledger.extra(),
            serving: standings
                .iter()
                .filter(|it| it.state == State::Serving)
                .map(|it| it.member.weight)
                .sum(),
            floor: census.budgets.floor,
            rollout: latest.map(|latest| run(engine, latest, &census)),
            instances: standings.iter().map(|standing| instance(standing, tasks)).collect(),
        })
    }
}

fn run(engine: &Engine, rollout: &Rollout, census: &Census) -> Run {
    let (phase, progress) = (Phase::of(rollout), &rollout.progress);
    let (replaced, total) = match rollout.ending() {
        None => census.tally(),
        Some(_) => (progress.terminated, progress.total.max(progress.terminated)),
    };
    let wait = rollout.waiting.as_ref().map(|waiting| waiting.wait.clone());
    let replacing = phase.is_moving() && rollout.ending().is_none();
    let execution = engine.execution_arn(rollout);
    Run {
        id: rollout.id.clone(),
        phase,
        by: rollout.request.by.clone(),
        started: rollout.started,
        ended: rollout.ended,
        replaced,
        total,
        wait,
        seconds_left: replacing.then(|| pace::remaining(census).as_secs()),
        link: link(&execution),
        execution,
    }
}

fn instance(standing: &Standing, cache: &TaskCache) -> Instance {
    // A drain's record also has the tasks that are stopping, which ECS no longer lists as running.
    let tasks: Option<Vec<Task>> = match standing.drain {
        Some(drain) => Some(drain.tasks.values().map(|known| known.task.clone()).collect()),
        None => standing.host.and_then(|host| cache.on(host)).map(<[Task]>::to_vec),
    };
    Instance {
        id: standing.id(),
        zone: standing.member.zone.clone(),
        current: matches!(standing.role, Role::New | Role::Unknown),
        launched_from: standing.member.origin.to_string(),
        launched: standing.known.launched,
        state: activity(standing),
        gate: unpassed_gate(standing).map(|gate| gate.to_string()),
        task_count: tasks
            .as_ref()
            .map(|tasks| tasks.len() as u32)
            .or(standing.host.map(|host| host.counted_tasks)),
        tasks,
    }
}

/// A look that only reads runs no checks, so their results come from the rollout's record.
pub fn unpassed_gate(standing: &Standing) -> Option<Gate> {
    let checked = match &standing.known.check {
        Some(Check::Failed { setting, detail, .. }) => {
            Some(Gate::Check { setting: setting.clone(), detail: detail.clone() })
        }
        _ => None,
    };
    let trying = matches!(standing.state, State::Booting | State::Doubtful | State::Down);
    standing.member.gate.clone().or(checked).filter(|_| trying)
}

/// The execution's page in the console.
pub fn link(execution: &str) -> String {
    let part = |index: usize| execution.split(':').nth(index).unwrap_or_default();
    let host = match part(1) {
        "aws-cn" => "console.amazonaws.cn",
        "aws-us-gov" => "console.amazonaws-us-gov.com",
        _ => "console.aws.amazon.com",
    };
    format!("https://{host}/states/home?region={}#/v2/executions/details/{execution}", part(3))
}
