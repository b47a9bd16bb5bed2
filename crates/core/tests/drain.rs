//! When a draining instance may go.

use std::collections::BTreeSet;

use changeover_core::drain::capacity::{Coming, coming};
use changeover_core::drain::*;
use changeover_core::policy::{Policy, Standalone};
use changeover_core::time::seconds;
use changeover_core::{CommandState, Group, Host, HostStatus, Sizes, Stage, Task};
use jiff::Timestamp;

const HOUR: i64 = 3600;

fn at(second: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + seconds(second)
}

fn task(group: &str, stage: Stage) -> Task {
    let (arn, family) = (group.to_owned(), group.rsplit(':').next().unwrap().to_owned());
    let asked_to_stop = !matches!(stage, Stage::Starting | Stage::Running);
    Task { arn, host: "host".into(), family, group: group.into(), stage, asked_to_stop }
}

/// In its hook and DRAINING from second 0, and listed at each of `listings`.
fn drain(tasks: &[Task], listings: &[i64]) -> Drain {
    let mut drain = Drain::new("web", &"i-1".into(), at(0));
    drain.hook = Some(HookWait {
        name: "hook".into(),
        since: at(0),
        heartbeat: at(0),
        heartbeat_timeout: seconds(1800),
        longest: seconds(48 * HOUR),
        refusals: 0,
        released: false,
        is_unread: false,
    });
    let (cluster, arn) = ("prod".into(), "host".into());
    drain.registrations = vec![Registration {
        cluster,
        arn,
        was_active: true,
        draining_since: Some(at(0)),
        disconnected: None,
        version: None,
    }];
    drain.services = [("api".into(), false), ("logs".into(), true)].into();
    drain.remember("host", &[], tasks.to_vec(), at(0));
    listings.iter().for_each(|second| drain.note_listing(&BTreeSet::new(), at(*second)));
    drain
}

fn judge(drain: &Drain, second: i64) -> Verdict {
    verdict(drain, &DrainObservation::default(), &Policy::default(), at(second))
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
    let judge =
        |seen: &DrainObservation, listings| verdict(&drain(&[], listings), seen, &Policy::default(), at(24));
    let in_use = DrainObservation { in_use: true, ..DrainObservation::default() };
    assert!(holds(judge(&in_use, &[0, 12, 14])));
    assert_eq!(judge(&in_use, &[0, 12, 24]), Verdict::Release);
    assert!(holds(judge(&DrainObservation { counted: 1, ..in_use }, &[0, 12, 24])));
}

#[test]
fn a_task_that_the_reply_to_draining_counted_holds_until_no_listing_can_be_that_old() {
    let reply = Host { status: HostStatus::Draining, version: 7, counted_tasks: 1, ..Host::default() };
    let mut drain = drain(&[], &[]);
    drain.note_set_draining(0, &reply, at(0), at(0));
    for second in [0, 12, 60, 300] {
        drain.note_listing(&BTreeSet::new(), at(second));
        assert!(holds(judge(&drain, second)), "{second}");
    }
    drain.note_listing(&BTreeSet::new(), at(311));
    assert_eq!(judge(&drain, 311), Verdict::Release);
}

#[test]
fn a_description_from_before_an_instance_was_put_back_is_read_again() {
    let registration = Registration { version: Some(8), ..drain(&[], &[]).registrations.remove(0) };
    let step = |status, version, second| {
        registration.return_step(Some(&Host { status, version, ..Host::default() }), Some(at(0)), at(second))
    };
    assert_eq!(step(HostStatus::Active, 6, 200), ReturnStep::ReadAgain);
    assert_eq!(step(HostStatus::Draining, 7, 200), ReturnStep::ReadAgain);
    assert_eq!(step(HostStatus::Active, 8, 1), ReturnStep::Done);
    assert_eq!(step(HostStatus::Draining, 9, 1), ReturnStep::SetActive);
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
    assert_eq!(judge(&alone, 12), stop("service:logs", StopReason::OthersStopped));
    assert_eq!(judge(&Drain { hook: None, by_hand: true, ..alone }, 12), Verdict::Release);
}

