//! The order of groups, freezes, and the settings that go with them.

use changeover_core::Group;
use changeover_core::freeze::{Freeze, Freezes};
use changeover_core::policy::{Policy, parse_moment};
use changeover_core::waves::Order;
use jiff::Timestamp;

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn order(groups: &[(&str, &str)]) -> Order {
    let group = |(name, after): &(&str, &str)| Group {
        name: name.to_string(),
        tags: [("changeover:after".to_owned(), after.to_string())].into(),
        ..Group::default()
    };
    Order::of(&groups.iter().map(group).collect::<Vec<_>>())
}

#[test]
fn a_wave_follows_the_latest_that_it_names() {
    let order = order(&[("web", "dev, staging eu"), ("staging eu", "dev"), ("dev", ""), ("alone", "")]);
    assert_eq!(Vec::from_iter(order.waves()), [("dev", 1), ("staging eu", 2), ("web", 3)]);
    assert_eq!(order.problem("web"), None);
}

#[test]
fn only_the_groups_of_a_cycle_have_a_bad_tag() {
    let order =
        order(&[("a", "b"), ("b", "c"), ("c", "a"), ("behind", "a"), ("own", "own"), ("lost", "a A")]);
    let reason = |group| order.problem(group).map(|problem| problem.reason).unwrap_or_default();
    assert!(
        reason("a").starts_with("Group b waits for this one") && reason("c").starts_with("Group a waits")
    );
    assert_eq!((reason("behind").as_str(), reason("own").as_str()), ("", "A group cannot wait for itself."));
    assert!(reason("lost").starts_with("There is no group named A "));
    assert!(order.waves().is_empty());
}

#[test]
fn settings_that_could_do_harm_or_nothing_are_refused() {
    for (key, value, reason) in [
        ("changeover:max-age", "59m", "The least is 1h"),
        ("changeover:max-age", "0", "remove the tag"),
        ("changeover:repair-after", "1m", "The least is 5m"),
        ("changeover:soak", "1h", "soak belongs on the group that waits"),
    ] {
        assert!(
            Policy::read([(key, value)]).problems_text("").is_some_and(|it| it.contains(reason)),
            "{key}"
        );
    }
    assert_eq!(
        Policy::read([("changeover:after", " Staging  SET:Zoo Staging\n")]).after,
        ["Staging", "set:zoo"]
    );
}

#[test]
fn a_moment_is_read_as_people_write_it() {
    let now = at("2027-01-02T08:00Z");
    for text in [
        "48h",
        " 2 Days ",
        "P2D",
        "2027-01-04 08:00",
        "2027-01-04T09:00+01:00",
        "2027-01-04t08:00:00z",
        "2027-01-04 08:00:00 UTC",
        "2027-01-04  09:00 europe/paris",
    ] {
        assert_eq!(parse_moment(text, now), Ok(at("2027-01-04T08:00Z")), "{text}");
    }
    assert_eq!(parse_moment("2027-01-04", now), Ok(at("2027-01-04T00:00Z")));
    for (text, why) in [
        ("2027-01-01", "has passed"),
        ("09:00", "a time such as"),
        ("2027-01-04 09:00 Paris", "a time such as"),
        ("48", "needs a unit"),
    ] {
        assert!(parse_moment(text, now).is_err_and(|it| it.to_string().contains(why)), "{text}");
    }
}

#[test]
fn the_longer_of_two_freezes_holds_and_one_group_can_leave_that_of_all() {
    let (now, monday, friday) = (at("2027-01-02T08:00Z"), at("2027-01-04T00:00Z"), at("2027-01-08T00:00Z"));
    let (mut freezes, until) = (Freezes::default(), |until| Freeze { by: "ops".into(), until: Some(until) });
    freezes.begin(Some("web"), until(friday), now);
    freezes.begin(None, until(monday), now);
    assert_eq!((freezes.of("web", now), freezes.of("new", now)), (Some(until(friday)), Some(until(monday))));
    assert_eq!((freezes.of("web", monday), freezes.of("new", monday)), (Some(until(friday)), None));
    assert!(freezes.end(Some("web"), now) && !freezes.end(Some("web"), now));
    assert_eq!((freezes.of("web", now), freezes.of("new", now)), (None, Some(until(monday))));
    freezes.begin(None, until(friday), now);
    assert_eq!(freezes.of("web", now), Some(until(friday)));
    assert!(freezes.end(None, now) && freezes.of("web", now).is_none());
}
