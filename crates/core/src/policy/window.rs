//! The hours of the week in which a rollout may start terminations.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time};
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp, ToSpan};

use super::BadValue;
use super::spelling::{items, nearest};

const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MINUTES_A_DAY: u16 = 24 * 60;
const EXAMPLE: &str = "Write a window such as Mon-Fri 09:00-16:00 Europe/Paris.";

/// Days, hours and a time zone, such as `Mon-Fri 09:00-16:00 Europe/Paris`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The days on which it opens, from Monday. It may close on the next.
    days: [bool; 7],
    /// Minutes after midnight, by the wall clock.
    opens: u16,
    closes: u16,
    zone: TimeZone,
}

impl Window {
    /// The first moment from `now` on at which the window is open.
    pub fn opens_at(&self, now: Timestamp) -> Timestamp {
        let today = self.zone.to_datetime(now).date();
        // Yesterday's opening may still last, and a clock change may swallow all of this week's.
        (-1..=14)
            .filter_map(|ahead: i32| self.opening(today.checked_add(ahead.days()).ok()?))
            .find(|&(opens, closes)| opens < closes && now < closes)
            .map_or(Timestamp::MAX, |(opens, _)| opens.max(now))
    }

    fn opening(&self, date: Date) -> Option<(Timestamp, Timestamp)> {
        if !self.days[usize::from(date.weekday().to_monday_zero_offset().unsigned_abs())] {
            return None;
        }
        let closes = if self.closes < self.opens { self.closes + MINUTES_A_DAY } else { self.closes };
        Some((self.first_reaches(date, self.opens)?, self.first_reaches(date, closes)?))
    }

    /// When the wall clock first shows this time, or jumps over it.
    fn first_reaches(&self, date: Date, minutes: u16) -> Option<Timestamp> {
        let wall =
            date.to_datetime(Time::midnight()).checked_add(SignedDuration::from_mins(minutes.into())).ok()?;
        let moment = self.zone.to_ambiguous_timestamp(wall);
        let earlier = moment.earlier().ok()?;
        match moment.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(earlier).next()?.timestamp()),
            _ => Some(earlier),
        }
    }
}

impl FromStr for Window {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let tidied = text.split(['-', '–', '—']).map(str::trim).collect::<Vec<_>>().join("-");
        // The bundled rules make the command and the functions agree, whatever each host has installed.
        let zones = TimeZoneDatabase::bundled();
        let (mut days, mut hours, mut zone) = ([false; 7], None, None);
        for word in items(&tidied) {
            if word.starts_with(|c: char| c.is_ascii_digit()) {
                if hours.replace(hour_range(word)?).is_some() {
                    return Err(BadValue::new(format!("A window has one range of hours. {EXAMPLE}")));
                }
            } else if let Some((first, last)) = day_range(word) {
                (0..=(last + 7 - first) % 7).for_each(|ahead| days[(first + ahead) % 7] = true);
            } else {
                let found = zones.get(word).ok().filter(|zone| !zone.is_unknown());
                if zone.replace(found.ok_or_else(|| unknown_word(word, &zones))?).is_some() {
                    return Err(BadValue::new(format!("A window has one time zone. {EXAMPLE}")));
                }
            }
        }
        if !days.contains(&true) {
            if hours.is_none() {
                return Err(BadValue::new(format!("A window needs days or hours. {EXAMPLE}")));
            }
            days = [true; 7];
        }
        let (opens, closes) = hours.unwrap_or((0, MINUTES_A_DAY));
        Ok(Self { days, opens, closes, zone: zone.unwrap_or(TimeZone::UTC) })
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let open: Vec<usize> = (0..7).filter(|&day| self.days[day]).collect();
        let runs: Vec<String> = open
            .chunk_by(|day, next| day + 1 == *next)
            .map(|run| match run {
                [first, .., last] => format!("{}-{}", &DAYS[*first][..3], &DAYS[*last][..3]),
                _ => DAYS[run[0]][..3].to_owned(),
            })
            .collect();
        let clock = |minutes: u16| format!("{:02}:{:02}", minutes / 60, minutes % 60);
        let zone = self.zone.iana_name().unwrap_or("UTC");
        write!(f, "{} {}-{} {zone}", runs.join(","), clock(self.opens), clock(self.closes))
    }
}

fn day_range(word: &str) -> Option<(usize, usize)> {
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    Some((day(first)?, day(last)?))
}

/// Three letters or more of a day's name: `Thu`, `thurs`, `THURSDAY`.
fn day(word: &str) -> Option<usize> {
    DAYS.iter().position(|day| {
        word.len() >= 3 && day.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    })
}

fn hour_range(word: &str) -> Result<(u16, u16), BadValue> {
    match word.split_once('-').map(|(opens, closes)| (minutes(opens), minutes(closes))) {
        Some((Some(opens), Some(closes))) if opens == closes => {
            Err(BadValue::new("The window closes as it opens. For the whole day, write 00:00-24:00."))
        }
        Some((Some(opens @ ..MINUTES_A_DAY), Some(closes))) => Ok((opens, closes)),
        _ => Err(BadValue::new("Write the hours on the 24-hour clock, such as 09:00-16:00.")),
    }
}

fn minutes(clock: &str) -> Option<u16> {
    if clock == "24:00" {
        return Some(MINUTES_A_DAY);
    }
    let time = Time::strptime("%H:%M", clock).ok()?;
    u16::try_from(time.duration_since(Time::midnight()).as_mins()).ok()
}

fn unknown_word(word: &str, zones: &TimeZoneDatabase) -> BadValue {
    let names: Vec<String> = zones.available().map(|name| name.to_string()).collect();
    let city = |name: &&String| name.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(word));
    let meant = if word.contains('/') {
        nearest(word, names.iter().map(String::as_str))
    } else if let Some(name) = names.iter().find(city) {
        name
    } else {
        return BadValue::new(format!("{word:?} is not a day or an IANA time zone. {EXAMPLE}"));
    };
    BadValue::new(format!("{word:?} is not an IANA time zone. Did you mean {meant}?"))
}
