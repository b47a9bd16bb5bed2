//! changeover keeps its promises whatever fails.

mod crashes;
mod invariants;
mod limits;
mod records;

use changeover_tests::{complaint, generate, in_parallel, run, scenario};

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
