//! A simulated AWS on a virtual clock.

pub mod api;
pub mod expect;
pub mod fleet;
pub mod scenario;
pub mod time;
