//! Puts what the functions log on the timeline, at its simulated time.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};

use changeover_sim::Connection;
use changeover_sim::timeline::{Entry, Event};
use tracing::subscriber::{DefaultGuard, NoSubscriber};
use tracing_subscriber::EnvFilter;

/// While it lives, this thread's logs go to it and nowhere else.
pub struct Logs {
    lines: Receiver<Entry>,
    _subscription: DefaultGuard,
}

impl Logs {
    /// `RUST_LOG` chooses what to keep. With `changeover_sim=debug` that includes every call.
    pub fn capture(connection: Connection) -> Self {
        let (sender, lines) = mpsc::channel();
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("changeover=info"));
        let subscriber = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .without_time()
            .with_target(false)
            .with_ansi(false)
            .with_writer(move || Line(connection.clone(), sender.clone()))
            .finish();
        Self { lines, _subscription: tracing::subscriber::set_default(subscriber) }
    }

    pub fn discard() -> Self {
        Self {
            lines: mpsc::channel().1,
            _subscription: tracing::subscriber::set_default(NoSubscriber::new()),
        }
    }

    /// Adds the lines logged since the last time, each before whatever it led to.
    pub fn merge_into(&self, timeline: &mut Vec<Entry>) {
        timeline.splice(..0, self.lines.try_iter());
        timeline.sort_by_key(|entry| entry.at);
    }
}

struct Line(Connection, Sender<Entry>);

impl io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let event = Event::Log(String::from_utf8_lossy(bytes).trim().to_owned());
        self.1.send(Entry { at: self.0.moment(), event }).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
