//! A picture that is drawn again in place.

use std::io;

use console::Term;

use super::Page;

pub struct Live {
    terminal: Term,
    /// The height of the last picture, and the terminal's size at the time.
    drawn: Option<(usize, (u16, u16))>,
}

impl Live {
    /// None where the output goes to a pipe, or to a terminal that cannot move its cursor.
    pub fn if_possible() -> Option<Live> {
        let terminal = Term::buffered_stdout();
        let capable = terminal.is_term() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
        capable.then_some(Live { terminal, drawn: None })
    }

    /// The most rows that a picture may have. One is left for the cursor.
    pub fn rows(&self) -> usize {
        usize::from(self.terminal.size().0).saturating_sub(1)
    }

    pub fn draw(&mut self, mut page: Page) -> io::Result<()> {
        // The cursor cannot go back to what has scrolled away.
        while page.height() > self.rows() && page.lines.pop().is_some() {}
        match self.drawn {
            Some((height, size)) if size == self.terminal.size() => self.terminal.move_cursor_up(height)?,
            // A resize has reflowed the last picture, so where it starts is not known.
            Some(_) => self.terminal.clear_screen()?,
            None => {}
        }
        // Erasing the rest of each line does not flicker as erasing the picture first would.
        page.lines.iter().try_for_each(|line| self.terminal.write_line(&format!("{line}\x1b[K")))?;
        self.terminal.clear_to_end_of_screen()?;
        self.drawn = Some((page.height(), self.terminal.size()));
        self.terminal.flush()
    }
}
