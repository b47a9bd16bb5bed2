//! `changeover simulate`: runs a scenario file and judges its expectations.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use changeover_sim::scenario::MAX_BYTES;
use changeover_sim::timeline::{Entry, Event};
use changeover_sim::{Server, Simulation, Timing};

use crate::simulation::forward::{LoopbackUrl, forward_to};
use crate::simulation::logs::Logs;
use crate::simulation::report::Recording;
use crate::simulation::summary::Summary;
use crate::simulation::{self, Options, Outcome, Scenario};

const BAD_FILE: u8 = 2;

/// Run a scenario against a simulated AWS
///
/// The exit status is 0 if every expectation holds, 1 if one does not, and 2 if the file is bad.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The scenario, a TOML file
    file: PathBuf,
    /// Use this seed in place of the scenario's
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Try this many seeds in turn, and show the first that fails
    #[arg(long, value_name = "N", conflicts_with = "serve", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// Print only the result, as JSON
    #[arg(long)]
    json: bool,
    /// Show what the functions log; RUST_LOG=changeover=debug adds every call
    #[arg(long)]
    logs: bool,
    /// Draw the run on a self-contained page
    #[arg(long, value_name = "FILE.html", conflicts_with = "serve")]
    report: Option<PathBuf>,
    /// Offer the simulated cloud on a loopback port until Ctrl-C; the first line is its URL
    #[arg(long)]
    serve: bool,
    /// The port to serve on [default: a free one]
    #[arg(long, requires = "serve")]
    port: Option<u16>,
    /// Simulated seconds to the real one, while serving [default: 1]
    #[arg(long, value_name = "X", requires = "serve", value_parser = simulation::parse_speed)]
    speed: Option<f64>,
    /// Move the served clock only on `POST /advance/SECONDS`, whose reply holds the fleet's messages
    #[arg(long, requires = "serve", conflicts_with_all = ["speed", "forward"])]
    stepped: bool,
    /// Serve only the fleet, with no changeover in it
    #[arg(long, requires = "serve")]
    no_functions: bool,
    /// POST each of the fleet's SNS messages and events to this loopback URL
    #[arg(long, value_name = "URL", requires = "serve")]
    forward: Option<LoopbackUrl>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let scenario = match read(&args.file) {
        Ok(scenario) => scenario,
        Err(error) => {
            eprintln!("error: {}: {error:#}", args.file.display());
            return Ok(ExitCode::from(BAD_FILE));
        }
    };
    let first_seed = args.seed.unwrap_or(scenario.seed);
    let (mut outcome, mut recording) = args.simulate(&scenario, first_seed)?;
    for tried in 1..args.seeds.unwrap_or(1) {
        if !outcome.misses.is_empty() {
            break;
        }
        (outcome, recording) = args.simulate(&scenario, first_seed.wrapping_add(tried))?;
    }
    match args.print(&scenario, &outcome) {
        // A reader that has seen enough, such as `head`, does not change the verdict.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    if let Some((path, recording)) = args.report.as_ref().zip(recording) {
        let name = args.file.file_stem().unwrap_or_default().to_string_lossy();
        recording.page(format!("Simulation of {name}"), &outcome).write(path)?;
    }
    Ok(if outcome.misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read(path: &Path) -> anyhow::Result<Scenario> {
    let mut text = String::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_string(&mut text)?;
    let scenario = Scenario::parse(&text)?;
    let is_empty = scenario.groups.is_empty() && scenario.nodes.is_empty();
    anyhow::ensure!(!is_empty, "it has no [[group]] and no [[node]], so there is nothing to simulate");
    simulation::stack_of(&scenario)?;
    Ok(scenario)
}

impl Args {
    fn simulate(&self, scenario: &Scenario, seed: u64) -> anyhow::Result<(Outcome, Option<Recording>)> {
        let outbox = self.stepped || self.forward.is_some();
        let options = Options { seed: Some(seed), outbox, ..Options::default() };
        let mut simulation = match self.no_functions {
            true => Simulation::new(scenario, Arc::default(), options)?,
            false => simulation::start(scenario, options)?,
        };
        let logs = if self.logs { Logs::capture(simulation.connection()) } else { Logs::discard() };
        let mut recording = self.report.as_ref().map(|_| Recording::new(scenario));
        let mut outcome = if self.serve {
            self.serve(&mut simulation, &logs)?;
            simulation.finish()
        } else if let Some(recording) = &mut recording {
            recording.follow(simulation)
        } else {
            simulation.run()
        };
        logs.merge_into(&mut outcome.timeline);
        Ok((outcome, recording))
    }

    fn serve(&self, simulation: &mut Simulation, logs: &Logs) -> anyhow::Result<()> {
        let forward = self.forward.clone().map(forward_to).transpose()?;
        let port = self.port.unwrap_or(0);
        let server = Server::bind(port).with_context(|| format!("cannot listen on port {port}"))?;
        writeln!(io::stdout(), "{}", server.url())?;
        let timing = if self.stepped { Timing::Stepped } else { Timing::Paced(self.speed.unwrap_or(1.0)) };
        Ok(server.run(simulation, timing, |simulation| {
            if let Some(forward) = &forward {
                simulation.take_outbox().into_iter().for_each(|message| _ = forward.send(message));
            }
            let mut timeline = simulation.take_timeline();
            logs.merge_into(&mut timeline);
            // Whoever started the server may have read its URL and no more.
            _ = self.print_timeline(&timeline);
        })?)
    }

    fn print_timeline(&self, timeline: &[Entry]) -> io::Result<()> {
        timeline.iter().try_for_each(|entry| match entry.event {
            _ if !self.json => writeln!(io::stdout(), "{entry}"),
            Event::Log(_) => writeln!(io::stderr(), "{entry}"),
            _ => Ok(()),
        })
    }

    fn print(&self, scenario: &Scenario, outcome: &Outcome) -> io::Result<()> {
        let mut out = io::stdout();
        let passed_seeds = self.seeds.filter(|_| outcome.misses.is_empty());
        if passed_seeds.is_none() {
            self.print_timeline(&outcome.timeline)?;
        }
        if self.json {
            return writeln!(out, "{:#}", outcome.result);
        }
        if let Some(seeds) = passed_seeds {
            return writeln!(out, "Every expectation holds. Seeds tried: {seeds}.");
        }
        writeln!(out, "\n{}", Summary(&outcome.result))?;
        for miss in &outcome.misses {
            writeln!(out, "missed: {miss}")?;
        }
        let (all, seed) = (scenario.expect.len(), outcome.seed);
        let missed = outcome.misses.iter().filter(|miss| scenario.expect.contains_key(&miss.path)).count();
        writeln!(out, "{} of {all} expectations hold with --seed {seed}.", all - missed)
    }
}
