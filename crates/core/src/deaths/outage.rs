//! Telling an outage from a bad image. An image kills tasks at some age, and an outage at some moment.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::life::{Life, Side};
use super::rate::Rate;
use crate::time::seconds;

pub(super) const MOMENT: SignedDuration = seconds(30);
/// A task that has lived this long has started well.
const SETTLED: SignedDuration = seconds(120);
/// ECS may put every successor on a new instance, where a bad image would kill them for ever. So deaths
/// are excused only this long after the last on an old one.
pub(super) const UNCONFIRMED: SignedDuration = SignedDuration::from_mins(15);

/// Each outage. The end of one that goes on is the soonest that it can be known to be over.
pub(super) fn find(
    lives: &[Life],
    known: Option<Timestamp>,
    is_proved: bool,
    died_before: bool,
) -> Vec<Range<Timestamp>> {
    let mut deaths: Vec<Timestamp> = lives.iter().filter_map(Life::died).collect();
    deaths.sort_unstable();
    deaths.dedup();
    let mut found = Vec::from_iter(known.map(|start| start..end(lives, &deaths, start)));
    for (index, at) in deaths.iter().copied().enumerate() {
        let is_unusual = is_proved || (index == 0 && !died_before);
        // Tasks that an image kills at widely varying ages would pass for one outage after another.
        let young = match found.iter().any(|outage| outage.end <= at) {
            _ if !is_unusual => None,
            true => Some(MOMENT),
            false => Some(SignedDuration::MAX),
        };
        if !found.iter().any(|outage| outage.contains(&at)) && begins(lives, at, is_proved, young) {
            found.push(at..end(lives, &deaths, at));
        }
    }
    found
}

/// The same tasks, as if those that died in an outage had been stopped.
pub(super) fn excused<'a>(lives: &[Life<'a>], outages: &[Range<Timestamp>]) -> Vec<Life<'a>> {
    let counts = |at: Timestamp| !outages.iter().any(|outage| outage.contains(&at));
    lives.iter().map(|life| Life { death: life.death.filter(|stop| counts(stop.at)), ..*life }).collect()
}

/// The same tasks, less the deaths on new instances in each minute in which the old ones fared about as badly. Rates
/// over the whole rollout would hold such a minute against whichever side has run for less of the calm time.
pub(super) fn without_shared_deaths<'a>(lives: &[Life<'a>]) -> Vec<Life<'a>> {
    let minute = |at: Timestamp| at.as_second().div_euclid(60);
    let on = |side: Side| lives.iter().filter(move |life| life.side == side);
    let mut shared: BTreeMap<i64, Timestamp> =
        on(Side::New).filter_map(Life::died).map(|at| (minute(at), at)).collect();
    shared.retain(|_, at| {
        let [new, old] =
            [Side::New, Side::Old].map(|side| Rate::of(on(side), *at - MOMENT * 2, *at + MOMENT * 2));
        old.deaths >= 2 && !new.is_far_above(old)
    });
    let counts = |life: &Life, at| life.side == Side::Old || !shared.contains_key(&minute(at));
    lives
        .iter()
        .map(|life| Life { death: life.death.filter(|stop| counts(life, stop.at)), ..*life })
        .collect()
}

/// Whether most of the tasks died at this moment, in a way that no image explains. `young` is the age up to
/// which it would be odd for a successor to die, if any is.
fn begins(lives: &[Life], at: Timestamp, is_proved: bool, young: Option<SignedDuration>) -> bool {
    let alive = || lives.iter().filter(|life| life.began <= at && life.lasts_until(at));
    let dead: Vec<&Life> = alive().filter(|life| life.died().is_some_and(|end| end <= at + MOMENT)).collect();
    let ages = || dead.iter().map(|life| life.age(at));
    let (Some(youngest), Some(oldest)) = (ages().min(), ages().max()) else { return false };
    if dead.len() * 2 < alive().count() || (oldest < SETTLED && !is_proved) {
        return false;
    }
    // Tasks that always live for a few minutes, and began together, also die together.
    let earlier = || lives.iter().filter(|life| life.died().is_some_and(|end| end < at));
    let is_routine =
        earlier().filter(|life| (life.age(at) - oldest).abs() <= MOMENT).count() >= 2 * dead.len();
    let successor =
        lives.iter().filter(|life| life.began > at && life.death.is_some()).min_by_key(|life| life.began);
    let successor_died_young = successor.is_some_and(|life| {
        life.began <= at + SETTLED && life.age(at) * 2 < oldest && Some(life.age(at)) <= young
    });
    let on_old = dead.iter().filter(|life| life.side == Side::Old).count();
    !is_routine && (on_old >= 2 || oldest - youngest > MOMENT * 2 || successor_died_young)
}

fn end(lives: &[Life], deaths: &[Timestamp], start: Timestamp) -> Timestamp {
    let survivors = lives.iter().filter(|life| life.began > start && life.lasts_until(life.began + SETTLED));
    let restarted = survivors.map(|life| life.began + SETTLED).min();

    let deaths = &deaths[deaths.partition_point(|at| *at < start)..];
    let quiet = deaths.iter().enumerate().find_map(|(index, at)| {
        let is_calm = deaths.get(index + 1).is_none_or(|next| *next > *at + SETTLED);
        let runs_on = || lives.iter().any(|life| life.began <= *at && life.lasts_until(*at + SETTLED));
        (is_calm && runs_on()).then(|| *at + SETTLED)
    });

    let on_old = lives.iter().filter(|life| life.side == Side::Old).filter_map(Life::died).max();
    let unconfirmed = on_old.map_or(start, |at| at.max(start)) + UNCONFIRMED;
    [restarted, quiet].into_iter().flatten().fold(unconfirmed, Timestamp::min)
}
