//! Playing a script until its rollout ends, or can only wait.

use std::thread;

use anyhow::{Context, anyhow, ensure};
use changeover_core::policy::{Policy, Standalone};
use changeover_sim::scenario::{MAX_BYTES, Period};
use changeover_sim::time::{HOUR, Moment, SECOND};
use changeover_sim::timeline::Event;
use tokio::sync::oneshot;

use super::Script;
use crate::simulation::logs::Logs;
use crate::simulation::report::Recording;
use crate::simulation::{self, Options, Outcome};

/// The handlers' futures are deep, and a new thread gets less stack than the main one.
const STACK_BYTES: usize = 64 << 20;

pub struct Rehearsal {
    pub script: Script,
    pub outcome: Outcome,
    pub recording: Recording,
}

impl Rehearsal {
    /// The simulation polls the SDK on a virtual clock and seeds its thread's random numbers, so it
    /// must not share a thread with the runtime that talks to AWS.
    pub async fn play(script: Script) -> anyhow::Result<Rehearsal> {
        let (done, result) = oneshot::channel();
        let thread = thread::Builder::new().name("simulation".into()).stack_size(STACK_BYTES);
        thread.spawn(move || _ = done.send(Self::play_here(script)))?;
        result.await.map_err(|_| anyhow!("the simulation stopped without a result"))?
    }

    fn play_here(mut script: Script) -> anyhow::Result<Rehearsal> {
        let _logs = Logs::discard();
        let mut simulation = simulation::start(&script.scenario, Options::default())
            .context("the simulator cannot hold this fleet")?;
        let mut recording = Recording::new(&script.scenario);
        let (longest_wait, mut last_change) = (longest_wait(&script), Moment(0));
        let mut timeline = Vec::new();
        while !simulation.is_over() {
            let entries = recording.advance(&mut simulation);
            if entries.iter().any(|entry| matches!(entry.event, Event::Fleet(_))) {
                last_change = simulation.now();
            }
            timeline.extend(entries);
            if simulation.now().since(last_change) > longest_wait {
                script.scenario.until = Period::seconds(simulation.now().0 / SECOND);
                break;
            }
        }
        let outcome = Outcome { timeline, ..simulation.finish() };
        recording.rename(script.real_ids.iter().map(|(name, id)| (name.clone(), id.to_string())));
        Ok(Rehearsal { script, outcome, recording })
    }

    /// A file that `changeover simulate` plays in the same way.
    pub fn scenario_file(&self) -> anyhow::Result<String> {
        let Script { scenario, subject, assumptions, .. } = &self.script;
        let comment = |text: &String| format!("# {}\n", text.replace(char::is_control, " "));
        let assumed: String = assumptions.iter().map(comment).collect();
        let file = format!("{}#\n# Assumed:\n{assumed}\n{}", comment(subject), toml::to_string(scenario)?);
        ensure!(file.len() <= MAX_BYTES, "this fleet's scenario is larger than the limit of 1 MB");
        Ok(file)
    }
}

/// How long a fleet may stand still, in milliseconds, before it is taken to wait for a person or for
/// work whose end nobody knows. It outlasts every wait that the settings ask for.
fn longest_wait(script: &Script) -> u64 {
    let group = &script.scenario.groups[0];
    let policy = Policy::read(group.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    let standalone = match policy.standalone_tasks {
        Standalone::StopAfter(wait) => wait,
        _ => jiff::SignedDuration::ZERO,
    };
    let asked =
        policy.pause + policy.bake + policy.warmup + policy.prove_for + policy.ready_timeout + standalone;
    let services = script.scenario.services.iter().map(|it| it.deregistration.longest() + it.stop.longest());
    let leaving = group.deregistration.longest() + services.max().unwrap_or(0);
    asked.as_secs().unsigned_abs() * SECOND + group.boot.longest() + leaving + HOUR
}
