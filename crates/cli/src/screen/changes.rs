//! Progress for a log: a line each time that something changes.

use std::io::{self, Write};

use jiff::Timestamp;

use super::printable;

#[derive(Default)]
pub struct ChangeLog {
    last: String,
    stderr: bool,
}

impl ChangeLog {
    /// For a command whose standard output is its result.
    pub fn on_stderr() -> ChangeLog {
        ChangeLog { stderr: true, ..ChangeLog::default() }
    }

    pub fn is_news(&mut self, text: &str) -> bool {
        std::mem::replace(&mut self.last, text.to_owned()) != text
    }

    pub fn note(&mut self, at: Timestamp, text: &str) -> io::Result<()> {
        if !self.is_news(text) {
            return Ok(());
        }
        let line = format!("{}  {}", at.strftime("%H:%M:%SZ"), printable(text));
        if self.stderr { writeln!(io::stderr(), "{line}") } else { super::say(&line) }
    }
}
