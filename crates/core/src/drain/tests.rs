use std::collections::BTreeSet;

use jiff::Timestamp;

use super::*;
use crate::cluster::{Stage, Task};
use crate::policy::{Policy, Standalone};
use crate::time::seconds;

const HOUR: i64 = 3600;

fn at(second: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + seconds(second)
}

fn task(group: &str, stage: Stage) -> Task {
    let (arn, family) = (group.to_owned(), group.rsplit(':').next().unwrap().to_owned());
    let asked_to_stop = !matches!(stage, Stage::Starting | Stage::Running);
    Task { arn, host: "host".into(), family, group: group.into(), stage, asked_to_stop }
}

/// Hooked and closed at second 0, and listed at each of `looks`.
fn drain(tasks: &[Task], looks: &[i64]) -> Drain {
    let mut drain = Drain::new("web", &"i-1".into(), at(0));
    drain.hook = Some(Hook {
        name: "hook".into(),
        since: at(0),
        heartbeat: at(0),
        heartbeat_timeout: seconds(1800),
        longest: seconds(48 * HOUR),
        refusals: 0,
        released: false,
    });
    let (cluster, arn) = ("prod".into(), "host".into());
    drain.registrations =
        vec![Registration { cluster, arn, ours: true, closed: Some(at(0)), disconnected: None }];
    drain.services = [("api".into(), false), ("logs".into(), true)].into();
    drain.remember("host", &[], tasks.to_vec(), at(0));
    looks.iter().for_each(|look| drain.note_listing(&BTreeSet::new(), at(*look)));
    drain
}

fn judge(drain: &Drain, second: i64) -> Verdict {
    verdict(drain, &Sight::default(), &Policy::default(), at(second))
}

fn holds(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Hold { .. })
}

fn stop(group: &str, why: StopReason) -> Verdict {
    Verdict::StopTasks { tasks: vec![group.into()], why }
}

#[test]
fn one_listing_never_proves_an_instance_empty() {
    assert_eq!(judge(&drain(&[], &[20]), 20), Verdict::Hold { why: Hold::Confirming, again: Some(at(32)) });
    assert!(holds(judge(&drain(&[], &[0, 5]), 5)));
    assert_eq!(judge(&drain(&[], &[0, 12]), 12), Verdict::Release);
}

#[test]
fn a_task_counts_until_it_has_stopped() {
    for group in ["service:api", "family:export"] {
        for stage in [Stage::Starting, Stage::Running, Stage::ShuttingDown, Stage::Deprovisioning] {
            assert!(holds(judge(&drain(&[task(group, stage)], &[0, 12]), 46 * HOUR)), "{group} {stage:?}");
        }
        assert_eq!(judge(&drain(&[task(group, Stage::Stopped)], &[0, 12]), 12), Verdict::Release);
    }
}

#[test]
fn resources_in_use_ask_for_one_more_listing_and_a_counted_task_holds() {
    let judge = |sight: &Sight, looks| verdict(&drain(&[], looks), sight, &Policy::default(), at(24));
    let in_use = Sight { in_use: true, ..Sight::default() };
    assert!(holds(judge(&in_use, &[0, 12, 14])));
    assert_eq!(judge(&in_use, &[0, 12, 24]), Verdict::Release);
    assert!(holds(judge(&Sight { counted: 1, ..in_use }, &[0, 12, 24])));
}

#[test]
fn a_missing_task_is_forgotten_only_once_it_is_not_listed_either() {
    let mut drain = drain(&[task("service:api", Stage::Running)], &[0, 12]);
    drain.remember("host", &["service:api".into()], Vec::new(), at(20));
    drain.note_listing(&BTreeSet::new(), at(60));
    assert!(holds(judge(&drain, 60)));
    drain.note_listing(&["service:api".into()].into(), at(HOUR));
    assert!(holds(judge(&drain, HOUR)));
    drain.note_listing(&BTreeSet::new(), at(2 * HOUR));
    assert_eq!(judge(&drain, 2 * HOUR), Verdict::Release);
}

#[test]
fn daemons_are_stopped_last_and_only_on_an_instance_that_goes() {
    let tasks = [task("service:logs", Stage::Running), task("service:api", Stage::ShuttingDown)];
    assert!(holds(judge(&drain(&tasks, &[0, 12]), 12)));
    let alone = drain(&tasks[..1], &[0, 12]);
    assert_eq!(judge(&alone, 12), stop("service:logs", StopReason::LastToGo));
    assert_eq!(judge(&Drain { hook: None, by_hand: true, ..alone }, 12), Verdict::Release);
}

#[test]
fn the_standalone_policy_spares_a_task_whose_service_is_unknown() {
    let policy = Policy { standalone_tasks: Standalone::Stop, ..Policy::default() };
    let drain = drain(&[task("family:export", Stage::Running), task("service:new", Stage::Running)], &[0]);
    assert_eq!(
        verdict(&drain, &Sight::default(), &policy, at(0)),
        stop("family:export", StopReason::StandalonePolicy)
    );
}

#[test]
fn a_task_gets_its_time_to_stop_however_late_the_timeout_is_noticed() {
    let mut drain = drain(&[task("family:export", Stage::Running)], &[0, 12]);
    assert_eq!(judge(&drain, 47 * HOUR), stop("family:export", StopReason::Deadline));
    drain.tasks.get_mut("family:export").unwrap().stop_sent = Some(at(50 * HOUR));
    assert!(holds(judge(&drain, 50 * HOUR + 600)));
    assert_eq!(judge(&drain, 51 * HOUR), Verdict::Release);
}

#[test]
fn a_dead_agent_frees_replaced_service_tasks_after_ten_minutes_but_no_job() {
    let judge = |group, replaced: &[&str], second| {
        let mut drain = drain(&[task(group, Stage::Running)], &[0, 12]);
        drain.registrations[0].disconnected = Some(at(0));
        let sight =
            Sight { replaced: replaced.iter().map(ToString::to_string).collect(), ..Sight::default() };
        verdict(&drain, &sight, &Policy::default(), at(second))
    };
    assert!(holds(judge("service:api", &["api"], 599)));
    assert!(holds(judge("service:api", &[], 600)));
    assert!(holds(judge("family:export", &["api"], HOUR)));
    assert_eq!(judge("service:api", &["api"], 600), Verdict::Release);
}

#[test]
fn a_dead_machine_is_released_whatever_ecs_shows() {
    let drain = drain(&[task("family:export", Stage::Running)], &[]);
    assert_eq!(
        verdict(&drain, &Sight { dead: true, ..Sight::default() }, &Policy::default(), at(0)),
        Verdict::Release
    );
}

#[test]
fn timers_grow_rarer_until_a_task_stops() {
    let mut drain = drain(&[task("service:api", Stage::Running)], &[0]);
    let mut now = at(0);
    while let Some(due) = drain.set_timer(Some(now + seconds(2)), now) {
        now = due;
    }
    assert!(drain.timers_set < 30);
    drain.remember("host", &[], vec![task("service:api", Stage::Stopped)], now);
    assert_eq!(drain.set_timer(Some(now + seconds(2)), now), Some(now + seconds(2)));
}
