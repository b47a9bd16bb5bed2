//! A rollout that could never end is stopped.

use changeover_core::fleet::Sizes;
use changeover_core::launch::Source;
use changeover_core::rollout::Outcome;
use changeover_core::time::seconds;

use crate::{Event, Run};

#[test]
fn a_fresh_instance_that_is_itself_outdated_fails_the_rollout_with_the_reason() {
    let mut run =
        Run::new(Sizes { min: 2, desired: 2, max: 2 }, &[("changeover:mode".into(), "roll".into())]);
    for event in [Event::Plan, Event::Plan, Event::Plan] {
        run.happen(&event);
    }
    run.world.now += seconds(90);
    run.world.scale(0);
    run.world.instances[2].member.origin.source = Some(Source::Configuration("another".into()));

    assert_eq!(run.finish(fastrand::Rng::with_seed(1)), Outcome::Failed);
    let reason = &run.rollout.ending().unwrap().reason;
    assert!(reason.starts_with("i-3 has just been launched from launch configuration another"), "{reason}");
    assert_eq!((run.world.launched, run.world.serving(), run.world.sizes.desired), (3, 2, 2));
}