#[test]
fn the_standalone_policy_spares_a_task_whose_service_is_unknown() {
    let policy = Policy { standalone_tasks: Standalone::Stop, ..Policy::default() };
    let drain = drain(&[task("family:export", Stage::Running), task("service:new", Stage::Running)], &[0]);
    assert_eq!(
        verdict(&drain, &DrainObservation::default(), &policy, at(0)),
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
        let seen = DrainObservation {
            replaced: replaced.iter().map(ToString::to_string).collect(),
            ..DrainObservation::default()
        };
        verdict(&drain, &seen, &Policy::default(), at(second))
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
        verdict(
            &drain,
            &DrainObservation { dead: true, ..DrainObservation::default() },
            &Policy::default(),
            at(0)
        ),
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

#[test]
fn a_host_is_set_to_draining_unless_it_just_was_or_someone_ended_a_drain_by_hand() {
    let step = |drain: &mut Drain, status, second| {
        let host = Host { status, connected: true, ..Host::default() };
        drain.note_host(0, Some(&host), &mut DrainObservation::default(), at(second))
    };
    let hooked = drain(&[], &[]);
    assert_eq!(step(&mut hooked.clone(), HostStatus::Active, 5), None);
    assert_eq!(step(&mut hooked.clone(), HostStatus::Active, 60), Some(HostStep::SetDraining));
    let mut by_hand = Drain { hook: None, by_hand: true, ..hooked.clone() };
    assert_eq!(step(&mut by_hand, HostStatus::Active, 60), Some(HostStep::EndDrain));

    let mut others = hooked;
    others.registrations[0] = Registration::default();
    assert_eq!(step(&mut others, HostStatus::Draining, 60), None);
    assert!(others.is_draining() && !others.registrations[0].was_active);
}

#[test]
fn an_instance_does_not_go_without_a_document_whose_tag_is_mistyped() {
    for (key, value, is_held) in [
        ("changeover:drain-documnet", "changeover-leave", true),
        ("changeover:drain-document", "changover-leave", true),
        ("changeover:drain-timeuot", "1h", false),
    ] {
        let policy = Policy::read([("changeover:mode", "drain"), (key, value)]);
        let verdict = verdict(&drain(&[], &[0, 12]), &DrainObservation::default(), &policy, at(12));
        assert_eq!(holds(verdict), is_held, "{key}={value}");
    }
}

#[test]
fn a_refused_document_is_sent_again_for_ten_minutes() {
    let mut drain = drain(&[], &[0, 12]);
    let refused = || Err(SendFailure::UnknownInstance("InvalidInstanceId".into()));
    assert_eq!(drain.note_command(CommandState::NotFound, at(0)), DocumentStep::Send);
    assert_eq!(drain.note_send(refused()), DocumentStep::Wait);
    assert_eq!(drain.note_command(CommandState::NotFound, at(29)), DocumentStep::Wait);
    assert_eq!(drain.note_command(CommandState::NotFound, at(600)), DocumentStep::Send);
    assert_eq!(drain.note_send(refused()), DocumentStep::Ended);
    assert!(matches!(drain.document, Some(Document::Undeliverable(_))));
}

#[test]
fn a_launching_group_counts_as_capacity_until_its_cluster_is_known_or_a_boot_has_passed() {
    let groups = [Group { name: "next".into(), sizes: Sizes::new(0, 2, 2), ..Group::default() }];
    let coming = |cluster: Option<&str>, second| {
        let known = cluster.map(|name| ("next".to_owned(), name.to_owned())).into_iter().collect();
        coming(&drain(&[], &[]), "prod", &groups, &known, &Policy::default(), at(second)) == Coming::Yes
    };
    assert!(coming(None, 60) && coming(Some("prod"), HOUR));
    assert!(!coming(None, HOUR) && !coming(Some("staging"), 60));
}

/// As an event's handler stores it.
fn end(group: &str, second: i64) -> TaskEnd {
    let note = format!(
        r#"{{"task":{{"arn":"{group}","host":"host","told_to_stop":null}},"heard":"{}"}}"#,
        at(second)
    );
    serde_json::from_str(&note).unwrap()
}

fn held_by(groups: &[&str], policy: &Policy) -> Drain {
    let mut drain = drain(&Vec::from_iter(groups.iter().map(|it| task(it, Stage::Running))), &[0, 20]);
    let Verdict::Hold { why, .. } = verdict(&drain, &DrainObservation::default(), policy, at(20)) else {
        panic!()
    };
    drain.note_verdict(Some(why), at(20));
    drain
}

#[test]
fn only_the_end_of_the_last_task_that_is_waited_for_calls_for_a_pass() {
    let mut drain = held_by(&["family:a", "family:b", "service:api", "service:logs"], &Policy::default());
    drain.note_ends(vec![end("family:b", 31), end("family:a", 30), end("family:a", 32)]);
    assert!(drain.awaits_live_task());
    assert_eq!(drain.hold, Some(Hold::Task { task: task("service:api", Stage::Running), others: 0 }));
    drain.note_ends(vec![end("service:api", 40)]);
    assert!(!drain.awaits_live_task());
}

#[test]
fn a_task_that_is_ignored_is_not_waited_for_in_place_of_one_that_has_ended() {
    let policy = Policy { ignore_tasks: vec!["b".into()], ..Policy::default() };
    let mut drain = held_by(&["family:a", "family:b"], &policy);
    drain.note_ends(vec![end("family:a", 30)]);
    assert!(!drain.awaits_live_task());
}
