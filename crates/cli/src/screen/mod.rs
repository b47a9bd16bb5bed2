//! Text for a person at a terminal, which stays easy to search when it goes to a pipe.

mod journal;
mod live;
mod page;

use std::io::{self, Write};

use changeover_core::policy::show_duration;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub use self::journal::Journal;
pub use self::live::Live;
pub use self::page::{Page, printable};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub trait Show: Serialize {
    fn show(&self, page: &mut Page);
}

impl Format {
    pub fn print(self, report: &impl Show) -> anyhow::Result<()> {
        if self.json {
            return Ok(say(&serde_json::to_string_pretty(report)?)?);
        }
        let mut page = Page::for_stdout();
        report.show(&mut page);
        Ok(page.print()?)
    }
}

/// Unlike `println!`, this does not panic when the reader has gone.
pub fn say(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// `1 instance`, `2 instances`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// A length of time in its two largest units.
pub fn brief(span: SignedDuration) -> String {
    match span.as_hours() {
        hours @ 48.. => format!("{}d {}h", hours / 24, hours % 24),
        1.. => show_duration(SignedDuration::from_mins(span.as_mins())),
        _ => show_duration(span),
    }
}

/// An estimate, which seconds would make look better than it is.
pub fn roughly(span: SignedDuration) -> String {
    format!("about {}", brief(SignedDuration::from_mins(((span.as_secs() + 30) / 60).max(1))))
}

/// A moment, and how far it is from `now`.
pub fn moment(at: Timestamp, now: Timestamp) -> String {
    let (shown, distance) = (changeover_core::time::show(at), brief(now.duration_since(at).abs()));
    if at <= now { format!("{shown} ({distance} ago)") } else { format!("{shown} (in {distance})") }
}

/// Starts with a capital, unless that would alter an instance id, and ends with a stop.
pub fn sentence(text: &str) -> String {
    let mut text = format!("{}.", text.trim_end_matches('.'));
    if !text.starts_with("i-")
        && let Some(first) = text.get_mut(..1)
    {
        first.make_ascii_uppercase();
    }
    text
}
