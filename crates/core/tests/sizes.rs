//! Telling a stale read of a group's sizes from its owner's change.

use changeover_core::rollout::{ReadAge, Resize, SizeBaseline};
use changeover_core::time::seconds;
use changeover_core::{Sizes, Units};
use jiff::Timestamp;

fn at(second: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + seconds(second)
}

fn sizes([min, desired, max]: [u32; 3]) -> Sizes {
    Sizes { min: Units(min), desired: Units(desired), max: Units(max) }
}

const OWNERS: [u32; 3] = [2, 4, 8];
const SURGED: [u32; 3] = [6, 6, 8];

/// The owner's sizes, and then each of ours, a minute apart.
fn written(all: &[[u32; 3]]) -> SizeBaseline {
    let mut known = SizeBaseline::new(sizes(OWNERS), at(0));
    for (minute, each) in (1..).zip(all) {
        known.begin_write(sizes(*each), false);
        known.end_write(at(60 * minute));
    }
    known
}

fn reads(known: &mut SizeBaseline, seen: [u32; 3], second: i64) -> bool {
    known.reconcile(sizes(seen), false, ReadAge::undated(at(second)))
}

#[test]
fn a_size_that_we_replaced_is_not_adopted_for_five_minutes() {
    let mut known = written(&[SURGED, [5, 5, 8], OWNERS]);
    for stale in [SURGED, [5, 5, 8]] {
        assert!(!reads(&mut known, stale, 400));
    }
    assert!(reads(&mut known, OWNERS, 400));
    assert_eq!(known.baseline, sizes(OWNERS));
    assert!(reads(&mut known, SURGED, 500));
    assert_eq!(known.baseline, sizes(SURGED));
}

#[test]
fn a_size_that_the_group_never_had_is_adopted_at_once() {
    let mut known = written(&[SURGED]);
    assert!(reads(&mut known, [6, 7, 8], 61));
    assert_eq!(known.baseline, sizes([2, 7, 8]));
}

#[test]
fn an_instance_that_was_launched_since_dates_the_read() {
    let mut known = written(&[SURGED]);
    assert!(known.reconcile(sizes(OWNERS), false, ReadAge { newest_launch: Some(at(70)), now: at(80) }));
    assert_eq!(known.extra(), Units(0));
}

#[test]
fn the_trail_vouches_for_an_owner_who_puts_a_size_back() {
    let mut known = written(&[SURGED]);
    known.note_foreign(&Resize::between(sizes(SURGED), sizes(OWNERS), at(70)));
    assert!(reads(&mut known, OWNERS, 80));
    assert!(!reads(&mut known, SURGED, 90));
}
