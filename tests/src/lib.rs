//! What the end-to-end tests share.

pub mod generate;
pub mod requests;

use std::path::{Path, PathBuf};

pub use changeover::simulation::{Injection, Options, Outcome, Scenario};

/// # Panics
///
/// If the text is not a scenario.
pub fn scenario(text: &str) -> Scenario {
    Scenario::parse(text).unwrap_or_else(|error| panic!("{error}"))
}

pub fn run(text: &str) -> Outcome {
    changeover::simulation::run(&scenario(text), Options::default())
}

/// Every missed expectation, with the end of the timeline. None if there is none.
///
/// A call that IAM denied, or that the simulator lacks, is a miss in any scenario.
pub fn complaint(outcome: &Outcome) -> Option<String> {
    let timeline: Vec<String> = outcome.timeline.iter().map(ToString::to_string).collect();
    let mut misses: Vec<String> = outcome.misses.iter().map(ToString::to_string).collect();
    misses.extend(outcome.result["denied"].as_array().into_iter().flatten().map(ToString::to_string));
    misses.extend(timeline.iter().find(|line| line.contains("does not model")).cloned());
    let tail = &timeline[timeline.len().saturating_sub(80)..];
    (!misses.is_empty()).then(|| format!("{}\nseed {}: {}", tail.join("\n"), outcome.seed, misses.join("; ")))
}

/// Runs a scenario.
///
/// # Panics
///
/// If there is a [`complaint`].
pub fn check(text: &str) -> Outcome {
    let outcome = run(text);
    complaint(&outcome).inspect(|complaint| panic!("{complaint}"));
    outcome
}

/// The files under `folder` with this extension, in order.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    let expand = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    paths
        .into_iter()
        .flat_map(expand)
        .filter(|path| path.extension().is_some_and(|it| it == extension))
        .collect()
}

/// Maps over `items` on every core. The results keep their order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = std::sync::atomic::AtomicUsize::new(0);
    let worker = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        indexes
            .take_while(|index| *index < items.len())
            .map(|index| (index, work(&items[index])))
            .collect::<Vec<_>>()
    };
    let mut results: Vec<(usize, R)> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
