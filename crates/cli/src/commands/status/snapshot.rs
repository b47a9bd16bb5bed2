//! One reading of a group, in the form that is shown and printed as JSON.

use changeover_core::planner::{InstanceView, PlanContext, State, estimate, tally};
use changeover_core::rollout::{Reason, Role, Rollout, Wait};
use changeover_core::status::Phase;
use changeover_core::text::console_link;
use changeover_core::{InstanceId, Sizes, Task, Units};
use changeover_engine::rollout::Preview;
use changeover_engine::{Engine, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::TaskCache;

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
    pub surge: Units,
    pub serving: Units,
    pub floor: Units,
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
    /// Why it is to be replaced.
    pub reason: Option<Reason>,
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
    pub async fn read(
        engine: &Engine,
        group: &str,
        tasks: &mut TaskCache,
        inspected: usize,
    ) -> Result<Snapshot> {
        let Preview { subject, seen } = Box::pin(Preview::as_it_stands(engine, group)).await?;
        let (status, cx) = (subject.status_for(engine, seen.fleet.target.clone()).await?, seen.context());
        let mut views = cx.all(|it| it.state != State::Gone);
        // Between rollouts nothing is being warmed up, and an instance that passes the gates serves.
        views
            .iter_mut()
            .filter(|it| status.rollout.is_none() && it.is_warming())
            .for_each(|it| it.state = State::Serving);
        views.sort_by_key(|it| {
            (it.state == State::Serving, it.activity() != "draining", it.role != Role::New)
        });
        if let Some(cluster) = &cx.fleet.cluster {
            let undrained = views.iter().take(inspected).filter(|it| it.drain.is_none());
            tasks
                .refresh(engine, &cluster.name, &undrained.filter_map(|it| it.host).collect::<Vec<_>>())
                .await?;
        }
        Ok(Snapshot {
            group: status.group,
            now: cx.now,
            phase: status.phase,
            sentence: status.summary,
            next: status.advice,
            target: status.target.to_string(),
            sizes: cx.sizes.baseline,
            surge: cx.sizes.extra(),
            serving: views.iter().filter(|it| it.state == State::Serving).map(|it| it.member.weight).sum(),
            floor: cx.budgets.floor,
            rollout: subject.latest.as_ref().map(|latest| run(engine, latest, &cx)),
            instances: views.iter().map(|view| instance(&cx, view, tasks)).collect(),
        })
    }
}

fn run(engine: &Engine, rollout: &Rollout, cx: &PlanContext) -> Run {
    let (phase, progress, execution) =
        (Phase::of(rollout, cx.now), &rollout.progress, engine.stack.execution_arn(rollout));
    let (replaced, total) = match rollout.ending() {
        None => tally(cx),
        Some(_) => (progress.terminated, progress.total.max(progress.terminated)),
    };
    Run {
        id: rollout.id.clone(),
        phase,
        by: rollout.request.by.clone(),
        started: rollout.started,
        ended: rollout.lock.ended,
        replaced,
        total,
        wait: rollout.waiting.as_ref().map(|waiting| waiting.wait.clone()),
        seconds_left: (phase.is_moving() && rollout.ending().is_none())
            .then(|| estimate::remaining(cx).as_secs()),
        link: console_link(&execution),
        execution,
    }
}

fn instance(cx: &PlanContext, view: &InstanceView, cache: &TaskCache) -> Instance {
    // A drain's record also has the tasks that are stopping, which ECS no longer lists as running.
    let tasks: Option<Vec<Task>> = match view.drain {
        Some(drain) => Some(drain.tasks.values().map(|record| record.task.clone()).collect()),
        None => view.host.and_then(|host| cache.on(host)).map(<[Task]>::to_vec),
    };
    Instance {
        id: view.id(),
        zone: view.member.zone.clone(),
        current: matches!(view.role, Role::New | Role::Unknown),
        reason: view.role.reason(),
        launched_from: cx.origin_of(view.member),
        launched: view.record.launched,
        state: view.activity(),
        gate: view.failing_gate().map(|gate| gate.to_string()),
        task_count: tasks
            .as_ref()
            .map(|tasks| tasks.len() as u32)
            .or(view.host.map(|host| host.counted_tasks)),
        tasks,
    }
}
