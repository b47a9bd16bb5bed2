//! The `changeover` command, and the simulation that it shares with the tests.

mod account;
pub mod commands;
pub mod simulation;
