//! The `changeover` command, and the simulation that it shares with the tests.

mod account;
pub mod commands;
mod screen;
pub mod simulation;
mod survey;
