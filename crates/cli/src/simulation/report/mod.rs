//! One self-contained page that shows a rollout: a lane per instance, capacity, and healthy tasks.

mod chart;
mod history;
mod page;
mod recording;
mod simulated;

pub use self::history::write_history;
pub use self::page::{Notes, Page};
pub use self::recording::Recording;
