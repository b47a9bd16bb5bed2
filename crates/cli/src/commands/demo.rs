//! `changeover demo`: one rollout in the simulator, watched as it happens.

mod view;

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use changeover_sim::{Pace, Simulation};
use console::Term;

use self::view::View;
use crate::screen::{Live, Page};
use crate::simulation::logs::Logs;
use crate::simulation::summary::Summary;
use crate::simulation::{self, Options, Outcome, Scenario};

const FRAME_TIME: Duration = Duration::from_millis(80);

/// Watch a simulated ECS cluster roll to a new launch template version; needs no AWS account
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Simulated seconds to the real one, in a terminal
    #[arg(long, value_name = "X", default_value = "25", value_parser = simulation::parse_speed)]
    speed: f64,
    /// Draw other boot times
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Publish an image that crashes the service, and watch it be caught and rolled back
    #[arg(long)]
    flaw: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let scenario = Scenario::parse(if args.flaw {
        include_str!("demo/flaw.toml")
    } else {
        include_str!("demo/scenario.toml")
    })?;
    let _logs = Logs::discard();
    let mut simulation = simulation::start(&scenario, Options { seed: args.seed, ..Options::default() })?;
    if let Some(live) = Live::if_possible().filter(|_| View::fits(Term::stdout().size())) {
        watch(&mut simulation, live, args.speed)?;
    }
    let outcome = simulation.run();
    match report(&outcome) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if outcome.misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

fn watch(simulation: &mut Simulation, mut live: Live, speed: f64) -> io::Result<()> {
    let (pace, mut view) = (Pace::new(speed), View::default());
    loop {
        simulation.run_until(pace.now());
        view.update(simulation.frame(), simulation.take_timeline());
        let (finished, mut page) = (view.is_finished() || simulation.is_over(), Page::for_stdout());
        view.lines(finished).iter().for_each(|line| page.row(line));
        live.draw(page)?;
        if finished {
            return Ok(());
        }
        thread::sleep(FRAME_TIME);
    }
}

fn report(outcome: &Outcome) -> io::Result<()> {
    let mut out = io::stdout().lock();
    outcome.timeline.iter().try_for_each(|entry| writeln!(out, "{entry}"))?;
    write!(out, "\n{}", Summary(&outcome.result))?;
    outcome.misses.iter().try_for_each(|miss| writeln!(out, "missed: {miss}"))
}
