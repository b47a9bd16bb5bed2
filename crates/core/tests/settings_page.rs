//! The defaults and the worked sizes that the manual states are those of the code.

use changeover_core::Units;
use changeover_core::policy::{OnFailure, Policy, SETTINGS};

const PAGE: &str = include_str!("../../../docs/settings.md");

#[test]
fn writing_a_stated_default_changes_nothing() {
    let usual = Policy::default();
    for setting in SETTINGS.iter().filter(|setting| !setting.default.is_empty()) {
        let policy = Policy::with_overrides([], &[(setting.name.into(), setting.default.into())].into());
        assert!(
            (0..50).map(Units).all(|desired| policy.budgets(desired) == usual.budgets(desired)),
            "{}",
            setting.name
        );
        // Stating `on-failure` also refuses a rollout that has no way back.
        let on_failure = policy.on_failure.filter(|it| *it != OnFailure::Rollback);
        assert_eq!(
            Policy { on_failure, batch: None, max_unavailable: None, ..policy },
            usual,
            "{}",
            setting.name
        );
    }
}

#[test]
fn the_worked_sizes_are_those_that_the_code_gives() {
    let rows = PAGE.lines().skip_while(|line| !line.starts_with("| settings | batch")).skip(2);
    let rows: Vec<_> = rows.take_while(|line| !line.is_empty()).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let flags = row.split(['`', ' ']).filter_map(|word| word.split_once('='));
        let policy =
            Policy::with_overrides([], &flags.map(|(name, value)| (name.into(), value.into())).collect());
        let budgets = policy.budgets(Units(10));
        let sizes = format!("| {} | {} | {} |", budgets.batch, budgets.surge, budgets.floor);
        assert!(row.ends_with(&sizes), "{row} should end {sizes}");
    }
}
