//! Single cases that no property covers.

use changeover_core::rollout::{Outcome, Reason, Request, Rollout, Scope, Wait};
use changeover_core::time::seconds;
use changeover_core::{Sizes, Source, Units};

use crate::run::{Event, Run, Setup};

pub fn group(desired: u32, weight: u32, settings: &str) -> Run {
    let sizes = Sizes::new(desired, desired, desired);
    Run::new(&Setup { sizes, weights: vec![weight], services: Vec::new(), settings: settings.into() })
}

/// Plays rounds until the rollout's wait passes `test`.
pub fn until(run: &mut Run, test: impl Fn(&Wait) -> bool) {
    for pick in 0..1000 {
        run.round(pick);
        if run.rollout.waiting.as_ref().is_some_and(|it| test(&it.wait)) {
            return;
        }
    }
    panic!("it never waited so: {}", run.rollout.status);
}

#[test]
fn a_fresh_instance_that_is_itself_outdated_fails_the_rollout_with_the_reason() {
    let mut run = group(2, 1, "");
    (0..3).for_each(|_| run.happen(&Event::Plan));
    run.world.now += seconds(90);
    run.world.scale(0);
    run.world.instances[2].member.origin.source = Some(Source::Configuration("another".into()));

    assert_eq!(run.finish(1), Outcome::Failed);
    let reason = &run.rollout.ending().unwrap().reason;
    assert!(reason.starts_with("i-3 has just been launched from launch configuration another"), "{reason}");
    assert_eq!((run.world.launched, run.serving(), run.world.sizes.desired), (3, Units(2), Units(2)));
}

#[test]
fn a_weighted_group_pauses_after_each_batch_of_capacity() {
    let mut run = group(16, 4, "batch=50% pause=10m");
    until(&mut run, |wait| matches!(wait, Wait::Pause { .. }));
    assert_eq!(run.world.units(|it| run.world.is_outdated(it)), Units(8));
}

#[test]
fn each_replacement_has_its_reason() {
    let reasons = |run: &mut Run| -> Vec<_> {
        let seen = run.observe();
        seen.context().instances.iter().map(|it| it.role.reason()).collect()
    };
    let mut run = group(2, 1, "");
    assert_eq!(reasons(&mut run), [Some(Reason::Outdated); 2]);
    assert_eq!((run.finish(1), run.rollout.reasons()), (Outcome::Succeeded, vec![Reason::Outdated]));

    let (done, id) = (run.rollout.clone(), run.world.instances[0].member.id.clone());
    let request = Request { scope: Scope::Instances(vec![id]), ..Request::default() };
    run.rollout = Rollout::new("web", request, None, None, 1, run.world.now);
    assert_eq!(reasons(&mut run), [Some(Reason::Requested), None]);

    (run.rollout, run.world.image) = (done.undoing(&Request::default(), 2, run.world.now), 1);
    assert_eq!(reasons(&mut run), [Some(Reason::FailedSource); 2]);
    assert_eq!((run.finish(1), run.rollout.reasons()), (Outcome::RolledBack, vec![Reason::FailedSource]));
}
