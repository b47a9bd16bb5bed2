//! Text for a person at a terminal, which stays easy to search when it goes to a pipe.

mod changes;
mod live;
mod page;

use std::io::{self, IsTerminal, Write};

use changeover_core::findings::{Finding, Level};
use changeover_core::policy::show_duration;
use changeover_core::status::Phase;
use console::{Style, style};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub use self::changes::ChangeLog;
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

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Whether the person says yes.
pub fn ask(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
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

/// A phase, with a mark and a colour.
pub fn badge(phase: Phase) -> String {
    let (mark, colour) = match phase {
        Phase::UpToDate | Phase::Succeeded => ("✓", Style::new().green()),
        Phase::Blocked | Phase::Failed | Phase::Degraded => ("✗", Style::new().red()),
        Phase::Unmanaged => ("·", Style::new().dim()),
        _ if phase.is_moving() => ("↻", Style::new().cyan()),
        _ => ("!", Style::new().yellow()),
    };
    colour.apply_to(format!("{mark} {phase}")).to_string()
}

impl Show for Finding {
    fn show(&self, page: &mut Page) {
        let mark = match self.level {
            Level::Problem => style("✗").red().bold(),
            Level::Unknown => style("?").magenta().bold(),
            Level::Warning => style("!").yellow().bold(),
            Level::Fine => style("✓").green(),
        };
        page.hang(format_args!("  {mark} "), &self.what);
        if let Some(fix) = &self.fix {
            page.hang(format_args!("    {} ", style("→").dim()), fix);
        }
    }
}
