//! changeover keeps its promises whatever fails.

mod crashes;
mod invariants;
mod limits;
mod outages;
mod records;

use changeover_tests::generate::{self, Kind};
use changeover_tests::{complaint, in_parallel, run, scenario};

fn assert_no_complaints(complaints: Vec<Option<String>>) {
    let complaints: Vec<String> = complaints.into_iter().flatten().collect();
    let verdicts: Vec<&str> = complaints.iter().filter_map(|text| text.lines().last()).collect();
    assert!(complaints.is_empty(), "{}\n\nEvery failure:\n{}", complaints[0], verdicts.join("\n"));
}

fn assert_seeds_pass(kind: Kind, last: u64) {
    let seeds: Vec<u64> = (1..=last).collect();
    assert_no_complaints(in_parallel(&seeds, |seed| complaint(&run(&generate::scenario(kind, *seed)))));
}

#[test]
fn a_hundred_generated_scenarios_keep_every_promise_and_settle() {
    assert_seeds_pass(Kind::Mixed, 100);
}

#[test]
fn generated_scenarios_keep_every_promise_with_reads_that_are_minutes_old() {
    assert_seeds_pass(Kind::Stale, 25);
    assert_seeds_pass(Kind::Staler, 25);
}

#[test]
fn generated_flawed_images_are_refused() {
    assert_seeds_pass(Kind::Flawed, 25);
}

#[test]
fn generated_full_clusters_roll_and_end_whole() {
    assert_seeds_pass(Kind::Tight, 15);
}

#[test]
fn generated_waves_repairs_and_freezes_keep_every_promise() {
    assert_seeds_pass(Kind::Upkeep, 30);
}

/// An outage that begins just as a service first reaches a new instance looks like a bad image.
#[test]
fn generated_good_images_are_seldom_rolled_back() {
    let seeds: Vec<u64> = (1..=25).collect();
    let outcomes = in_parallel(&seeds, |seed| run(&generate::scenario(Kind::Noisy, *seed)));
    let (refused, others): (Vec<_>, Vec<_>) =
        outcomes.iter().partition(|it| it.result["rollouts"][0]["outcome"] == "rolled-back");
    assert_no_complaints(others.into_iter().map(complaint).collect());
    assert!(refused.len() <= 1 && refused.iter().all(|it| it.result["broken"] == serde_json::json!([])));
}

#[test]
fn every_generated_scenario_is_valid() {
    for kind in Kind::ALL {
        (1..=1000).for_each(|seed| drop(scenario(&generate::scenario(kind, seed))));
    }
}

#[test]
fn the_generator_draws_both_readings_of_every_switch() {
    let drawn = |seed| serde_json::json!(scenario(&generate::scenario(Kind::Mixed, seed)).aws);
    let accounts: Vec<serde_json::Value> = (1..=30).map(drawn).collect();
    for (switch, first) in accounts[0].as_object().unwrap().iter().filter(|(_, value)| value.is_boolean()) {
        assert!(accounts.iter().any(|account| account[switch] != *first), "{switch}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let text = generate::scenario(Kind::Mixed, 7);
    let (first, second) = (run(&text), run(&text));
    assert_eq!(first.timeline, second.timeline);
    assert_eq!(first.result, second.result);
}
