//! What counts as a death, and when deaths condemn an image.

use changeover_core::Stop;
use changeover_core::deaths::{Case, Life, Side, Usual, Verdict};
use jiff::Timestamp;

/// The rollout begins two hours in.
const BEGINS: i64 = 7200;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(BEGINS + second).unwrap()
}

/// Each task has its side, and the seconds into the rollout at which it began and died.
fn verdict(tasks: &[(Side, i64, Option<i64>)], now: i64) -> Verdict {
    verdict_with_proof(tasks, now, false)
}

fn verdict_with_proof(tasks: &[(Side, i64, Option<i64>)], now: i64, is_proved: bool) -> Verdict {
    let stops: Vec<_> =
        tasks.iter().map(|(.., died)| died.map(|it| Stop { at: at(it), ..Stop::default() })).collect();
    let lives = tasks.iter().zip(&stops).map(|((side, began, died), stop)| Life {
        side: *side,
        revision: 1,
        began: at(*began),
        ended: died.map(at),
        death: stop.as_ref(),
    });
    let lives: Vec<Life> = lives.collect();
    let then = lives.iter().filter(|life| life.began < at(0)).map(|life| match life.ended {
        Some(end) if end > at(0) => Life { ended: None, death: None, ..*life },
        _ => *life,
    });
    let (usual, measured) = (Usual::of(&then.collect::<Vec<_>>(), at(0)), at(0));
    Case {
        service: "api",
        lives: &lives,
        usual,
        measured,
        since: measured,
        is_proved,
        outage: None,
        now: at(now),
    }
    .verdict()
}

const STEADY: [(Side, i64, Option<i64>); 6] = [(Side::Old, -BEGINS, None); 6];
const CRASH_LOOP: [(Side, i64, Option<i64>); 3] =
    [(Side::New, 100, Some(115)), (Side::New, 120, Some(135)), (Side::New, 140, Some(155))];

#[test]
fn a_crash_loop_on_new_instances_alone_condemns_the_image() {
    assert!(matches!(verdict(&[&STEADY[..], &CRASH_LOOP].concat(), 160), Verdict::Dying(_)));
}

#[test]
fn one_death_is_no_evidence_and_nor_are_several_in_one_moment() {
    for count in [1, 4] {
        assert_eq!(
            verdict(&[STEADY.to_vec(), vec![CRASH_LOOP[0]; count]].concat(), 400),
            Verdict::Suspect { is_on_trial: false }
        );
    }
}

#[test]
fn deaths_in_one_moment_are_evidence_once_a_successor_starts_well_on_an_old_instance() {
    let after = |count: usize| {
        verdict(&[&STEADY[..], &[CRASH_LOOP[0]; 2][..count], &[(Side::Old, 117, None)]].concat(), 160)
    };
    assert_eq!(after(1), Verdict::Suspect { is_on_trial: false });
    assert!(matches!(after(2), Verdict::Dying(_)));
}

#[test]
fn a_death_on_a_new_instance_is_suspect_until_a_task_there_has_lived_longer() {
    let tasks = [&STEADY[..], &[(Side::New, 100, Some(400)), (Side::New, 405, None)]].concat();
    assert_eq!(verdict(&tasks, 700), Verdict::Suspect { is_on_trial: true });
    assert_eq!(verdict(&tasks, 720), Verdict::Fine);
}

#[test]
fn a_rate_that_the_service_had_before_is_no_evidence() {
    let always: Vec<_> = (-180..8).map(|turn| (Side::Old, turn * 20, Some(turn * 20 + 15))).collect();
    assert_eq!(verdict(&[&always[..], &CRASH_LOOP].concat(), 160), Verdict::Fine);
}

#[test]
fn tasks_of_all_ages_dying_together_are_an_outage() {
    let all = [[(Side::Old, -BEGINS, Some(99)); 6].as_slice(), &CRASH_LOOP].concat();
    assert_eq!(verdict(&all, 160), Verdict::Outage(Some(at(99))));
}

/// One task after another, from `from`, each of which dies at its age.
fn in_turn(side: Side, from: i64, ages: &[i64]) -> Vec<(Side, i64, Option<i64>)> {
    let mut next = from;
    ages.iter()
        .map(|age| {
            let began = next;
            next += age + 2;
            (side, began, Some(began + age))
        })
        .collect()
}

#[test]
fn deaths_that_began_on_the_old_instances_just_before_do_not_condemn_the_image() {
    let flaky = in_turn(Side::Old, -3600, &[120; 30]);
    let (on_old, on_new) = (in_turn(Side::Old, 60, &[6; 4]), in_turn(Side::New, 92, &[6; 7]));
    assert!(matches!(verdict(&[&flaky[..], &on_new].concat(), 150), Verdict::Dying(_)));
    assert!(!matches!(verdict(&[&flaky[..], &on_old, &on_new].concat(), 150), Verdict::Dying(_)));
    let for_good = in_turn(Side::New, 92, &[6; 130]);
    assert!(matches!(verdict(&[flaky, on_old, for_good].concat(), 1135), Verdict::Dying(_)));
}

#[test]
fn calm_on_the_old_instances_after_an_outage_does_not_condemn_the_image() {
    let (before, after) = (in_turn(Side::Old, -3600, &[100; 36]), in_turn(Side::Old, 412, &[100; 15]));
    let (on_old, on_new) = (in_turn(Side::Old, 100, &[6; 39]), in_turn(Side::New, 100, &[6; 39]));
    assert_eq!(verdict(&[before, on_old, on_new, after].concat(), 1950), Verdict::Fine);
}

#[test]
fn deaths_at_widely_varying_ages_are_not_one_outage_after_another() {
    let tasks = in_turn(Side::New, 100, &[270, 100, 180, 250, 70, 280, 110, 70, 125]);
    let found = verdict_with_proof(&[&[(Side::Old, -90_000, None)], &tasks[..]].concat(), 1600, true);
    assert!(matches!(found, Verdict::Dying(_)), "{found:?}");
}

#[test]
fn a_second_outage_is_one_if_successors_die_as_they_start() {
    let tasks = in_turn(Side::New, 100, &[270, 10, 10, 10, 300, 10, 10, 10]);
    let found = verdict_with_proof(&[&STEADY[..1], &tasks[..]].concat(), 750, true);
    assert!(matches!(found, Verdict::Outage(_)), "{found:?}");
}

#[test]
fn only_a_tasks_own_failure_is_a_death() {
    for (code, reason, is_death) in [
        ("EssentialContainerExited", "Essential container in task exited", true),
        ("TaskFailedToStart", "CannotPullContainerError: no space left on device", true),
        ("ServiceSchedulerInitiated", "Task failed container health checks", true),
        ("ServiceSchedulerInitiated", "Task failed ELB health checks in (target-group arn)", true),
        ("ServiceSchedulerInitiated", "Scaling activity initiated by (deployment ecs-svc/1)", false),
        ("ServiceSchedulerInitiated", "Container instance is in DRAINING state", false),
        ("EssentialContainerExited", "Host EC2 (instance i-1) terminated.", false),
        ("UserInitiated", "failed health check, says the operator", false),
        ("SpotInterruption", "Your Spot Task was interrupted.", false),
    ] {
        let stop = Stop { code: code.into(), reason: reason.into(), ..Stop::default() };
        assert_eq!(stop.is_death(), is_death, "{reason}");
    }
}
