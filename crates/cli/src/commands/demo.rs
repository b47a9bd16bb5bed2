//! `changeover demo`: one rollout in the simulator, watched as it happens.

mod view;

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use changeover_sim::{Pace, Simulation};
use console::Term;

use self::view::View;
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
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let scenario = Scenario::parse(include_str!("demo/scenario.toml"))?;
    let _logs = Logs::discard();
    let mut simulation = simulation::start(&scenario, Options { seed: args.seed, ..Options::default() })?;
    let terminal = Term::buffered_stdout();
    let can_redraw = terminal.is_term() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
    if can_redraw && View::fits(terminal.size()) {
        watch(&mut simulation, &terminal, args.speed)?;
    }
    let outcome = simulation.run();
    match report(&outcome) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if outcome.misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

fn watch(simulation: &mut Simulation, terminal: &Term, speed: f64) -> io::Result<()> {
    let pace = Pace::new(speed);
    let mut view = View::default();
    let mut drawn = 0;
    loop {
        simulation.run_until(pace.now());
        view.update(simulation.frame(), simulation.take_timeline());
        let finished = view.is_finished() || simulation.is_over();
        let lines = view.lines(finished);
        // Each line overwrites the last frame's, which does not flicker as clearing first would.
        terminal.move_cursor_up(drawn)?;
        let width = usize::from(terminal.size().1) - 1;
        for line in &lines {
            let line = console::pad_str(line, width, console::Alignment::Left, Some("…"));
            terminal.write_line(&line)?;
        }
        terminal.clear_to_end_of_screen()?;
        terminal.flush()?;
        drawn = lines.len();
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
