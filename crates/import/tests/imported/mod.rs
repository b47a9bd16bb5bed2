//! Imports a text, and checks on the way that changeover accepts every tag.

// Each test file uses a part of this.
#![allow(dead_code)]

use changeover_core::Units;
use changeover_core::policy::{PREFIX, Policy};
use changeover_import::{Group, import};

#[track_caller]
pub fn groups(file: impl AsRef<[u8]>) -> Vec<Group> {
    let groups = import(file.as_ref()).unwrap().groups;
    for group in &groups {
        let policy = Policy::read(group.tags.iter().map(|tag| (tag.key.as_str(), tag.value.as_str())));
        assert_eq!(policy.problems, [], "{group}");
        assert!(policy.mode.is_some(), "{group}");
        assert!((1..20).map(Units).all(|desired| policy.budgets(desired).can_move(desired)), "{group}");
    }
    groups
}

#[track_caller]
pub fn check(file: &str, expected: &[&str]) {
    assert_eq!(groups(file).iter().map(summary).collect::<Vec<_>>(), expected, "{file}");
}

/// The tags on one line, then each setting that was not read (`?`) or has no equal (`!`).
pub fn summary(group: &Group) -> String {
    let tags = group.tags.iter().map(|tag| format!("{}={}", &tag.key[PREFIX.len()..], tag.value));
    let unread = group.unread.iter().map(|remark| format!("?{}", remark.setting));
    let no_equal = group.no_equal.iter().map(|remark| format!("!{}", remark.setting));
    tags.chain(unread).chain(no_equal).collect::<Vec<_>>().join("; ")
}
