//! When a window opens.

use changeover_core::policy::Window;

/// Each case is the time now and the time of opening, in UTC.
#[track_caller]
fn check(window: &str, cases: &[(&str, &str)]) {
    let window: Window = window.parse().unwrap();
    let at = |time: &str| format!("{time}Z").parse().unwrap();
    for (now, opens) in cases {
        assert_eq!(window.opens_at(at(now)), at(opens), "{window} at {now}");
    }
}

#[test]
fn office_hours_include_their_start_but_not_their_end() {
    // 5 June 2026 is a Friday.
    check(
        "Mon-Fri 09:00-16:00 Europe/Paris",
        &[
            ("2026-06-05T06:59", "2026-06-05T07:00"),
            ("2026-06-05T07:00", "2026-06-05T07:00"),
            ("2026-06-05T13:59:59", "2026-06-05T13:59:59"),
            ("2026-06-05T14:00", "2026-06-08T07:00"),
        ],
    );
}

#[test]
fn hours_over_midnight_belong_to_the_day_on_which_they_start() {
    check(
        "Fri 22:00-04:00",
        &[
            ("2026-06-05T03:00", "2026-06-05T22:00"),
            ("2026-06-06T03:00", "2026-06-06T03:00"),
            ("2026-06-06T04:00", "2026-06-12T22:00"),
        ],
    );
}

#[test]
fn days_are_those_of_the_zone() {
    check("Sat Pacific/Auckland", &[("2026-06-05T11:00", "2026-06-05T12:00")]);
}

#[test]
fn a_window_follows_the_wall_clock_when_it_changes() {
    // Paris skips 02:00-03:00 on 29 March 2026, and repeats it on 25 October.
    check("09:00-10:00 Europe/Paris", &[("2026-03-28T12:00", "2026-03-29T07:00")]);
    check("Sun 02:30-05:00 Europe/Paris", &[("2026-03-28T12:00", "2026-03-29T01:00")]);
    check("Sun 01:00-02:30 Europe/Paris", &[("2026-03-29T01:10", "2026-04-04T23:00")]);
    check(
        "Sun 02:00-03:00 Europe/Paris",
        &[("2026-03-22T12:00", "2026-04-05T00:00"), ("2026-10-25T01:30", "2026-10-25T01:30")],
    );
}

#[test]
fn untidy_windows_are_shown_tidy_and_read_back() {
    for (typed, shown) in [
        ("monday - FRIDAY 9:00 – 16:00 europe/paris", "Mon-Fri 09:00-16:00 Europe/Paris"),
        ("Mon, Wed thurs 01:00-02:00", "Mon,Wed-Thu 01:00-02:00 UTC"),
        ("Fri-Mon utc", "Mon,Fri-Sun 00:00-24:00 UTC"),
        ("22:00-00:00 America/Port-au-Prince", "Mon-Sun 22:00-00:00 America/Port-au-Prince"),
    ] {
        let window: Window = typed.parse().unwrap();
        assert_eq!(window.to_string(), shown);
        assert_eq!(shown.parse::<Window>().unwrap().to_string(), shown);
    }
}

#[test]
fn a_bad_window_says_which_part_is_wrong() {
    for (typed, advice) in [
        ("Mon-Fry 09:00-16:00", "\"Mon-Fry\" is not a day"),
        ("Mon Europe/Pariss", "Did you mean Europe/Paris?"),
        ("Mon paris", "Did you mean Europe/Paris?"),
        ("Mon 9-5", "24-hour clock"),
        ("Mon 09:00-25:00", "24-hour clock"),
        ("09:00-09:00", "00:00-24:00"),
        ("Mon 09:00-10:00, Tue 11:00-12:00", "one range of hours"),
        ("Mon UTC Europe/Paris", "one time zone"),
        ("Europe/Paris", "needs days or hours"),
    ] {
        let message = typed.parse::<Window>().unwrap_err().to_string();
        assert!(message.contains(advice), "{typed}: {message}");
    }
}
