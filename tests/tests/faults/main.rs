//! changeover keeps its promises whatever fails.

mod crashes;
mod limits;
mod records;
mod referee;

use std::path::Path;

use changeover_tests::{Options, complaint, files, generate, in_parallel, run, scenario};

fn assert_no_complaints(complaints: Vec<Option<String>>) {
    let complaints: Vec<String> = complaints.into_iter().flatten().collect();
    let verdicts: Vec<&str> = complaints.iter().filter_map(|text| text.lines().last()).collect();
    assert!(complaints.is_empty(), "{}\n\nEvery failure:\n{}", complaints[0], verdicts.join("\n"));
}

#[test]
fn a_hundred_generated_scenarios_keep_every_promise_and_settle() {
    let seeds: Vec<u64> = (1..=100).collect();
    assert_no_complaints(in_parallel(&seeds, |seed| complaint(&run(&generate::scenario(*seed)))));
}

#[test]
fn every_generated_scenario_is_valid() {
    (1..=2000).for_each(|seed| drop(scenario(&generate::scenario(seed))));
}

#[test]
fn a_seed_replays_exactly() {
    let text = generate::scenario(7);
    let (first, second) = (run(&text), run(&text));
    assert_eq!(first.timeline, second.timeline);
    assert_eq!(first.result, second.result);
}

#[test]
#[ignore = "runs most scenarios a second time"]
fn scenarios_hold_if_a_replacement_launches_only_after_the_drain() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    let folders = ["main", "drain", "roll", "strategies"];
    let paths: Vec<_> = folders.iter().flat_map(|folder| files(&root.join(folder), "toml")).collect();
    assert_no_complaints(in_parallel(&paths, |path| {
        let mut scenario = scenario(&std::fs::read_to_string(path).unwrap());
        scenario.aws.replace_while_draining = false;
        scenario.expect.retain(|path, _| !path.ends_with("seconds") || path.ends_with("lag_seconds"));
        let outcome = changeover::simulation::run(&scenario, Options::default());
        complaint(&outcome).map(|complaint| format!("{complaint} in {}", path.display()))
    }));
}
