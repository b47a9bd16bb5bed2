//! What every command says of a group.

use changeover_core::rollout::{Outcome, Wait};
use changeover_core::status::{Facts, GroupStatus, Phase, State, group_status};
use changeover_core::time::seconds;
use changeover_core::{Image, Match, Origin, Override, Source, Target};

use crate::cases::{group, until};
use crate::run::Run;
use crate::world::Flaw;

fn status(run: &Run, has_new_orders: bool) -> GroupStatus {
    let mut fleet = run.world.fleet();
    fleet.group.tags.insert("changeover:mode".into(), "roll".into());
    let matched = |outdated| if outdated { Match::Outdated } else { Match::Current };
    let members =
        run.world.instances.iter().map(|it| (it.member.clone(), matched(run.world.is_outdated(it))));
    group_status(Facts {
        group: &fleet.group,
        target: fleet.target.clone(),
        last_seen: None,
        latest: Some(&run.rollout).filter(|it| it.has_observed()),
        has_new_orders,
        freeze: None,
        members: members.collect(),
        troubles: Default::default(),
        log_group: "logs",
        now: run.world.now,
    })
}

#[track_caller]
fn check(run: &Run, phase: Phase, state: State, words: &str) {
    let status = status(run, false);
    assert_eq!((status.phase, status.state), (phase, state), "{}", status.sentence());
    assert!(status.sentence().contains(words), "{}", status.sentence());
}

#[test]
fn from_outdated_to_up_to_date() {
    let mut run = group(2, 1, "approval=yes");
    check(&run, Phase::Outdated, State::Blocked, "2 of 2 instances outdated, and no rollout will start");
    until(&mut run, |wait| *wait == Wait::Approval);
    check(&run, Phase::AwaitingApproval, State::AwaitingApproval, "changeover approve web");
    assert_eq!(status(&run, true).state, State::UnderWay);
    run.policy.approval = false;
    assert_eq!(run.finish(1), Outcome::Succeeded);
    check(&run, Phase::UpToDate, State::Done, "every instance runs launch configuration image-2");
}

#[test]
fn a_wait_that_may_pass_is_blocked_for_everyone_at_the_same_moment() {
    let mut run = group(1, 1, "");
    run.world.instances[0].member.protected = true;
    until(&mut run, |wait| matches!(wait, Wait::Protected(_)));
    check(&run, Phase::Rolling, State::UnderWay, "protected from scale-in");
    run.world.now += seconds(15 * 60);
    check(&run, Phase::Blocked, State::Blocked, "Lift its protection");
    assert_eq!(status(&run, false).deployment_result(), None);
}

#[test]
fn a_failure_is_one_whether_the_rollout_pauses_or_halts() {
    let mut run = group(1, 1, "on-failure=pause");
    run.world.flaw = Some(Flaw::NeverBoots);
    until(&mut run, |wait| matches!(wait, Wait::Stalled { .. }));
    check(&run, Phase::Failed, State::Failed, "changeover resume web");

    let mut run = group(1, 1, "");
    run.world.flaw = Some(Flaw::NeverBoots);
    run.finish(1);
    check(&run, Phase::Failed, State::Failed, "changeover retry web");
    assert_eq!(status(&run, false).deployment_result(), Some(false));
}

#[test]
fn what_differs_is_named_where_the_version_does_not() {
    let version = |image| Source::Template { id: "lt-1".into(), version: 4, image };
    let offering = |name: &str| {
        let line = Override { instance_type: Some(name.into()), weight: None, source: version(None) };
        Target { base: version(None), overrides: Some(vec![line]) }
    };
    let origin = Origin { source: Some(version(None)), instance_type: "t1.micro".into() };
    let (old, new) = (offering("t1.micro"), offering("t3.medium"));
    assert!(
        new.outdated_origin(&origin).ends_with("version 4 as t1.micro, which the group no longer offers")
    );
    assert_eq!(new.beside(&old), "launch template lt-1 version 4 as t3.medium");
    let aliased = Target::of(version(Some(Image { id: "ami-2".into(), public: false })));
    assert!(aliased.outdated_origin(&origin).ends_with("version 4 with another image"));
}
