//! Lengths of time, as people and as templates write them.

use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::BadValue;

/// Step Functions ends an execution after a year. The bound also keeps sums with a timestamp in range.
const LONGEST: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Auto Scaling ends a hook after 48 hours, and the last tasks need time to stop before then.
const LONGEST_DRAIN: SignedDuration = SignedDuration::from_mins(47 * 60 + 30);

/// Reads `90s`, `5 min`, `1h30m`, `2 days` or ISO 8601. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<SignedDuration, BadValue> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    if text == "0" {
        return Ok(SignedDuration::ZERO);
    }
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_digit()) {
        return Err(BadValue::new(format!("A duration needs a unit. Did you mean {text}s or {text}m?")));
    }
    let span: Span =
        text.parse().map_err(|_| BadValue::new("Write a duration such as 90s, 5 min, 1h30m or PT5M."))?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|_| {
        BadValue::new("Months and years vary in length. Write days, hours, minutes or seconds.")
    })?;
    if duration.is_negative() {
        Err(BadValue::new("A duration cannot be negative."))
    } else if duration > LONGEST {
        Err(BadValue::new("A duration is at most 365 days."))
    } else if duration.subsec_nanos() != 0 {
        Err(BadValue::new("A duration is a whole number of seconds."))
    } else {
        Ok(duration)
    }
}

/// Writes `1h 30m`, in whole seconds. A negative duration, as from two clocks that differ, is `0s`.
pub fn show_duration(duration: SignedDuration) -> String {
    format!("{:#}", SignedDuration::from_secs(duration.as_secs().max(0)))
}

pub(super) fn time_limit(text: &str) -> Result<SignedDuration, BadValue> {
    let limit = parse_duration(text)?;
    if limit.is_zero() {
        Err(BadValue::new("Every rollout would fail at once. Allow more than 0s."))
    } else {
        Ok(limit)
    }
}

pub(super) fn drain_limit(text: &str) -> Result<SignedDuration, BadValue> {
    let limit = parse_duration(text)?;
    if limit > LONGEST_DRAIN {
        return Err(BadValue::new(format!(
            "The most is {}: Auto Scaling ends a hook after 48h, and tasks need time to stop.",
            show_duration(LONGEST_DRAIN)
        )));
    }
    Ok(limit)
}

pub(super) fn at_least(text: &str, minutes: i64) -> Result<SignedDuration, BadValue> {
    let (span, least) = (parse_duration(text)?, SignedDuration::from_mins(minutes));
    if span < least {
        return Err(BadValue::new(format!(
            "The least is {}. To turn it off, remove the tag.",
            show_duration(least)
        )));
    }
    Ok(span)
}
