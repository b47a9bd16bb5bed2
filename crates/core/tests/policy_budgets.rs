//! How many instances may come and go at once.

use changeover_core::Units;
use changeover_core::policy::{Budgets, Policy};

fn budgets(desired: u32, settings: &str) -> Budgets {
    let flags = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    let policy =
        Policy::with_overrides([], &flags.map(|(name, value)| (name.into(), value.into())).collect());
    assert_eq!(policy.problems, []);
    policy.budgets(Units(desired))
}

/// Each case is desired, settings, and the expected batch, surge and floor.
#[track_caller]
fn check(cases: &[(u32, &str, [u32; 3])]) {
    for &(desired, settings, expected) in cases {
        let [batch, surge, floor] = expected.map(Units);
        assert_eq!(
            budgets(desired, settings),
            Budgets { batch, surge, floor },
            "{desired} desired, {settings}"
        );
        assert!(budgets(desired, settings).can_move(Units(desired)));
    }
}

#[test]
fn by_default_a_tenth_surges_and_capacity_never_drops() {
    check(&[(0, "", [1, 1, 0]), (1, "", [1, 1, 1]), (10, "", [1, 1, 10]), (11, "", [2, 2, 11])]);
}

#[test]
fn what_may_be_unavailable_needs_no_surge() {
    check(&[
        (10, "batch=3 max-unavailable=1", [3, 2, 9]),
        (10, "batch=3 max-unavailable=29%", [3, 1, 8]),
        (2, "batch=9 max-unavailable=9", [2, 0, 0]),
        (5, "batch=2 min-in-service=4", [2, 1, 4]),
        (5, "batch=2 min-in-service=9", [2, 2, 5]),
        (5, "batch=2 min-in-service=50%", [2, 0, 3]),
        (10, "max-surge=11%", [1, 2, 10]),
    ]);
}

#[test]
fn min_in_service_alone_never_lets_more_than_a_batch_be_missing() {
    check(&[(10, "batch=2 min-in-service=0", [2, 0, 8])]);
}

#[test]
fn the_higher_of_two_floors_wins() {
    check(&[
        (10, "max-unavailable=1 min-in-service=5", [1, 0, 9]),
        (10, "max-unavailable=5 min-in-service=8", [1, 0, 8]),
    ]);
}

#[test]
fn blue_green_doubles_the_group() {
    check(&[(6, "strategy=blue-green", [6, 6, 6]), (6, "strategy=blue-green batch=2", [2, 6, 6])]);
}

#[test]
fn a_stateful_group_loses_one_member_at_a_time_unless_told_otherwise() {
    check(&[
        (30, "strategy=stateful", [1, 0, 29]),
        (1, "strategy=stateful", [1, 0, 0]),
        (5, "strategy=stateful min-in-service=2", [1, 0, 4]),
        (5, "strategy=stateful batch=2 max-unavailable=2", [2, 0, 3]),
    ]);
}

#[test]
fn a_percentage_that_rounds_to_nothing_still_lets_one_instance_move() {
    check(&[
        (3, "max-unavailable=10%", [1, 1, 3]),
        (3, "max-unavailable=10% max-surge=0", [1, 0, 2]),
        (3, "max-unavailable=10% strategy=stateful", [1, 0, 2]),
    ]);
}

#[test]
fn min_in_service_is_never_given_up_in_order_to_move() {
    for settings in ["max-surge=0", "strategy=stateful", "max-surge=0 max-unavailable=10%"] {
        assert!(!budgets(3, &format!("min-in-service=3 {settings}")).can_move(Units(3)), "{settings}");
    }
}

#[test]
fn the_largest_counts_do_not_overflow() {
    check(&[(u32::MAX, "batch=100% max-unavailable=4294967295", [u32::MAX, 0, 0])]);
}

/// Rows of size, batch, members kept in service, and each batch's group size and members replaced.
type HeatRow = (u32, u32, u32, Vec<(u32, u32)>);

/// `HEAT_BATCHES` may name a JSON copy of the table in Heat's own tests, to check as well.
fn heat_rows() -> Vec<HeatRow> {
    let mut rows = vec![(6, 3, 5, vec![(8, 3), (8, 3), (6, 0)]), (7, 4, 2, vec![(7, 4), (7, 3)])];
    if let Some(path) = std::env::var_os("HEAT_BATCHES") {
        let table: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        rows.extend(table["rows"].as_array().unwrap().iter().map(|row| {
            let fields = ["size", "batch", "min_in_service", "batches"].map(|name| row[name].clone());
            serde_json::from_value::<HeatRow>(fields.into()).unwrap()
        }));
    }
    rows
}

#[test]
fn the_floor_and_the_peak_stay_within_those_of_heat() {
    for (size, batch, least, batches) in heat_rows() {
        let ours = budgets(size, &format!("batch={batch} min-in-service={least}"));
        let floor = batches.iter().map(|(size, replaced)| size - replaced).min().unwrap();
        let peak = batches.iter().map(|(size, _)| *size).max().unwrap();
        assert!(
            ours.floor.0 >= floor && size + ours.surge.0 <= peak && ours.can_move(Units(size)),
            "size {size}, batch {batch}, min-in-service {least}: {ours:?}, but Heat keeps {floor} to {peak}"
        );
    }
}
