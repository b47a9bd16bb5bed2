//! Runs generated scenarios, and writes out each one that fails.

mod figures;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use changeover_tests::generate::{self, Kind};
use changeover_tests::{Options, Scenario, complaint, in_parallel};
use clap::Parser;
use serde_json::json;
use toml::{Table, Value};

use self::figures::Figures;

#[derive(Parser)]
enum Command {
    /// Run the scenario of each seed, on every core that the process may use
    Run {
        /// Such as 1..10000, which includes both ends
        #[arg(value_parser = range)]
        seeds: RangeInclusive<u64>,
        /// mixed, flawed, noisy, stale, staler, tight or upkeep
        #[arg(long, default_value = "mixed", value_parser = kind_named)]
        kind: Kind,
        /// Where the failing scenarios go, and summary.json
        #[arg(long, default_value = "target/seeds")]
        out: PathBuf,
    },
    /// Print the scenario of a seed
    Show {
        seed: u64,
        #[arg(long, default_value = "mixed", value_parser = kind_named)]
        kind: Kind,
    },
    /// Print a failing scenario without whatever the failure does not need
    Shrink { file: PathBuf },
}

fn range(text: &str) -> anyhow::Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let seeds = first.trim().parse()?..=last.trim().parse()?;
    anyhow::ensure!(!seeds.is_empty(), "it ends before it starts");
    Ok(seeds)
}

fn kind_named(text: &str) -> anyhow::Result<Kind> {
    let is_named = |kind: &Kind| format!("{kind:?}").eq_ignore_ascii_case(text.trim());
    Kind::ALL.into_iter().find(is_named).context("it is mixed, flawed, noisy, stale, staler, tight or upkeep")
}

fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Run { seeds, kind, out } => return run(kind, &seeds.collect::<Vec<_>>(), &out),
        Command::Show { seed, kind } => print!("{}", generate::scenario(kind, seed)),
        Command::Shrink { file } => {
            let text = std::fs::read_to_string(&file).with_context(|| file.display().to_string())?;
            print!("{}", toml::to_string(&shrink(text.parse()?)?)?);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// What went wrong in a run, in one line, and what was measured.
fn play(text: &str) -> anyhow::Result<(Option<String>, Option<Figures>)> {
    let scenario = Scenario::parse(text)?;
    Ok(match std::panic::catch_unwind(|| changeover::simulation::run(&scenario, Options::default())) {
        Ok(outcome) => {
            let failure = complaint(&outcome).and_then(|text| Some(text.lines().last()?.to_owned()));
            (failure, Some(Figures::of(&scenario, &outcome)))
        }
        Err(_) => (Some(format!("seed {}: panicked", scenario.seed)), None),
    })
}

fn failure(text: &str) -> anyhow::Result<Option<String>> {
    Ok(play(text)?.0)
}

fn run(kind: Kind, seeds: &[u64], out: &Path) -> anyhow::Result<ExitCode> {
    std::fs::create_dir_all(out).with_context(|| out.display().to_string())?;
    let runs = in_parallel(seeds, |seed| {
        let text = generate::scenario(kind, *seed);
        let (failure, figures) = play(&text).with_context(|| format!("seed {seed}"))?;
        if let Some(failure) = &failure {
            println!("{failure}");
            std::fs::write(out.join(format!("{seed}.toml")), format!("# {failure}\n\n{text}"))?;
        }
        anyhow::Ok((failure, figures))
    });
    let runs = runs.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
    let failures: Vec<&String> = runs.iter().filter_map(|(failure, _)| failure.as_ref()).collect();
    let mut summary = figures::summary(kind, &Vec::from_iter(runs.iter().filter_map(|(_, it)| it.as_ref())));
    (summary["seeds"], summary["failures"]) = (json!(seeds.len()), json!(failures));
    std::fs::write(out.join("summary.json"), format!("{summary:#}\n"))?;
    let failed = failures.len();
    println!("{failed} of {} seeds failed.", seeds.len());
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A failure without its times, counts and ids, cut down to which check it was.
fn kind(failure: &str) -> String {
    let (_, what) = failure.split_once(": ").unwrap_or_default();
    what.split(" at ").next().unwrap_or(what).split(", wanted").next().unwrap_or(what).to_owned()
}

fn shrink(file: Table) -> anyhow::Result<Value> {
    let wanted = kind(&failure(&file.to_string())?.context("the scenario does not fail")?);
    let still_fails = |file: &Value| {
        let text = toml::to_string(file).unwrap_or_default();
        failure(&text).is_ok_and(|failure| failure.is_some_and(|failure| kind(&failure) == wanted))
    };
    let (mut file, mut next) = (Value::Table(file), 0);
    while let Some(smaller) = without_one_part(&file).into_iter().nth(next) {
        if still_fails(&smaller) { file = smaller } else { next += 1 }
    }
    Ok(file)
}

fn without_one_part(value: &Value) -> Vec<Value> {
    let mut smaller = Vec::new();
    match value {
        Value::Table(table) => {
            let kept = ["seed", "until", "expect", "changeover:mode"];
            for (key, inner) in table.iter().filter(|(key, _)| !kept.contains(&key.as_str())) {
                for replacement in [None].into_iter().chain(without_one_part(inner).into_iter().map(Some)) {
                    let mut table = table.clone();
                    match replacement {
                        Some(inner) => table.insert(key.clone(), inner),
                        None => table.remove(key),
                    };
                    smaller.push(Value::Table(table));
                }
            }
        }
        Value::Array(items) => {
            for (index, inner) in items.iter().enumerate() {
                for replacement in [None].into_iter().chain(without_one_part(inner).into_iter().map(Some)) {
                    let mut items = items.clone();
                    items.splice(index..=index, replacement);
                    smaller.push(Value::Array(items));
                }
            }
        }
        _ => {}
    }
    smaller
}
