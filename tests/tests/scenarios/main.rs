//! Each file under `scenarios/` is a test: `cargo test --test scenarios roll/cordon`.

mod rights;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{LazyLock, OnceLock};

use changeover::simulation;
use changeover_tests::{Options, Outcome, Scenario, complaint, files, in_parallel, scenario};
use libtest_mimic::{Arguments, Failed, Trial};

/// Their scenarios must hold under either reading of when Auto Scaling launches a replacement.
const EITHER_READING: [&str; 4] = ["main/", "drain/", "roll/", "strategies/"];

struct File {
    name: String,
    path: PathBuf,
    /// Kept for the tests of rights, which need every scenario's.
    outcome: OnceLock<Outcome>,
}

static FILES: LazyLock<Vec<File>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    let file = |path: PathBuf| File {
        name: path.strip_prefix(&folder).unwrap().with_extension("").display().to_string(),
        path,
        outcome: OnceLock::new(),
    };
    files(&folder, "toml").into_iter().map(file).collect()
});

impl File {
    fn read(&self) -> Scenario {
        let scenario = scenario(&std::fs::read_to_string(&self.path).unwrap());
        assert!(!scenario.expect.is_empty(), "{} expects nothing", self.name);
        scenario
    }

    fn outcome(&self) -> &Outcome {
        self.outcome.get_or_init(|| simulation::run(&self.read(), Options::default()))
    }

    fn with_late_replacements(&self) -> Outcome {
        let mut scenario = self.read();
        scenario.aws.replace_while_draining = false;
        scenario.expect.retain(|path, _| !path.ends_with("seconds") || path.ends_with("lag_seconds"));
        simulation::run(&scenario, Options::default())
    }
}

fn judge(outcome: &Outcome) -> Result<(), Failed> {
    complaint(outcome).map_or(Ok(()), |complaint| Err(complaint.into()))
}

fn main() -> ExitCode {
    let as_written = FILES.iter().map(|file| Trial::test(&file.name, || judge(file.outcome())));
    let late =
        FILES.iter().filter(|file| EITHER_READING.iter().any(|it| file.name.starts_with(it))).map(|file| {
            Trial::test(format!("late-replacement/{}", file.name), || judge(&file.with_late_replacements()))
                .with_ignored_flag(true)
        });
    let rights = rights::TESTS.map(|(name, test)| {
        Trial::test(name, move || {
            let all: Vec<&File> = FILES.iter().collect();
            test(&in_parallel(&all, |file| file.outcome()));
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), as_written.chain(late).chain(rights).collect()).exit_code()
}
