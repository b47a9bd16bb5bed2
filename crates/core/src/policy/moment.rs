//! A moment to come, as people write it.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZoneDatabase;

use super::{BadValue, parse_duration};
use crate::time::show;

/// Reads `48h`, `2027-01-04`, `2027-01-04 09:00 Europe/Paris` or RFC 3339. A time with no zone is in UTC.
pub fn parse_moment(text: &str, now: Timestamp) -> Result<Timestamp, BadValue> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let in_zone = |(time, zone): (&str, &str)| {
        let zone = TimeZoneDatabase::bundled().get(zone).ok().filter(|zone| !zone.is_unknown())?;
        zone.to_timestamp(time.parse::<DateTime>().ok()?).ok()
    };
    let moment = match text.contains([':', '-']) {
        true => {
            text.parse().ok().or_else(|| in_zone((&text, "UTC"))).or_else(|| in_zone(text.rsplit_once(' ')?))
        }
        false => Some(now + parse_duration(&text)?),
    };
    match moment {
        None => Err(BadValue::new(
            "Write a duration such as 48h, or a time such as 2027-01-04 09:00 Europe/Paris.",
        )),
        Some(moment) if moment <= now => Err(BadValue::new(format!("{} has passed.", show(moment)))),
        Some(moment) => Ok(moment),
    }
}
