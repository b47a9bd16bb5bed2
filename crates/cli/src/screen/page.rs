//! Lines that fit the terminal.

use std::fmt::Display;
use std::io;

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};

const LABEL: usize = 11;
/// Longer lines of prose are hard to read, however wide the terminal is.
const PROSE: usize = 100;

pub struct Page {
    pub lines: Vec<String>,
    /// None for a pipe, where nothing is wrapped or cut.
    width: Option<usize>,
}

/// Names and messages come from the account, and must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl Page {
    pub fn for_stdout() -> Page {
        let terminal = Term::stdout();
        // Some terminals break the line as soon as the last column is written.
        let width = terminal.size_checked().map(|(_, columns)| usize::from(columns).max(21) - 1);
        Page { lines: Vec::new(), width }
    }

    pub fn print(&self) -> io::Result<()> {
        super::say(&self.lines.join("\n"))
    }

    /// One empty line between two parts.
    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|line| !line.is_empty()) {
            self.lines.push(String::new());
        }
    }

    /// A line that may be styled, cut off at the edge.
    pub fn row(&mut self, line: impl Display) {
        let line = line.to_string();
        let line = line.trim_end();
        self.lines.push(match self.width {
            Some(width) if measure_text_width(line) > width => truncate_str(line, width, "…").into_owned(),
            _ => line.to_owned(),
        });
    }

    pub fn text(&mut self, text: &str) {
        self.hang("", text);
    }

    pub fn field(&mut self, label: &str, text: &str) {
        self.hang(Page::label(label), text);
    }

    /// A field whose text leads to `url` in terminals that have hyperlinks. The others ignore the address.
    pub fn link(&mut self, label: &str, text: &str, url: &str) {
        let text = truncate_str(text, self.width.map_or(usize::MAX, |width| width - LABEL), "…");
        let (label, text, url) = (Page::label(label), printable(&text), printable(url));
        self.lines.push(format!("{label}\x1b]8;;{url}\x1b\\{text}\x1b]8;;\x1b\\"));
    }

    pub fn label(label: &str) -> String {
        style(format!("{label:<LABEL$}")).dim().to_string()
    }

    /// Plain text, wrapped to the right of a `lead` that may be styled. A word is never split, so a
    /// link or an ARN can still be copied.
    pub fn hang(&mut self, lead: impl Display, text: &str) {
        let mut line = lead.to_string();
        let indent = measure_text_width(&line);
        let width = self.width.map_or(usize::MAX, |width| width.min(PROSE));
        for paragraph in text.lines() {
            for word in printable(paragraph).split_whitespace() {
                let used = measure_text_width(&line);
                if used > indent && used + 1 + measure_text_width(word) > width {
                    self.lines.push(std::mem::replace(&mut line, " ".repeat(indent)));
                } else if used > indent {
                    line.push(' ');
                }
                line.push_str(word);
            }
            self.lines.push(std::mem::replace(&mut line, " ".repeat(indent)));
        }
    }

    /// Rows of cells that may be styled, in columns two spaces apart.
    pub fn table(&mut self, indent: &str, rows: &[Vec<String>]) {
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max()
        };
        let widths: Vec<usize> = (0..columns).filter_map(widest).collect();
        for row in rows {
            let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
            let cells: Vec<_> =
                cells.map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None)).collect();
            self.row(format_args!("{indent}{}", cells.join("  ")));
        }
    }

    pub fn headings(names: &[&str]) -> Vec<String> {
        names.iter().map(|name| style(name).dim().to_string()).collect()
    }

    /// The rows of the terminal that it takes up.
    pub fn height(&self) -> usize {
        let columns = self.width.map_or(usize::MAX, |width| width + 1);
        self.lines.iter().map(|line| measure_text_width(line).div_ceil(columns).max(1)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_wraps_beside_its_lead_and_keeps_long_words_whole() {
        let mut page = Page { lines: Vec::new(), width: Some(19) };
        page.hang("> ", "one two three four arn:aws:states:us-east-1\nfive");
        assert_eq!(page.lines, ["> one two three", "  four", "  arn:aws:states:us-east-1", "  five"]);
        assert_eq!(page.height(), 5);
    }

    #[test]
    fn a_links_address_takes_no_room() {
        let mut page = Page { lines: Vec::new(), width: Some(19) };
        page.link("Execution", "a-name-too-long-to-fit", "https://example.invalid/a/long/address#/x:y");
        assert_eq!(page.height(), 1);
    }

    #[test]
    fn text_cannot_steer_the_terminal() {
        let mut page = Page { lines: Vec::new(), width: None };
        page.text("a\u{1b}[2Jb\u{7}");
        assert_eq!(page.lines, ["a [2Jb"]);
    }
}
